"""`tf.contrib.estimator`: heads, and what extends or stops an estimator."""

from __future__ import annotations

from typing import Any

from tensormill.estimator.canned import BaselineEstimator, DNNEstimator, DNNLinearCombinedEstimator, LinearEstimator
from tensormill.estimator.class_heads import BinaryClassHead, MultiClassHead, MultiLabelHead
from tensormill.estimator.experimental import *  # noqa: F403
from tensormill.estimator.extenders import add_metrics, forward_features
from tensormill.estimator.multi_head import MultiHead
from tensormill.estimator.regression_heads import RegressionHead, logistic_regression_head, poisson_regression_head
from tensormill.estimator.results import read_eval_metrics
from tensormill.ops.norms import clip_by_global_norm
from tensormill.training.optimizer import Optimizer
from tensormill.training.optimizer_wrapper import OptimizerWrapper

binary_classification_head = BinaryClassHead
multi_class_head = MultiClassHead
multi_head = MultiHead
multi_label_head = MultiLabelHead
regression_head = RegressionHead


class _ClippingOptimizer(OptimizerWrapper):
    def __init__(self, optimizer: Optimizer, clip_norm: Any) -> None:
        super().__init__(optimizer, False, f"ClipByNorm{optimizer.get_name()}")
        self._clip_norm = clip_norm

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        gradients, variables = zip(*grads_and_vars, strict=True)
        clipped, _ = clip_by_global_norm(gradients, self._clip_norm)
        return self._opt.apply_gradients(list(zip(clipped, variables, strict=True)), global_step, name)


def clip_gradients_by_norm(optimizer: Optimizer, clip_norm: Any) -> Optimizer:
    """An optimizer that first limits the norm of all the gradients together."""
    return _ClippingOptimizer(optimizer, clip_norm)
