"""Recurrences written out step by step, over lists of inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import control_dependencies
from tensormill.ops import array
from tensormill.ops.sources import identity
from tensormill.ops.variable_scope import variable_scope
from tensormill.rnn import steps
from tensormill.rnn.base import check_cell, extent


@export("nn.static_rnn")
def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    check_cell("cell", cell)
    if not nest.is_nested(inputs):
        raise TypeError("inputs must be a sequence")
    if not inputs:
        raise ValueError("inputs must not be empty")
    with variable_scope(scope or "rnn") as opened:
        inputs = steps.as_tensors(inputs)
        state = steps.first_state(cell, initial_state, extent(nest.flatten(inputs)[0], 0), dtype)
        lengths = None if sequence_length is None else steps.as_lengths(sequence_length)
        outputs = []
        for time, x in enumerate(inputs):
            output, state = steps.step(cell, x, state, time, lengths)
            outputs.append(output)
            opened.reuse_variables()
    return outputs, state


@export("nn.static_state_saving_rnn")
def static_state_saving_rnn(
    cell: Any, inputs: Sequence[Any], state_saver: Any, state_name: Any, sequence_length: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """Starts from `state_saver.state(name)`. The last output and the state wait for `save_state(name, value)`."""
    names = nest.flatten(state_name)
    if len(names) != len(nest.flatten(cell.state_size)):
        raise ValueError(f"state_name ({state_name}) must have the structure of cell.state_size ({cell.state_size})")
    state = nest.pack_sequence_as(cell.state_size, [state_saver.state(name) for name in names])
    outputs, state = static_rnn(cell, inputs, state, sequence_length=sequence_length, scope=scope)
    with control_dependencies(list(map(state_saver.save_state, names, nest.flatten(state)))):
        outputs[-1], state = nest.map_structure(identity, (outputs[-1], state))
    return outputs, state


def _backwards(sequence: Sequence[Any], lengths: Any) -> list[Any]:
    if lengths is None:
        return list(reversed(sequence))
    stacked = nest.map_structure(lambda *leaves: array.stack(leaves), *sequence)
    columns = [array.unstack(x) for x in nest.flatten(steps.reversed_in_time(stacked, lengths, 0))]
    return [nest.pack_sequence_as(sequence[0], row) for row in zip(*columns, strict=True)]


@export("nn.static_bidirectional_rnn")
def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    with variable_scope(scope or "bidirectional_rnn"):
        forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, "fw")
        inputs = _backwards(inputs, sequence_length)
        backward, state_bw = static_rnn(cell_bw, inputs, initial_state_bw, dtype, sequence_length, "bw")
    outputs = nest.map_structure(lambda *both: array.concat(both, -1), forward, _backwards(backward, sequence_length))
    return outputs, state_fw, state_bw
