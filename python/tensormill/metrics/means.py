"""Metrics that are weighted means. The mean of nothing is zero."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor
from tensormill.metrics.totals import (
    Collections,
    Metric,
    collected,
    paired,
    report,
    total,
    weights_for,
)
from tensormill.ops import math
from tensormill.ops.reductions import reduce_sum
from tensormill.ops.variable_scope import variable_scope


@export("metrics.mean")
def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "mean", [values, weights]):
        values = math.cast(values, dtypes.float32)
        weights = weights_for(values, weights)
        totals = total("total", reduce_sum(values * weights)), total("count", reduce_sum(weights))
        return report(_ratio, totals, metrics_collections, updates_collections)


def _ratio(total: Tensor, count: Tensor) -> Tensor:
    return math.divide_no_nan(total, math.maximum(count, 0))


@export("metrics.mean_tensor")
def mean_tensor(
    values: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean of each element apart."""
    with variable_scope(name, "mean", [values, weights]):
        values = math.cast(values, dtypes.float32)
        weights = weights_for(values, weights)
        totals = total("total_tensor", values * weights, values.shape), total("count_tensor", weights, values.shape)
        return report(_ratio, totals, metrics_collections, updates_collections)


@export("metrics.percentage_below")
def percentage_below(
    values: Any,
    threshold: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    name = name or "percentage_below_threshold"
    return mean(math.less(values, threshold), weights, metrics_collections, updates_collections, name)


@export("metrics.accuracy")
def accuracy(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    labels, predictions = paired(labels, predictions)
    is_right = math.equal(math.cast(predictions, labels.dtype), labels)
    return mean(is_right, weights, metrics_collections, updates_collections, name or "accuracy")


@export("metrics.mean_absolute_error")
def mean_absolute_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    errors = math.abs(math.subtract(*paired(labels, predictions)))
    return mean(errors, weights, metrics_collections, updates_collections, name or "mean_absolute_error")


@export("metrics.mean_relative_error")
def mean_relative_error(
    labels: Any,
    predictions: Any,
    normalizer: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """An error counts as zero where the normalizer is."""
    normalizer, errors = paired(normalizer, math.abs(math.subtract(*paired(labels, predictions))))
    errors = math.divide_no_nan(errors, normalizer)
    return mean(errors, weights, metrics_collections, updates_collections, name or "mean_relative_error")


@export("metrics.mean_squared_error")
def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    errors = math.squared_difference(*paired(labels, predictions))
    return mean(errors, weights, metrics_collections, updates_collections, name or "mean_squared_error")


@export("metrics.root_mean_squared_error")
def root_mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    value, update = mean_squared_error(labels, predictions, weights, name=name or "root_mean_squared_error")
    return collected((math.sqrt(value), math.sqrt(update)), metrics_collections, updates_collections)


@export("metrics.mean_cosine_distance")
def mean_cosine_distance(
    labels: Any,
    predictions: Any,
    dim: int,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The vectors along `dim` must already be of unit length."""
    cosines = reduce_sum(math.multiply(*paired(labels, predictions)), dim, keepdims=True)
    value, update = mean(cosines, weights, name=name or "mean_cosine_distance")
    return collected((1 - value, 1 - update), metrics_collections, updates_collections)
