"""The layers that slide a window over one, two or three axes: convolutions and pooling."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor
from tensormill.layers.base import InputSpec, Layer
from tensormill.layers.core import ZEROS, AffineLayer, as_function, extents, is_channels_first
from tensormill.ops import array, convolutions, pooling


def per_axis(value: Any, rank: int, name: str) -> tuple[int, ...]:
    """One integer for each axis, given either that or a single one."""
    try:
        values = tuple(map(int, value)) if hasattr(value, "__iter__") else (operator.index(value),) * rank
    except (TypeError, ValueError):
        values = ()
    if len(values) != rank:
        raise ValueError(f"The `{name}` argument must be a tuple of {rank} integers. Received: {value}")
    return values


class _Window(Layer):
    """The geometry that convolutions and pooling share."""

    rank: ClassVar[int]
    _paddings: ClassVar[tuple[str, ...]] = "valid", "same"

    def _set_geometry(self, strides: Any, padding: str, data_format: str) -> None:
        if padding.lower() not in self._paddings:
            raise ValueError(f"The `padding` argument must be one of {self._paddings}. Received: {padding}")
        self.strides = per_axis(strides, self.rank, "strides")
        self.padding, self.data_format = padding.lower(), data_format.lower()
        self.input_spec = InputSpec(ndim=self.rank + 2)
        self._channels_first = is_channels_first(data_format)
        self._channel_axis = 1 if self._channels_first else -1
        self._op_format = "".join(self._laid_out("N", "DHW"[-self.rank :], "C"))

    def _laid_out(self, batch: Any, spatial: Sequence[Any], channels: Any) -> list[Any]:
        return [batch, channels, *spatial] if self._channels_first else [batch, *spatial, channels]


class Convolution(AffineLayer, _Window):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._set_geometry(strides, padding, data_format)
        self.filters = int(filters)
        self.kernel_size = per_axis(kernel_size, self.rank, "kernel_size")
        self.dilation_rate = per_axis(dilation_rate, self.rank, "dilation_rate")

    def build(self, input_shape: Any) -> None:
        self._add_kernels(self._input_channels(input_shape, self._channel_axis))
        self._add_bias(self.filters)

    def call(self, inputs: Any) -> Tensor:
        padding = self.padding.upper()
        if padding == "CAUSAL":
            history = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs, padding = array.pad(inputs, self._laid_out([0, 0], [[history, 0]], [0, 0])), "VALID"
        return self._activated(self._convolve(inputs, padding), "NCHW" if self._channels_first else "NHWC")

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._weight("kernel", [*self.kernel_size, channels, self.filters])

    def _convolve(self, inputs: Any, padding: str) -> Tensor:
        name = "conv1d" if self.rank == 1 else f"Conv{self.rank}D"
        return convolutions.convolution(
            inputs, self.kernel, padding, self.strides, self.dilation_rate, name, self._op_format
        )


class _ConvTranspose(Convolution):
    output_padding: tuple[int, ...] | None = None  # Chooses among the sizes that a stride takes to that of the input.

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, kernel_size, strides, padding, data_format, 1, *args, **kwargs)

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._weight("kernel", [*self.kernel_size, self.filters, channels])

    def _convolve(self, inputs: Any, padding: str) -> Tensor:
        batch, *rest = extents(inputs)
        sizes = rest[1:] if self._channels_first else rest[:-1]
        spatial = [size * self.strides[axis] + self._overhang(axis) for axis, size in enumerate(sizes)]
        transpose = convolutions.conv2d_transpose if self.rank == 2 else convolutions.conv3d_transpose
        shape, strides = self._laid_out(batch, spatial, self.filters), self._laid_out(1, self.strides, 1)
        return transpose(inputs, self.kernel, shape, strides, padding, self._op_format, dilations=self.dilation_rate)

    def _overhang(self, axis: int) -> int:
        """By how much the output is longer than the input times the stride."""
        window, step = (self.kernel_size[axis] - 1) * self.dilation_rate[axis] + 1, self.strides[axis]
        if self.output_padding is None:
            return max(window - step, 0) if self.padding == "valid" else 0
        return (window if self.padding == "valid" else window % 2) - step + self.output_padding[axis]


class _SeparableConv(Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        *,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(filters, *geometry, activation, use_bias, bias_initializer=bias_initializer, **kwargs)
        self.depth_multiplier = depth_multiplier
        self.depthwise_initializer, self.pointwise_initializer = depthwise_initializer, pointwise_initializer
        self.depthwise_regularizer, self.pointwise_regularizer = depthwise_regularizer, pointwise_regularizer
        self.depthwise_constraint, self.pointwise_constraint = depthwise_constraint, pointwise_constraint

    def _add_kernels(self, channels: int) -> None:
        depth = channels * self.depth_multiplier
        self.depthwise_kernel = self._weight("depthwise_kernel", [*self.kernel_size, channels, self.depth_multiplier])
        self.pointwise_kernel = self._weight("pointwise_kernel", [*[1] * self.rank, depth, self.filters])

    def _convolve(self, inputs: Any, padding: str) -> Tensor:
        kernels, rate, height = [self.depthwise_kernel, self.pointwise_kernel], self.dilation_rate, 1
        if self.rank == 1:  # As an image of one row.
            height += self._channels_first
            inputs, kernels = array.expand_dims(inputs, height), [array.expand_dims(each, 0) for each in kernels]
        strides = self._laid_out(1, (1, *self.strides)[-2:], 1)
        layout = "NCHW" if self._channels_first else "NHWC"
        outputs = convolutions.separable_conv2d(
            inputs, kernels[0], kernels[1], strides, padding, (1, *rate)[-2:], data_format=layout
        )
        return array.squeeze(outputs, [height]) if self.rank == 1 else outputs


class Pooling(_Window):
    _reduction: ClassVar[str]

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self._set_geometry(strides, padding, data_format)
        self.pool_size = per_axis(pool_size, self.rank, "pool_size")

    def call(self, inputs: Any) -> Tensor:
        name = f"{self._reduction.title()}Pool{'3D' * (self.rank == 3)}"
        padding = self.padding.upper()
        return pooling.pool(inputs, self.pool_size, self._reduction, padding, None, self.strides, name, self._op_format)


def _as_pooling_function(layer: type[Pooling]) -> Callable[..., Tensor]:
    return lambda inputs, *args, **kwargs: layer(*args, **kwargs)(inputs)


@export("layers.Conv1D")
class Conv1D(Convolution):
    rank = 1
    _paddings = "valid", "same", "causal"


@export("layers.Conv2D")
class Conv2D(Convolution):
    rank = 2


@export("layers.Conv3D")
class Conv3D(Convolution):
    rank = 3


@export("layers.Conv2DTranspose")
class Conv2DTranspose(_ConvTranspose):
    rank = 2


@export("layers.Conv3DTranspose")
class Conv3DTranspose(_ConvTranspose):
    rank = 3


@export("layers.SeparableConv1D")
class SeparableConv1D(_SeparableConv):
    rank = 1


@export("layers.SeparableConv2D")
class SeparableConv2D(_SeparableConv):
    rank = 2


@export("layers.MaxPooling1D")
class MaxPooling1D(Pooling):
    rank = 1
    _reduction = "MAX"


@export("layers.MaxPooling2D")
class MaxPooling2D(Pooling):
    rank = 2
    _reduction = "MAX"


@export("layers.MaxPooling3D")
class MaxPooling3D(Pooling):
    rank = 3
    _reduction = "MAX"


@export("layers.AveragePooling1D")
class AveragePooling1D(Pooling):
    rank = 1
    _reduction = "AVG"


@export("layers.AveragePooling2D")
class AveragePooling2D(Pooling):
    rank = 2
    _reduction = "AVG"


@export("layers.AveragePooling3D")
class AveragePooling3D(Pooling):
    rank = 3
    _reduction = "AVG"


conv1d = export("layers.conv1d")(as_function(Conv1D))
conv2d = export("layers.conv2d")(as_function(Conv2D))
conv3d = export("layers.conv3d")(as_function(Conv3D))
conv2d_transpose = export("layers.conv2d_transpose")(as_function(Conv2DTranspose))
conv3d_transpose = export("layers.conv3d_transpose")(as_function(Conv3DTranspose))
separable_conv1d = export("layers.separable_conv1d")(as_function(SeparableConv1D))
separable_conv2d = export("layers.separable_conv2d")(as_function(SeparableConv2D))
max_pooling1d = export("layers.max_pooling1d")(_as_pooling_function(MaxPooling1D))
max_pooling2d = export("layers.max_pooling2d")(_as_pooling_function(MaxPooling2D))
max_pooling3d = export("layers.max_pooling3d")(_as_pooling_function(MaxPooling3D))
average_pooling1d = export("layers.average_pooling1d")(_as_pooling_function(AveragePooling1D))
average_pooling2d = export("layers.average_pooling2d")(_as_pooling_function(AveragePooling2D))
average_pooling3d = export("layers.average_pooling3d")(_as_pooling_function(AveragePooling3D))
