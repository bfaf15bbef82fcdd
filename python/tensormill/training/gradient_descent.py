"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor
from tensormill.ops.variables import Variable
from tensormill.training.fused_optimizer import FusedOptimizer, Slot
from tensormill.training.optimizer import Optimizer, cast_like, hyperparameter


@export("train.GradientDescentOptimizer")
class GradientDescentOptimizer(Optimizer):
    """variable -= learning_rate * gradient"""

    def __init__(self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent") -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _prepare(self) -> None:
        self._learning_rate_tensor = hyperparameter(self._learning_rate, "learning_rate")

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        (rate,) = cast_like(var, self._learning_rate_tensor)
        return raw_ops.ApplyGradientDescent(var, rate, grad, use_locking=self._use_locking)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Tensor:
        (rate,) = cast_like(var, self._learning_rate_tensor)
        return raw_ops.ScatterSub(var, grad.indices, grad.values * rate, use_locking=self._use_locking)


@export("train.MomentumOptimizer")
class MomentumOptimizer(FusedOptimizer):
    """accumulation = momentum * accumulation + gradient; variable -= learning_rate * accumulation

    A sparse gradient changes only its own rows of both.
    """

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        slots, scalars = [Slot("accum", "momentum")], {"lr": "learning_rate", "momentum": "momentum"}
        super().__init__(use_locking, name, "Momentum", slots, scalars, use_nesterov=use_nesterov)
        self._learning_rate = learning_rate
        self._momentum = momentum
