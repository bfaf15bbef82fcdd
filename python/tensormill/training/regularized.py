"""Optimizers with L1 and L2 penalties built into their steps, so that weights become exactly zero."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor
from tensormill.ops.math import cast
from tensormill.ops.variables import Variable
from tensormill.training.adaptive import require_positive
from tensormill.training.fused_optimizer import FusedOptimizer, Slot

_PENALTIES = {"l1": "l1_regularization_strength", "l2": "l2_regularization_strength"}
_SCALARS = {"lr": "learning_rate", **_PENALTIES}


@export("train.ProximalGradientDescentOptimizer")
class ProximalGradientDescentOptimizer(FusedOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name, "ProximalGradientDescent", [], {"alpha": "learning_rate", **_PENALTIES})
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        return raw_ops.ApplyProximalGradientDescent(delta=grad, **self._arguments(var))


@export("train.ProximalAdagradOptimizer")
class ProximalAdagradOptimizer(FusedOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        require_positive("initial_accumulator_value", initial_accumulator_value)
        slots = [Slot("accum", "accumulator", initial_accumulator_value)]
        super().__init__(use_locking, name, "ProximalAdagrad", slots, _SCALARS)
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength


@export("train.AdagradDAOptimizer")
class AdagradDAOptimizer(FusedOptimizer):
    """Dual averaging: each weight is a function of the sums of its gradients, and of `global_step`."""

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        require_positive("initial_gradient_squared_accumulator_value", initial_gradient_squared_accumulator_value)
        total, squares = "gradient_accumulator", "gradient_squared_accumulator"
        slots = [Slot(total, total), Slot(squares, squares, initial_gradient_squared_accumulator_value)]
        super().__init__(use_locking, name, "AdagradDA", slots, _SCALARS)
        self._learning_rate = learning_rate
        self._global_step = global_step
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength

    def _prepare(self) -> None:
        super()._prepare()
        self._rule_attrs = {"global_step": cast(self._global_step, dtypes.int64) + 1}


@export("train.FtrlOptimizer")
class FtrlOptimizer(FusedOptimizer):
    """Follow the regularized leader. The shrinkage penalty, unlike the others, is added to the gradient."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
    ) -> None:
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power {learning_rate_power} needs to be negative or zero")
        strengths = l1_regularization_strength, l2_regularization_strength, l2_shrinkage_regularization_strength
        if min(initial_accumulator_value, *strengths) < 0:
            raise ValueError("initial_accumulator_value and the regularization strengths need to be positive or zero")
        rule, scalars = "Ftrl", {**_SCALARS, "lr_power": "learning_rate_power"}
        if l2_shrinkage_regularization_strength:
            rule, scalars["l2_shrinkage"] = "FtrlV2", "l2_shrinkage_regularization_strength"
        slots = [
            Slot("accum", "accum", initial_accumulator_value, accum_name),
            Slot("linear", "linear", 0, linear_name),
        ]
        super().__init__(use_locking, name, rule, slots, scalars)
        self._learning_rate = learning_rate
        self._learning_rate_power = learning_rate_power
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        self._l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
