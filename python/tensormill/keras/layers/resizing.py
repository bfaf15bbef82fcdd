"""Cropping, padding and upsampling."""

from __future__ import annotations

from typing import Any, ClassVar

from tensormill.framework.tensor import Tensor
from tensormill.keras import backend
from tensormill.keras.backend.arranging import (
    data_format_or_default,
    first_spatial_axis,
    repeat_spatially,
    spatial_padding,
)
from tensormill.keras.layer import InputSpec, Layer
from tensormill.layers.windows import per_axis


class _Resizing(Layer):
    rank: ClassVar[int]

    def __init__(self, data_format: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format, self.input_spec = data_format_or_default(data_format), InputSpec(ndim=self.rank + 2)

    def _margins(self, given: Any, name: str) -> Any:
        """A pair for each axis, where a number may stand for a pair, or for all. A sequence has just its pair."""
        if self.rank == 1:
            return per_axis(given, 2, name)
        axes = given if hasattr(given, "__len__") else [given] * self.rank
        if len(axes) != self.rank:
            raise ValueError(f"The `{name}` of layer {self.name} should have {self.rank} elements. Found: {given}")
        return tuple(per_axis(each, 2, name) for each in axes)

    def _pairs(self, margins: Any) -> Any:
        return [margins] if self.rank == 1 else margins


class _Cropping(_Resizing):
    def __init__(self, cropping: Any, data_format: str | None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.cropping = self._margins(cropping, "cropping")

    def call(self, inputs: Any) -> Tensor:
        kept = [slice(before, -after or None) for before, after in self._pairs(self.cropping)]
        return inputs[(*[slice(None)] * first_spatial_axis(self.data_format), *kept)]


class Cropping1D(_Cropping):
    rank = 1
    _not_in_config = ("data_format",)

    def __init__(self, cropping: Any = (1, 1), **kwargs: Any) -> None:
        super().__init__(cropping, "channels_last", **kwargs)


class Cropping2D(_Cropping):
    rank = 2

    def __init__(self, cropping: Any = 0, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(cropping, data_format, **kwargs)


class Cropping3D(_Cropping):
    rank = 3

    def __init__(self, cropping: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(cropping, data_format, **kwargs)


class _ZeroPadding(_Resizing):
    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.padding = self._margins(padding, "padding")

    def call(self, inputs: Any) -> Tensor:
        return spatial_padding(inputs, self._pairs(self.padding), self.data_format)


class ZeroPadding1D(_ZeroPadding):
    rank = 1
    _not_in_config = ("data_format",)

    def __init__(self, padding: Any = 1, **kwargs: Any) -> None:
        super().__init__(padding, "channels_last", **kwargs)


class ZeroPadding2D(_ZeroPadding):
    rank = 2


class ZeroPadding3D(_ZeroPadding):
    rank = 3


class UpSampling1D(_Resizing):
    rank = 1
    _not_in_config = ("data_format",)

    def __init__(self, size: int = 2, **kwargs: Any) -> None:
        super().__init__("channels_last", **kwargs)
        (self.size,) = per_axis(size, 1, "size")

    def call(self, inputs: Any) -> Tensor:
        return backend.repeat_elements(inputs, self.size, 1)


class UpSampling2D(_Resizing):
    rank = 2

    def __init__(
        self, size: Any = (2, 2), data_format: str | None = None, interpolation: str = "nearest", **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        if interpolation not in ("nearest", "bilinear", "corner_bilinear"):
            raise ValueError(f'The `interpolation` of {self.name} must be "nearest" or "bilinear", not {interpolation}')
        self.size, self.interpolation = per_axis(size, 2, "size"), interpolation

    def call(self, inputs: Any) -> Tensor:
        return backend.resize_images(inputs, self.size[0], self.size[1], self.data_format, self.interpolation)


class UpSampling3D(_Resizing):
    rank = 3

    def __init__(self, size: Any = (2, 2, 2), data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.size = per_axis(size, 3, "size")

    def call(self, inputs: Any) -> Tensor:
        return repeat_spatially(inputs, self.size, self.data_format)
