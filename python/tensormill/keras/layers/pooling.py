"""Pooling over windows, and over the whole of each channel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from tensormill.framework.tensor import Tensor
from tensormill.keras.backend.arranging import data_format_or_default, first_spatial_axis
from tensormill.keras.layer import InputSpec, Layer
from tensormill.layers import windows
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_max, reduce_mean, reduce_sum


def _data_format(given: str | None, rank: int) -> str:
    """Sequences do not follow the setting for images."""
    return data_format_or_default(given or "channels_last" if rank == 1 else given)


class _Pooling(windows.Pooling, Layer):
    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        strides = pool_size if strides is None else strides
        super().__init__(pool_size, strides, padding, _data_format(data_format, self.rank), **kwargs)


class MaxPooling1D(_Pooling, windows.MaxPooling1D):
    pass


class MaxPooling2D(_Pooling, windows.MaxPooling2D):
    pass


class MaxPooling3D(_Pooling, windows.MaxPooling3D):
    pass


class AveragePooling1D(_Pooling, windows.AveragePooling1D):
    pass


class AveragePooling2D(_Pooling, windows.AveragePooling2D):
    pass


class AveragePooling3D(_Pooling, windows.AveragePooling3D):
    pass


class _GlobalPooling(Layer):
    rank: ClassVar[int]

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format, self.input_spec = _data_format(data_format, self.rank), InputSpec(ndim=self.rank + 2)

    def _pooled(self, reduce: Callable[..., Tensor], x: Any) -> Tensor:
        first = first_spatial_axis(self.data_format)
        return reduce(x, list(range(first, first + self.rank)))


class _GlobalMaxPooling(_GlobalPooling):
    def call(self, inputs: Any) -> Tensor:
        return self._pooled(reduce_max, inputs)


class _GlobalAveragePooling(_GlobalPooling):
    def call(self, inputs: Any) -> Tensor:
        return self._pooled(reduce_mean, inputs)


class GlobalMaxPooling1D(_GlobalMaxPooling):
    rank = 1


class GlobalMaxPooling2D(_GlobalMaxPooling):
    rank = 2


class GlobalMaxPooling3D(_GlobalMaxPooling):
    rank = 3


class GlobalAveragePooling1D(_GlobalAveragePooling):
    """Leaves out the masked steps."""

    rank = 1
    supports_masking = True

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        if mask is None:
            return super().call(inputs)
        kept = array.expand_dims(math.cast(mask, inputs.dtype), 1 if self.data_format == "channels_first" else 2)
        return self._pooled(reduce_sum, inputs * kept) / self._pooled(reduce_sum, kept)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return None


class GlobalAveragePooling2D(_GlobalAveragePooling):
    rank = 2


class GlobalAveragePooling3D(_GlobalAveragePooling):
    rank = 3
