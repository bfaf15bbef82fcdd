"""`tf.contrib.metrics`. Most are `tf.metrics` under older names, with the predictions before the labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensormill import metrics as _metrics
from tensormill.contrib.metrics.statistics import (
    accuracy,
    f1_score,
    streaming_concat,
    streaming_covariance,
    streaming_pearson_correlation,
)
from tensormill.framework.views import add_views
from tensormill.metrics import means as _means
from tensormill.metrics.totals import Metric
from tensormill.ops.losses import in_top_k

add_views(__name__, {"python.ops.set_ops": "sets"})


def _predictions_first(name: str) -> Callable[..., Metric]:
    def metric(predictions: Any, labels: Any, *args: Any, **kwargs: Any) -> Metric:
        return getattr(_metrics, name)(labels, predictions, *args, **kwargs)

    return metric


streaming_accuracy = _predictions_first("accuracy")
streaming_auc = _predictions_first("auc")
streaming_false_negatives = _predictions_first("false_negatives")
streaming_false_positives = _predictions_first("false_positives")
streaming_mean = _means.mean
streaming_mean_absolute_error = _predictions_first("mean_absolute_error")
streaming_mean_iou = _predictions_first("mean_iou")
streaming_mean_relative_error = _predictions_first("mean_relative_error")
streaming_mean_squared_error = _predictions_first("mean_squared_error")
streaming_mean_tensor = _means.mean_tensor
streaming_percentage_less = _means.percentage_below
streaming_precision = _predictions_first("precision")
streaming_precision_at_thresholds = _predictions_first("precision_at_thresholds")
streaming_recall = _predictions_first("recall")
streaming_recall_at_thresholds = _predictions_first("recall_at_thresholds")
streaming_root_mean_squared_error = _predictions_first("root_mean_squared_error")
streaming_sparse_precision_at_k = _predictions_first("precision_at_k")
streaming_sparse_recall_at_k = _predictions_first("recall_at_k")
streaming_true_negatives = _predictions_first("true_negatives")
streaming_true_positives = _predictions_first("true_positives")


def streaming_recall_at_k(
    predictions: Any,
    labels: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    is_found = in_top_k(predictions, labels, k)
    return streaming_mean(is_found, weights, metrics_collections, updates_collections, name or f"recall_at_{k}")


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[Any], list[Any]]:
    """The values, and the updates."""
    if not value_update_tuples:
        raise ValueError("Expected at least one value_tensor/update_op pair")
    return [value for value, _ in value_update_tuples], [update for _, update in value_update_tuples]


def aggregate_metric_map(names_to_tuples: Mapping[str, Metric]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values by name, and the updates by name."""
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values, strict=True)), dict(zip(names_to_tuples, updates, strict=True))
