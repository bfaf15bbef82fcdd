"""Recurrences as while loops, over tensors with an axis of time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill.framework import dtypes, nest
from tensormill.framework.exports import export
from tensormill.framework.tensor import constant, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.control_flow import while_loop
from tensormill.ops.functional import Rows
from tensormill.ops.math import logical_not, logical_or, maximum, minimum
from tensormill.ops.reductions import reduce_all, reduce_max
from tensormill.ops.tensor_array import TensorArray
from tensormill.ops.variable_scope import variable_scope
from tensormill.rnn import steps
from tensormill.rnn.base import batch_shape, check_cell, extent


def _output_dtype(dtype: Any, state: Any) -> Any:
    found = {leaf.dtype.base_dtype for leaf in nest.flatten(state)} if dtype is None else {dtype}
    if len(found) != 1:
        raise ValueError("Unable to infer a single dtype from the state: give a dtype.")
    return found.pop()


def unroll(cell: Any, inputs: Any, sequence_length: Any, initial_state: Any, dtype: Any) -> tuple[Any, Any]:
    """The outputs and the last state for time-major inputs, in the current variable scope."""
    leading = TensorShape([None, None])
    for x in nest.flatten(inputs):
        if not x.shape.with_rank_at_least(3)[2:].is_fully_defined():
            raise ValueError(f"Input size (depth of inputs) must be accessible via shape inference, but saw {x.shape}")
        leading = leading.merge_with(x.shape[:2])
    batch_size = leading[1].value or extent(nest.flatten(inputs)[0], 1)
    state = steps.first_state(cell, initial_state, batch_size, dtype)
    dtype = _output_dtype(dtype, state)

    rows = Rows(inputs)
    lengths = None if sequence_length is None else steps.as_lengths(sequence_length)
    # Outputs that are never written are zeros, whose shape is that of the first.
    end = rows.count if lengths is None else minimum(rows.count, maximum(1, reduce_max(lengths)))
    outputs = nest.map_structure(
        lambda size: TensorArray(dtype, rows.count, element_shape=batch_shape(batch_size, size)), cell.output_size
    )

    def advance(time: Any, outputs: Any, state: Any) -> Any:
        output, new_state = steps.step(cell, rows[time], state, time, lengths)
        return time + 1, rows.write(outputs, time, output), steps.shaped_like(state, new_state)

    _, outputs, state = while_loop(lambda time, *_: time < end, advance, (0, outputs, state))
    return rows.stack(outputs), state


@export("nn.dynamic_rnn")
def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    check_cell("cell", cell)
    with variable_scope(scope or "rnn"):
        inputs = steps.as_tensors(inputs)
        if time_major:
            return unroll(cell, inputs, sequence_length, initial_state, dtype)
        outputs, state = unroll(cell, steps.swap_batch_and_time(inputs), sequence_length, initial_state, dtype)
        return steps.swap_batch_and_time(outputs), state


@export("nn.bidirectional_dynamic_rnn")
def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    def run(cell: Any, inputs: Any, state: Any, scope: str) -> tuple[Any, Any]:
        return dynamic_rnn(cell, inputs, sequence_length, state, dtype, time_major=time_major, scope=scope)

    def backwards(values: Any) -> Any:
        return steps.reversed_in_time(values, sequence_length, 0 if time_major else 1)

    with variable_scope(scope or "bidirectional_rnn"):
        output_fw, state_fw = run(cell_fw, inputs, initial_state_fw, "fw")
        output_bw, state_bw = run(cell_bw, backwards(inputs), initial_state_bw, "bw")
    return (output_fw, backwards(output_bw)), (state_fw, state_bw)


@export("nn.raw_rnn")
def raw_rnn(
    cell: Any,
    loop_fn: Callable[..., Any],
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """`loop_fn(time, output, state, loop_state)` gives `(finished, next input, state, emitted, loop_state)`."""
    check_cell("cell", cell)
    if not callable(loop_fn):
        raise TypeError("loop_fn must be a callable")

    def advance(time: Any, finished: Any, inputs: Any, emitted: Any, state: Any, own: Any) -> Any:
        output, cell_state = cell(inputs, state)
        ending, inputs, new_state, emit, new_own = loop_fn(time + 1, output, cell_state, own)
        emitted = nest.map_structure(lambda ta, x: ta.write(time, x), emitted, steps.blanked(finished, emit))
        state = steps.shaped_like(state, steps.held(finished, state, new_state))
        return time + 1, logical_or(finished, ending), inputs, emitted, state, own if new_own is None else new_own

    def new_array(example: Any) -> TensorArray:
        size, dtype = (example.shape, example.dtype) if is_tensor(example) else (example, nest.flatten(state)[0].dtype)
        shape = TensorShape([None]).concatenate(size)
        return TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

    with variable_scope(scope or "rnn"):
        time = constant(0, dtypes.int32)
        finished, inputs, state, examples, own = loop_fn(time, None, None, None)
        state = steps.as_tensors(state)
        emitted = nest.map_structure(new_array, cell.output_size if examples is None else examples)
        *_, emitted, state, last_own = while_loop(
            lambda time, finished, *_: logical_not(reduce_all(finished)),
            advance,
            (time, finished, inputs, emitted, state, time if own is None else own),
        )
    return emitted, state, None if own is None else last_own
