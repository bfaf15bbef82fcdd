"""Between files, pillow's images and arrays."""

from __future__ import annotations

import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras import state
from tensormill.keras.extras import required

MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
_WIDE_GREYS = "I", "I;16"
_INTERPOLATIONS = "nearest", "bilinear", "bicubic", "hamming", "box", "lanczos"


def _pillow() -> Any:
    return required("PIL.Image", "Working with images")


def is_channels_first(data_format: str | None) -> bool:
    if data_format not in (None, "channels_first", "channels_last"):
        raise ValueError(f'`data_format` must be "channels_first" or "channels_last", not {data_format!r}')
    return (data_format or state.image_data_format()) == "channels_first"


def load_img(
    path: Any,
    grayscale: bool = False,
    color_mode: str = "rgb",
    target_size: Any = None,
    interpolation: str = "nearest",
) -> Any:
    """A pillow image from a path or an open file. `target_size` is the height and the width."""
    pillow = _pillow()
    if color_mode not in MODES:
        raise ValueError('color_mode must be "grayscale", "rgb", or "rgba"')
    if interpolation not in _INTERPOLATIONS:
        raise ValueError(f"The interpolation {interpolation!r} is not one of {', '.join(_INTERPOLATIONS)}")
    if hasattr(path, "read"):
        data = path.read()
    else:
        with open(path, "rb") as file:
            data = file.read()
    try:
        image = pillow.open(io.BytesIO(data))
        image.load()
    except pillow.UnidentifiedImageError:
        raise pillow.UnidentifiedImageError(f"cannot identify image file {path}") from None
    except OSError as error:
        raise OSError(f"The image {path} is damaged: {error}") from None
    mode = MODES["grayscale" if grayscale else color_mode]
    if image.mode != mode and not (mode == "L" and image.mode in _WIDE_GREYS):
        image = image.convert(mode)
    if target_size is not None:
        image = image.resize((target_size[1], target_size[0]), pillow.Resampling[interpolation.upper()])
    return image


def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> NDArray[Any]:
    x = np.array(img, dtype or state.floatx())
    if x.ndim not in (2, 3):
        raise ValueError(f"Unsupported image shape: {x.shape}")
    x = np.atleast_3d(x)
    return np.moveaxis(x, 2, 0) if is_channels_first(data_format) else x


def array_to_img(x: Any, data_format: str | None = None, scale: bool = True, dtype: Any = None) -> Any:
    """With `scale`, the least value becomes 0 and the greatest 255."""
    x = np.asarray(x, dtype or state.floatx())
    if x.ndim != 3:
        raise ValueError(f"Expected image array to have rank 3 (single image). Got array with shape: {x.shape}")
    if is_channels_first(data_format):
        x = np.moveaxis(x, 0, 2)
    if x.shape[2] not in (1, 3, 4):
        raise ValueError(f"Unsupported channel number: {x.shape[2]}")
    if scale:
        x = x - x.min()
        x = x / (x.max() or 1) * 255
    if x.shape[2] == 1:
        x = x[..., 0]
    return _pillow().fromarray(x.astype(np.int32 if x.ndim == 2 and x.max() > 255 else np.uint8))


def save_img(
    path: Any, x: Any, data_format: str | None = None, file_format: str | None = None, scale: bool = True, **kwargs: Any
) -> None:
    """A JPEG has no alpha channel, so it loses that."""
    image = array_to_img(x, data_format, scale)
    suffix = "" if hasattr(path, "write") else os.path.splitext(os.fsdecode(path))[1][1:]
    if (file_format or suffix).lower() in ("jpg", "jpeg"):
        image, file_format = image.convert("RGB") if image.mode == "RGBA" else image, "jpeg"
    image.save(path, file_format, **kwargs)
