"""What convolutions and poolings share: the many spellings of a sliding window. Also the windows themselves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array


def is_channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def _per_axis(rank: int, value: Any, data_format: str | None, name: str) -> list[int]:
    """A number for every axis, given those, or one for each of the `rank` spatial axes, or one for them all."""
    values = list(value) if np.iterable(value) else [1 if value is None else value]
    if len(values) == rank + 2:
        return values
    if len(values) not in (1, rank):
        raise ValueError(f"{name} should be of length 1, {rank} or {rank + 2} but was {len(values)}")
    values *= rank // len(values)
    return [1, 1, *values] if is_channels_first(data_format) else [1, *values, 1]


def window_attrs(rank: int, strides: Any, padding: Any, data_format: str | None, **others: Any) -> dict[str, Any]:
    """An op's attributes. `padding` is "SAME", "VALID", or a pair of amounts for each axis."""
    attrs: dict[str, Any] = {"padding": padding, "data_format": data_format}
    attrs |= {name: _per_axis(rank, value, data_format, name) for name, value in {"strides": strides, **others}.items()}
    if isinstance(padding, (list, tuple)):
        if np.shape(padding) != (4, 2):
            raise ValueError(f"When padding is a list, it must be 4 pairs of numbers, not {padding}")
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": np.ravel(padding).tolist()}
    return attrs


def spatial_rank(*tensors: Tensor) -> int:
    """How many spatial axes there are, from the first tensor whose rank is known."""
    rank = next((tensor.shape.rank for tensor in tensors if tensor.shape.rank is not None), None)
    if rank not in (3, 4, 5):
        raise ValueError(f"The input must be of rank 3, 4 or 5, but its rank is {'unknown' if rank is None else rank}")
    return rank - 2


def is_dilated(rates: Any) -> bool:
    return rates is not None and bool(np.any(np.not_equal(rates, 1)))


def check_dilated_strides(strides: Any, rates: Any) -> None:
    if is_dilated(rates) and is_dilated(strides):
        raise ValueError("strides > 1 not supported in conjunction with dilation_rate > 1")


class AsImages:
    """Sequences, seen as images one pixel high."""

    def __init__(self, data_format: str | None) -> None:
        if data_format not in (None, "NWC", "NCW", "NHWC", "NCHW"):
            raise ValueError(f'data_format must be "NWC" or "NCW", not {data_format!r}')
        self.axis, self._format = (2, "NCHW") if is_channels_first(data_format) else (1, "NHWC")

    def expand(self, sequences: Any) -> Tensor:
        return array.expand_dims(sequences, self.axis)

    def squeeze(self, images: Tensor) -> Tensor:
        return array.squeeze(images, self.axis)

    def window_attrs(self, strides: Any, padding: str, **others: Any) -> dict[str, Any]:
        lists = {
            name: _per_axis(1, value, self._format, name) for name, value in {"strides": strides, **others}.items()
        }
        for values in lists.values():
            values.insert(self.axis, 1)
        return {"padding": padding, "data_format": self._format, **lists}


@export("nn.with_space_to_batch")
def with_space_to_batch(
    input: Any,
    dilation_rate: Sequence[int],
    padding: str,
    op: Callable[[Tensor, int, str], Tensor],
    filter_shape: Any = None,
    spatial_dims: Sequence[int] | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilates `op(input, num_spatial_dims, padding)`, by moving the pixels between its taps into the batch."""
    input, count = convert_to_tensor(input, name="input"), len(dilation_rate)
    first = 2 if is_channels_first(data_format) else 1
    axes = list(range(first, first + count) if spatial_dims is None else spatial_dims)
    if len(axes) != count or axes != sorted(set(axes)) or axes[0] < 1:
        raise ValueError(f"spatial_dims must be {count} increasing positive integers, not {axes}")
    if min(dilation_rate) < 1:
        raise ValueError("dilation_rate must be positive")
    if not is_dilated(dilation_rate):
        return op(input, count, padding)
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"Invalid padding method {padding!r}")
    if padding == "SAME" and filter_shape is None:
        raise ValueError("filter_shape must be specified for SAME padding")

    blocks = [1] * axes[-1]
    paddings: list[list[Any]] = [[0, 0] for _ in blocks]
    crops: list[list[Any]] = [[0, 0] for _ in blocks]
    for place, (axis, rate) in enumerate(zip(axes, map(int, dilation_rate), strict=True)):
        margin = (filter_shape[place] - 1) * rate if padding == "SAME" else 0
        extent = input.shape[axis].value
        spare = -((array.shape(input)[axis] if extent is None else extent) + margin) % rate
        blocks[axis - 1], crops[axis - 1][1] = rate, spare
        paddings[axis - 1] = [margin // 2, margin - margin // 2 + spare]
    result = op(raw_ops.SpaceToBatchND(input, blocks, paddings), count, "VALID")
    return raw_ops.BatchToSpaceND(result, blocks, crops)


@export("extract_image_patches", "image.extract_image_patches")
def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Each window's pixels, one after another along the channel axis."""
    ksizes = either(ksizes=ksizes, sizes=sizes)
    return raw_ops.ExtractImagePatches(images, ksizes=ksizes, strides=strides, rates=rates, padding=padding, name=name)


@export("image.extract_patches")
def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    return extract_image_patches(images, sizes, strides, rates, padding, name)


@export("extract_volume_patches")
def extract_volume_patches(input: Any, ksizes: Any, strides: Any, padding: str, name: str | None = None) -> Tensor:
    return raw_ops.ExtractVolumePatches(input, ksizes=ksizes, strides=strides, padding=padding, name=name)
