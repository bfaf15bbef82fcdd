"""Combining rows that share an id, and dealing rows out by id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math

Reduction = Callable[..., Tensor]


def _publish(function: Any, *names: str) -> Reduction:
    function.__name__ = function.__qualname__ = names[-1]
    return export(*names)(function)


def _sorted(kind: str) -> Reduction:
    def function(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        """The ids must be in order. A segment without rows is zero, or one for a product."""
        return getattr(raw_ops, f"Segment{kind.title()}")(data, segment_ids, name=name)

    return _publish(function, f"math.segment_{kind}", f"segment_{kind}")


def _unsorted(kind: str) -> Reduction:
    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        """Rows with a negative id are dropped."""
        return getattr(raw_ops, f"UnsortedSegment{kind.title()}")(data, segment_ids, num_segments, name=name)

    return _publish(function, f"math.unsorted_segment_{kind}", f"unsorted_segment_{kind}")


def _sparse(kind: str, op: str) -> Reduction:
    def function(
        data: Any, indices: Any, segment_ids: Any, name: str | None = None, num_segments: Any = None
    ) -> Tensor:
        """Combines the rows `data[indices]` by ids that are in order."""
        ids = math.cast(array.index_tensor(segment_ids, "segment_ids"), dtypes.int32)
        if num_segments is None:
            return getattr(raw_ops, op)(data, indices, ids, name=name)
        return getattr(raw_ops, f"{op}WithNumSegments")(data, indices, ids, num_segments, name=name)

    return _publish(function, f"sparse.segment_{kind}", f"sparse_segment_{kind}")


segment_max = _sorted("max")
segment_mean = _sorted("mean")
segment_min = _sorted("min")
segment_prod = _sorted("prod")
segment_sum = _sorted("sum")
unsorted_segment_max = _unsorted("max")
unsorted_segment_min = _unsorted("min")
unsorted_segment_prod = _unsorted("prod")
sparse_segment_mean = _sparse("mean", "SparseSegmentMean")
sparse_segment_sqrt_n = _sparse("sqrt_n", "SparseSegmentSqrtN")
sparse_segment_sum = _sparse("sum", "SparseSegmentSum")


def _sums_and_sizes(data: Any, segment_ids: Any, num_segments: Any) -> tuple[Tensor, Tensor]:
    """The sizes are at least one, and broadcast against the sums."""
    data, ids = convert_to_tensor(data, name="data"), convert_to_tensor(segment_ids, name="segment_ids")
    sums = array.unsorted_segment_sum(data, ids, num_segments)
    sizes = math.maximum(array.unsorted_segment_sum(array.ones_like(ids), ids, num_segments), 1)
    column = array.concat([array.shape(sizes), array.ones([array.rank(sums) - 1], dtypes.int32)], 0)
    return sums, math.cast(array.reshape(sizes, column), data.dtype)


@export("math.unsorted_segment_mean", "unsorted_segment_mean")
def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
        return sums / sizes


@export("math.unsorted_segment_sqrt_n", "unsorted_segment_sqrt_n")
def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "UnsortedSegmentSqrtN", [data, segment_ids]):
        sums, sizes = _sums_and_sizes(data, segment_ids, num_segments)
        return sums / math.sqrt(sizes)


@export("dynamic_partition")
def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Tensor]:
    return raw_ops.DynamicPartition(data, partitions, num_partitions, name=name)
