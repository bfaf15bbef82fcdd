"""The decoding loop, and the decoder that follows a Helper."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensormill.contrib.seq2seq.helpers import Helper
from tensormill.framework import nest
from tensormill.framework.dtypes import int32
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import Layer
from tensormill.ops import array
from tensormill.ops.control_flow import while_loop
from tensormill.ops.math import logical_not, logical_or, where
from tensormill.ops.reductions import reduce_all
from tensormill.ops.tensor_array import TensorArray
from tensormill.ops.variable_scope import variable_scope
from tensormill.rnn import steps
from tensormill.rnn.base import batch_shape, check_cell


class Decoder:
    """One step of `dynamic_decode`, with what comes before and after the loop."""

    tracks_own_finished = False  # If not, a sequence that has once finished stays so.

    @property
    def batch_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_size(self) -> Any:
        raise NotImplementedError

    @property
    def output_dtype(self) -> Any:
        raise NotImplementedError

    def initialize(self, name: str | None = None) -> Any:
        """Gives `(finished, inputs, state)`."""
        raise NotImplementedError

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        """Gives `(outputs, next state, next inputs, finished)`."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        return outputs, final_state


class CellDecoder(Decoder):
    """Decodes with a cell, and maybe a layer after it."""

    def __init__(self, cell: Any, initial_state: Any, output_layer: Layer | None) -> None:
        check_cell("cell", cell)
        if output_layer is not None and not isinstance(output_layer, Layer):
            raise TypeError(f"output_layer must be a Layer, received: {type(output_layer)}")
        self._cell, self._initial_state, self._output_layer = cell, initial_state, output_layer

    def _run_cell(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        outputs, state = self._cell(inputs, state)
        return outputs if self._output_layer is None else self._output_layer(outputs), state

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        shapes = nest.map_structure(TensorShape([None]).concatenate, self._cell.output_size)
        return nest.map_structure(lambda shape: shape[1:], self._output_layer.compute_output_shape(shapes))

    def _float_dtype(self) -> Any:
        return nest.flatten(self._initial_state)[0].dtype


class BasicDecoderOutput(NamedTuple):
    rnn_output: Any
    sample_id: Any


class BasicDecoder(CellDecoder):
    def __init__(self, cell: Any, helper: Helper, initial_state: Any, output_layer: Layer | None = None) -> None:
        super().__init__(cell, initial_state, output_layer)
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a Helper, received: {type(helper)}")
        self._helper = helper

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> BasicDecoderOutput:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        dtypes = nest.map_structure(lambda _: self._float_dtype(), self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with name_scope(name, "BasicDecoderStep", [time]):
            outputs, state = self._run_cell(inputs, state)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(time=time, outputs=outputs, state=state, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Steps until every sequence has finished. Gives the outputs, the last state and the lengths."""
    if not isinstance(decoder, Decoder):
        raise TypeError(f"Expected decoder to be type Decoder, but saw: {type(decoder)}")

    def new_array(size: Any, dtype: Any) -> TensorArray:
        return TensorArray(dtype, 0, dynamic_size=True, element_shape=batch_shape(decoder.batch_size, size))

    def advance(time: Any, arrays: Any, lengths: Any, state: Any, inputs: Any, finished: Any) -> Any:
        outputs, new_state, new_inputs, ending = decoder.step(time, inputs, state)
        if not decoder.tracks_own_finished:
            ending = logical_or(finished, ending)
        if impute_finished:
            outputs, new_state = steps.blanked(finished, outputs), steps.held(finished, state, new_state)
        arrays = nest.map_structure(lambda ta, x: ta.write(time, x), arrays, outputs)
        new_lengths = where(finished, lengths, array.zeros_like(lengths) + (time + 1))
        carried = steps.shaped_like((lengths, state, inputs, finished), (new_lengths, new_state, new_inputs, ending))
        return time + 1, arrays, *carried

    with variable_scope(scope, "decoder"):
        finished, inputs, state = steps.as_tensors(decoder.initialize())
        arrays = nest.map_structure(new_array, decoder.output_size, decoder.output_dtype)
        _, arrays, lengths, state, *_ = while_loop(
            lambda *variables: logical_not(reduce_all(variables[-1])),
            advance,
            (0, arrays, array.zeros_like(finished, int32), state, inputs, finished),
            maximum_iterations=maximum_iterations,
        )
        outputs = nest.map_structure(TensorArray.stack, arrays)
        outputs, state = decoder.finalize(outputs, state, lengths)
        return outputs if output_time_major else steps.swap_batch_and_time(outputs), state, lengths
