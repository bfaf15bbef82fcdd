"""A head is the end of a model: from logits it makes the predictions, the loss, the metrics and the signatures."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensormill.estimator.export import ExportOutput, PredictOutput
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.feature_column.column import Inputs
from tensormill.feature_column.dense import NumericColumn, numeric_column
from tensormill.framework import dtypes
from tensormill.framework.arguments import call_with_wanted
from tensormill.framework.graph import GraphKeys, get_collection, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.metrics.means import mean
from tensormill.ops import array, math
from tensormill.ops.sources import ensure_shape, group
from tensormill.ops.weighted_losses import Reduction, compute_weighted_loss
from tensormill.summary import ops as summary
from tensormill.training.global_step import get_global_step

Predictions = dict[str, Tensor]


class LossSpec(NamedTuple):
    training_loss: Tensor
    unreduced_loss: Tensor
    weights: Any
    processed_labels: Tensor


def one_for_each_example(what: str, x: Any, logits: Tensor, width: int) -> Tensor:
    """`x` with the shape of `logits`, but for a last axis of `width`. If that is 1, `x` may lack the axis."""
    x, rank = convert_to_tensor(x), logits.shape.rank
    expected = logits.shape[:-1].concatenate([width])
    if width == 1 and rank is not None and x.shape.rank == rank - 1:
        x = array.expand_dims(x, -1)
    if not x.shape.is_compatible_with(expected):
        raise ValueError(
            f"The {what} have shape {x.shape}, but the head needs {expected}. Check its classes or dimension."
        )
    if x.shape.rank is not None:
        x = ensure_shape(x, expected)
    x = array.reshape(x, array.concat([array.shape(logits)[:-1], [width]], 0), name=what)
    x.set_shape(expected)
    return x


class Head(abc.ABC):
    def __init__(
        self, logits_dimension: int, weight_column: Any, loss_reduction: str, loss_fn: Any, name: str | None
    ) -> None:
        if loss_reduction not in Reduction.all() or loss_reduction == Reduction.NONE:
            raise ValueError(f"Invalid loss_reduction: {loss_reduction}")
        if not isinstance(weight_column, str | NumericColumn | None):
            raise TypeError(f"Weight column must be either a string or a numeric_column. Given: {weight_column!r}")
        self.logits_dimension = logits_dimension
        self.name = name
        self._weight_column = numeric_column(weight_column) if isinstance(weight_column, str) else weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn

    @abc.abstractmethod
    def _predictions(self, logits: Tensor) -> Predictions: ...

    @abc.abstractmethod
    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        """Those for serving, other than "predict"."""

    @abc.abstractmethod
    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        """Checked, and as `_losses` takes them."""

    @abc.abstractmethod
    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _metrics(self, labels: Tensor, predictions: Predictions, weights: Any) -> dict[str, Any]:
        """Those other than the losses."""

    def _weights(self, features: Any, losses: Tensor) -> Any:
        if self._weight_column is None:
            return 1.0
        weights = self._weight_column.values(Inputs(features, None, trainable=False))
        width = losses.shape[-1].value
        is_for_each_unit = width is not None and weights.shape.rank == losses.shape.rank and weights.shape[-1] == width
        return one_for_each_example("weights", weights, losses, width if width and is_for_each_unit else 1)

    def _logits(self, logits: Any) -> Tensor:
        logits = math.cast(logits, dtypes.float32)
        if logits.shape.rank is None:
            return array.reshape(logits, [array.shape(logits)[0], self.logits_dimension])
        if logits.shape.rank < 2 or not logits.shape[-1].is_compatible_with(self.logits_dimension):
            raise ValueError(f"logits shape must be [D0, D1, ... DN, {self.logits_dimension}], got {logits.shape}.")
        return logits

    def _key(self, key: str) -> str:
        return f"{key}/{self.name}" if self.name else key

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        if labels is None:
            raise ValueError(
                "You must provide a labels Tensor. Given: None. The input_fn must return (features, labels)."
            )
        logits = self._logits(logits)
        labels = self._labels(labels, logits)
        if self._loss_fn is None:
            losses = self._losses(labels, logits)
        else:
            losses = call_with_wanted(self._loss_fn, labels=labels, logits=logits, features=features)
        weights = self._weights(features, losses)
        return LossSpec(compute_weighted_loss(losses, weights, reduction=self._loss_reduction), losses, weights, labels)

    def create_estimator_spec(
        self,
        features: Any,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Any = None,
        train_op_fn: Callable[[Tensor], Any] | None = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> EstimatorSpec:
        """Training takes either an optimizer, or a function from the loss to the op that trains."""
        with name_scope(self.name, "head"):
            logits = self._logits(logits)
            with name_scope("predictions"):
                predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._outputs(predictions) | {"predict": PredictOutput(predictions)}
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            loss, losses, weights, labels = self.create_loss(features, mode, logits, labels)
            scalars = {"average_loss": losses}
            if regularization_losses:
                scalars["regularization_loss"] = penalty = math.add_n(list(regularization_losses))
                loss += penalty
            if mode == ModeKeys.EVAL:
                metrics = {key: mean(x, weights if x is losses else None) for key, x in scalars.items()}
                metrics |= self._metrics(labels, predictions, weights)
                named = {self._key(key): metric for key, metric in metrics.items()}
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=named)
            train_op = training_op(loss, optimizer, train_op_fn)
        scalars["loss"] = loss
        if self._loss_reduction == Reduction.SUM:
            scalars["average_loss"] = compute_weighted_loss(losses, weights, None, None, Reduction.MEAN)
        else:
            del scalars["average_loss"]
        with name_scope(""):
            for key, value in scalars.items():
                summary.scalar(self._key(key), value)
        return EstimatorSpec(mode, predictions, loss, train_op)


def training_op(loss: Tensor, optimizer: Any, train_op_fn: Callable[[Tensor], Any] | None) -> Any:
    """It also runs the update ops, such as batch normalisation's."""
    if (optimizer is None) == (train_op_fn is None):
        raise ValueError("Exactly one of train_op_fn and optimizer must be set.")
    step = train_op_fn(loss) if train_op_fn else optimizer.minimize(loss, global_step=get_global_step())
    updates = get_collection(GraphKeys.UPDATE_OPS)
    return group(step, *updates) if updates else step
