"""`tf.nn`: losses, and measures of a classifier."""

from __future__ import annotations

from math import tau
from typing import Any

from tensormill import raw_ops
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import math
from tensormill.ops.nn import is_last_axis, softplus


def _check_named(sentinel: Any, labels: Any, logits: Any) -> None:
    if sentinel is not None:
        raise ValueError("Call a cross entropy with named arguments only: (labels=..., logits=...)")
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be provided.")


def _as_rows(x: Tensor) -> Tensor:
    return raw_ops.Reshape(x, [-1, raw_ops.Shape(x)[-1]])


def _moved_last(x: Tensor, axis: int) -> Tensor:
    axes = raw_ops.Range(0, raw_ops.Rank(x), 1)
    return raw_ops.Transpose(x, raw_ops.ConcatV2([axes[:axis], axes[axis:][1:], [axes[axis]]], 0))


@export("nn.softmax_cross_entropy_with_logits_v2")
def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The loss of each distribution of labels along `axis`. Gradients reach the labels too."""
    axis = either(-1, axis=axis, dim=dim)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]):
        logits = convert_to_tensor(logits, name="logits")
        labels = math.cast(convert_to_tensor(labels, name="labels", dtype_hint=logits.dtype), logits.dtype)
        if not is_last_axis(axis, logits):
            logits, labels = _moved_last(logits, axis), _moved_last(labels, axis)
        if logits.shape.rank == labels.shape.rank == 2:
            return raw_ops.SoftmaxCrossEntropyWithLogits(logits, labels).loss
        loss = raw_ops.SoftmaxCrossEntropyWithLogits(_as_rows(logits), _as_rows(labels)).loss
        return raw_ops.Reshape(loss, raw_ops.Shape(logits)[:-1])


@export("nn.softmax_cross_entropy_with_logits")
def softmax_cross_entropy_with_logits(
    _sentinel: Any = None,
    labels: Any = None,
    logits: Any = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """As the `_v2` function, but no gradient reaches the labels."""
    _check_named(_sentinel, labels, logits)
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        logits = convert_to_tensor(logits, name="logits")
        labels = raw_ops.StopGradient(convert_to_tensor(labels, dtype_hint=logits.dtype), "labels_stop_gradient")
        return softmax_cross_entropy_with_logits_v2(labels, logits, dim if axis is None else axis, scope)


@export("nn.sparse_softmax_cross_entropy_with_logits")
def sparse_softmax_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The loss of each label, which numbers a class along the last axis of the logits."""
    _check_named(_sentinel, labels, logits)
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]):
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        if logits.shape.rank == 2:
            return raw_ops.SparseSoftmaxCrossEntropyWithLogits(logits, labels).loss
        # Flattening would hide labels of the right count and the wrong shape. AddN does not broadcast: it sees them.
        labels = raw_ops.AddN([labels, raw_ops.Fill(raw_ops.Shape(logits)[:-1], convert_to_tensor(0, labels.dtype))])
        loss = raw_ops.SparseSoftmaxCrossEntropyWithLogits(_as_rows(logits), raw_ops.Reshape(labels, [-1])).loss
        return raw_ops.Reshape(loss, raw_ops.Shape(labels))


def _logistic_loss(labels: Any, logits: Any, pos_weight: Any, name: str | None) -> Tensor:
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        logits = convert_to_tensor(logits, name="logits")
        labels = convert_to_tensor(labels, name="labels", dtype_hint=logits.dtype)
        if not labels.shape.is_compatible_with(logits.shape):
            raise ValueError(f"logits and labels must have the same shape ({logits.shape} vs {labels.shape})")
        positives = labels if pos_weight is None else labels * pos_weight
        # Neither term is negative, so nothing cancels when the model is confident.
        return math.add(positives * softplus(-logits), (1 - labels) * softplus(logits), scope)


@export("nn.sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy_with_logits(
    _sentinel: Any = None, labels: Any = None, logits: Any = None, name: str | None = None, *, targets: Any = None
) -> Tensor:
    labels = either(labels=labels, targets=targets)
    _check_named(_sentinel, labels, logits)
    return _logistic_loss(labels, logits, None, name)


@export("nn.weighted_cross_entropy_with_logits")
def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    """The sigmoid cross entropy, with errors on positive labels counted `pos_weight` times."""
    return _logistic_loss(either(labels=labels, targets=targets), logits, pos_weight, name)


@export("nn.log_poisson_loss")
def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None) -> Tensor:
    """The full loss adds Stirling's approximation of the constant term, `log(targets!)`."""
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        log_input = convert_to_tensor(log_input, name="log_input")
        targets = convert_to_tensor(targets, name="targets", dtype_hint=log_input.dtype)
        targets.shape.assert_is_compatible_with(log_input.shape)
        loss = math.exp(log_input) - log_input * targets
        if not compute_full_loss:
            return loss
        large = math.maximum(targets, 1)
        stirling = large * math.log(large) - large + 0.5 * math.log(tau * large)
        return loss + stirling * math.cast(targets > 1, loss.dtype)


@export("nn.l2_loss")
def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return raw_ops.L2Loss(t, name)


@export("nn.in_top_k", "math.in_top_k")
def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether fewer than `k` classes score higher than each target."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        return raw_ops.InTopKV2(predictions, targets, k, name=name)
