"""Layers over whole sequences: "fused" cells, whose inputs are time-major, and stacks of bidirectional layers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tensormill.contrib.rnn.cells import LSTMBlockCell
from tensormill.layers.base import Layer
from tensormill.ops.array import concat, stack, unstack
from tensormill.ops.variable_scope import variable_scope
from tensormill.rnn.base import LSTMStateTuple
from tensormill.rnn.dynamic import bidirectional_dynamic_rnn, dynamic_rnn, unroll
from tensormill.rnn.static import static_bidirectional_rnn, static_rnn
from tensormill.rnn.steps import reversed_in_time


class FusedRNNCell:
    """Called with `(inputs, initial_state, dtype, sequence_length, scope)`, it gives outputs and the last state."""


class FusedRNNCellAdaptor(FusedRNNCell):
    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        is_list = isinstance(inputs, list)
        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        if self._use_dynamic_rnn:
            whole, state = dynamic_rnn(self._cell, stack(inputs) if is_list else inputs, time_major=True, **options)
            return unstack(whole) if is_list else whole, state
        outputs, state = static_rnn(self._cell, inputs if is_list else unstack(inputs), **options)
        return outputs if is_list else stack(outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None
    ) -> tuple[Any, Any]:
        def backwards(x: Any) -> Any:
            return unstack(backwards(stack(x))) if isinstance(x, list) else reversed_in_time(x, sequence_length, 0)

        outputs, state = self._cell(
            backwards(inputs), initial_state=initial_state, dtype=dtype, sequence_length=sequence_length, scope=scope
        )
        return backwards(outputs), state


class LSTMBlockFusedCell(Layer):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.num_units = num_units
        self._cell = LSTMBlockCell(num_units, forget_bias, cell_clip, use_peephole, dtype, reuse)

    def call(self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None) -> Any:
        self._cell._set_scope(self._scope)
        is_list = isinstance(inputs, list)
        state = None if initial_state is None else LSTMStateTuple(*initial_state)
        outputs, state = unroll(self._cell, stack(inputs) if is_list else inputs, sequence_length, state, dtype)
        return unstack(outputs) if is_list else outputs, state


def _layers(cells_fw: Any, cells_bw: Any, states_fw: Any, states_bw: Any) -> Iterator[tuple[Any, ...]]:
    """The cells and initial states of each layer."""
    if not cells_fw or len(cells_fw) != len(cells_bw):
        raise ValueError("Forward and Backward cells must have the same depth, of at least one.")
    states = [given or [None] * len(cells_fw) for given in (states_fw, states_bw)]
    if any(len(given) != len(cells_fw) for given in states):
        raise ValueError("The initial states must be lists of state tensors (one per layer).")
    return zip(cells_fw, cells_bw, *states, strict=True)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, ...]:
    last_states = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (fw, bw, *first) in enumerate(_layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw)):
            inputs, *last = static_bidirectional_rnn(
                fw, bw, inputs, first[0], first[1], dtype, sequence_length, f"cell_{index}"
            )
            last_states.append(last)
    return inputs, *zip(*last_states, strict=True)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, ...]:
    last_states = []
    with variable_scope(scope or "stack_bidirectional_rnn"):
        for index, (fw, bw, *first) in enumerate(_layers(cells_fw, cells_bw, initial_states_fw, initial_states_bw)):
            with variable_scope(f"cell_{index}"):
                outputs, last = bidirectional_dynamic_rnn(
                    fw, bw, inputs, sequence_length, first[0], first[1], dtype, time_major=time_major
                )
                inputs = concat(outputs, 2)
            last_states.append(last)
    return inputs, *zip(*last_states, strict=True)
