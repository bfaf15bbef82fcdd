"""Optimizers that scale each element's step by the size of its past gradients."""

from __future__ import annotations

from typing import Any

from tensormill.framework.exports import export
from tensormill.training.fused_optimizer import FusedOptimizer, Slot


def require_positive(name: str, value: float) -> None:
    if value <= 0:
        raise ValueError(f"{name} must be positive: {value}")


@export("train.AdagradOptimizer")
class AdagradOptimizer(FusedOptimizer):
    """Divides by the root of the sum of all squared gradients."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        require_positive("initial_accumulator_value", initial_accumulator_value)
        slots = [Slot("accum", "accumulator", initial_accumulator_value)]
        super().__init__(use_locking, name, "Adagrad", slots, {"lr": "learning_rate"})
        self._learning_rate = learning_rate


@export("train.AdadeltaOptimizer")
class AdadeltaOptimizer(FusedOptimizer):
    """Scales by the ratio of the running root mean squares of the steps and of the gradients."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        slots = [Slot("accum", "accum"), Slot("accum_update", "accum_update")]
        super().__init__(use_locking, name, "Adadelta", slots, {"lr": "lr", "rho": "rho", "epsilon": "epsilon"})
        self._lr = learning_rate
        self._rho = rho
        self._epsilon = epsilon


@export("train.RMSPropOptimizer")
class RMSPropOptimizer(FusedOptimizer):
    """Divides by the gradient's running root mean square or, if `centered`, its running standard deviation."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        slots = [Slot("ms", "rms", 1), *([Slot("mg", "mg")] if centered else []), Slot("mom", "momentum")]
        scalars = {"lr": "learning_rate", "rho": "decay", "momentum": "momentum", "epsilon": "epsilon"}
        super().__init__(use_locking, name, "CenteredRMSProp" if centered else "RMSProp", slots, scalars)
        self._learning_rate = learning_rate
        self._decay = decay
        self._momentum = momentum
        self._epsilon = epsilon
