"""Coordinates, and the shapes that broadcasting gives."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array


@export("meshgrid")
def meshgrid(*args: Any, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Each vector along an axis of its own, broadcast over the others. With "xy" the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing parameter must be either 'xy' or 'ij'")
    axes = list(range(len(args)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    with name_scope(name, "meshgrid", args):
        lines = [
            array.reshape(x, [-1 if i == axis else 1 for i in range(len(args))])
            for x, axis in zip(args, axes, strict=True)
        ]
        extents = [array.size(lines[axis]) for axis in axes]
        return [array.broadcast_to(line, extents) for line in lines]


@export("unravel_index")
def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    return raw_ops.UnravelIndex(indices, dims, name=name)


@export("broadcast_dynamic_shape")
def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    return raw_ops.BroadcastArgs(shape_x, shape_y)


@export("broadcast_static_shape")
def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    x, y = TensorShape(shape_x), TensorShape(shape_y)
    if x.rank is None or y.rank is None:
        return TensorShape(None)
    extents = []
    for a, b in zip(*([1] * (max(x.rank, y.rank) - len(s)) + s.as_list() for s in (x, y)), strict=True):
        stretched = {a, b} - {1, None}
        if len(stretched) > 1:
            raise ValueError(f"Incompatible shapes for broadcasting: {x} and {y}")
        extents.append(stretched.pop() if stretched else 1 if a == b == 1 else None)
    return TensorShape(extents)
