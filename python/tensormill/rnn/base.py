"""RNNCell: one step of a recurrence, `(input, state) -> (output, next state)`, on batches of nested tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import Layer
from tensormill.ops import array
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.variable_scope import get_variable_scope, variable_scope


@export("nn.rnn_cell.LSTMStateTuple")
class LSTMStateTuple(NamedTuple):
    c: Any
    h: Any

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"Inconsistent internal state: {self.c.dtype} vs {self.h.dtype}")
        return self.c.dtype


def extent(tensor: Any, axis: int) -> Any:
    """A number if it is known, or else a tensor."""
    known = tensor.shape[axis].value
    return array.shape(tensor)[axis] if known is None else known


def batch_shape(batch_size: Any, size: Any) -> TensorShape:
    """What is known of a batch of values of `size`, which is a number, a shape or a tensor."""
    known = [constant_value(x) if is_tensor(x) else x for x in (batch_size, size)]
    if known[1] is None:
        return TensorShape([known[0], None] if size.shape.rank == 0 else None)
    return TensorShape([known[0]]).concatenate(known[1].tolist() if is_tensor(size) else size)


def batch_of_zeros(batch_size: Any, size: Any, dtype: Any) -> Tensor:
    known = batch_shape(batch_size, size)
    if known.is_fully_defined():
        return array.zeros(known, dtype)
    rest = array.reshape(size, [-1]) if is_tensor(size) else known[1:].as_list()
    zeros = array.zeros(array.concat([[batch_size], rest], 0) if is_tensor(size) else [batch_size, *rest], dtype)
    zeros.set_shape(known)
    return zeros


def zero_state_of(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    return nest.map_structure(lambda size: batch_of_zeros(batch_size, size, dtype), state_size)


def batch_and_dtype(inputs: Any, batch_size: Any, dtype: Any) -> tuple[Any, Any]:
    """What the arguments of `get_initial_state` say."""
    if inputs is not None:
        first = nest.flatten(inputs)[0]
        batch_size, dtype = extent(first, 0), dtype or first.dtype
    if batch_size is None or dtype is None:
        raise ValueError("batch_size and dtype cannot be None while constructing initial state")
    return batch_size, dtype


def check_cell(what: str, cell: Any) -> None:
    """A cell need not inherit from RNNCell."""
    sized = all(hasattr(type(cell), name) or hasattr(cell, name) for name in ("output_size", "state_size"))
    if not (sized and callable(cell) and (hasattr(cell, "zero_state") or hasattr(cell, "get_initial_state"))):
        raise TypeError(
            f"The argument {what!r} ({cell}) is not an RNNCell: "
            "it must be callable, and have output_size, state_size and zero_state."
        )


@export("nn.rnn_cell.RNNCell")
class RNNCell(Layer):
    """Subclasses give `state_size`, `output_size` and `call`, which may use `get_variable`.

    Older ones override `__call__` and never call `__init__`, so `zero_state` reads no attribute of Layer's.
    """

    def __call__(self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        outer = get_variable_scope() if scope is None else scope
        with variable_scope(outer, custom_getter=self._keeping_weight, auxiliary_name_scope=False) as opened:
            return super().__call__(inputs, state, *args, scope=None if scope is None else opened, **kwargs)

    def _keeping_weight(self, getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        variable = getter(*args, **kwargs)
        for part in variable if isinstance(variable, PartitionedVariable) else [variable]:
            trained = getattr(part, "trainable", None)  # Another custom getter may have given a plain tensor.
            kept = self._trainable_weights if trained else self._non_trainable_weights
            if trained is not None and part not in kept:
                kept.append(part)
        return variable

    @property
    def state_size(self) -> Any:
        raise NotImplementedError("Abstract method")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError("Abstract method")

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return zero_state_of(self.state_size, batch_size, dtype)

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        return self.zero_state(*batch_and_dtype(inputs, batch_size, dtype))

    def __deepcopy__(self, memo: dict[int, Any]) -> RNNCell:
        """Copies the cells inside it too, but nothing that belongs to a graph."""

        def copied(leaf: Any) -> Any:
            return copy.deepcopy(leaf, memo) if isinstance(leaf, RNNCell) else leaf

        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(nest.map_structure(copied, vars(self)))
        return twin


class LayerRNNCell(RNNCell):
    """A cell that adds all its weights in `build`."""

    def __call__(self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)
