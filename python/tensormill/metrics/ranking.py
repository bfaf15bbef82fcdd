"""Metrics of the best few predictions. Each example has one label, or a set of them along a last axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import as_sparse, is_sparse
from tensormill.framework.tensor import Tensor
from tensormill.metrics.totals import (
    Collections,
    Metric,
    Total,
    report,
    total,
    weights_for,
)
from tensormill.ops import array, math
from tensormill.ops.reductions import cumsum, reduce_any, reduce_sum
from tensormill.ops.weighting import with_rank_of


def _label_sets(labels: Any, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Dense labels of the rank of the chosen classes, and which of them are there."""
    if not is_sparse(labels):
        dense = with_rank_of(math.cast(labels, dtypes.int64), chosen)
        return dense, array.ones_like(dense, dtypes.bool)
    indices, values, shape = as_sparse(labels).parts
    values = math.cast(values, dtypes.int64)
    dense, marks = (
        with_rank_of(array.scatter_nd(indices, x, shape), chosen) for x in (values, array.ones_like(values))
    )
    return dense, marks > 0


def _matches(classes: Tensor, others: Tensor, is_there: Tensor) -> Tensor:
    return math.equal(classes[..., None], others[..., None, :]) & is_there[..., None, :]


def _firsts(classes: Tensor, is_there: Tensor) -> Tensor:
    """Marks one of each class that is there."""
    places = array.range(array.shape(classes)[-1])
    return is_there & ~reduce_any(_matches(classes, classes, is_there) & (places < places[:, None]), -1)


def _size(marks: Tensor) -> Tensor:
    return reduce_sum(math.cast(marks, dtypes.float64), -1)


def _weighted_total(name: str, values: Tensor, weights: Any) -> Total:
    return total(name, reduce_sum(values * weights_for(values, weights)))


def _suffix(k: int | None, class_id: int | None = None) -> str:
    return f"_at_{'k' if k is None else k}" + ("" if class_id is None else f"_class{class_id}")


def _define_rate(rate_name: str, mistake: str) -> Callable[..., Metric]:
    @export(f"metrics.{rate_name}_at_top_k")
    def rate_at_top_k(
        labels: Any,
        predictions_idx: Any,
        k: int | None = None,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        suffix = _suffix(k, class_id)
        with name_scope(name, rate_name + suffix, [predictions_idx, weights]):
            chosen = math.cast(predictions_idx, dtypes.int64)
            labels, is_label = _label_sets(labels, chosen)
            is_chosen = _firsts(chosen, array.ones_like(chosen, dtypes.bool))
            if class_id is not None:
                is_label, is_chosen = is_label & math.equal(labels, class_id), is_chosen & math.equal(chosen, class_id)
            hits = _size(is_chosen & reduce_any(_matches(chosen, labels, is_label), -1))
            misses = _size(is_chosen if rate_name == "precision" else _firsts(labels, is_label)) - hits
            totals = [
                _weighted_total("true_positive" + suffix, hits, weights),
                _weighted_total(mistake + suffix, misses, weights),
            ]
            return report(lambda hit, miss: hit / (hit + miss), totals, metrics_collections, updates_collections)

    @export(f"metrics.{rate_name}_at_k")
    def rate_at_k(
        labels: Any,
        predictions: Any,
        k: int,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Collections = None,
        updates_collections: Collections = None,
        name: str | None = None,
    ) -> Metric:
        chosen = raw_ops.TopKV2(predictions, k).indices
        return rate_at_top_k(labels, chosen, k, class_id, weights, metrics_collections, updates_collections, name)

    return rate_at_k


export("metrics.sparse_precision_at_k")(_define_rate("precision", "false_positive"))
_define_rate("recall", "false_negative")


@export("metrics.average_precision_at_k", "metrics.sparse_average_precision_at_k")
def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The mean over the examples of the mean precision at each label among their best `k` classes."""
    if k < 1:
        raise ValueError(f"Invalid k={k}.")
    with name_scope(name, "average_precision" + _suffix(k), [predictions, weights]):
        chosen = math.cast(raw_ops.TopKV2(predictions, k).indices, dtypes.int64)
        dense, is_label = _label_sets(labels, chosen)
        hits = math.cast(reduce_any(_matches(chosen, dense, is_label), -1), dtypes.float64)
        precisions = cumsum(hits, -1) / array.range(1, k + 1, dtype=dtypes.float64)
        relevant = _size(_firsts(dense, is_label) if is_sparse(labels) else is_label)
        averages = reduce_sum(hits * precisions, -1) / math.minimum(relevant, k)
        totals = _weighted_total("max", array.ones_like(averages), weights), _weighted_total("total", averages, weights)
        return report(lambda most, sum: math.divide_no_nan(sum, most), totals, metrics_collections, updates_collections)
