"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.framework import dtypes, nest
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras.state import learning_phase
from tensormill.ops import array, functional, math
from tensormill.ops.control_flow import smart_cond, while_loop
from tensormill.ops.functional import Rows
from tensormill.rnn import steps


def _as_function(value: Any) -> Callable[[], Any]:
    return value if callable(value) else lambda: value


def _leading(condition: Any, x: Any) -> Tensor:
    """`condition`, to be broadcast over the trailing axes of `x`."""
    missing = x.shape.rank - condition.shape.rank
    if missing < 0:
        raise ValueError(f"A condition or mask of shape {condition.shape} has more axes than its values, {x.shape}")
    return condition[(..., *[None] * missing)] if missing else condition


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    """Each expression is a tensor or a function that gives one. A condition with axes chooses row by row."""
    condition = math.cast(condition, dtypes.bool)
    first, second = _as_function(then_expression), _as_function(else_expression)
    if not condition.shape.rank:
        return smart_cond(condition, first, second)
    chosen = convert_to_tensor(first())
    return math.where_v2(_leading(condition, chosen), chosen, second())


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    training = learning_phase() if training is None else training
    return _as_function(x if training else alt)() if isinstance(training, int) else switch(training, x, alt)


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return in_train_phase(alt, x, training)


def map_fn(fn: Callable[..., Any], elems: Any, name: str | None = None, dtype: Any = None) -> Any:
    return functional.map_fn(fn, elems, dtype, name=name)


def foldl(fn: Callable[..., Any], elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return functional.foldl(fn, elems, initializer, name=name)


def foldr(fn: Callable[..., Any], elems: Any, initializer: Any = None, name: str | None = None) -> Any:
    return functional.foldr(fn, elems, initializer, name=name)


def _masked(mask: Tensor, new: Any, old: Any) -> Any:
    pairs = zip(nest.flatten(new), nest.flatten(old), strict=True)
    return nest.pack_sequence_as(new, [math.where_v2(_leading(mask, x), x, other) for x, other in pairs])


def rnn(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    inputs: Any,
    initial_states: Sequence[Any],
    go_backwards: bool = False,
    mask: Any = None,
    constants: Sequence[Any] | None = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
) -> tuple[Any, Any, list[Any]]:
    """Applies `step_function(input, states + constants) -> (output, states)` along time.

    Gives the last output, all outputs in the order that they were made, and the last states. A masked step keeps the
    states, and repeats the output before it, or gives zeros.
    """
    swapped = (lambda x: x) if time_major else steps.swap_batch_and_time
    sequences = [steps.as_tensors(inputs), *([] if mask is None else [math.cast(mask, dtypes.bool)])]
    rows = Rows(swapped(sequences), reverse=go_backwards)
    first_states = steps.as_tensors(list(initial_states))

    def step(x: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        output, new_states = step_function(x, (*states, *(constants or ())))
        return output, steps.shaped_like(states, nest.pack_sequence_as(states, nest.flatten(new_states)))

    def advance(row: list[Any], last: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        output, new_states = step(row[0], states)
        if mask is None:
            return output, new_states
        blank = nest.map_structure(array.zeros_like, output) if last is None or zero_output_for_mask else last
        return _masked(row[1], output, blank), _masked(row[1], new_states, states)

    if unroll:
        if not nest.flatten(rows.tensors)[0].shape[0].value:
            raise ValueError("Unrolling requires a fixed number of timesteps.")
        last, states, made = None, first_states, []
        for row in list(zip(*map(array.unstack, nest.flatten(rows.tensors)), strict=True))[
            :: -1 if go_backwards else 1
        ]:
            last, states = advance(nest.pack_sequence_as(sequences, row), last, states)
            made.append(last)
        return last, swapped(nest.map_structure(lambda *outputs: array.stack(outputs), *made)), states

    def body(time: Tensor, arrays: Any, last: Any, states: list[Any]) -> tuple[Any, ...]:
        output, states = advance(rows[time], last, states)
        arrays = nest.map_structure(lambda each, x: each.write(time, x), arrays, output)
        return time + 1, arrays, steps.shaped_like(last, output), states

    # A step outside the loop makes the function's variables, and shows the outputs' shapes. It is never computed.
    blank = nest.map_structure(array.zeros_like, step(rows[0][0], first_states)[0])
    arrays = rows.new_arrays(nest.map_structure(lambda x: x.dtype, blank), infer_shape=True)
    _, arrays, last, states = while_loop(lambda time, *_: time < rows.count, body, (0, arrays, blank, first_states))
    return last, swapped(rows.stack(arrays)), states
