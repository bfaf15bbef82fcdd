"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, colocate_with, get_default_graph, init_scope, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import math
from tensormill.ops.array import zeros
from tensormill.ops.assign import assign, assign_add, assign_sub
from tensormill.ops.sources import group
from tensormill.ops.variable_scope import AUTO_REUSE, get_variable_scope, variable_scope, variable_store
from tensormill.ops.variables import Variable, global_variables, moving_average_variables, trainable_variables
from tensormill.training.slots import create_slot, create_zeros_slot


def _zeros_variable(name: str, shape: Any, dtype: dtypes.DType, collections: Any = None) -> Variable:
    """A variable in the current variable scope, which is shared only if the scope reuses."""
    scope = get_variable_scope()
    options: dict[str, Any] = {"dtype": dtype, "trainable": False, "collections": collections}
    with name_scope(None):
        if scope.reuse or scope.full_name(name) not in variable_store()._vars:
            options.update(initializer=lambda: zeros(shape, dtype), reuse=AUTO_REUSE)
            return variable_store().get_variable(scope.full_name(name), **options)
        return Variable(lambda: zeros(shape, dtype), name=scope.full_name(name), **options)


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Tensor:
    """Moves `variable` a part `1 - decay` of the way to `value`.

    With `zero_debias` a hidden average that starts at zero moves instead, and `variable` gets its unbiased estimate.
    """
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope, colocate_with(variable):
        dtype = variable.dtype.base_dtype
        rate = math.cast(convert_to_tensor(1.0 - decay, name="decay"), dtype)
        if not zero_debias:
            return assign_sub(variable, (variable - value) * rate, name=scope)
        with variable_scope(variable.op.name):
            biased = _zeros_variable("biased", variable.shape, dtype)
            count = _zeros_variable("local_step", [], dtype)
        average = assign_moving_average(biased, value, decay, zero_debias=False)
        return assign(variable, average / (1 - (1 - rate) ** assign_add(count, 1)), name=scope)


def weighted_moving_average(
    value: Any, decay: Any, weight: Any, truediv: bool = True, collections: Any = None, name: str | None = None
) -> Tensor:
    """Updates the moving averages of `value * weight` and of `weight`, and gives their ratio."""
    with variable_scope(name, "WeightedMovingAvg", [value, weight, decay]):
        total, weights = (
            assign_moving_average(_zeros_variable(key, x.shape, x.dtype, collections), x, decay, zero_debias=False)
            for key, x in (("value_x_weight", value * weight), ("weight", convert_to_tensor(weight)))
        )
        return math.truediv(total, weights) if truediv else math.div(total, weights)


@export("train.ExponentialMovingAverage")
class ExponentialMovingAverage:
    """Keeps a shadow of each variable, which starts as its copy, or of each tensor, which starts at zero.

    With `num_updates` the decay is at most `(1 + num_updates) / (10 + num_updates)`. `zero_debias` concerns tensors.
    """

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self._decay = decay
        self._num_updates = num_updates
        self._zero_debias = zero_debias
        self._name = name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """Makes the shadows that are missing, and gives the operation that updates them."""
        tracked = trainable_variables() if var_list is None else list(var_list)
        for var in tracked:
            if not var.dtype.is_floating:
                raise TypeError(f"The variables must be half, float, or double: {var.name}")
            if var not in self._averages:
                self._averages[var] = self._shadow(var)
        with name_scope(self._name, values=tracked) as scope:
            decay = convert_to_tensor(self._decay, name="decay")
            if self._num_updates is not None:
                count = math.cast(self._num_updates, decay.dtype.base_dtype, name="num_updates")
                decay = math.minimum(decay, (1 + count) / (10 + count))
            updates = [
                assign_moving_average(self._averages[var], var, decay, self._zero_debias and not _is_variable(var))
                for var in tracked
            ]
            return group(updates, name=scope)

    def _shadow(self, var: Any) -> Variable:
        with init_scope():
            if not isinstance(var, Variable):
                return create_zeros_slot(var, self._name, colocate_with_primary=_is_variable(var))
            var.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, var)
            return create_slot(var, var.initialized_value(), self._name)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the shadow has, or would get."""
        if var in self._averages:
            return self._averages[var].op.name
        return get_default_graph().unique_name(f"{var.op.name}/{self._name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Iterable[Variable] | None = None) -> dict[str, Variable]:
        """A Saver's `var_list` that loads the averages into the variables themselves, and all others as they are."""
        if moving_avg_variables is None:
            moving_avg_variables = trainable_variables() + moving_average_variables()
        named = {self.average_name(var): var for var in moving_avg_variables}
        averaged = set(named.values())
        return {var.op.name: var for var in global_variables() if var not in averaged} | named


def _is_variable(value: Any) -> bool:
    return value.op.type in ("Variable", "VariableV2", "VarHandleOp")
