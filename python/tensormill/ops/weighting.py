"""How losses and metrics line up labels, predictions and weights. Also the confusion matrix."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_max


def squeezed_to(x: Tensor, other: Tensor, offset: int = 0) -> Tensor:
    """`x` without a last axis of extent 1, if that leaves it with the rank of `other` plus `offset`."""
    rank, other_rank = x.shape.rank, other.shape.rank
    if rank is not None and (rank == 0 or x.shape[-1].value not in (1, None)):
        return x
    if rank is not None and other_rank is not None:
        return array.squeeze(x, -1) if rank == other_rank + offset + 1 else x
    extents = array.shape(x)
    is_spare = math.equal(array.rank(x), array.rank(other) + offset + 1)
    is_spare &= math.equal(array.concat([[0], extents], 0)[-1], 1)
    return array.reshape(x, extents[: array.rank(x) - math.cast(is_spare, dtypes.int32)])


def aligned(labels: Any, predictions: Any, offset: int = 0) -> tuple[Tensor, Tensor]:
    """The two as tensors, squeezed if that gives the predictions `offset` more axes than the labels."""
    labels, predictions = convert_to_tensor(labels), convert_to_tensor(predictions)
    return squeezed_to(labels, predictions, -offset), squeezed_to(predictions, labels, offset)


def with_rank_of(x: Tensor, other: Tensor) -> Tensor:
    """`x` with as many more last axes of extent 1 as give it the rank of `other`."""
    if x.shape.rank is not None and other.shape.rank is not None:
        missing = other.shape.rank - x.shape.rank
        return x[(..., *[None] * missing)] if x.shape.rank > 0 and missing > 0 else x
    ones = array.ones([math.maximum(array.rank(other) - array.rank(x), 0)], dtypes.int32)
    return array.reshape(x, array.concat([array.shape(x), ones], 0))


def broadcast_weights(weights: Any, values: Tensor) -> Tensor:
    """A weight of the values' dtype for each value, from a scalar or from a tensor of their rank."""
    weights = math.cast(convert_to_tensor(weights, name="weights", dtype_hint=values.dtype), values.dtype)
    if weights.shape.rank not in (0, None) and values.shape.rank is not None:
        extents = zip(weights.shape.as_list(), values.shape.as_list(), strict=False)
        if weights.shape.rank != values.shape.rank or any(v is not None and w not in (1, None, v) for w, v in extents):
            raise ValueError(
                f"weights can not be broadcast to values. values.shape={values.shape}. weights.shape={weights.shape}."
            )
    result = array.broadcast_to(weights, array.shape(values))
    result.set_shape(values.shape)
    return result


@export("math.confusion_matrix", "confusion_matrix")
def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    """Counts, or sums the weights of, the examples of each label (the rows) and prediction (the columns)."""
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]) as scope:
        labels, predictions = aligned(labels, predictions)
        pairs = array.stack([math.cast(labels, dtypes.int64), math.cast(predictions, dtypes.int64)], -1)
        size = reduce_max(pairs) + 1 if num_classes is None else math.cast(num_classes, dtypes.int64)
        counts = array.ones_like(predictions, dtype) if weights is None else math.cast(weights, dtype)
        return array.scatter_nd(pairs, counts, [size, size], scope)
