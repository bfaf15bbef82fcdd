"""An optimizer of tf.train, as `compile` needs it."""

from __future__ import annotations

from typing import Any, NoReturn

from tensormill.framework import dtypes
from tensormill.framework.graph import Operation
from tensormill.keras import state
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.variables import Variable
from tensormill.training.optimizer import Optimizer


class TFOptimizer:
    """It has no config, so an HDF5 file leaves it out. A checkpoint holds its state."""

    def __init__(self, optimizer: Optimizer, iterations: Variable | None = None) -> None:
        self.optimizer = optimizer
        self._iterations = iterations

    @property
    def iterations(self) -> Variable:
        if self._iterations is None:
            self._iterations = ResourceVariable(0, False, name="TFOptimizer/iterations", dtype=dtypes.int64)
        state.track_variable(self._iterations)
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Variable) -> None:
        self._iterations = variable

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        return [grad for grad, _ in self.optimizer.compute_gradients(loss, params)]

    def apply_gradients(self, grads_and_vars: Any) -> Operation:
        update = self.optimizer.apply_gradients(grads_and_vars, global_step=self.iterations)
        for variable in self.optimizer.variables():
            state.track_variable(variable)
        return update

    def get_updates(self, loss: Any, params: Any) -> list[Operation]:
        with loss.graph.as_default():
            if not params:
                return [self.iterations.assign_add(1).op]
            return [self.apply_gradients(self.optimizer.compute_gradients(loss, params))]

    def get_config(self) -> NoReturn:
        raise NotImplementedError("An optimizer of tf.train has no config")
