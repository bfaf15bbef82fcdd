"""Adam."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, colocate_with, control_dependencies
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable
from tensormill.training.optimizer import Optimizer, cast_like, hyperparameter


@export("train.AdamOptimizer")
class AdamOptimizer(Optimizer):
    """Steps by the running mean of the gradient, over the root of the running mean of its square.

    As in TensorFlow, `epsilon` is added before the bias of those means is corrected.
    """

    _use_nesterov = False

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr = learning_rate
        self._beta1 = beta1
        self._beta2 = beta2
        self._epsilon = epsilon

    def _get_beta_accumulators(self) -> tuple[Variable, Variable]:
        return self._get_non_slot_variable("beta1_power"), self._get_non_slot_variable("beta2_power")

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        self._create_non_slot_variable(self._beta1, "beta1_power", first)
        self._create_non_slot_variable(self._beta2, "beta2_power", first)
        for var in var_list:
            self._zeros_slot(var, "m", self._name)
            self._zeros_slot(var, "v", self._name)

    def _prepare(self) -> None:
        self._lr_t = hyperparameter(self._lr, "learning_rate")
        self._beta1_t = hyperparameter(self._beta1, "beta1")
        self._beta2_t = hyperparameter(self._beta2, "beta2")
        self._epsilon_t = hyperparameter(self._epsilon, "epsilon")

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        means = self.get_slot(var, "m"), self.get_slot(var, "v")
        scalars = *self._get_beta_accumulators(), self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t
        return raw_ops.ApplyAdam(var, *means, *cast_like(var, *scalars), grad, self._use_locking, self._use_nesterov)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Tensor:
        # Rows without a gradient decay and move too, so this is the dense update.
        rows = raw_ops.Shape(var)[0]
        return self._apply_dense(raw_ops.UnsortedSegmentSum(grad.values, grad.indices, rows), var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        power1, power2 = self._get_beta_accumulators()
        with control_dependencies(update_ops), colocate_with(power1):
            decays = [
                power.assign(power.value() * beta, self._use_locking)
                for power, beta in ((power1, self._beta1_t), (power2, self._beta2_t))
            ]
        return group(update_ops, decays, name=name_scope)
