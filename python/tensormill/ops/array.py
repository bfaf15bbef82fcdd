"""Making arrays, measuring them, and moving their elements."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import as_sparse, is_sparse
from tensormill.framework.tensor import (
    Tensor,
    constant,
    constant_value,
    convert_to_tensor,
    first_tensor,
    is_tensor,
)
from tensormill.framework.tensor_shape import TensorShape

newaxis = export("newaxis")(None)

# Larger arrays of one value are Fill nodes, which keeps the GraphDef small.
_LARGEST_FILLED_CONSTANT = 999


def _is_integer(value: Any) -> bool:
    return hasattr(value, "__index__") and not is_tensor(value) and np.ndim(value) == 0


def _as_dtype(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype.base_dtype == dtype else raw_ops.Cast(tensor, DstT=dtype)


def index_tensor(value: Any, name: str) -> Tensor:
    """Extents or indices as a tensor. Unlike other values, an empty list is int32."""
    return convert_to_tensor(value, name=name, preferred_dtype=dtypes.int32)


# Measuring. What the static shape settles is a constant.


@export("shape")
def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    with name_scope(name, "Shape", [input]) as scope:
        if is_sparse(input):
            return _as_dtype(as_sparse(input).dense_shape, dtypes.as_dtype(out_type))
        input = convert_to_tensor(input)
        if input.shape.is_fully_defined():
            return constant(input.shape.as_list(), out_type, name=scope)
        return raw_ops.Shape(input, out_type=out_type, name=scope)


@export("shape_n")
def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    return raw_ops.ShapeN(input, out_type=out_type, name=name)


@export("size")
def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    with name_scope(name, "Size", [input]) as scope:
        if is_sparse(input):
            return raw_ops.Prod(shape(input, out_type=out_type), 0, name=scope)
        input = convert_to_tensor(input)
        if input.shape.is_fully_defined():
            return constant(input.shape.num_elements(), out_type, name=scope)
        return raw_ops.Size(input, out_type=out_type, name=scope)


@export("rank")
def rank(input: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Rank", [input]) as scope:
        if is_sparse(input):
            return size(as_sparse(input).dense_shape, scope)
        input = convert_to_tensor(input)
        if input.shape.rank is not None:
            return constant(input.shape.rank, dtypes.int32, name=scope)
        return raw_ops.Rank(input, name=scope)


# Making.


@export("fill")
def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    return raw_ops.Fill(dims, value, name=name)


def _unit(number: int, dtype: DType) -> Any:
    """Zero or one, in a form that converts to `dtype`. The zero of strings is the empty one."""
    if dtype == dtypes.string and number == 0:
        return ""
    return bool(number) if dtype.is_bool else number


def _filled(number: int, dims: Any, dtype: Any, name: str) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, values=[first_tensor(dims)]) as scope:
        if first_tensor(dims) is None:
            dims = TensorShape(dims)
            if dims.is_fully_defined() and math.prod(dims.as_list()) <= _LARGEST_FILLED_CONSTANT:
                return constant(_unit(number, dtype), dtype, dims, scope)
        dims = index_tensor(dims, "shape_as_tensor")
        if dims.shape.rank in (0, None):
            dims = reshape(dims, [-1])
        return fill(dims, constant(_unit(number, dtype), dtype), scope)


@export("zeros")
def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(0, shape, dtype, name or "zeros")


@export("ones")
def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    return _filled(1, shape, dtype, name or "ones")


def _filled_like(number: int, tensor: Any, dtype: Any, name: str, optimize: bool) -> Tensor:
    with name_scope(name, values=[tensor]) as scope:
        tensor = convert_to_tensor(tensor, name="tensor")
        dtype = dtypes.as_dtype(dtype or tensor.dtype).base_dtype
        if optimize and tensor.shape.is_fully_defined():
            return _filled(number, tensor.shape, dtype, scope)
        if number == 0 and dtype == tensor.dtype.base_dtype:
            return raw_ops.ZerosLike(tensor, name=scope)
        return _filled(number, raw_ops.Shape(tensor), dtype, scope)


@export("zeros_like")
def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _filled_like(0, tensor, dtype, name or "zeros_like", optimize)


@export("ones_like")
def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    return _filled_like(1, tensor, dtype, name or "ones_like", optimize)


@export("range")
def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """Without `dtype`, the result has the most general dtype among the arguments."""
    if limit is None:
        start, limit = 0, start
    with name_scope(name, "Range", [start, limit, delta]) as scope:
        arguments = {"start": start, "limit": limit, "delta": delta}
        tensors = [convert_to_tensor(v, None if is_tensor(v) else dtype, key) for key, v in arguments.items()]
        dtype = dtype or max((tensor.dtype.base_dtype for tensor in tensors), key=lambda d: (d.is_floating, d.size))
        return raw_ops.Range(*(_as_dtype(tensor, dtype) for tensor in tensors), name=scope)


@export("linspace", "lin_space")
def linspace(start: Any, stop: Any, num: Any, name: str | None = None) -> Tensor:
    return raw_ops.LinSpace(start, stop, num, name=name)


@export("one_hot")
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        values = {"on_value": on_value, "off_value": off_value}
        given = {key: convert_to_tensor(v, None, key, dtype) for key, v in values.items() if v is not None}
        dtype = dtypes.as_dtype(dtype or next((tensor.dtype for tensor in given.values()), dtypes.float32)).base_dtype
        for key, number in ("on_value", 1), ("off_value", 0):
            if key not in given:
                given[key] = constant(_unit(number, dtype), dtype, name=key)
            elif given[key].dtype.base_dtype != dtype:
                raise TypeError(f"{key} has dtype {given[key].dtype.name}, but the result has {dtype.name}")
        return raw_ops.OneHot(indices, depth, **given, axis=axis, name=scope)


@export("sequence_mask")
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None) -> Tensor:
    """A new last axis of `maxlen` places, by default the greatest length, of which the first `lengths` are true."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(lengths)
        if maxlen is None:
            maxlen = raw_ops.Maximum(raw_ops.Max(reshape(lengths, [-1]), 0), 0)
        maxlen = convert_to_tensor(maxlen)
        if maxlen.shape.rank:
            raise ValueError("maxlen must be scalar for sequence_mask")
        mask = raw_ops.Less(range(maxlen), _as_dtype(expand_dims(lengths, -1), maxlen.dtype.base_dtype))
        return _as_dtype(mask, dtypes.as_dtype(dtype or dtypes.bool))


@export("linalg.eye", "eye")
def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        given = num_rows, num_rows if num_columns is None else num_columns
        if not all(is_tensor(extent) or _is_integer(extent) for extent in given):
            raise TypeError(f"num_rows and num_columns must be integers, not {given}")
        rows, columns = (_as_dtype(convert_to_tensor(extent), dtypes.int32) for extent in given)
        matrix = _as_dtype(raw_ops.Equal(expand_dims(range(rows), 1), range(columns)), dtypes.as_dtype(dtype))
        if batch_shape is None:
            return matrix
        batch = _as_dtype(index_tensor(batch_shape, "batch_shape"), dtypes.int32)
        return broadcast_to(matrix, concat([batch, [rows, columns]], 0))


# Rearranging.


@export("reshape", "manip.reshape")
def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    return raw_ops.Reshape(tensor, shape, name=name)


@export("expand_dims")
def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("Must specify an axis argument to tf.expand_dims()")
    return raw_ops.ExpandDims(input, axis, name=name)


@export("squeeze")
def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    axis = either(axis=axis, squeeze_dims=squeeze_dims)
    return raw_ops.Squeeze(input, squeeze_dims=[axis] if np.isscalar(axis) else axis, name=name)


@export("transpose")
def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        if conjugate and a.dtype.is_complex:
            a = raw_ops.Conj(a)
        if perm is None and a.shape.rank is None:
            perm = range(raw_ops.Sub(rank(a), 1), -1, -1)
        elif perm is None:
            perm = list(reversed(builtins.range(len(a.shape))))
        return raw_ops.Transpose(a, perm, name=scope)


@export("math.invert_permutation", "invert_permutation")
def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    return raw_ops.InvertPermutation(x, name=name)


@export("broadcast_to")
def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return raw_ops.BroadcastTo(input, shape, name=name)


@export("tile", "manip.tile")
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    return raw_ops.Tile(input, multiples, name=name)


@export("reverse", "manip.reverse", "reverse_v2")
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    return raw_ops.ReverseV2(tensor, axis, name=name)


@export("reverse_sequence")
def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    seq_axis, batch_axis = (
        either(seq_axis=seq_axis, seq_dim=seq_dim),
        either(batch_axis=batch_axis, batch_dim=batch_dim),
    )
    return raw_ops.ReverseSequence(input, seq_lengths, seq_axis, batch_axis, name=name)


@export("manip.roll", "roll")
def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    return raw_ops.Roll(input, shift, axis, name=name)


@export("pad")
def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return raw_ops.MirrorPad(tensor, paddings, mode=mode, name=name)
    if mode != "CONSTANT":
        raise ValueError(f"Unknown padding mode: {mode}")
    if np.isscalar(constant_values) and constant_values == 0:
        return raw_ops.Pad(tensor, paddings, name=name)
    return raw_ops.PadV2(tensor, paddings, constant_values, name=name)


@export("bitcast")
def bitcast(input: Any, type: Any, name: str | None = None) -> Tensor:
    return raw_ops.Bitcast(input, type=type, name=name)


@export("debugging.check_numerics", "check_numerics")
def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    return raw_ops.CheckNumerics(tensor, message=message, name=name)


# Joining and parting.


@export("concat")
def concat(values: Any, axis: Any = None, name: str | None = "concat", *, concat_dim: Any = None) -> Tensor:
    if (axis := either(axis=axis, concat_dim=concat_dim)) is None:
        raise TypeError("concat() needs an axis")
    if not isinstance(values, (list, tuple)):
        values = [values]
    if len(values) == 1:
        return raw_ops.Identity(values[0], name=name)
    return raw_ops.ConcatV2(values, axis, name=name)


@export("split")
def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    if _is_integer(num_or_size_splits):
        return raw_ops.Split(axis, value, num_split=operator.index(num_or_size_splits), name=name)
    with name_scope(name, "SplitV", [value, first_tensor(num_or_size_splits)]) as scope:
        sizes = index_tensor(num_or_size_splits, "size_splits")
        if sizes.shape.rank == 0:
            raise ValueError(f"num_or_size_splits must be an integer or a vector, not {num_or_size_splits!r}")
        if num is None and (num := sizes.shape[0].value) is None:
            raise ValueError(f"Cannot infer num from shape {sizes.shape}")
        return raw_ops.SplitV(value, sizes, axis, num_split=num, name=scope)


@export("stack")
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    if axis == 0:
        return convert_to_tensor(values, name=name)
    return raw_ops.Pack(values, axis=axis, name=name)


@export("parallel_stack")
def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    return stack(values, name=name)


@export("unstack")
def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    value = convert_to_tensor(value)
    known_rank = value.shape.rank
    if known_rank is not None and not -known_rank <= axis < known_rank:
        raise ValueError(f"axis = {axis} not in [{-known_rank}, {known_rank})")
    if num is None and (num := value.shape[axis].value) is None:
        raise ValueError(f"Cannot infer num from shape {value.shape}")
    return raw_ops.Unpack(value, num=num, axis=axis, name=name)


@export("dynamic_stitch")
def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    return raw_ops.DynamicStitch(indices, data, name=name)


# Slicing.


@export("slice")
def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    return raw_ops.Slice(input_, begin, size, name=name)


@export("strided_slice")
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return raw_ops.StridedSlice(input_, begin, end, ones_like(begin) if strides is None else strides, *masks, name=name)


def _scalar_index(index: Any) -> int | Tensor:
    if is_tensor(index):
        if index.dtype.base_dtype in (dtypes.int32, dtypes.int64) and index.shape.rank in (0, None):
            return convert_to_tensor(index)
    elif _is_integer(index):
        return operator.index(index)
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32/tf.int64 tensors are "
        f"valid indices, got {index!r}"
    )


def _is_mask(index: Any) -> bool:
    if is_tensor(index):
        return index.dtype.is_bool
    return isinstance(index, (bool, np.bool_)) or (isinstance(index, np.ndarray) and index.dtype == bool)


def _is_wide(index: int | Tensor) -> bool:
    return not -(2**31) <= index < 2**31 if isinstance(index, int) else index.dtype.base_dtype == dtypes.int64


def encode_subscript(items: list[Any]) -> tuple[list[Tensor], dict[str, int]]:
    """The begin, end and strides, and the masks, that the strided slice ops take."""
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    rows: list[tuple[int | Tensor, ...]] = []
    for place, item in enumerate(items):
        if isinstance(item, builtins.slice):
            masks["begin_mask"] |= (item.start is None) << place
            masks["end_mask"] |= (item.stop is None) << place
            bounds = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            rows.append(tuple(default if bound is None else _scalar_index(bound) for bound, default in bounds))
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << place
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= 1 << place
            begin = _scalar_index(item)
            rows.append((begin, begin + 1, 1))
    dtype = dtypes.int64 if any(_is_wide(number) for row in rows for number in row) else dtypes.int32
    rows = [tuple(n if isinstance(n, int) else _as_dtype(n, dtype) for n in row) for row in rows]
    return [convert_to_tensor([row[column] for row in rows], dtype, "stack") for column in (0, 1, 2)], masks


def slice_with(tensor: Tensor, index: Any) -> Tensor:
    """`tensor[index]`: NumPy's basic indexing, in which scalar tensors may stand for integers, or a boolean mask."""
    if _is_mask(index):
        return boolean_mask(tensor, index)
    items = list(index) if isinstance(index, (list, tuple)) else [index]
    with name_scope("strided_slice", values=[tensor]) as scope:
        vectors, masks = encode_subscript(items)
        return raw_ops.StridedSlice(tensor, *vectors, **masks, name=scope)


# Indexing by data.


@export("gather")
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    if axis is None:
        if batch_dims < 0:
            indices = convert_to_tensor(indices)
        axis = batch_dims if batch_dims >= 0 else batch_dims + len(indices.shape)
    if hasattr(params, "handle") and isinstance(axis, int) and axis == batch_dims == 0:
        return params.sparse_read(indices, name)
    return raw_ops.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


@export("batch_gather")
def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """Gathers on the last axis that `indices` has. The axes before it pair up."""
    indices = convert_to_tensor(indices, name="indices")
    if indices.shape.rank is None:
        raise ValueError("batch_gather does not allow indices with unknown shape.")
    return gather(params, indices, name=name or "BatchGather", batch_dims=indices.shape.rank - 1)


def with_batch_coordinates(indices: Tensor, batch_dims: int) -> Tensor:
    """Each list of coordinates gains at the front its own place on the first `batch_dims` axes."""
    extents = unstack(shape(indices, out_type=indices.dtype.base_dtype))[:-1]
    places = [
        broadcast_to(reshape(range(extent), [-1] + [1] * (len(extents) - axis)), [*extents, 1])
        for axis, extent in enumerate(extents[:batch_dims])
    ]
    return concat([*places, indices], -1)


@export("gather_nd", "manip.gather_nd")
def gather_nd(params: Any, indices: Any, name: str | None = None, batch_dims: int = 0) -> Tensor:
    if batch_dims == 0:
        return raw_ops.GatherNd(params, indices, name=name)
    with name_scope(name, "BatchGatherND", [params, indices]) as scope:
        params, indices = convert_to_tensor(params, name="params"), convert_to_tensor(indices, name="indices")
        if not 0 < batch_dims < len(indices.shape):
            raise ValueError(f"batch_dims must be in [0, {len(indices.shape)}), but is {batch_dims}")
        params.shape[:batch_dims].assert_is_compatible_with(indices.shape[:batch_dims])
        return raw_ops.GatherNd(params, with_batch_coordinates(indices, batch_dims), name=scope)


@export("scatter_nd", "manip.scatter_nd")
def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Tensor:
    return raw_ops.ScatterNd(indices, updates, shape, name=name)


@export("tensor_scatter_nd_update", "tensor_scatter_update")
def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    return raw_ops.TensorScatterUpdate(tensor, indices, updates, name=name)


@export("tensor_scatter_nd_add", "tensor_scatter_add")
def tensor_scatter_nd_add(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    return raw_ops.TensorScatterAdd(tensor, indices, updates, name=name)


@export("tensor_scatter_nd_sub", "tensor_scatter_sub")
def tensor_scatter_nd_sub(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
    return raw_ops.TensorScatterSub(tensor, indices, updates, name=name)


@export("math.unsorted_segment_sum", "unsorted_segment_sum")
def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    return raw_ops.UnsortedSegmentSum(data, segment_ids, num_segments, name=name)


@export("unique")
def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    return raw_ops.Unique(x, out_idx=out_idx, name=name)


@export("boolean_mask")
def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    """The elements at which `mask` is true. The mask covers the axes from `axis` on, and they become one."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = convert_to_tensor(tensor, name="tensor"), convert_to_tensor(mask, name="mask")
        if not mask.shape.rank:
            raise ValueError(f"mask must have a known rank of at least 1, but has shape {mask.shape}")
        first = 0 if axis is None else operator.index(constant_value(axis))
        if first < 0:
            first += len(tensor.shape)
        end = first + mask.shape.rank
        tensor.shape[first:end].assert_is_compatible_with(mask.shape)
        extents = shape(tensor)
        # Reshaping the mask like this also rejects one whose size turns out wrong only when the step runs.
        length = raw_ops.Prod(extents[first:end], 0, keep_dims=True)
        flat = reshape(tensor, concat([extents[:first], length, extents[end:]], 0))
        if tensor.shape.rank is not None:
            flat.set_shape(tensor.shape[:first].concatenate([None]).concatenate(tensor.shape[end:]))
        return gather(flat, squeeze(raw_ops.Where(reshape(mask, length)), 1), axis=first)
