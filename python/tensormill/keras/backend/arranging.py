"""Shapes, and the functions that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tensormill import raw_ops
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras.state import image_data_format
from tensormill.layers.core import extents, is_channels_first
from tensormill.ops import array, math, sparse


def shape(x: Any) -> Tensor:
    return array.shape(x)


def int_shape(x: Any) -> tuple[int | None, ...] | None:
    if isinstance(x.shape, tuple):
        return x.shape
    return None if x.shape.rank is None else tuple(x.shape.as_list())


def ndim(x: Any) -> int | None:
    known = int_shape(x)
    return None if known is None else len(known)


def count_params(x: Any) -> int:
    return prod(x.shape.as_list())


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor)


def to_dense(tensor: Any) -> Any:
    return sparse.to_dense(tensor) if is_sparse(tensor) else tensor


def reshape(x: Any, shape: Any) -> Tensor:
    return array.reshape(x, shape)


def flatten(x: Any) -> Tensor:
    return array.reshape(x, [-1])


def batch_flatten(x: Any) -> Tensor:
    batch, *rest = extents(convert_to_tensor(x))
    return array.reshape(x, [batch, prod(rest)])


def expand_dims(x: Any, axis: int = -1) -> Tensor:
    return array.expand_dims(x, axis)


def squeeze(x: Any, axis: int) -> Tensor:
    return array.squeeze(x, [axis])


def transpose(x: Any) -> Tensor:
    return array.transpose(x)


def permute_dimensions(x: Any, pattern: Sequence[int]) -> Tensor:
    return array.transpose(x, pattern)


def reverse(x: Any, axes: Any) -> Tensor:
    return array.reverse(x, [axes] if isinstance(axes, int) else axes)


def concatenate(tensors: Sequence[Any], axis: int = -1) -> Any:
    if all(map(is_sparse, tensors)):
        return sparse.concat(axis, list(tensors))
    return array.concat([to_dense(x) for x in tensors], axis)


def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    return array.stack(x, axis)


def gather(reference: Any, indices: Any) -> Tensor:
    return array.gather(reference, indices)


def one_hot(indices: Any, num_classes: int) -> Tensor:
    return array.one_hot(indices, num_classes)


def tile(x: Any, n: Any) -> Tensor:
    return array.tile(x, [n] if isinstance(n, int) else n)


def repeat(x: Any, n: int) -> Tensor:
    """[batch, features] as [batch, n, features]."""
    return array.tile(array.expand_dims(x, 1), [1, n, 1])


def repeat_elements(x: Any, rep: int, axis: int) -> Tensor:
    """As NumPy's `repeat`."""
    sizes = extents(convert_to_tensor(x))
    axis = range(len(sizes))[axis]
    tiled = array.tile(array.expand_dims(x, axis + 1), [rep if at == axis + 1 else 1 for at in range(len(sizes) + 1)])
    return array.reshape(tiled, [size * rep if at == axis else size for at, size in enumerate(sizes)])


def data_format_or_default(data_format: str | None) -> str:
    return "channels_first" if is_channels_first(data_format or image_data_format()) else "channels_last"


def first_spatial_axis(data_format: str | None) -> int:
    return 2 if data_format_or_default(data_format) == "channels_first" else 1


def with_channels_last(x: Any, data_format: str | None) -> Tensor:
    x = convert_to_tensor(x)
    return x if first_spatial_axis(data_format) == 1 else array.transpose(x, [0, *range(2, x.shape.rank), 1])


def in_data_format(x: Any, data_format: str | None) -> Tensor:
    """The inverse of `with_channels_last`."""
    last = x.shape.rank - 1
    return x if first_spatial_axis(data_format) == 1 else array.transpose(x, [0, last, *range(1, last)])


def spatial_padding(x: Any, padding: Sequence[Sequence[int]], data_format: str | None) -> Tensor:
    first = first_spatial_axis(data_format)
    return array.pad(x, [*[[0, 0]] * first, *map(list, padding), *[[0, 0]] * (2 - first)])


def temporal_padding(x: Any, padding: Sequence[int] = (1, 1)) -> Tensor:
    return spatial_padding(x, [padding], "channels_last")


def spatial_2d_padding(x: Any, padding: Any = ((1, 1), (1, 1)), data_format: str | None = None) -> Tensor:
    return spatial_padding(x, padding, data_format)


def spatial_3d_padding(x: Any, padding: Any = ((1, 1), (1, 1), (1, 1)), data_format: str | None = None) -> Tensor:
    return spatial_padding(x, padding, data_format)


def repeat_spatially(x: Any, factors: Sequence[int], data_format: str | None) -> Tensor:
    for axis, factor in enumerate(factors, first_spatial_axis(data_format)):
        x = repeat_elements(x, factor, axis)
    return x


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Tensor:
    if interpolation == "nearest":
        return repeat_spatially(x, [height_factor, width_factor], data_format)
    is_centered = interpolation == "bilinear"
    if not is_centered and interpolation != "corner_bilinear":  # What "bilinear" meant before TensorFlow 1.15.
        raise ValueError(f'The `interpolation` must be "nearest" or "bilinear". Received: {interpolation}')
    x = with_channels_last(x, data_format)
    _, height, width, _ = extents(x)
    resized = raw_ops.ResizeBilinear(x, [height * height_factor, width * width_factor], half_pixel_centers=is_centered)
    return in_data_format(math.cast(resized, x.dtype) if x.dtype.is_floating else resized, data_format)


def resize_volumes(x: Any, depth_factor: int, height_factor: int, width_factor: int, data_format: str) -> Tensor:
    return repeat_spatially(x, [depth_factor, height_factor, width_factor], data_format)
