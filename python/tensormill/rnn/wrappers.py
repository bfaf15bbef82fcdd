"""Cells made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import device, name_scope
from tensormill.framework.tensor import Tensor, constant_value, is_tensor
from tensormill.ops.array import concat, split
from tensormill.ops.math import cast
from tensormill.ops.nn import dropout
from tensormill.ops.random import random_uniform
from tensormill.ops.tensor_array import TensorArray
from tensormill.ops.variable_scope import variable_scope
from tensormill.rnn.base import LSTMStateTuple, RNNCell, batch_shape, check_cell


@export("nn.rnn_cell.MultiRNNCell")
class MultiRNNCell(RNNCell):
    """A stack, in which each cell's output is the next one's input."""

    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        if not cells:
            raise ValueError("Must specify at least one cell for MultiRNNCell.")
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or tuple, but saw: {cells}.")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("Some cells return tuples of states, but the flag state_is_tuple is not set.")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Any:
        if not self._state_is_tuple:
            state = split(state, [cell.state_size for cell in self._cells], axis=1)
        if not nest.is_nested(state) or len(state) != len(self._cells):
            raise ValueError(f"Expected state to be a tuple of length {len(self._cells)}, but received: {state}")
        states = list(state)
        for index, cell in enumerate(self._cells):
            with variable_scope(f"cell_{index}"):
                inputs, states[index] = cell(inputs, states[index])
        return inputs, tuple(states) if self._state_is_tuple else concat(states, 1)


class Wrapper(RNNCell):
    """Has the sizes and the state of the cell inside it."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_cell("cell", cell)
        self._cell = self.cell = cell

    @property
    def wrapped_cell(self) -> Any:
        return self._cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return self._cell.zero_state(batch_size, dtype)


# The wrappers below override `__call__`, so that they add nothing to the names of their cells' variables.


@export("nn.rnn_cell.ResidualWrapper")
class ResidualWrapper(Wrapper):
    def __init__(self, cell: Any, residual_fn: Callable[[Any, Any], Any] | None = None) -> None:
        super().__init__(cell)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        def add(x: Any, y: Any) -> Any:
            x.shape.assert_is_compatible_with(y.shape)
            return x + y

        outputs, state = self._cell(inputs, state, scope=scope)
        residual = self._residual_fn
        return residual(inputs, outputs) if residual else nest.map_structure(add, inputs, outputs), state


@export("nn.rnn_cell.DeviceWrapper")
class DeviceWrapper(Wrapper):
    def __init__(self, cell: Any, device: Any) -> None:
        super().__init__(cell)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with device(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        with device(self._device):
            return self._cell(inputs, state, scope=scope)


def _all_but_memory(state: Any) -> Any:
    return LSTMStateTuple(False, True) if isinstance(state, LSTMStateTuple) else not isinstance(state, TensorArray)


def _chosen_leaves(visitor: Callable[[Any], Any], state: Any) -> Iterator[bool]:
    """For each leaf, whether the visitor chose it and all above it. It answers with a bool, or one for each child."""
    choice = visitor(state)
    if not nest.is_nested(state):
        yield bool(choice)
        return
    children = nest.children(state)
    choices = nest.children(choice) if nest.is_nested(choice) else [choice] * len(children)
    for child, chosen in zip(children, choices, strict=True):
        yield from _chosen_leaves(visitor, child) if chosen else [False] * len(nest.flatten(child))


@export("nn.rnn_cell.DropoutWrapper")
class DropoutWrapper(Wrapper):
    """With `variational_recurrent`, one mask serves every example and every time step of a run."""

    _PLACES = "input", "state", "output"

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(cell)
        if dropout_state_filter_visitor is not None and not callable(dropout_state_filter_visitor):
            raise TypeError("dropout_state_filter_visitor must be callable")
        self._state_filter, self._seed = dropout_state_filter_visitor or _all_but_memory, seed
        self._keep_probs: dict[str, Any] = {}  # Only for the places where something may be dropped.
        for place, keep_prob in zip(self._PLACES, (input_keep_prob, state_keep_prob, output_keep_prob), strict=True):
            known = constant_value(keep_prob) if is_tensor(keep_prob) else keep_prob
            if known is not None and not 0 <= known <= 1:
                raise ValueError(f"Parameter {place}_keep_prob must be between 0 and 1: {known}")
            if known != 1:
                self._keep_probs[place] = keep_prob if known is None else float(known)

        self._noise: dict[str, list[Tensor]] = {}
        if variational_recurrent:
            if dtype is None:
                raise ValueError("When variational_recurrent=True, dtype must be provided")
            if "input" in self._keep_probs and input_size is None:
                raise ValueError("When variational_recurrent=True and input_keep_prob < 1.0, input_size must be given")
            sizes = {"input": input_size, "state": cell.state_size, "output": cell.output_size}
            for place in self._keep_probs:
                self._noise[place] = [
                    random_uniform(batch_shape(1, size), dtype=dtype, seed=self._seed_for(place, index))
                    for index, size in enumerate(nest.flatten(sizes[place]))
                ]

    def _seed_for(self, place: str, index: int) -> int | None:
        return None if self._seed is None else hash((self._seed, self._PLACES.index(place), index)) & 0x7FFFFFFF

    def _dropped(self, place: str, values: Any) -> Any:
        if place not in self._keep_probs:
            return values
        leaves, keep_prob = nest.flatten(values), self._keep_probs[place]
        chosen = _chosen_leaves(self._state_filter, values) if place == "state" else [True] * len(leaves)
        for index in (index for index, is_chosen in enumerate(chosen) if is_chosen):
            x = leaves[index]
            if self._noise:
                leaves[index] = x / keep_prob * cast(self._noise[place][index] < keep_prob, x.dtype)
            else:
                leaves[index] = dropout(x, keep_prob, seed=self._seed_for(place, index))
        return nest.pack_sequence_as(values, leaves)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        output, state = self._cell(self._dropped("input", inputs), state, scope=scope)
        return self._dropped("output", output), self._dropped("state", state)
