"""`tf.losses`: losses that are weighted, reduced, and added to a collection."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, get_collection, name_scope
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.ops import array, losses, math
from tensormill.ops.nn import relu
from tensormill.ops.reductions import reduce_sum
from tensormill.ops.weighting import aligned, broadcast_weights, squeezed_to, with_rank_of


@export("losses.Reduction")
class Reduction:
    """What the weighted sum is divided by. `NONE` does not sum at all."""

    NONE = "none"
    SUM = "weighted_sum"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    MEAN = "weighted_mean"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, cls.SUM_OVER_NONZERO_WEIGHTS

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key}.")


_LOSSES = GraphKeys.LOSSES
_BY_COUNT = Reduction.SUM_BY_NONZERO_WEIGHTS


@export("losses.add_loss")
def add_loss(loss: Tensor, loss_collection: str | None = _LOSSES) -> None:
    if loss_collection:
        loss.graph.add_to_collection(loss_collection, loss)


@export("losses.get_losses")
def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Tensor]:
    return get_collection(loss_collection, scope)


@export("losses.get_regularization_losses")
def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


@export("losses.get_regularization_loss")
def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    terms = get_regularization_losses(scope)
    return math.add_n(terms, name) if terms else constant(0.0)


@export("losses.get_total_loss")
def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    return math.add_n(get_losses(scope) + (get_regularization_losses(scope) if add_regularization_losses else []), name)


def _real(x: Any) -> Tensor:
    """Float64 stays so; all else becomes float32."""
    x = convert_to_tensor(x)
    return x if x.dtype.base_dtype is dtypes.float64 else math.cast(x, dtypes.float32)


def _is_present(weights: Tensor) -> Tensor:
    return math.cast(math.not_equal(weights, 0), weights.dtype)


@export("losses.compute_weighted_loss")
def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    """A reduction that would divide by zero gives zero."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert_to_tensor(losses)
        terms = _real(losses)
        weights = broadcast_weights(weights, terms)
        loss = terms * weights
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if reduction == Reduction.SUM_OVER_BATCH_SIZE:
            loss = math.divide_no_nan(loss, math.cast(array.size(terms), loss.dtype), "value")
        elif reduction in (Reduction.MEAN, _BY_COUNT):
            divisor = reduce_sum(weights if reduction == Reduction.MEAN else _is_present(weights))
            loss = math.divide_no_nan(loss, divisor, "value")
        loss = math.cast(loss, losses.dtype)
        add_loss(loss, loss_collection)
        return loss


def _matched(labels: Any, predictions: Any, keeps_dtype: bool = False) -> tuple[Tensor, Tensor]:
    """The two as tensors of one shape and one dtype: float32, unless it is to be the predictions' own."""
    if labels is None or predictions is None:
        raise ValueError("Neither the labels nor the predictions may be None.")
    predictions = convert_to_tensor(predictions) if keeps_dtype else math.cast(predictions, dtypes.float32)
    labels = math.cast(labels, predictions.dtype)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


@export("losses.absolute_difference")
def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "absolute_difference", [predictions, labels, weights]) as scope:
        labels, predictions = _matched(labels, predictions)
        return compute_weighted_loss(math.abs(predictions - labels), weights, scope, loss_collection, reduction)


@export("losses.mean_squared_error")
def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "mean_squared_error", [predictions, labels, weights]) as scope:
        terms = math.squared_difference(*_matched(labels, predictions))
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


def huber_terms(errors: Tensor, delta: Any) -> Tensor:
    """Half the squared error up to an error of `delta`, and straight from there on."""
    size = math.abs(errors)
    near = math.minimum(size, delta)
    return 0.5 * near * near + (size - near) * delta


@export("losses.huber_loss")
def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "huber_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _matched(labels, predictions)
        terms = huber_terms(predictions - labels, delta)
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


@export("losses.log_loss")
def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: Any = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "log_loss", [predictions, labels, weights]) as scope:
        labels, predictions = _matched(labels, predictions)
        terms = -labels * math.log(predictions + epsilon) - (1 - labels) * math.log(1 - predictions + epsilon)
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


@export("losses.hinge_loss")
def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    """Labels are 0 or 1."""
    with name_scope(scope, "hinge_loss", [logits, labels, weights]) as scope:
        labels, logits = _matched(labels, logits)
        return compute_weighted_loss(relu(1 - (2 * labels - 1) * logits), weights, scope, loss_collection, reduction)


@export("losses.cosine_distance")
def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: int | None = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
    dim: int | None = None,
) -> Tensor:
    """The vectors along `axis` must already be of unit length."""
    if (axis := either(axis=axis, dim=dim)) is None:
        raise ValueError("You must specify 'axis'.")
    with name_scope(scope, "cosine_distance_loss", [predictions, labels, weights]) as scope:
        terms = 1 - reduce_sum(math.multiply(*_matched(labels, predictions)), axis, keepdims=True)
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


@export("losses.mean_pairwise_squared_error")
def mean_pairwise_squared_error(
    labels: Any, predictions: Any, weights: Any = 1.0, scope: str | None = None, loss_collection: str | None = _LOSSES
) -> Tensor:
    """The mean squared difference between two errors of one example, summed over the examples."""
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels, weights]):
        labels, predictions = _matched(labels, predictions)
        errors = predictions - labels
        weights = with_rank_of(math.cast(weights, errors.dtype), errors)

        def per_example(x: Tensor) -> Tensor:
            return reduce_sum(x, array.range(1, array.rank(errors)), keepdims=True)

        count = per_example(_is_present(broadcast_weights(weights, errors)))
        scatter = per_example(errors * errors) - math.divide_no_nan(math.square(per_example(errors)), count)
        loss = reduce_sum(2 * math.divide_no_nan(scatter, math.maximum(count - 1, 0)) * weights, name="value")
        add_loss(loss, loss_collection)
        return loss


@export("losses.sigmoid_cross_entropy")
def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels, weights]) as scope:
        labels, logits = _matched(multi_class_labels, logits, keeps_dtype=True)
        labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        terms = losses.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


@export("losses.softmax_cross_entropy")
def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels, weights]) as scope:
        labels, logits = _matched(onehot_labels, logits, keeps_dtype=True)
        labels = labels * (1 - label_smoothing) + label_smoothing / math.cast(array.shape(labels)[-1], labels.dtype)
        terms = losses.softmax_cross_entropy_with_logits_v2(raw_ops.StopGradient(labels), logits, name="xentropy")
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)


@export("losses.sparse_softmax_cross_entropy")
def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_COUNT,
) -> Tensor:
    if labels is None or logits is None:
        raise ValueError("Neither the labels nor the logits may be None.")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels, weights]) as scope:
        labels, logits = aligned(labels, logits, 1)
        terms = losses.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        weights = squeezed_to(convert_to_tensor(weights), terms)
        return compute_weighted_loss(terms, weights, scope, loss_collection, reduction)
