"""Moving blocks of the spatial axes to the batch or the depth, and back."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array


@export("manip.space_to_batch_nd", "space_to_batch_nd")
def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    return raw_ops.SpaceToBatchND(input, block_shape, paddings, name=name)


@export("manip.batch_to_space_nd", "batch_to_space_nd")
def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    return raw_ops.BatchToSpaceND(input, block_shape, crops, name=name)


@export("nn.space_to_batch", "space_to_batch")
def space_to_batch(
    input: Any, paddings: Any, block_size: int | None = None, name: str | None = None, block_shape: int | None = None
) -> Tensor:
    result = space_to_batch_nd(input, [either(block_size=block_size, block_shape=block_shape)] * 2, paddings, name)
    result.set_shape([None] * 4)
    return result


@export("batch_to_space")
def batch_to_space(
    input: Any, crops: Any, block_size: int | None = None, name: str | None = None, block_shape: int | None = None
) -> Tensor:
    result = batch_to_space_nd(input, [either(block_size=block_size, block_shape=block_shape)] * 2, crops, name)
    result.set_shape([None] * 4)
    return result


@export("required_space_to_batch_paddings")
def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Paddings that add to `base_paddings` enough to fill the last blocks, and the crops that take that off again."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape, base_paddings]):
        extents = convert_to_tensor(input_shape, dtypes.int32, "input_shape")
        block = convert_to_tensor(block_shape, dtypes.int32, "block_shape")
        extents.shape.assert_is_compatible_with(block.shape.with_rank(1))
        before = after = zeros = array.zeros_like(block)
        if base_paddings is not None:
            before, after = array.unstack(convert_to_tensor(base_paddings, dtypes.int32, "base_paddings"), 2, axis=1)
        missing = -(before + extents + after) % block
        return array.stack([before, after + missing], 1, "paddings"), array.stack([zeros, missing], 1, "crops")


@export("nn.space_to_depth", "space_to_depth")
def space_to_depth(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    return raw_ops.SpaceToDepth(input, block_size, data_format, name=name)


@export("nn.depth_to_space", "depth_to_space")
def depth_to_space(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    return raw_ops.DepthToSpace(input, block_size, data_format, name=name)
