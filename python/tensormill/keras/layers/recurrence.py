"""RNN: the layer that runs any cell along an axis of time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill.framework import nest
from tensormill.framework.graph import init_scope
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import backend, serialization
from tensormill.keras.calls import history_of
from tensormill.keras.layer import InputSpec, Layer, as_shapes, call_takes
from tensormill.keras.layers import cells
from tensormill.keras.layers.gated_cells import GatedCell
from tensormill.ops import array
from tensormill.rnn import steps
from tensormill.rnn.base import extent


class SequenceLayer(Layer):
    """Takes `initial_state` and `constants` as keywords, or after its input in a list, as a model stores them.

    So an input of several tensors must be a tuple.
    """

    supports_masking = True
    _num_constants = 0

    def __call__(self, inputs: Any, initial_state: Any = None, constants: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        extras = [[] if each is None else nest.flatten(each) for each in (initial_state, constants)]
        if isinstance(inputs, list) and len(inputs) > 1 and any(extras):
            raise ValueError(f"Layer {self.name} was given states or constants both in its list of inputs and apart.")
        if any(extras) and all(history_of(x) for x in nest.flatten(extras)):
            self._num_constants = len(extras[1])
            return super().__call__([inputs, *nest.flatten(extras)], **kwargs)
        kwargs |= {key: value for key, value in zip(("initial_state", "constants"), extras, strict=True) if value}
        return super().__call__(inputs, **kwargs)

    def _check_inputs(self, inputs: list[Any]) -> None:
        super()._check_inputs(inputs[: len(self.input_spec or ())])

    def _operands(self, inputs: Any, initial_state: Any = None, constants: Any = None) -> tuple[Any, Any, Any]:
        """The input, the states and the constants, be they tensors or shapes. The last two may be None."""
        if not isinstance(inputs, list):
            return inputs, initial_state, constants
        extras = nest.flatten(inputs[1:])
        end = len(extras) - self._num_constants
        return inputs[0], extras[:end] or initial_state, extras[end:] or constants

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({"num_constants": self._num_constants} if self._num_constants else {})

    @classmethod
    def from_config(cls, config: Any) -> Any:
        config = dict(config)
        count = config.pop("num_constants", None)
        if "cell" in config:
            config["cell"] = serialization.deserialize("layer", config["cell"])
        layer = cls(**config)
        layer._num_constants = count or 0
        return layer


@dataclass(frozen=True)
class _Memory:
    """The variables that carry states from batch to batch. Held bare, they would count as weights."""

    variables: list[Any]


class RNN(SequenceLayer):
    """If `stateful`, each example of a batch starts from the state in which that of the batch before ended."""

    _input_rank: int | None = None

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        time_major: bool = False,
        **kwargs: Any,
    ) -> None:
        cell = cells.StackedRNNCells(cell) if isinstance(cell, (list, tuple)) else cell
        cells.check_cell(cell)
        self.zero_output_for_mask = kwargs.pop("zero_output_for_mask", False)
        if {"input_length", "input_dim"} & kwargs.keys():
            kwargs.setdefault("input_shape", (kwargs.pop("input_length", None), kwargs.pop("input_dim", None)))
        super().__init__(**kwargs)
        self.cell, self.return_sequences, self.return_state = cell, return_sequences, return_state
        self.go_backwards, self.stateful, self.unroll, self.time_major = go_backwards, stateful, unroll, time_major
        self._memory: _Memory | None = None
        if self._input_rank:
            self.input_spec = [InputSpec(ndim=self._input_rank)]

    def _step_shape(self, shape: TensorShape) -> TensorShape:
        if shape.rank is None or shape.rank < 3:
            raise ValueError(f"Layer {self.name} needs the axes batch, time and features, but got the shape {shape}")
        return (shape[1:2] if self.time_major else shape[:1]).concatenate(shape[2:])

    def build(self, input_shape: Any) -> None:
        shapes = self._operands(as_shapes(input_shape))[0]
        step_shapes = nest.map_structure(self._step_shape, shapes)
        cells.build_cell(self.cell, step_shapes, self.dtype)
        self.input_spec = [self._spec_like(shape) for shape in nest.flatten(shapes)]
        if self.stateful:
            self._memory = self._new_memory(nest.flatten(step_shapes)[0])
        self.built = True

    def _new_memory(self, step_shape: TensorShape) -> _Memory:
        with init_scope():
            zeros = nest.flatten(self._zero_states(backend.placeholder(step_shape, dtype=self.dtype)))
            if not all(x.shape.is_fully_defined() for x in zeros):
                raise ValueError(
                    f"Layer {self.name} is stateful, so it needs to know its batch size and the shape of its states. "
                    "Give the first layer a `batch_input_shape`, or the Input a `batch_shape`."
                )
            return _Memory([backend.variable(array.zeros(x.shape, x.dtype), x.dtype) for x in zeros])

    def _spec_like(self, shape: TensorShape) -> InputSpec:
        """Later inputs may have another batch size, unless the layer is stateful, and another length."""
        batch = 1 if self.time_major else 0
        fixed = [*([batch] if self.stateful else []), *self._feature_axes(shape.rank or 0)]
        return InputSpec(ndim=shape.rank, axes={axis: shape[axis].value for axis in fixed})

    def _feature_axes(self, rank: int) -> list[int]:
        return list(range(2, rank))

    def _zero_states(self, example: Tensor) -> Any:
        """For a batch of which `example` is one step."""
        return cells.initial_state(self.cell, extent(example, 0), example.dtype)

    def get_initial_state(self, inputs: Any) -> list[Any]:
        first = nest.flatten(inputs)[0]
        return _listed(self._zero_states(first[0] if self.time_major else first[:, 0]))

    def _packed(self, states: list[Any]) -> list[Any]:
        return _listed(nest.pack_sequence_as(self.cell.state_size, states))

    @property
    def states(self) -> list[Any]:
        count = len(nest.flatten(self.cell.state_size))
        return self._packed(self._memory.variables if self._memory else [None] * count)

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError(f"Layer {self.name} must be stateful.")
        if self._memory is None:
            raise ValueError(f"Layer {self.name} has no states before it is built.")
        variables = self._memory.variables
        values = [np.zeros(each.shape.as_list()) for each in variables] if states is None else nest.flatten(states)
        self._check_states([TensorShape(np.shape(value)) for value in values], [each.shape for each in variables])
        backend.batch_set_value(zip(variables, values, strict=True))

    def _check_states(self, given: list[TensorShape], wanted: list[TensorShape]) -> None:
        if len(given) != len(wanted) or not all(map(TensorShape.is_compatible_with, given, wanted)):
            found, expected = (", ".join(map(str, shapes)) for shapes in (given, wanted))
            raise ValueError(f"Layer {self.name} has states of the shapes {expected}, but was given {found}")

    def _first_states(self, inputs: Any, given: Any) -> list[Any]:
        if given is None and self._memory:
            return self.states
        zeros = self.get_initial_state(inputs)
        if given is None:
            return zeros
        given = steps.as_tensors(nest.flatten(given))
        self._check_states([x.shape for x in given], [x.shape for x in nest.flatten(zeros)])
        return nest.pack_sequence_as(zeros, given)

    def call(
        self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None, constants: Any = None
    ) -> Any:
        inputs, initial_state, constants = self._operands(inputs, initial_state, constants)
        if constants and not call_takes(self.cell, "constants"):
            raise ValueError(f"The cell of layer {self.name} does not support constants.")
        if self.unroll and nest.flatten(inputs)[0].shape[0 if self.time_major else 1].value is None:
            raise ValueError(f"Cannot unroll layer {self.name}, since the time dimension of its input is undefined.")
        swapped = (lambda x: x) if self.time_major else steps.swap_batch_and_time
        states, mask = self._first_states(inputs, initial_state), nest.flatten(mask)[0]
        with cells.holding_masks(self._all_layers()):
            step, sequence = self._loop(swapped(inputs), states, training, constants)
            options = {"unroll": self.unroll, "time_major": True, "zero_output_for_mask": self.zero_output_for_mask}
            mask = None if mask is None else swapped(mask)
            last, outputs, states = backend.rnn(step, sequence, states, self.go_backwards, mask, **options)
        if self._memory:
            self.add_update(list(zip(self._memory.variables, nest.flatten(states), strict=True)))
        output = swapped(outputs) if self.return_sequences else last
        return [output, *states] if self.return_state else output

    def _loop(self, inputs: Any, states: list[Any], training: Any, constants: Any) -> tuple[Any, Any]:
        """The function for a step, and the sequence that it takes."""
        cell = self.cell
        if type(cell).call is not GatedCell.call:
            return lambda x, states: cells.call_cell(cell, x, states, training=training, constants=constants), inputs
        advance = cell._stepper(states[0], training)

        def step(projected: Tensor, states: Any) -> Any:
            new = advance(projected, list(states))
            return new[0], new

        return step, cell._projected(inputs, inputs[0], training)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        output_mask = nest.flatten(mask)[0] if self.return_sequences else None
        return [output_mask, *[None] * len(nest.flatten(self.cell.state_size))] if self.return_state else output_mask

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({"zero_output_for_mask": True} if self.zero_output_for_mask else {})


def _listed(states: Any) -> list[Any]:
    return list(states) if isinstance(states, (list, tuple)) else [states]
