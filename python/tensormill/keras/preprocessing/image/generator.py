"""ImageDataGenerator: how images are to be changed at random, and then normalised."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensormill.keras import state
from tensormill.keras.preprocessing.image.iterators import DataFrameIterator, DirectoryIterator, NumpyArrayIterator
from tensormill.keras.preprocessing.image.pictures import is_channels_first
from tensormill.keras.preprocessing.image.transforms import (
    Image,
    apply_affine_transform,
    apply_brightness_shift,
    apply_channel_shift,
    bounds,
    scipy_images,
)

_LEAST_DEVIATION = 1e-6


def _within(limit: float) -> float:
    return np.random.uniform(-limit, limit) if limit else 0


def _shift(limit: Any, extent: int) -> float:
    """A whole number of pixels below an int, one of a list's values, or any up to a float. Below 1 is a fraction."""
    if not np.any(limit):
        return 0
    shift = _within(float(limit)) if isinstance(limit, (float, np.floating)) else np.random.choice(limit) * _sign()
    return shift * extent if np.max(limit) < 1 else shift


def _sign() -> int:
    return np.random.choice([-1, 1])


class ImageDataGenerator:
    """The featurewise options and `zca_whitening` need statistics, which `fit` takes from sample images."""

    def __init__(
        self,
        featurewise_center: bool = False,
        samplewise_center: bool = False,
        featurewise_std_normalization: bool = False,
        samplewise_std_normalization: bool = False,
        zca_whitening: bool = False,
        zca_epsilon: float = 1e-6,
        rotation_range: float = 0,
        width_shift_range: Any = 0.0,
        height_shift_range: Any = 0.0,
        brightness_range: Any = None,
        shear_range: float = 0.0,
        zoom_range: Any = 0.0,
        channel_shift_range: float = 0.0,
        fill_mode: str = "nearest",
        cval: float = 0.0,
        horizontal_flip: bool = False,
        vertical_flip: bool = False,
        rescale: float | None = None,
        preprocessing_function: Callable[[Image], Image] | None = None,
        data_format: str | None = None,
        validation_split: float = 0.0,
        dtype: Any = None,
        interpolation_order: int = 1,
    ) -> None:
        if not 0 <= (validation_split or 0) < 1:
            raise ValueError(f"`validation_split` must be strictly between 0 and 1. Received: {validation_split}")
        self.featurewise_center = featurewise_center or featurewise_std_normalization or zca_whitening
        self.featurewise_std_normalization = featurewise_std_normalization and not zca_whitening
        self.samplewise_center = samplewise_center or samplewise_std_normalization
        self.samplewise_std_normalization = samplewise_std_normalization
        self.zca_whitening, self.zca_epsilon = zca_whitening, zca_epsilon
        self.rotation_range, self.shear_range = rotation_range, shear_range
        self.width_shift_range, self.height_shift_range = width_shift_range, height_shift_range
        zooms = (1 - zoom_range, 1 + zoom_range) if np.ndim(zoom_range) == 0 else zoom_range
        self.zoom_range = list(bounds("zoom_range", zooms))
        self.brightness_range = None if brightness_range is None else bounds("brightness_range", brightness_range)
        if rotation_range or shear_range or any(map(np.any, (width_shift_range, height_shift_range, zoom_range))):
            scipy_images()  # Now, or each forked worker would import it again in each epoch.
        self.channel_shift_range = channel_shift_range
        self.fill_mode, self.cval, self.interpolation_order = fill_mode, cval, interpolation_order
        self.horizontal_flip, self.vertical_flip = horizontal_flip, vertical_flip
        self.rescale, self.preprocessing_function = rescale, preprocessing_function
        self.data_format = data_format or state.image_data_format()
        self.channel_axis, self.row_axis, self.col_axis = (1, 2, 3) if is_channels_first(data_format) else (3, 1, 2)
        self._validation_split = validation_split or 0
        self.dtype = dtype or state.floatx()
        self.mean: Any = None
        self.std: Any = None
        self.principal_components: Any = None

    def flow(
        self,
        x: Any,
        y: Any = None,
        batch_size: int = 32,
        shuffle: bool = True,
        sample_weight: Any = None,
        seed: int | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        subset: str | None = None,
    ) -> NumpyArrayIterator:
        saving = save_to_dir, save_prefix, save_format
        return NumpyArrayIterator(
            x, y, self, batch_size, shuffle, sample_weight, seed, self.data_format, *saving, subset, self.dtype
        )

    def flow_from_directory(
        self,
        directory: Any,
        target_size: Any = (256, 256),
        color_mode: str = "rgb",
        classes: Any = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        follow_links: bool = False,
        subset: str | None = None,
        interpolation: str = "nearest",
    ) -> DirectoryIterator:
        batches = target_size, color_mode, classes, class_mode, batch_size, shuffle, seed, self.data_format
        saving = save_to_dir, save_prefix, save_format
        return DirectoryIterator(directory, self, *batches, *saving, follow_links, subset, interpolation, self.dtype)

    def flow_from_dataframe(
        self,
        dataframe: Any,
        directory: Any = None,
        x_col: str = "filename",
        y_col: Any = "class",
        weight_col: str | None = None,
        target_size: Any = (256, 256),
        color_mode: str = "rgb",
        classes: Any = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        subset: str | None = None,
        interpolation: str = "nearest",
        validate_filenames: bool = True,
    ) -> DataFrameIterator:
        columns: Any = x_col, y_col, weight_col
        batches: Any = target_size, color_mode, classes, class_mode, batch_size, shuffle, seed, self.data_format
        rest: Any = save_to_dir, save_prefix, save_format, subset, interpolation, self.dtype, validate_filenames
        return DataFrameIterator(dataframe, directory, self, *columns, *batches, *rest)

    def get_random_transform(self, img_shape: Any, seed: int | None = None) -> dict[str, Any]:
        """Parameters for `apply_transform`. They are drawn in Keras's order, so a seed gives the same ones."""
        if seed is not None:
            np.random.seed(seed)
        drawn: dict[str, Any] = {
            "theta": _within(self.rotation_range),
            "tx": _shift(self.height_shift_range, img_shape[self.row_axis - 1]),
            "ty": _shift(self.width_shift_range, img_shape[self.col_axis - 1]),
            "shear": _within(self.shear_range),
        }
        low, high = self.zoom_range
        drawn["zx"], drawn["zy"] = (1, 1) if low == high == 1 else np.random.uniform(low, high, 2)
        drawn["flip_horizontal"] = int(np.random.random() < 0.5 and self.horizontal_flip)
        drawn["flip_vertical"] = int(np.random.random() < 0.5 and self.vertical_flip)
        drawn["channel_shift_intensity"] = _within(self.channel_shift_range) or None
        drawn["brightness"] = self.brightness_range and np.random.uniform(*self.brightness_range)
        return drawn

    def apply_transform(self, x: Image, transform_parameters: Mapping[str, Any]) -> Image:
        given = transform_parameters
        rows, columns, channels = self.row_axis - 1, self.col_axis - 1, self.channel_axis - 1
        x = apply_affine_transform(
            x,
            **{name: given[name] for name in ("theta", "tx", "ty", "shear", "zx", "zy") if name in given},
            row_axis=rows,
            col_axis=columns,
            channel_axis=channels,
            fill_mode=self.fill_mode,
            cval=self.cval,
            order=self.interpolation_order,
        )
        if given.get("channel_shift_intensity") is not None:
            x = apply_channel_shift(x, given["channel_shift_intensity"], channels)
        if given.get("flip_horizontal"):
            x = np.flip(x, columns)
        if given.get("flip_vertical"):
            x = np.flip(x, rows)
        return x if given.get("brightness") is None else apply_brightness_shift(x, given["brightness"])

    def random_transform(self, x: Image, seed: int | None = None) -> Image:
        return self.apply_transform(x, self.get_random_transform(x.shape, seed))

    def standardize(self, x: Image) -> Image:
        """It works in place where it can."""
        if self.preprocessing_function:
            x = self.preprocessing_function(x)
        if self.rescale:
            x *= self.rescale
        if self.samplewise_center:
            x -= x.mean()
        if self.samplewise_std_normalization:
            x /= x.std() + _LEAST_DEVIATION
        if self._has("featurewise_center", self.mean):
            x -= self.mean
        if self._has("featurewise_std_normalization", self.std):
            x /= self.std + _LEAST_DEVIATION
        if self._has("zca_whitening", self.principal_components):
            x = (x.reshape(-1, len(self.principal_components)) @ self.principal_components).reshape(x.shape)
        return x

    def _has(self, option: str, statistic: Any) -> bool:
        if getattr(self, option) and statistic is None:
            warnings.warn(f"`{option}` does nothing until the generator's `fit` is called", stacklevel=3)
        return getattr(self, option) and statistic is not None

    def fit(self, x: Any, augment: bool = False, rounds: int = 1, seed: int | None = None) -> None:
        x = np.array(x, self.dtype)
        if x.ndim != 4:
            raise ValueError(f"Input to `.fit()` should have rank 4. Got array with shape: {x.shape}")
        if seed is not None:
            np.random.seed(seed)
        if self.rescale:
            x *= self.rescale
        if augment:
            x = np.array([self.random_transform(image) for _ in range(rounds) for image in x], self.dtype)
        axes = 0, self.row_axis, self.col_axis
        if self.featurewise_center:
            self.mean = x.mean(axes, np.float64, keepdims=True)[0].astype(x.dtype)
            x -= self.mean
        if self.featurewise_std_normalization:
            self.std = x.std(axes, np.float64, keepdims=True)[0].astype(x.dtype)
        if self.zca_whitening:
            rows = x.reshape(len(x), -1)
            variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
            self.principal_components = directions / np.sqrt(np.abs(variances) + self.zca_epsilon) @ directions.T
