"""Norms, and clipping. No norm here overflows before its result does, and each has a zero gradient at zero."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.array import size
from tensormill.ops.reductions import reduce_euclidean_norm, reduce_max, reduce_sum


def _vector_norm(x: Tensor, ord: Any, axis: Any, keepdims: bool) -> Tensor:
    if x.dtype.is_complex:
        return math.cast(_vector_norm(math.abs(x), ord, axis, keepdims), x.dtype)
    if ord in ("euclidean", 2):
        return reduce_euclidean_norm(x, axis, keepdims)
    if isinstance(ord, str) or not ord > 0:
        raise ValueError(f"'ord' must be a supported vector norm, got {ord}")
    magnitudes = math.abs(x)
    if ord in (1, np.inf):
        return (reduce_sum if ord == 1 else reduce_max)(magnitudes, axis, keepdims)
    largest = raw_ops.StopGradient(math.maximum(reduce_max(magnitudes, axis, keepdims=True), 0))
    scale = math.where_v2(math.is_finite(largest) & (largest > 0), largest, 1)
    total = reduce_sum((magnitudes / scale) ** ord, axis, keepdims)
    return reduce_sum(largest, axis, keepdims) * math.where_v2(total > 0, total, 1) ** (1 / ord)


def _spectral_norm(x: Tensor, axes: tuple[int, int], keepdims: bool) -> Tensor:
    rank = array.rank(x)
    last = math.floormod(list(axes), rank)
    order = array.concat([raw_ops.ListDiff(array.range(rank), last).out, last], 0)
    values = raw_ops.Svd(array.transpose(x, order), compute_uv=False).s
    largest = reduce_max(values, -1)
    if not keepdims:
        return largest
    return array.transpose(largest[..., None, None], array.invert_permutation(order))


def _matrix_norm(x: Tensor, ord: Any, axes: tuple[int, int], keepdims: bool) -> Tensor:
    if x.dtype.is_complex and ord != 2:
        return math.cast(_matrix_norm(math.abs(x), ord, axes, keepdims), x.dtype)
    if ord in ("euclidean", "fro"):
        return reduce_euclidean_norm(x, axes, keepdims)
    if ord == 2:
        return _spectral_norm(x, axes, keepdims)
    if ord not in (1, np.inf):
        raise ValueError(f"'ord' must be a supported matrix norm, got {ord}")
    return reduce_max(reduce_sum(math.abs(x), axes[0 if ord == 1 else 1], keepdims=True), axes, keepdims)


@export("linalg.norm", "norm")
def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of all the elements, of the vectors along one axis, or of the matrices along a pair of axes."""
    keepdims = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    with name_scope(name, "norm", [tensor]):
        tensor = convert_to_tensor(tensor)
        if axis is None or isinstance(axis, (int, np.integer)):
            return _vector_norm(tensor, ord, axis, keepdims)
        if not isinstance(axis, (tuple, list)) or len(axis) != 2 or axis[0] == axis[1]:
            raise ValueError("'axis' must be None, an integer, or a tuple of 2 unique integers")
        return _matrix_norm(tensor, ord, (axis[0], axis[1]), keepdims)


@export("linalg.l2_normalize", "math.l2_normalize", "nn.l2_normalize")
def l2_normalize(x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """`x` over its norm, or over the square root of `epsilon` if that is greater."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        length = reduce_euclidean_norm(x, either(axis=axis, dim=dim), keepdims=True)
        return math.realdiv(x, math.maximum(length, epsilon**0.5), scope)


def _values(t: Any) -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert_to_tensor(t)


def _with_values(t: Any, values: Tensor) -> Tensor | IndexedSlices:
    return IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values


@export("linalg.global_norm", "global_norm")
def global_norm(t_list: Iterable[Any], name: str | None = None) -> Tensor:
    """The norm of all the elements of several tensors. None among them is skipped."""
    if isinstance(t_list, (str, Tensor)):
        raise TypeError("t_list should be a sequence")
    present = [t for t in t_list if t is not None]
    with name_scope(name, "global_norm", present):
        norms = [reduce_euclidean_norm(_values(t)) for t in present]
        return reduce_euclidean_norm(norms, name="global_norm")


@export("clip_by_value")
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values(t)
        clipped = math.maximum(math.minimum(values, clip_value_max), clip_value_min, scope)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _with_values(t, clipped)


def _shrinkage(length: Tensor, limit: Any) -> Tensor:
    return math.realdiv(limit, math.maximum(length, limit))


@export("clip_by_norm")
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scales `t`, or each of its parts along `axes`, down to a norm of at most `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values(t)
        clipped = math.multiply(values, _shrinkage(reduce_euclidean_norm(values, axes, True), clip_norm), scope)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _with_values(t, clipped)


@export("clip_by_average_norm")
def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    """Scales `t` down until its norm, over its number of elements, is at most `clip_norm`."""
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert_to_tensor(t, name="t")
        average = reduce_euclidean_norm(t) / math.cast(size(t), t.dtype.base_dtype)
        return math.multiply(t, _shrinkage(average, clip_norm), scope)


@export("clip_by_global_norm")
def clip_by_global_norm(
    t_list: Iterable[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """The tensors, scaled together to a global norm of at most `clip_norm`, and the norm that they had.

    If that is infinite they are all NaN, so that the fault shows.
    """
    if isinstance(t_list, (str, Tensor)):
        raise TypeError("t_list should be a sequence")
    tensors = [None if t is None else convert_to_tensor_or_indexed_slices(t) for t in t_list]
    length = global_norm(tensors) if use_norm is None else convert_to_tensor(use_norm)
    with name_scope(name, "clip_by_global_norm", [length]):
        scale = math.where_v2(math.is_finite(length), _shrinkage(length, clip_norm), np.nan)
        return [None if t is None else _with_values(t, _values(t) * scale) for t in tensors], length
