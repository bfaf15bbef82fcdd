"""Convolutions: those of `tf.layers` with Keras's arguments, and the depthwise one."""

from __future__ import annotations

from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.keras import activations, backend
from tensormill.keras.backend.arranging import data_format_or_default
from tensormill.keras.layer import Layer
from tensormill.keras.layers.options import look_up_options
from tensormill.layers import windows
from tensormill.layers.windows import per_axis


class _Conv(windows.Convolution, Layer):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, self._data_format(data_format), dilation_rate
        options = kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer, activity_regularizer
        constraints = kernel_constraint, bias_constraint
        windows.Convolution.__init__(
            self, filters, *geometry, activations.get(activation), use_bias, *options, *constraints, **kwargs
        )
        look_up_options(self)

    _data_format = staticmethod(data_format_or_default)


class Conv1D(_Conv, windows.Conv1D):
    @staticmethod
    def _data_format(data_format: str | None) -> str:
        """Sequences do not follow the setting for images."""
        return data_format or "channels_last"


class Conv2D(_Conv, windows.Conv2D):
    pass


class Conv3D(_Conv, windows.Conv3D):
    pass


class _ConvTranspose(_Conv):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        output_padding: Any = None,
        data_format: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if self.rank == 3 and args:  # Its list of arguments has no dilation.
            args = 1, *args
        super().__init__(filters, kernel_size, strides, padding, data_format, *args, **kwargs)
        self.output_padding = None if output_padding is None else per_axis(output_padding, self.rank, "output_padding")
        if any(extra >= step for extra, step in zip(self.output_padding or (), self.strides, strict=False)):
            raise ValueError(f"Strides {self.strides} of {self.name} must exceed output padding {self.output_padding}")


class Conv2DTranspose(_ConvTranspose, windows.Conv2DTranspose):
    pass


class Conv3DTranspose(_ConvTranspose, windows.Conv3DTranspose):
    _not_in_config = ("dilation_rate",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.dilation_rate != (1, 1, 1):
            raise ValueError(f"Layer {self.name} cannot be dilated.")


class _SeparableConv(_Conv):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        pointwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        self.depth_multiplier = depth_multiplier
        self.depthwise_initializer, self.pointwise_initializer = depthwise_initializer, pointwise_initializer
        self.depthwise_regularizer, self.pointwise_regularizer = depthwise_regularizer, pointwise_regularizer
        self.depthwise_constraint, self.pointwise_constraint = depthwise_constraint, pointwise_constraint
        kwargs.update(bias_initializer=bias_initializer, bias_regularizer=bias_regularizer)
        kwargs.update(bias_constraint=bias_constraint, activity_regularizer=activity_regularizer)
        geometry = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(filters, *geometry, activation, use_bias, **kwargs)


class SeparableConv1D(_SeparableConv, windows.SeparableConv1D):
    _paddings = windows.Conv1D._paddings


class SeparableConv2D(_SeparableConv, windows.SeparableConv2D):
    pass


class DepthwiseConv2D(Conv2D):
    _not_in_config = "filters", "kernel_initializer", "kernel_regularizer", "kernel_constraint"

    def __init__(
        self,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        self.depth_multiplier, self.depthwise_initializer = depth_multiplier, depthwise_initializer
        self.depthwise_regularizer, self.depthwise_constraint = depthwise_regularizer, depthwise_constraint
        kwargs.update(bias_initializer=bias_initializer, bias_regularizer=bias_regularizer, use_bias=use_bias)
        kwargs.update(bias_constraint=bias_constraint, activity_regularizer=activity_regularizer, activation=activation)
        super().__init__(0, kernel_size, strides, padding, data_format, **kwargs)

    def _add_kernels(self, channels: int) -> None:
        self.filters = channels * self.depth_multiplier
        self.depthwise_kernel = self._weight("depthwise_kernel", [*self.kernel_size, channels, self.depth_multiplier])

    def _convolve(self, inputs: Any, padding: str) -> Tensor:
        geometry = self.strides, self.padding, self.data_format, self.dilation_rate
        return backend.depthwise_conv2d(inputs, self.depthwise_kernel, *geometry)
