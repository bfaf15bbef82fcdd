"""Cells: one step of a recurrence, `(input, states) -> (output, states)`, for RNN or for `tf.nn.dynamic_rnn`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tensormill.framework import nest
from tensormill.keras import backend, serialization
from tensormill.keras.layer import Layer, as_shapes, call_takes
from tensormill.ops import array, nn
from tensormill.rnn.base import batch_and_dtype, zero_state_of


def initial_state(cell: Any, batch_size: Any, dtype: Any) -> Any:
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return zero_state_of(cell.state_size, batch_size, dtype)


def build_cell(cell: Any, input_shape: Any, dtype: Any) -> None:
    """Under the name of the layer around it. The cells of `tf.nn` build themselves, in their own scopes."""
    if isinstance(cell, Layer) and not cell.built:
        cell._dtype = cell.dtype or dtype
        cell.build(input_shape)
        cell.built = True


def call_cell(cell: Any, inputs: Any, states: Any, **arguments: Any) -> tuple[Any, Any]:
    """A step of any cell, which is given those of `arguments` that it takes. One state comes in a list."""
    if isinstance(cell, Layer):
        taken = {key: value for key, value in arguments.items() if value is not None and call_takes(cell, key)}
        return cell.call(inputs, states, **taken)
    outputs = cell(inputs, nest.pack_sequence_as(cell.state_size, nest.flatten(states)))
    for weight in cell.weights:
        backend.track_variable(weight)
    return outputs


class AbstractRNNCell(Layer):
    """Subclasses give `state_size`, `output_size`, `build` and `call`."""

    state_size: Any
    output_size: Any

    def call(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must implement `call`")

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        return zero_state_of(self.state_size, *batch_and_dtype(inputs, batch_size, dtype))

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """For the wrappers in `tf.nn.rnn_cell`."""
        return self.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)


class DropoutRNNCellMixin:
    """Dropout masks for a cell's inputs and states. Within one call of an RNN layer, all steps get the same ones."""

    dropout: float
    recurrent_dropout: float
    _held_masks: dict[str, Any] | None = None

    def get_dropout_mask_for_cell(self, inputs: Any, training: Any, count: int = 1) -> Any:
        return self._masks("dropout", inputs, training, count)

    def get_recurrent_dropout_mask_for_cell(self, inputs: Any, training: Any, count: int = 1) -> Any:
        return self._masks("recurrent_dropout", inputs, training, count)

    def reset_dropout_mask(self) -> None:
        (self._held_masks or {}).pop("dropout", None)

    def reset_recurrent_dropout_mask(self) -> None:
        (self._held_masks or {}).pop("recurrent_dropout", None)

    def _masks(self, kind: str, like: Any, training: Any, count: int) -> Any:
        rate, held = getattr(self, kind), {} if self._held_masks is None else self._held_masks
        if not 0 < rate < 1:
            return None
        if kind not in held:
            ones = [array.ones_like(like)] * count
            held[kind] = backend.in_train_phase(lambda: [nn.dropout(x, rate=rate) for x in ones], ones, training)
        masks = nest.flatten(held[kind])
        return masks if count > 1 else masks[0]


@contextmanager
def holding_masks(layers: Iterable[Any]) -> Iterator[None]:
    cells = [layer for layer in layers if isinstance(layer, DropoutRNNCellMixin)]
    for cell in cells:
        cell._held_masks = {}
    try:
        yield
    finally:
        for cell in cells:
            cell._held_masks = None


def check_cell(cell: Any) -> None:
    if not hasattr(cell, "call") or not (hasattr(type(cell), "state_size") or hasattr(cell, "state_size")):
        raise ValueError(f"A cell must have a `call` method and a `state_size` attribute, unlike {cell!r:.200}")


def output_size_of(cell: Any) -> Any:
    size = getattr(cell, "output_size", None)
    return nest.flatten(cell.state_size)[0] if size is None else size


class StackedRNNCells(AbstractRNNCell):
    """A cell made of several, each of which takes the output of the one before."""

    def __init__(self, cells: Iterable[Any], reverse_state_order: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cells, self.reverse_state_order = list(cells), reverse_state_order
        for cell in self.cells:
            check_cell(cell)

    def _in_state_order(self, items: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(items)[:: -1 if self.reverse_state_order else 1]

    @property
    def state_size(self) -> Any:
        return self._in_state_order(cell.state_size for cell in self.cells)

    @property
    def output_size(self) -> Any:
        return output_size_of(self.cells[-1])

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        batch_size, dtype = batch_and_dtype(inputs, batch_size, dtype)
        return self._in_state_order(initial_state(cell, batch_size, dtype) for cell in self.cells)

    def build(self, input_shape: Any) -> None:
        shape = as_shapes(input_shape)
        for cell in self.cells:
            build_cell(cell, shape, self.dtype)
            batch = nest.flatten(shape)[0][:1]
            shape = nest.map_structure(batch.concatenate, output_size_of(cell))
        self.built = True

    def call(self, inputs: Any, states: Any, constants: Any = None, training: Any = None) -> Any:
        new = []
        by_cell = self._in_state_order(nest.pack_sequence_as(self.state_size, nest.flatten(states)))
        for cell, state in zip(self.cells, by_cell, strict=True):
            listed = state if nest.is_nested(state) else [state]
            inputs, listed = call_cell(cell, inputs, listed, constants=constants, training=training)
            new.append(nest.pack_sequence_as(state, nest.flatten(listed)))
        return inputs, self._in_state_order(new)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if not self.reverse_state_order:
            del config["reverse_state_order"]
        return config

    @classmethod
    def from_config(cls, config: Any) -> Any:
        return cls(**{**config, "cells": [serialization.deserialize("layer", cell) for cell in config["cells"]]})
