"""Making, rearranging and densifying sparse tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import control_dependencies, name_scope
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.sparse_tensor import SparseTensor, as_sparse
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.ops import array, checks, math, reductions, sorting, sources


def _int64(value: Any) -> Tensor:
    return math.cast(convert_to_tensor(value, preferred_dtype=dtypes.int64), dtypes.int64)


def with_known_shape(parts: Sequence[Tensor], shape: Tensor) -> SparseTensor:
    """What an op gave, with `shape` as its dense shape if that is a constant, so that `.shape` can tell."""
    indices, values, computed = parts
    known = constant_value(shape)
    return SparseTensor(indices, values, computed if known is None else known)


@export("sparse_to_dense")
def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """With `validate_indices`, the indices must be in order and distinct. They must always be in bounds."""
    with name_scope(name, "SparseToDense", [sparse_indices, output_shape, sparse_values, default_value]) as scope:
        values = convert_to_tensor(sparse_values, getattr(default_value, "dtype", None), "sparse_values")
        if isinstance(default_value, int) and default_value == 0:
            default_value = array.zeros([], values.dtype)
        return raw_ops.SparseToDense(sparse_indices, output_shape, values, default_value, validate_indices, name=scope)


@export("sparse.to_dense", "sparse_tensor_to_dense")
def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    x = as_sparse(sp_input)
    default_value = 0 if default_value is None else default_value
    return sparse_to_dense(x.indices, x.dense_shape, x.values, default_value, validate_indices, name)


@export("sparse.from_dense")
def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero."""
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert_to_tensor(tensor)
        indices = math.where(math.not_equal(tensor, array.zeros([], tensor.dtype)))
        return SparseTensor(indices, array.gather_nd(tensor, indices), array.shape(tensor, out_type=dtypes.int64))


@export("sparse.eye")
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> SparseTensor:
    with name_scope(name, "eye", [num_rows, num_columns]):
        shape = [_int64(num_rows), _int64(num_rows if num_columns is None else num_columns)]
        places = array.range(math.minimum(shape[0], shape[1]))
        return SparseTensor(array.stack([places, places], 1), array.ones_like(places, dtype), shape)


@export("sparse.reorder", "sparse_reorder")
def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    x = as_sparse(sp_input)
    indices, values = raw_ops.SparseReorder(*x.parts, name=name)
    return SparseTensor(indices, values, x.dense_shape)


@export("sparse.reshape", "sparse_reshape")
def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    x = as_sparse(sp_input)
    with name_scope(name, "SparseReshape", [x, shape]) as scope:
        extents = _int64(shape)
        indices, dense_shape = raw_ops.SparseReshape(x.indices, x.dense_shape, extents, name=scope)
        known, size = constant_value(extents), x.shape.num_elements()
        if known is not None and size is not None:
            known = np.where(known == -1, size // max(1, abs(known.prod())), known)
            if known.prod() != size:
                raise ValueError(f"Cannot reshape a tensor of shape {x.shape} to shape {shape}")
        return SparseTensor(indices, x.values, dense_shape if known is None or -1 in known else known)


@export("sparse.transpose", "sparse_transpose")
def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    x = as_sparse(sp_input)
    with name_scope(name, "SparseTranspose", [x, perm]):
        if perm is None:
            perm = array.range(array.rank(x) - 1, -1, -1)
        return reorder(SparseTensor(array.gather(x.indices, perm, axis=1), x.values, array.gather(x.dense_shape, perm)))


@export("sparse.expand_dims")
def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    x = as_sparse(sp_input)
    with name_scope(name, "expand_dims", [x, axis]):
        rank, axis = array.rank(x), math.cast(-1 if axis is None else axis, dtypes.int32)
        with control_dependencies([checks.assert_less_equal(math.maximum(axis, -1 - axis), rank, message="Bad axis.")]):
            indices = sources.identity(x.indices)
        at = axis % (rank + 1)
        zeros = array.zeros([array.size(x.values), 1], dtypes.int64)
        indices = array.concat([indices[:, :at], zeros, indices[:, at:]], 1)
        indices.set_shape([None, x.dense_shape.shape[0] + 1])
        return SparseTensor(indices, x.values, array.concat([x.dense_shape[:at], [1], x.dense_shape[at:]], 0))


@export("sparse.concat", "sparse_concat")
def concat(
    axis: Any = None,
    sp_inputs: Sequence[Any] = (),
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: Any = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """With `expand_nonconcat_dim` the other axes may differ, and take their greatest extent."""
    axis = either(axis=axis, concat_dim=concat_dim)
    parts = [as_sparse(part) for part in sp_inputs]
    if len(parts) == 1:
        return parts[0]
    with name_scope(name, "SparseConcat", parts) as scope:
        shapes = [part.dense_shape for part in parts]
        greatest, rank = reductions.reduce_max(shapes, 0), array.size(shapes[0])
        is_joined = math.equal(array.range(rank), axis % rank)
        if expand_nonconcat_dim or expand_nonconcat_dims:
            shapes = [math.where(is_joined, shape, greatest) for shape in shapes]
        joined = raw_ops.SparseConcat([x.indices for x in parts], [x.values for x in parts], shapes, axis, name=scope)
        return with_known_shape(joined, math.where(is_joined, math.add_n(shapes), greatest))


@export("sparse.slice", "sparse_slice")
def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The box may reach past the end of an axis."""
    x = as_sparse(sp_input)
    with name_scope(name, "SparseSlice", [x, start, size]) as scope:
        return SparseTensor(*raw_ops.SparseSlice(*x.parts, _int64(start), _int64(size), name=scope))


@export("sparse.split", "sparse_split")
def split(
    *, sp_input: Any, num_split: int, axis: Any = None, name: str | None = None, split_dim: Any = None
) -> list[SparseTensor]:
    """Where the extent does not divide evenly, the first parts are one longer."""
    if (axis := either(axis=axis, split_dim=split_dim)) is None:
        raise ValueError("axis is required")
    parts = raw_ops.SparseSplit(axis, *as_sparse(sp_input).parts, num_split, name=name)
    return [SparseTensor(*part) for part in zip(*parts, strict=True)]


@export("sparse.retain", "sparse_retain")
def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    x, to_retain = as_sparse(sp_input), convert_to_tensor(to_retain)
    to_retain.shape.assert_is_compatible_with(x.values.shape)
    kept = math.where(array.reshape(to_retain, array.shape(x.values)))[:, 0]
    return SparseTensor(array.gather(x.indices, kept), array.gather(x.values, kept), x.dense_shape)


@export("sparse.reset_shape", "sparse_reset_shape")
def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same entries in a shape that is no smaller, or by default in the smallest that holds them."""
    x = as_sparse(sp_input)
    if new_shape is None:
        return SparseTensor(x.indices, x.values, math.maximum(reductions.reduce_max(x.indices, 0), -1) + 1)
    shape = _int64(new_shape)
    shape.shape.assert_is_compatible_with(x.dense_shape.shape)
    fits = reductions.reduce_all(x.dense_shape <= array.reshape(shape, array.shape(x.dense_shape)))
    if (verdict := constant_value(fits)) is None:
        with control_dependencies([raw_ops.Assert(fits, ["new_shape is smaller than the old:", shape, x.dense_shape])]):
            shape = sources.identity(shape)
    elif not verdict:
        raise ValueError(f"The new shape, {constant_value(shape)}, is smaller than the old one, {x.shape}")
    return SparseTensor(x.indices, x.values, shape)


@export("sparse.fill_empty_rows", "sparse_fill_empty_rows")
def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    """The tensor with `default_value` at the start of each empty row, and which rows were empty."""
    x = as_sparse(sp_input)
    indices, values, was_empty, _ = raw_ops.SparseFillEmptyRows(*x.parts, default_value, name=name)
    return SparseTensor(indices, values, x.dense_shape), was_empty


@export("sparse.merge", "sparse_merge")
def merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: str | None = None, already_sorted: bool = False
) -> SparseTensor:
    """The values, with their ids in place of their last coordinate. Several tensors of ids give several coordinates."""
    several = isinstance(sp_ids, list) or (isinstance(sp_ids, tuple) and not hasattr(sp_ids, "dense_shape"))
    ids = [as_sparse(x) for x in (sp_ids if several else [sp_ids])]
    sizes = [_int64(size) for size in (vocab_size if several else [vocab_size])]
    if len(ids) != len(sizes):
        raise ValueError("sp_ids and vocab_size have to have equal lengths.")
    with name_scope(name, "SparseMerge", ids):
        indices = array.concat([ids[0].indices[:, :-1], *(_int64(x.values)[:, None] for x in ids)], 1)
        result = SparseTensor(indices, as_sparse(sp_values).values, array.concat([ids[0].dense_shape[:-1], sizes], 0))
        return result if already_sorted else reorder(result)


@export("sparse.to_indicator", "sparse_to_indicator")
def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    x = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [x]) as scope:
        marks = merge(x, x.with_values(array.ones_like(x.values, dtypes.bool)), vocab_size, already_sorted=True)
        return to_dense(marks, validate_indices=False, name=scope)


@export("sparse.mask", "sparse_mask")
def mask(a: IndexedSlices, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """The slices whose index is not among `mask_indices`."""
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = sorting.setdiff1d(a.indices, mask_indices)
        return IndexedSlices(array.gather(a.values, kept, name=scope), indices, a.dense_shape)


@export("io.serialize_sparse", "serialize_sparse")
def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    return raw_ops.SerializeSparse(*as_sparse(sp_input).parts, out_type, name=name)


@export("io.serialize_many_sparse", "serialize_many_sparse")
def serialize_many_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """Serializes each row apart."""
    return raw_ops.SerializeManySparse(*as_sparse(sp_input).parts, out_type, name=name)


@export("io.deserialize_many_sparse", "deserialize_many_sparse")
def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stacks the tensors, padding them to one shape."""
    indices, values, dense_shape = raw_ops.DeserializeManySparse(serialized_sparse, dtype, name=name)
    indices.set_shape([None, rank])
    dense_shape.set_shape([rank])
    return SparseTensor(indices, values, dense_shape)
