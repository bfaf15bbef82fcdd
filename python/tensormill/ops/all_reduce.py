"""The functions of `nccl_ops`, from ordinary ops: the engine moves tensors between devices as it needs to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import colocate_with
from tensormill.framework.tensor import Tensor, convert_to_tensor


def _reduced(combine: Callable[[Tensor, Tensor], Tensor], tensors: Sequence[Any]) -> Tensor:
    if not tensors:
        raise ValueError("Must pass >0 tensors to all reduce operations")
    first, *others = map(convert_to_tensor, tensors)
    for other in others:
        first.shape.assert_is_compatible_with(other.shape)
    with colocate_with(first):
        return reduce(combine, others, first)


def _shared(combine: Callable[[Tensor, Tensor], Tensor], tensors: Sequence[Any]) -> list[Tensor]:
    """The reduction, once on the device of each tensor."""
    result = _reduced(combine, tensors)
    copies = []
    for tensor in tensors:
        with colocate_with(tensor):
            copies.append(raw_ops.Identity(result))
    return copies


reduce_sum = partial(_reduced, raw_ops.Add)
all_sum = partial(_shared, raw_ops.Add)
all_prod = partial(_shared, raw_ops.Mul)
all_min = partial(_shared, raw_ops.Minimum)
all_max = partial(_shared, raw_ops.Maximum)


def broadcast(tensor: Any) -> Tensor:
    with colocate_with(tensor):
        return raw_ops.Identity(tensor)
