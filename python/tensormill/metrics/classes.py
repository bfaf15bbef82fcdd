"""Metrics that are means over the classes."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.metrics.totals import (
    Collections,
    Metric,
    Total,
    collected,
    total,
    weights_for,
)
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_mean, reduce_sum
from tensormill.ops.variable_scope import variable_scope
from tensormill.ops.weighting import confusion_matrix


def flattened(labels: Any, predictions: Any, weights: Any, dtype: Any) -> list[Tensor]:
    """Three vectors of one length. Weights that are not one for each label must broadcast."""
    labels = convert_to_tensor(labels)
    flat = [array.reshape(math.cast(x, dtypes.int64), [-1]) for x in (labels, predictions)]
    flat[0].shape.assert_is_compatible_with(flat[1].shape)
    if weights is not None and convert_to_tensor(weights).shape.rank == 1:
        labels = flat[0]
    return [*flat, array.reshape(weights_for(math.cast(labels, dtype), weights), [-1])]


def mean_overlap(matrix: Tensor) -> Tensor:
    """The intersection over the union, for the classes that a confusion matrix has seen."""
    intersections = array.reshape(matrix, [-1])[:: int(matrix.shape[0]) + 1]
    unions = reduce_sum(matrix, 0) + reduce_sum(matrix, 1) - intersections
    seen = reduce_sum(math.cast(math.not_equal(unions, 0), unions.dtype))
    return math.divide_no_nan(reduce_sum(math.divide_no_nan(intersections, unions)), seen)


@export("metrics.mean_iou")
def mean_iou(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """Intersection over union, for the classes that have been seen. The update gives the confusion matrix."""
    with variable_scope(name, "mean_iou", [predictions, labels, weights]):
        labels, predictions, weights = flattened(labels, predictions, weights, dtypes.float64)
        batch = confusion_matrix(labels, predictions, num_classes, dtypes.float64, weights=weights)
        matrix, update = total("total_confusion_matrix", batch, [num_classes, num_classes])
        value = math.cast(mean_overlap(matrix), dtypes.float32, "mean_iou")
        return collected((value, update), metrics_collections, updates_collections)


@export("metrics.mean_per_class_accuracy")
def mean_per_class_accuracy(
    labels: Any,
    predictions: Any,
    num_classes: int,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The update gives the accuracy of each class."""
    with variable_scope(name, "mean_accuracy", [predictions, labels, weights]):
        labels, predictions, weights = flattened(labels, predictions, weights, dtypes.float32)

        def by_class(name: str, counts: Tensor) -> Total:
            return total(name, array.scatter_nd(labels[:, None], counts, [num_classes]), [num_classes])

        seen = by_class("total", weights)
        right = by_class("count", weights * math.cast(math.equal(labels, predictions), weights.dtype))
        value = reduce_mean(math.divide_no_nan(right.so_far, seen.so_far), name="mean_accuracy")
        update = math.divide_no_nan(right.updated, seen.updated, "update_op")
        return collected((value, update), metrics_collections, updates_collections)
