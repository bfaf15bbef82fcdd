"""Variants of Adam."""

from __future__ import annotations

from tensormill import raw_ops
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor
from tensormill.ops.array import gather
from tensormill.ops.math import sqrt
from tensormill.ops.variables import Variable
from tensormill.training.adam import AdamOptimizer
from tensormill.training.optimizer import Optimizer, cast_like


class _RowwiseAdam(AdamOptimizer):
    """A sparse gradient moves only its own rows of the variable."""

    _apply_sparse_duplicate_indices = Optimizer._apply_sparse_duplicate_indices

    def _renew(self, slot: Variable, rows: Tensor, decay: Tensor, values: Tensor) -> Tensor:
        """Takes `values` into a running mean, and gives the mean once that is done."""
        raise NotImplementedError

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Tensor:
        scalars = *self._get_beta_accumulators(), self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t
        power1, power2, rate, beta1, beta2, epsilon = cast_like(var, *scalars)
        rows, values = grad.indices, grad.values
        m, v = (self._zeros_slot(var, name, self._name) for name in "mv")
        mean = gather(self._renew(m, rows, beta1, values), rows)
        mean_square = gather(self._renew(v, rows, beta2, values * values), rows)
        direction = (1 - beta1) * values + beta1 * mean if self._use_nesterov else mean
        step = rate * sqrt(1 - power2) / (1 - power1) * direction / (sqrt(mean_square) + epsilon)
        return raw_ops.ScatterSub(var, rows, step)


class NadamOptimizer(_RowwiseAdam):
    """Adam with Nesterov's momentum. The running means of all rows decay at each step."""

    _use_nesterov = True

    def _renew(self, slot: Variable, rows: Tensor, decay: Tensor, values: Tensor) -> Tensor:
        return raw_ops.ScatterAdd(slot.assign(decay * slot), rows, (1 - decay) * values)


class LazyAdamOptimizer(_RowwiseAdam):
    """The running means of rows without a gradient stay as they are."""

    def _renew(self, slot: Variable, rows: Tensor, decay: Tensor, values: Tensor) -> Tensor:
        return raw_ops.ScatterUpdate(slot, rows, decay * gather(slot, rows) + (1 - decay) * values)
