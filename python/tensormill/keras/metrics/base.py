"""Metric: totals that each batch adds to, and a result that is a formula of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensormill.framework import nest
from tensormill.framework.graph import GraphKeys, Operation, control_dependencies, graph_of, name_scope
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.keras import serialization, state
from tensormill.keras.layer import Layer
from tensormill.ops import math
from tensormill.ops.initializers import Zeros
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.sources import group, identity
from tensormill.ops.variables import variable_creator_scope


class _Total(ResourceVariable):
    """Within `update_state` it notes its writes, and each use comes after the last of them, as the lines do."""

    metric: Metric | None = None

    def _apply_by_handle(self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str | None) -> Any:
        result = super()._apply_by_handle(op_type, inputs, attrs, name)
        if self.metric and self.metric._writes is not None and isinstance(result, _Total):
            self.metric._writes.append(result.op)
            if not result.op._node.is_in_branch_or_loop:
                self._write = result.op
        return result


def _as_update(update_state: Callable[..., Any]) -> Callable[..., Any]:
    """Has the method give one operation for all its writes, whether or not it returns them."""

    @functools.wraps(update_state)
    def update(self: Metric, *args: Any, **kwargs: Any) -> Any:
        if self._writes is not None:
            return update_state(self, *args, **kwargs)
        graph = graph_of([*self.weights, *args, *kwargs.values()])
        writes: list[Operation] = []
        first_new, self._writes = graph.version, writes
        with graph.as_default(), name_scope(self._scope_safe_name):
            try:
                # So that the step that meets the end of the input counts nothing.
                with control_dependencies([x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]):
                    returned = nest.flatten(update_state(self, *args, **kwargs))
            finally:
                self._writes = None
                for total in self._non_trainable_weights:
                    vars(total).pop("_write", None)
            if any(write._node.is_in_branch_or_loop for write in writes):  # They run if the whole branch or loop does.
                writes = [op for op in graph.get_operations()[first_new:] if not op._node.is_in_branch_or_loop]
            inner = [op for each in self._inner_layers() for op in each.updates if op._node.id >= first_new]
            operation = group(
                writes, inner, [each for each in returned if is_tensor(each) or isinstance(each, Operation)]
            )
        self.add_update(operation)
        return operation

    return update


class Metric(Layer):
    """Subclasses make totals with `add_weight`, add to them in `update_state`, and give a tensor from `result`."""

    _writes: list[Operation] | None = None  # Of the `update_state` that is running.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if serialization.is_built_in(cls):
            serialization.register("metric")(cls)
        if "update_state" in vars(cls):
            type.__setattr__(cls, "update_state", _as_update(vars(cls)["update_state"]))

    def __init__(self, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype or state.floatx(), **kwargs)
        self.stateful = self.built = True

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        """The result, once this batch is counted in."""
        update = self.update_state(*args, **kwargs)
        with update.graph.as_default(), control_dependencies([update]):
            result = identity(self.result())
        vars(result)["_metric_obj"] = self
        return result

    update_state: Callable[..., Any]

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must override `result`")

    def reset_states(self) -> None:
        state.batch_set_value((total, np.zeros(total.shape.as_list())) for total in self.weights)

    def add_weight(self, *args: Any, **kwargs: Any) -> Any:
        """It is a local variable, so no Saver stores it. By default it is a scalar, and starts at zero."""
        kwargs |= {
            "initializer": kwargs.get("initializer") or Zeros(),
            "trainable": False,
            "collections": [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES],
        }
        with variable_creator_scope(lambda _, **arguments: _Total(**arguments)):
            total = super().add_weight(*args, **kwargs)
        total.metric = self
        return total

    def _cast(self, *values: Any) -> list[Tensor]:
        return [math.cast(value, self.dtype) for value in values]

    def get_config(self) -> dict[str, Any]:
        config = serialization.Configurable.get_config(self)
        return {"name": self.name, "dtype": self.dtype, **{key: config[key] for key in config if key != "trainable"}}
