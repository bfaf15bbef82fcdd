"""Counters, and writes to some rows of a variable. Each write gives the variable, once it is written."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array


@export("scatter_update")
def scatter_update(ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None) -> Tensor:
    return raw_ops.ScatterUpdate(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_add")
def scatter_add(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterAdd(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_sub")
def scatter_sub(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterSub(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_mul")
def scatter_mul(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterMul(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_div")
def scatter_div(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterDiv(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_min")
def scatter_min(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterMin(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_max")
def scatter_max(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterMax(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_nd_update")
def scatter_nd_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    return raw_ops.ScatterNdUpdate(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_nd_add")
def scatter_nd_add(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterNdAdd(ref, indices, updates, use_locking=use_locking, name=name)


@export("scatter_nd_sub")
def scatter_nd_sub(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.ScatterNdSub(ref, indices, updates, use_locking=use_locking, name=name)


@export("batch_scatter_update")
def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    """Writes what `batch_gather` would read."""
    with name_scope(name, "batch_scatter_update", [ref, indices, updates]):
        indices = convert_to_tensor(indices, name="indices")
        if indices.shape.rank is None:
            raise ValueError("batch_scatter_update does not allow indices with unknown shape.")
        coordinates = array.with_batch_coordinates(array.expand_dims(indices, -1), indices.shape.rank - 1)
        return scatter_nd_update(ref, coordinates, updates, use_locking)


@export("count_up_to")
def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Adds one to `ref` and gives its value before that, or raises OutOfRangeError once it has reached `limit`."""
    return raw_ops.CountUpTo(ref, limit=limit, name=name)
