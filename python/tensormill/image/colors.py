"""Pixel types, color spaces and adjustments. Float images run from 0 to 1, and integer ones over their whole range."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops import array, math
from tensormill.ops.random import random_uniform
from tensormill.ops.reductions import reduce_mean, reduce_std, reduce_sum

export("image.rgb_to_hsv")(raw_ops.RGBToHSV)
export("image.hsv_to_rgb")(raw_ops.HSVToRGB)

# A row for each channel of the result: the NTSC and BT.601 definitions.
_YIQ = [[0.299, 0.587, 0.114], [0.59590059, -0.27455667, -0.32134392], [0.2115, -0.52273617, 0.31119955]]
_YUV = [[0.299, 0.587, 0.114], [-0.14714119, -0.28886916, 0.43601035], [0.61497538, -0.51496512, -0.10001026]]
_GRAY = [0.2989, 0.5870, 0.1140]


@export("image.convert_image_dtype")
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "convert_image", [image]) as scope:
        image = convert_to_tensor(image, name="image")
        source = image.dtype.base_dtype
        cast = math.saturate_cast if saturate else math.cast
        if source == dtype:
            return raw_ops.Identity(image, name=scope)
        if source.is_integer and dtype.is_integer:
            if source.max > dtype.max:
                return cast(image // ((source.max + 1) // (dtype.max + 1)), dtype, scope)
            return math.multiply(cast(image, dtype), (dtype.max + 1) // (source.max + 1), scope)
        if source.is_integer:
            return math.multiply(math.cast(image, dtype), 1 / source.max, scope)
        return cast(image * (dtype.max + 0.5), dtype, scope) if dtype.is_integer else math.cast(image, dtype, scope)


def _as_floats(image: Any, name: str | None, default: str, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies `change` to the image in floating point, and converts the result back."""
    with name_scope(name, default, [image]) as scope:
        image = convert_to_tensor(image, name="image")
        floats = image if image.dtype.is_floating and image.dtype.size <= 4 else convert_image_dtype(image, "float32")
        return convert_image_dtype(change(floats), image.dtype, saturate=True, name=scope)


@export("image.adjust_brightness")
def adjust_brightness(image: Any, delta: Any) -> Tensor:
    return _as_floats(image, None, "adjust_brightness", lambda x: x + math.cast(delta, x.dtype))


@export("image.adjust_contrast")
def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    return _as_floats(images, None, "adjust_contrast", lambda x: raw_ops.AdjustContrastv2(x, contrast_factor))


@export("image.adjust_gamma")
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    if not is_tensor(gamma) and gamma < 0:
        raise ValueError("Gamma should be a non-negative real number.")
    return _as_floats(image, None, "adjust_gamma", lambda x: gain * x**gamma)


@export("image.adjust_hue")
def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    return _as_floats(image, name, "adjust_hue", lambda x: raw_ops.AdjustHue(x, delta))


@export("image.adjust_saturation")
def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    return _as_floats(image, name, "adjust_saturation", lambda x: raw_ops.AdjustSaturation(x, saturation_factor))


def _factor(lower: float, upper: float, seed: int | None) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError("lower must be non-negative, and upper must be > lower.")
    return random_uniform([], lower, upper, seed=seed)


@export("image.random_brightness")
def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    if max_delta < 0:
        raise ValueError("max_delta must be non-negative.")
    return adjust_brightness(image, random_uniform([], -max_delta, max_delta, seed=seed))


@export("image.random_contrast")
def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_contrast(image, _factor(lower, upper, seed))


@export("image.random_hue")
def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    if not 0 <= max_delta <= 0.5:
        raise ValueError("max_delta must be in [0, 0.5].")
    return adjust_hue(image, random_uniform([], -max_delta, max_delta, seed=seed))


@export("image.random_saturation")
def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    return adjust_saturation(image, _factor(lower, upper, seed))


@export("image.per_image_standardization")
def per_image_standardization(image: Any) -> Tensor:
    with name_scope("per_image_standardization", values=[image]) as scope:
        x = math.cast(convert_to_tensor(image, name="image"), dtypes.float32)
        x.shape.with_rank_at_least(3)
        axes = [-1, -2, -3]
        count = math.cast(raw_ops.Prod(array.shape(x)[-3:], 0), x.dtype)
        deviation = math.maximum(reduce_std(x, axes, keepdims=True), math.rsqrt(count))  # An image may be uniform.
        return math.realdiv(x - reduce_mean(x, axes, keepdims=True), deviation, scope)


@export("image.rgb_to_grayscale")
def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    return _as_floats(images, name, "rgb_to_grayscale", lambda x: _mixed(x, [_GRAY]))


@export("image.grayscale_to_rgb")
def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "grayscale_to_rgb", [images]) as scope:
        images = convert_to_tensor(images, name="images")
        images.shape[-1:].assert_is_compatible_with([1])
        return array.concat([images] * 3, -1, scope)


def _mixed(images: Any, matrix: Any) -> Tensor:
    images = convert_to_tensor(images, name="images")
    images.shape[-1:].assert_is_compatible_with([3])
    return reduce_sum(array.expand_dims(images, -2) * np.asarray(matrix).tolist(), -1)


def _define_color_space(name: str, matrix: list[list[float]]) -> None:
    export(f"image.rgb_to_{name}")(lambda images: _mixed(images, matrix))
    export(f"image.{name}_to_rgb")(lambda images: _mixed(images, np.linalg.inv(matrix)))


_define_color_space("yiq", _YIQ)
_define_color_space("yuv", _YUV)
