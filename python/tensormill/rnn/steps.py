"""What all loops over a batch of sequences do at each step, when the sequences end at different times."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes, nest
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array
from tensormill.ops.math import cast, where
from tensormill.ops.tensor_array import TensorArray


def as_tensors(structure: Any) -> Any:
    return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert_to_tensor(x), structure)


def as_lengths(sequence_length: Any) -> Tensor:
    lengths = cast(sequence_length, dtypes.int32)
    if lengths.shape.rank not in (None, 1):
        raise ValueError(f"sequence_length must be a vector of length batch_size, but saw shape: {lengths.shape}")
    return lengths


def swap_batch_and_time(structure: Any) -> Any:
    def swapped(x: Tensor) -> Tensor:
        if x.shape.rank is None:
            return array.transpose(x, array.concat([[1, 0], array.range(2, array.rank(x))], 0))
        return x if x.shape.rank < 2 else array.transpose(x, [1, 0, *range(2, x.shape.rank)])

    return nest.map_structure(swapped, structure)


def first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return as_tensors(initial_state)
    if dtype is None:
        raise ValueError("If there is no initial_state, you must give a dtype.")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def shaped_like(old: Any, new: Any) -> Any:
    """`new`, known to have the shapes of `old`, as a loop's variables must."""

    def shaped(before: Any, after: Any) -> Any:
        if not isinstance(after, TensorArray):
            after = convert_to_tensor(after)
            after.set_shape(before.shape)
        return after

    return nest.pack_sequence_as(new, nest.flatten(nest.map_structure(shaped, old, new, check_types=False)))


def held(finished: Tensor, old: Any, new: Any) -> Any:
    """`new`, but with the rows of `old` for finished sequences. Scalars and arrays have no such rows."""

    def choose(before: Any, after: Any) -> Any:
        return after if isinstance(after, TensorArray) or after.shape.rank == 0 else where(finished, before, after)

    return nest.pack_sequence_as(new, nest.flatten(nest.map_structure(choose, old, new, check_types=False)))


def blanked(finished: Tensor, outputs: Any) -> Any:
    return held(finished, nest.map_structure(array.zeros_like, outputs), outputs)


def _advanced(cell: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
    """A cell of Keras takes even one state in a list."""
    if not hasattr(cell, "inbound_nodes"):
        return cell(inputs, state)
    output, new_state = cell(inputs, state if nest.is_nested(state) else [state])
    return output, nest.pack_sequence_as(state, nest.flatten(new_state))


def step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Tensor | None) -> tuple[Any, Any]:
    """Past its end, a sequence gives zeros and keeps its state."""
    output, new_state = _advanced(cell, inputs, state)
    if lengths is None:
        return output, new_state
    finished = time >= lengths
    return blanked(finished, output), held(finished, state, new_state)


def reversed_in_time(structure: Any, lengths: Any, time_axis: int) -> Any:
    """Each sequence backwards, with its padding still at the end."""
    if lengths is None:
        return nest.map_structure(lambda x: array.reverse(x, [time_axis]), structure)
    return nest.map_structure(lambda x: array.reverse_sequence(x, lengths, time_axis, 1 - time_axis), structure)
