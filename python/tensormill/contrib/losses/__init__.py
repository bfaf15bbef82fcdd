"""`tf.contrib.losses`: `tf.losses` with the predictions before the labels, and weights that match the first axes."""

from __future__ import annotations

from typing import Any

from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array
from tensormill.ops import weighted_losses as _losses
from tensormill.ops.weighted_losses import add_loss, get_losses, get_regularization_losses, get_total_loss
from tensormill.ops.weighting import squeezed_to, with_rank_of


def _leading(weights: Any, like: Any) -> Tensor:
    like = convert_to_tensor(like)
    return with_rank_of(squeezed_to(convert_to_tensor(weights), like), like)


def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    return _losses.compute_weighted_loss(losses, _leading(weights, losses), scope)


def absolute_difference(predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    return _losses.absolute_difference(labels, predictions, _leading(weights, predictions), scope)


def mean_squared_error(predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    return _losses.mean_squared_error(labels, predictions, _leading(weights, predictions), scope)


def log_loss(
    predictions: Any, labels: Any = None, weights: Any = 1.0, epsilon: Any = 1e-7, scope: str | None = None
) -> Tensor:
    return _losses.log_loss(labels, predictions, _leading(weights, predictions), epsilon, scope)


def hinge_loss(logits: Any, labels: Any = None, scope: str | None = None) -> Tensor:
    """Neither reduced nor collected."""
    return _losses.hinge_loss(labels, logits, 1.0, scope, None, _losses.Reduction.NONE)


def sigmoid_cross_entropy(
    logits: Any, multi_class_labels: Any, weights: Any = 1.0, label_smoothing: Any = 0, scope: str | None = None
) -> Tensor:
    return _losses.sigmoid_cross_entropy(multi_class_labels, logits, _leading(weights, logits), label_smoothing, scope)


def softmax_cross_entropy(
    logits: Any, onehot_labels: Any, weights: Any = 1.0, label_smoothing: Any = 0, scope: str | None = None
) -> Tensor:
    return _losses.softmax_cross_entropy(onehot_labels, logits, array.squeeze(weights), label_smoothing, scope)


def sparse_softmax_cross_entropy(logits: Any, labels: Any, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    return _losses.sparse_softmax_cross_entropy(labels, logits, weights, scope)
