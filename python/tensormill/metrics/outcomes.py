"""Metrics of a binary classifier, from counts of its true and false positives and negatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import control_dependencies
from tensormill.framework.tensor import Tensor, constant
from tensormill.metrics.totals import (
    Collections,
    Metric,
    Total,
    collected,
    paired,
    report,
    total,
    weights_for,
)
from tensormill.ops import array, math
from tensormill.ops.checks import assert_equal
from tensormill.ops.reductions import argmin, reduce_all, reduce_sum
from tensormill.ops.sources import identity
from tensormill.ops.variable_scope import variable_scope

TP, FN, TN, FP = "true_positives", "false_negatives", "true_negatives", "false_positives"
_LABEL_AND_VERDICT = {TP: (True, True), FN: (True, False), TN: (False, False), FP: (False, True)}

EPSILON = 1e-7


def _count(outcome: str, labels: Tensor, verdicts: Tensor, weights: Tensor, axis: int | None = None) -> Tensor:
    label, verdict = _LABEL_AND_VERDICT[outcome]
    is_outcome = math.equal(math.cast(labels, dtypes.bool), label) & math.equal(verdicts, verdict)
    return reduce_sum(math.cast(is_outcome, weights.dtype) * weights, axis)


def _total(outcome: str, labels: Any, predictions: Any, weights: Any, name: str | None = None) -> Total:
    with variable_scope(name, outcome, [predictions, labels, weights]):
        labels, verdicts = paired(labels, math.cast(predictions, dtypes.bool))
        return total(
            "count", _count(outcome, labels, verdicts, weights_for(math.cast(verdicts, dtypes.float32), weights))
        )


def counts_at(
    thresholds: Sequence[float], outcomes: Sequence[str], labels: Any, predictions: Any, weights: Any
) -> list[Tensor]:
    """For each outcome, a count at each threshold. A prediction above a threshold is a positive there."""
    labels, predictions = paired(labels, math.cast(predictions, dtypes.float32))
    is_probability = reduce_all((predictions >= 0) & (predictions <= 1))
    with control_dependencies([assert_equal(is_probability, True, message="predictions must be in [0, 1]")]):
        labels, scores, weights = (
            array.reshape(x, [-1]) for x in (labels, predictions, weights_for(predictions, weights))
        )
    verdicts = scores > constant([[float(threshold)] for threshold in thresholds])
    return [_count(outcome, labels, verdicts, weights, 1) for outcome in outcomes]


def totals_at(
    thresholds: Sequence[float], outcomes: Sequence[str], labels: Any, predictions: Any, weights: Any
) -> list[Total]:
    counts = counts_at(thresholds, outcomes, labels, predictions, weights)
    return [total(outcome, count, [len(thresholds)]) for outcome, count in zip(outcomes, counts, strict=True)]


def even_thresholds(count: int) -> list[float]:
    """From just below 0 to just above 1."""
    return [-EPSILON, *(i / (count - 1) for i in range(1, count - 1)), 1 + EPSILON]


def share(part: Tensor, rest: Tensor) -> Tensor:
    return part / (part + rest + EPSILON)


def _define_counts(outcome: str) -> None:
    def count(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        counted = _total(outcome, labels, predictions, weights, name)
        return collected((identity(counted.so_far), counted.updated), metrics_collections, updates_collections)

    def count_at_thresholds(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, outcome, [predictions, labels, weights]):
            (counted,) = totals_at(thresholds, [outcome], labels, predictions, weights)
            return collected((identity(counted.so_far), counted.updated), metrics_collections, updates_collections)

    export(f"metrics.{outcome}")(count)
    export(f"metrics.{outcome}_at_thresholds")(count_at_thresholds)


def _define_rates(rate_name: str, mistake: str) -> None:
    """The share of true positives among those and one kind of mistake."""

    def rate(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, rate_name, [predictions, labels, weights]):
            totals = [_total(outcome, labels, predictions, weights) for outcome in (TP, mistake)]
            return report(
                lambda hit, miss: math.divide_no_nan(hit, hit + miss), totals, metrics_collections, updates_collections
            )

    def rate_at_thresholds(
        labels: Any,
        predictions: Any,
        thresholds: Sequence[float],
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        with variable_scope(name, f"{rate_name}_at_thresholds", [predictions, labels, weights]):
            totals = totals_at(thresholds, [TP, mistake], labels, predictions, weights)
            return report(share, totals, metrics_collections, updates_collections)

    export(f"metrics.{rate_name}")(rate)
    export(f"metrics.{rate_name}_at_thresholds")(rate_at_thresholds)


for _outcome in _LABEL_AND_VERDICT:
    _define_counts(_outcome)
_define_rates("precision", FP)
_define_rates("recall", FN)


def interpolated_area(tp: Tensor, fn: Tensor, fp: Tensor) -> Tensor:
    """Under precision by recall, if the counts are linear between thresholds, as Davis and Goadrich propose."""
    positives, gained = tp + fp, tp[:-1] - tp[1:]
    more, fewer = positives[:-1], positives[1:]
    slope = math.divide_no_nan(gained, more - fewer)
    growth = math.where(fewer > 0, more / fewer, array.ones_like(fewer))
    areas = slope * (gained + (tp[1:] - slope * fewer) * math.log(growth))
    return reduce_sum(math.divide_no_nan(areas, tp[1:] + fn[1:]))


_HEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "trapezoidal": lambda left, right: (left + right) / 2,
    "careful_interpolation": lambda left, right: (left + right) / 2,
    "minoring": math.minimum,
    "majoring": math.maximum,
}


def area_under(x: Tensor, y: Tensor, summation_method: str) -> Tensor:
    """Of a curve whose `x` falls."""
    return reduce_sum((x[:-1] - x[1:]) * _HEIGHTS[summation_method](y[:-1], y[1:]))


@export("metrics.auc")
def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    curve: str = "ROC",
    name: str | None = None,
    summation_method: str = "trapezoidal",
    thresholds: Sequence[float] | None = None,
) -> Metric:
    """The area under the "ROC" or the "PR" curve, from its points at the thresholds."""
    if curve not in ("ROC", "PR"):
        raise ValueError(f"curve must be either ROC or PR, {curve} unknown")
    if summation_method not in _HEIGHTS:
        raise ValueError(f"Invalid summation_method: {summation_method}")

    def area(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        if (curve, summation_method) == ("PR", "careful_interpolation"):
            return interpolated_area(tp, fn, fp)
        tiny = 1e-6
        recall = (tp + tiny) / (tp + fn + tiny)
        x, y = (fp / (fp + tn + tiny), recall) if curve == "ROC" else (recall, (tp + tiny) / (tp + fp + tiny))
        return area_under(x, y, summation_method)

    with variable_scope(name, "auc", [labels, predictions, weights]):
        cuts = even_thresholds(num_thresholds) if thresholds is None else [-EPSILON, *sorted(thresholds), 1 + EPSILON]
        return report(
            area,
            totals_at(cuts, [TP, FN, TN, FP], labels, predictions, weights),
            metrics_collections,
            updates_collections,
        )


def nearest(rates: Tensor, target: float) -> Tensor:
    if not 0 <= target <= 1:
        raise ValueError(f"A sensitivity or specificity must be in the range [0, 1], but is {target}")
    return argmin(math.abs(rates - target))


@export("metrics.sensitivity_at_specificity")
def sensitivity_at_specificity(
    labels: Any,
    predictions: Any,
    specificity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    def best(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return share(tp, fn)[nearest(share(tn, fp), specificity)]

    with variable_scope(name, "sensitivity_at_specificity", [predictions, labels, weights]):
        totals = totals_at(even_thresholds(num_thresholds), [TP, FN, TN, FP], labels, predictions, weights)
        return report(best, totals, metrics_collections, updates_collections)


@export("metrics.specificity_at_sensitivity")
def specificity_at_sensitivity(
    labels: Any,
    predictions: Any,
    sensitivity: float,
    weights: Any = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    def best(tp: Tensor, fn: Tensor, tn: Tensor, fp: Tensor) -> Tensor:
        return share(tn, fp)[::-1][nearest(share(tp, fn)[::-1], sensitivity)]  # Of equals, the highest threshold.

    with variable_scope(name, "specificity_at_sensitivity", [predictions, labels, weights]):
        totals = totals_at(even_thresholds(num_thresholds), [TP, FN, TN, FP], labels, predictions, weights)
        return report(best, totals, metrics_collections, updates_collections)
