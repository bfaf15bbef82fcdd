"""Weight decay as a step of its own, which an optimizer's scaling of gradients does not touch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import Operation, colocate_with, control_dependencies
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.ops.array import gather
from tensormill.ops.variables import Variable
from tensormill.training.adam import AdamOptimizer
from tensormill.training.gradient_descent import MomentumOptimizer
from tensormill.training.optimizer import Gradient, Optimizer, cast_like, hyperparameter


class DecoupledWeightDecayExtension(Optimizer):
    """Goes before an optimizer among a class's bases. It takes `weight_decay * variable` off before each update."""

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decay_var_list: set[Variable] = set()  # All, if it is empty.

    def minimize(self, *args: Any, decay_var_list: Iterable[Variable] | None = None, **kwargs: Any) -> Operation:
        self._decay_var_list = set(decay_var_list or ())
        return super().minimize(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Iterable[Variable] | None = None,
    ) -> Operation:
        self._decay_var_list.update(decay_var_list or ())
        try:
            return super().apply_gradients(grads_and_vars, global_step, name)
        finally:
            self._decay_var_list = set()

    def _prepare(self) -> None:
        self._weight_decay_tensor = hyperparameter(self._weight_decay, "weight_decay")
        super()._prepare()

    def _update(self, grad: Gradient, var: Variable) -> Any:
        if self._decay_var_list and var not in self._decay_var_list:
            return super()._update(grad, var)
        (rate,) = cast_like(var, self._weight_decay_tensor)
        with control_dependencies([grad]), colocate_with(var):
            if isinstance(grad, IndexedSlices):
                rows, _ = raw_ops.Unique(grad.indices)
                decay = raw_ops.ScatterSub(var, rows, rate * gather(var, rows))
            else:
                decay = var.assign_sub(rate * var)
        with control_dependencies([decay]):
            return super()._update(grad, var)


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[Optimizer]:
    """A subclass whose first argument is `weight_decay`."""
    return type(
        f"{base_optimizer.__name__}WithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {}
    )


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
