"""The metrics that `tf.metrics` lacks."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.graph import control_dependencies, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.metrics.outcomes import FN, FP, TP, even_thresholds, share, totals_at
from tensormill.metrics.totals import (
    Collections,
    Metric,
    Total,
    collected,
    metric_variable,
    paired,
    report,
    weights_for,
)
from tensormill.ops import array, math
from tensormill.ops.assign import assign, assign_add
from tensormill.ops.reductions import reduce_max, reduce_sum
from tensormill.ops.sources import identity
from tensormill.ops.variable_scope import variable_scope


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> Tensor:
    """Of one batch, with no state."""
    with name_scope(name, "accuracy", [predictions, labels]):
        is_right = math.cast(math.equal(predictions, labels), dtypes.float32)
        weights = array.ones_like(is_right) * (1 if weights is None else math.cast(weights, dtypes.float32))
        return reduce_sum(is_right * weights) / reduce_sum(weights)


def f1_score(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The best over all thresholds."""

    def best(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
        precision, recall = share(tp, fp), share(tp, fn)
        return reduce_max(2 * recall * share(precision, recall))

    with variable_scope(name, "f1", [labels, predictions, weights]):
        totals = totals_at(even_thresholds(num_thresholds), [TP, FN, FP], labels, predictions, weights)
        return report(best, totals, metrics_collections, updates_collections)


def streaming_concat(
    values: Any,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """All the batches, joined along `axis`. The update gives the length so far."""
    with variable_scope(name, "streaming_concat", [values]):
        values = convert_to_tensor(values)
        extents = values.shape.as_list()
        extents[axis] = 0
        if None in extents:
            raise ValueError("Every extent of `values` but that along `axis` must be known")
        joined = metric_variable("array", extents, values.dtype.base_dtype, validate_shape=False)
        size = metric_variable("size", [], dtypes.int32)
        longer = array.concat([joined, values], axis)[(slice(None),) * (axis % len(extents)) + (slice(max_size),)]
        update = assign(size, array.shape(assign(joined, longer, validate_shape=False))[axis])
        value = identity(joined, "concat")
        extents[axis] = None
        value.set_shape(extents)
        return collected((value, update), metrics_collections, updates_collections)


def streaming_covariance(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """Unbiased. Each batch is centred on its own means, and merged as Chan, Golub and LeVeque describe."""
    with variable_scope(name, "covariance", [predictions, labels, weights]):
        y, x = (math.cast(values, dtypes.float32) for values in paired(labels, predictions))
        weights = weights_for(x, weights)
        names = "count", "mean_prediction", "mean_label", "comoment"
        variables = [metric_variable(name, [], dtypes.float32) for name in names]
        count, mean_x, mean_y, comoment = (identity(variable) for variable in variables)

        added = reduce_sum(weights)
        batch_x, batch_y = (math.divide_no_nan(reduce_sum(values * weights), added) for values in (x, y))
        shift_x, shift_y, fraction = batch_x - mean_x, batch_y - mean_y, math.divide_no_nan(added, count + added)
        spread = reduce_sum((x - batch_x) * (y - batch_y) * weights) + shift_x * shift_y * count * fraction
        steps = [added, shift_x * fraction, shift_y * fraction, spread]
        with control_dependencies(steps):
            updated = [assign_add(variable, step) for variable, step in zip(variables, steps, strict=True)]

        def covariance(count: Tensor, comoment: Tensor) -> Tensor:
            return math.where(count > 1, comoment / (count - 1), float("nan"))

        with control_dependencies(updated):
            totals = Total(count, identity(updated[0])), Total(comoment, identity(updated[3]))
        return report(covariance, totals, metrics_collections, updates_collections)


def streaming_pearson_correlation(
    predictions: Any,
    labels: Any,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    with variable_scope(name, "pearson_r", [predictions, labels, weights]):
        pairs = {
            "covariance": (predictions, labels),
            "variance_predictions": (predictions, predictions),
            "variance_labels": (labels, labels),
        }
        totals = [Total(*streaming_covariance(*pair, weights, name=name)) for name, pair in pairs.items()]
        return report(
            lambda xy, xx, yy: xy / (math.sqrt(xx) * math.sqrt(yy)), totals, metrics_collections, updates_collections
        )
