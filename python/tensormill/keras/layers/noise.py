"""Layers that disturb their inputs in training, and otherwise pass them on."""

from __future__ import annotations

from typing import Any, ClassVar

from tensormill.framework.tensor import Tensor
from tensormill.keras import backend
from tensormill.keras.backend.arranging import data_format_or_default
from tensormill.keras.layer import InputSpec, Layer
from tensormill.keras.layers.options import phase
from tensormill.layers import core
from tensormill.ops import array, math

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772  # What SELU tends to, far below zero.


class Dropout(core.Dropout, Layer):
    supports_masking = True

    def __init__(self, rate: Any, noise_shape: Any = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(rate, noise_shape, seed, **kwargs)

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        return super().call(inputs, phase(training))


class _SpatialDropout(Dropout):
    """Drops whole channels."""

    rank: ClassVar[int]

    def __init__(self, rate: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.data_format, self.input_spec = data_format_or_default(data_format), InputSpec(ndim=self.rank + 2)

    def _get_noise_shape(self, inputs: Any) -> Any:
        shared = [1] * self.rank
        return [None, None, *shared] if self.data_format == "channels_first" else [None, *shared, None]


class SpatialDropout1D(_SpatialDropout):
    rank = 1
    _not_in_config = ("data_format",)

    def __init__(self, rate: Any, **kwargs: Any) -> None:
        super().__init__(rate, "channels_last", **kwargs)


class SpatialDropout2D(_SpatialDropout):
    rank = 2


class SpatialDropout3D(_SpatialDropout):
    rank = 3


class _Noise(Layer):
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        return backend.in_train_phase(lambda: self._disturbed(inputs), inputs, training)

    def _disturbed(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class GaussianNoise(_Noise):
    def __init__(self, stddev: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev = stddev

    def _disturbed(self, x: Tensor) -> Tensor:
        return x + backend.random_normal(array.shape(x), 0.0, self.stddev, x.dtype)


class GaussianDropout(_Noise):
    """Multiplies by normal noise that has the mean and variance of dropout's."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate

    def _disturbed(self, x: Tensor) -> Tensor:
        if not 0 < self.rate < 1:
            return x
        return x * backend.random_normal(array.shape(x), 1.0, (self.rate / (1 - self.rate)) ** 0.5, x.dtype)


class AlphaDropout(_Noise):
    """Dropout for SELU units: it drops to their floor, and then restores a mean of 0 and a variance of 1."""

    def __init__(self, rate: float, noise_shape: Any = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def _disturbed(self, x: Tensor) -> Tensor:
        if not 0 < self.rate < 1:
            return x
        noise = backend.random_uniform(self.noise_shape or array.shape(x), dtype=x.dtype, seed=self.seed)
        mean, variance = self.rate * _SELU_FLOOR, (1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2)
        return (math.where_v2(noise >= self.rate, x, _SELU_FLOOR) - mean) * variance**-0.5
