"""Cropping, padding, flipping and resizing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor, is_tensor
from tensormill.ops import array, math
from tensormill.ops.control_flow import Assert, case, with_dependencies
from tensormill.ops.random import random_uniform
from tensormill.ops.reductions import reduce_all

export("image.resize_area")(raw_ops.ResizeArea)


def _define_resize(name: str, op: Callable[..., Tensor]) -> None:
    @export(f"image.resize_{name}")
    def resize(
        images: Any, size: Any, align_corners: bool = False, name: str | None = None, half_pixel_centers: bool = False
    ) -> Tensor:
        return op(images, size, align_corners, half_pixel_centers, name)


_define_resize("bilinear", raw_ops.ResizeBilinear)
_define_resize("bicubic", raw_ops.ResizeBicubic)
_define_resize("nearest_neighbor", raw_ops.ResizeNearestNeighbor)


@export("image.ResizeMethod")
class ResizeMethod:
    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def _on_batch(image: Any, name: str | None, default: str, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of batches to a batch or to one image. A tensor of unknown rank is taken for one image."""
    with name_scope(name, default, [image]):
        image = convert_to_tensor(image, name="image")
        if image.shape.ndims == 4:
            return function(image)
        if image.shape.ndims not in (3, None):
            raise ValueError("'image' must have either 3 or 4 dimensions.")
        batch = array.expand_dims(image, 0)
        batch.set_shape([1, None, None, None])
        return array.squeeze(function(batch), [0])


def _size_of(batch: Tensor) -> list[Any]:
    """The height and width, as numbers where they are known."""
    return [array.shape(batch)[axis] if batch.shape[axis].value is None else batch.shape[axis].value for axis in (1, 2)]


def _required(tensor: Tensor, message: str, *conditions: Any) -> Tensor:
    """`tensor`, provided that the conditions hold: now for those that are known, and in the step for the others."""
    if any(constant_value(condition) is not None and not constant_value(condition) for condition in conditions):
        raise ValueError(message)
    pending = [Assert(condition, [message]) for condition in conditions if constant_value(condition) is None]
    return with_dependencies(pending, tensor) if pending else tensor


def _at_least(x: Any, least: int) -> Any:
    return math.maximum(x, least) if is_tensor(x) else max(x, least)


def _with_size(result: Tensor, batch: Tensor, *size: Any) -> Tensor:
    result.set_shape([batch.shape[0], *map(constant_value, size), batch.shape[3]])
    return result


@export("image.crop_to_bounding_box")
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    def crop(batch: Tensor) -> Tensor:
        height, width = _size_of(batch)
        fits = height >= offset_height + target_height, width >= offset_width + target_width
        is_box = offset_height >= 0, offset_width >= 0, target_height > 0, target_width > 0
        batch = _required(batch, "The box must lie within the image, and not be empty.", *fits, *is_box)
        cropped = array.slice(batch, [0, offset_height, offset_width, 0], [-1, target_height, target_width, -1])
        return _with_size(cropped, batch, target_height, target_width)

    return _on_batch(image, None, "crop_to_bounding_box", crop)


@export("image.pad_to_bounding_box")
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    def pad(batch: Tensor) -> Tensor:
        height, width = _size_of(batch)
        rows = [offset_height, target_height - offset_height - height]
        columns = [offset_width, target_width - offset_width - width]
        batch = _required(batch, "The image must lie within the target.", *(margin >= 0 for margin in rows + columns))
        return _with_size(array.pad(batch, [[0, 0], rows, columns, [0, 0]]), batch, target_height, target_width)

    return _on_batch(image, None, "pad_to_bounding_box", pad)


@export("image.resize_image_with_crop_or_pad", "image.resize_with_crop_or_pad")
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    def fit(batch: Tensor) -> Tensor:
        target = target_height, target_width
        excess = [size - wanted for size, wanted in zip(_size_of(batch), target, strict=True)]
        kept = [wanted - _at_least(-extra, 0) for wanted, extra in zip(target, excess, strict=True)]
        (top, left), (above, before) = ([_at_least(sign * extra // 2, 0) for extra in excess] for sign in (1, -1))
        return pad_to_bounding_box(crop_to_bounding_box(batch, top, left, kept[0], kept[1]), above, before, *target)

    return _on_batch(image, None, "resize_image_with_crop_or_pad", fit)


@export("image.central_crop")
def central_crop(image: Any, central_fraction: float) -> Tensor:
    if not 0 < central_fraction <= 1:
        raise ValueError("central_fraction must be within (0, 1]")

    def margin(size: Any) -> Any:
        if not is_tensor(size):
            return int((size - size * central_fraction) / 2)
        size = math.cast(size, dtypes.float64)
        return math.cast((size - size * central_fraction) / 2, dtypes.int32)

    def crop(batch: Tensor) -> Tensor:
        height, width = _size_of(batch)
        top, left = margin(height), margin(width)
        return crop_to_bounding_box(batch, top, left, height - 2 * top, width - 2 * left)

    return _on_batch(image, None, "central_crop", crop)


@export("image.random_crop", "random_crop")
def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    with name_scope(name, "random_crop", [value]) as scope:
        size = convert_to_tensor(size, dtypes.int32, "size")
        room = array.shape(value) - size
        room = with_dependencies([Assert(reduce_all(room >= 0), ["Need value.shape >= size, got", room + size])], room)
        offset = random_uniform(array.shape(room), maxval=dtypes.int32.max, dtype=dtypes.int32, seed=seed) % (room + 1)
        return array.slice(value, offset, size, scope)


@export("image.flip_left_right")
def flip_left_right(image: Any) -> Tensor:
    return _on_batch(image, None, "flip_left_right", lambda batch: array.reverse(batch, [2]))


@export("image.flip_up_down")
def flip_up_down(image: Any) -> Tensor:
    return _on_batch(image, None, "flip_up_down", lambda batch: array.reverse(batch, [1]))


def _flip_half(batch: Tensor, axis: int, seed: int | None) -> Tensor:
    return math.where(random_uniform(array.shape(batch)[:1], seed=seed) < 0.5, array.reverse(batch, [axis]), batch)


@export("image.random_flip_left_right")
def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    return _on_batch(image, None, "random_flip_left_right", lambda batch: _flip_half(batch, 2, seed))


@export("image.random_flip_up_down")
def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    return _on_batch(image, None, "random_flip_up_down", lambda batch: _flip_half(batch, 1, seed))


@export("image.transpose", "image.transpose_image")
def transpose(image: Any, name: str | None = None) -> Tensor:
    return _on_batch(image, name, "transpose", lambda batch: array.transpose(batch, [0, 2, 1, 3]))


@export("image.rot90")
def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """`k` quarter turns anticlockwise."""

    def rotate(batch: Tensor) -> Tensor:
        turns = [
            lambda: batch,
            lambda: flip_up_down(transpose(batch)),
            lambda: array.reverse(batch, [1, 2]),
            lambda: flip_left_right(transpose(batch)),
        ]
        if (known := constant_value(k)) is not None:
            return turns[known % 4]()
        return case([(math.equal(k % 4, count), turns[count]) for count in (1, 2, 3)], turns[0])

    return _on_batch(image, name, "rot90", rotate)


def _fitted(batch: Tensor, size: Any) -> Tensor:
    """The largest size of the batch's proportions that fits within `size`, as floats."""
    own = math.cast(array.stack(_size_of(batch)), dtypes.float32)
    return own / raw_ops.Max(own / math.cast(size, dtypes.float32), 0)


@export("image.resize", "image.resize_images")
def resize(
    images: Any,
    size: Any,
    method: int = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    ops = dict(enumerate(("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")))
    if method not in ops:
        raise ValueError("Resize method is not implemented.")

    def resized(batch: Tensor) -> Tensor:
        wanted = convert_to_tensor(size, dtypes.int32, "size")
        wanted.shape.assert_is_compatible_with([2])
        if preserve_aspect_ratio:
            wanted = math.cast(math.round(_fitted(batch, wanted)), dtypes.int32)
        known = constant_value(wanted)
        if known is not None and known.tolist() == batch.shape.as_list()[1:3]:
            return batch  # With its own dtype, as in TensorFlow.
        return getattr(raw_ops, ops[method])(batch, wanted, align_corners)

    return _on_batch(images, name, "resize", resized)


@export("image.resize_image_with_pad")
def resize_image_with_pad(
    image: Any, target_height: Any, target_width: Any, method: int = ResizeMethod.BILINEAR, align_corners: bool = False
) -> Tensor:
    def fit(batch: Tensor) -> Tensor:
        target = array.stack([target_height, target_width])
        size = _fitted(batch, target)
        margins = math.maximum(math.cast((math.cast(target, size.dtype) - size) / 2, dtypes.int32), 0)
        resized = resize(batch, math.cast(size, dtypes.int32), method, align_corners)
        return pad_to_bounding_box(resized, margins[0], margins[1], target_height, target_width)

    return _on_batch(image, None, "resize_image_with_pad", fit)


@export("image.crop_and_resize")
def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    indices = either(box_ind=box_ind, box_indices=box_indices)
    return raw_ops.CropAndResize(image, boxes, indices, crop_size, method, extrapolation_value, name)
