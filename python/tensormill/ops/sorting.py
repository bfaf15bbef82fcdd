"""Ordering, searching and counting."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.ops import array, math, reductions


@export("math.top_k", "nn.top_k")
def top_k(input: Any, k: Any = 1, sorted: bool = True, name: str | None = None) -> Any:
    """The greatest `k` values on the last axis and their indices, always in order. Of equals, the earlier is first."""
    return raw_ops.TopKV2(input, k, sorted=sorted, name=name)


def _sort(values: Any, axis: Any, direction: str, gives_indices: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    if (axis := constant_value(axis)) is None:
        raise ValueError("axis must be a constant scalar")
    x = convert_to_tensor(values, name="values")
    shape, length = x.shape, array.shape(x)[int(axis)]
    swap = None
    if axis != -1 and axis + 1 != shape.rank:
        axes = array.range(array.rank(x))
        here, last = axes[int(axis)], axes[-1]
        swap = math.where_v2(math.equal(axes, here), last, math.where_v2(math.equal(axes, last), here, axes))
        x = array.transpose(x, swap)
    if direction == "DESCENDING":
        result = top_k(x, length)[gives_indices]
    else:  # Mirrored before and after, so that equals keep their order. Negating would fail for integers.
        result = array.reverse(top_k(array.reverse(x, [-1]), length)[gives_indices], [-1])
        result = length - 1 - result if gives_indices else result
    result = result if swap is None else array.transpose(result, swap)
    result.set_shape(shape)
    return result


@export("sort")
def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """NaN counts as the greatest value."""
    with name_scope(name, "sort", [values]):
        return _sort(values, axis, direction, gives_indices=False)


@export("argsort")
def argsort(
    values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """It is always stable."""
    with name_scope(name, "argsort", [values]):
        return _sort(values, axis, direction, gives_indices=True)


@export("searchsorted")
def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"side must be either 'right' or 'left', not {side!r}")

    def as_matrix(x: Tensor) -> Tensor:
        extents = array.shape(x)
        return array.reshape(x, [reductions.reduce_prod(extents[:-1]), extents[-1]])

    with name_scope(name, "searchsorted", [sorted_sequence, values]) as scope:
        sorted_sequence = convert_to_tensor(sorted_sequence, name="sorted_sequence")
        values = convert_to_tensor(values, sorted_sequence.dtype, "values")
        search = raw_ops.LowerBound if side == "left" else raw_ops.UpperBound
        return array.reshape(
            search(as_matrix(sorted_sequence), as_matrix(values), out_type), array.shape(values), scope
        )


@export("unique_with_counts")
def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Any:
    return raw_ops.UniqueWithCounts(x, out_idx=out_idx, name=name)


@export("setdiff1d")
def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    """The elements of `x` that are not in `y`, and their indices."""
    return raw_ops.ListDiff(x, y, out_idx=index_dtype, name=name)


@export("math.bincount", "bincount")
def bincount(
    arr: Any, weights: Any = None, minlength: Any = None, maxlength: Any = None, dtype: Any = dtypes.int32
) -> Tensor:
    with name_scope("bincount", values=[arr, weights]) as scope:
        arr = convert_to_tensor(arr, dtypes.int32, "arr")
        size = math.maximum(reductions.reduce_max(arr), -1) + 1
        if minlength is not None:
            size = math.maximum(size, minlength)
        if maxlength is not None:
            size = math.minimum(size, maxlength)
        return raw_ops.Bincount(arr, size, array.zeros([0], dtype) if weights is None else weights, name=scope)


@export("histogram_fixed_width")
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    return raw_ops.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name or "histogram_fixed_width")


@export("histogram_fixed_width_bins")
def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """The bin of each value. Those outside the range go to the nearest bin."""
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert_to_tensor(values, name="values")
        low, high = array.unstack(convert_to_tensor(value_range, values.dtype, "value_range"), 2)
        fractions = (values - low) / (high - low)
        count = math.cast(nbins, fractions.dtype)
        return math.cast(math.minimum(math.maximum(count * fractions, 0), count - 1), dtype)
