"""Heads that predict numbers."""

from __future__ import annotations

from typing import Any

from tensormill.estimator.export import DEFAULT_KEY, ExportOutput, RegressionOutput
from tensormill.estimator.head import Head, Predictions, one_for_each_example
from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor
from tensormill.metrics.means import mean
from tensormill.ops import math
from tensormill.ops.losses import log_poisson_loss, sigmoid_cross_entropy_with_logits
from tensormill.ops.weighted_losses import Reduction

_BY_BATCH = Reduction.SUM_OVER_BATCH_SIZE


class RegressionHead(Head):
    """By default it predicts the logits, and its loss is their squared error."""

    def __init__(
        self,
        weight_column: Any = None,
        label_dimension: int = 1,
        loss_reduction: str = _BY_BATCH,
        loss_fn: Any = None,
        inverse_link_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if label_dimension < 1:
            raise ValueError(f"Invalid label_dimension {label_dimension}.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def _predictions(self, logits: Tensor) -> Predictions:
        if self._inverse_link_fn is None:
            return {"predictions": logits}
        return {"predictions": self._inverse_link_fn(logits), "logits": logits}

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        return dict.fromkeys([DEFAULT_KEY, "regression"], RegressionOutput(predictions["predictions"]))

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        return math.cast(one_for_each_example("labels", labels, logits, self.logits_dimension), dtypes.float32)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return math.squared_difference(logits, labels)

    def _metrics(self, labels: Tensor, predictions: Predictions, weights: Any) -> dict[str, Any]:
        return {"label/mean": mean(labels, weights), "prediction/mean": mean(predictions["predictions"], weights)}


def logistic_regression_head(
    weight_column: Any = None, loss_reduction: str = _BY_BATCH, name: str | None = None
) -> RegressionHead:
    return RegressionHead(weight_column, 1, loss_reduction, sigmoid_cross_entropy_with_logits, math.sigmoid, name)


def poisson_regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = _BY_BATCH,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> RegressionHead:
    def loss(labels: Tensor, logits: Tensor) -> Tensor:
        return log_poisson_loss(labels, logits, compute_full_loss)

    return RegressionHead(weight_column, label_dimension, loss_reduction, loss, math.exp, name)
