"""Changes to one image, given or drawn from NumPy's global generator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras.extras import required
from tensormill.keras.preprocessing.image.pictures import array_to_img, img_to_array

Image = NDArray[Any]


def scipy_images() -> Any:
    return required("scipy.ndimage", "Transforming images")


def apply_affine_transform(
    x: Image,
    theta: float = 0,
    tx: float = 0,
    ty: float = 0,
    shear: float = 0,
    zx: float = 1,
    zy: float = 1,
    row_axis: int = 0,
    col_axis: int = 1,
    channel_axis: int = 2,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    order: int = 1,
) -> Image:
    """Rotates, shifts, shears and zooms. Angles are in degrees, and `tx` and `zx` go with the rows."""
    if (theta, tx, ty, shear, zx, zy) == (0, 0, 0, 0, 1, 1):
        return x
    turn, slant = np.radians([theta, shear])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    matrix = rotation @ [[zx, -np.sin(slant) * zy], [0, np.cos(slant) * zy]]
    pivot = np.array([x.shape[row_axis], x.shape[col_axis]]) / 2 + 0.5
    offset = pivot - matrix @ pivot + rotation @ [tx, ty]
    planes = [
        scipy_images().affine_transform(plane, matrix, offset, order=order, mode=fill_mode, cval=cval)
        for plane in np.moveaxis(x, channel_axis, 0)
    ]
    return np.stack(planes, channel_axis)


def apply_channel_shift(x: Image, intensity: float, channel_axis: int = 0) -> Image:
    """The values stay within the range that the image had."""
    return np.clip(x + float(intensity), x.min(), x.max())


def apply_brightness_shift(x: Image, brightness: float) -> Image:
    """The image is first stretched to the range from 0 to 255."""
    enhance = required("PIL.ImageEnhance", "Changing brightness")
    return img_to_array(enhance.Brightness(array_to_img(x)).enhance(brightness))


def bounds(name: str, pair: Any) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise ValueError(f"`{name}` should be a tuple or list of two floats. Received: {pair}")
    return pair[0], pair[1]


def random_rotation(
    x: Image,
    rg: float,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    interpolation_order: int = 1,
) -> Image:
    rest = row_axis, col_axis, channel_axis, fill_mode, cval, interpolation_order
    return apply_affine_transform(x, np.random.uniform(-rg, rg), 0, 0, 0, 1, 1, *rest)


def random_shift(
    x: Image,
    wrg: float,
    hrg: float,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    interpolation_order: int = 1,
) -> Image:
    """By up to these fractions of the width and the height."""
    rest = row_axis, col_axis, channel_axis, fill_mode, cval, interpolation_order
    tx, ty = np.random.uniform(-hrg, hrg) * x.shape[row_axis], np.random.uniform(-wrg, wrg) * x.shape[col_axis]
    return apply_affine_transform(x, 0, tx, ty, 0, 1, 1, *rest)


def random_shear(
    x: Image,
    intensity: float,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    interpolation_order: int = 1,
) -> Image:
    rest = row_axis, col_axis, channel_axis, fill_mode, cval, interpolation_order
    return apply_affine_transform(x, 0, 0, 0, np.random.uniform(-intensity, intensity), 1, 1, *rest)


def random_zoom(
    x: Image,
    zoom_range: Any,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    interpolation_order: int = 1,
) -> Image:
    rest = row_axis, col_axis, channel_axis, fill_mode, cval, interpolation_order
    zx, zy = np.random.uniform(*bounds("zoom_range", zoom_range), 2)
    return apply_affine_transform(x, 0, 0, 0, 0, zx, zy, *rest)


def random_channel_shift(x: Image, intensity_range: float, channel_axis: int = 0) -> Image:
    return apply_channel_shift(x, np.random.uniform(-intensity_range, intensity_range), channel_axis)


def random_brightness(x: Image, brightness_range: Any) -> Image:
    return apply_brightness_shift(x, np.random.uniform(*bounds("brightness_range", brightness_range)))
