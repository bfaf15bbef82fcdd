"""The contrib layers with weights: a linear map, then a bias or a normalizer, then an activation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill.contrib.framework.arg_scopes import add_arg_scope
from tensormill.contrib.layers.initializers import xavier_initializer
from tensormill.contrib.layers.scoping import activated, last_dimension, layer_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.layers import windows
from tensormill.layers.base import Layer
from tensormill.layers.core import ZEROS, Dense
from tensormill.ops import array, nn
from tensormill.ops.convolutions import depthwise_conv2d
from tensormill.ops.variable_scope import get_variable

_XAVIER = xavier_initializer()


def layer_format(data_format: str | None) -> str:
    """`tf.layers`' name for a format such as "NCHW"."""
    if data_format not in (None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise ValueError(f"Invalid data_format: {data_format!r}")
    return "channels_first" if data_format and data_format.startswith("NC") else "channels_last"


def _apply(
    make_layer: Callable[..., Layer],
    default_name: str,
    inputs: Any,
    activation_fn: Any = nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """Its arguments after `inputs` are the last ones of every layer here."""
    with layer_scope(scope, default_name, inputs, reuse, variables_collections) as opened:
        layer = make_layer(
            use_bias=not normalizer_fn and biases_initializer is not None,
            kernel_initializer=weights_initializer,
            kernel_regularizer=weights_regularizer,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
            name=opened.name,
            _scope=opened,
        )
        outputs = layer(convert_to_tensor(inputs))
        if normalizer_fn is not None:
            outputs = normalizer_fn(outputs, **(normalizer_params or {}))
        return activated(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def fully_connected(inputs: Any, num_outputs: int, *args: Any, **kwargs: Any) -> Tensor:
    return _apply(partial(Dense, num_outputs), "fully_connected", inputs, *args, **kwargs)


def _convolution(name: str, rank: int | None) -> Callable[..., Tensor]:
    """A function of its own for each rank, since `arg_scope` tells them apart. None takes the rank of the inputs."""

    def convolve(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        inputs = convert_to_tensor(inputs)
        layer = {3: windows.Conv1D, 4: windows.Conv2D, 5: windows.Conv3D}.get(inputs.shape.rank)
        if layer is None or rank not in (None, layer.rank):
            raise ValueError(f"{name} does not support an input with rank {inputs.shape.rank}")
        make = partial(layer, num_outputs, kernel_size, stride, padding, layer_format(data_format), rate)
        return _apply(make, "Conv", inputs, *args, **kwargs)

    convolve.__name__ = convolve.__qualname__ = name
    return add_arg_scope(convolve)


def _transposed(rank: int, layer: Callable[..., Layer]) -> Callable[..., Tensor]:
    def convolve(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        make = partial(layer, num_outputs, kernel_size, stride, padding, layer_format(data_format))
        return _apply(make, f"Conv{rank}d_transpose", inputs, *args, **kwargs)

    convolve.__name__ = convolve.__qualname__ = f"convolution{rank}d_transpose"
    return add_arg_scope(convolve)


convolution = _convolution("convolution", None)
conv1d = convolution1d = _convolution("convolution1d", 1)
conv2d = convolution2d = _convolution("convolution2d", 2)
conv3d = convolution3d = _convolution("convolution3d", 3)
conv2d_transpose = convolution2d_transpose = _transposed(2, windows.Conv2DTranspose)
conv3d_transpose = convolution3d_transpose = _transposed(3, windows.Conv3DTranspose)


class _Depthwise(windows.Conv2D):
    """Convolves each channel with `filters` kernels of its own."""

    def build(self, input_shape: Any) -> None:
        channels = self._input_channels(input_shape, self._channel_axis)
        self._add_kernels(channels)
        self._add_bias(channels * self.filters)

    def _add_kernels(self, channels: int) -> None:
        self.depthwise_initializer, self.depthwise_regularizer = self.kernel_initializer, self.kernel_regularizer
        self.depthwise_constraint = None
        self.kernel = self._weight("depthwise_kernel", [*self.kernel_size, channels, self.filters])

    def _convolve(self, inputs: Any, padding: str) -> Tensor:
        strides = self._laid_out(1, self.strides, 1)
        return depthwise_conv2d(inputs, self.kernel, strides, padding, self.dilation_rate, data_format=self._op_format)


class _InPlane(_Depthwise):
    """Convolves every channel with the same kernel."""

    def _add_kernels(self, channels: int) -> None:
        self.kernel = array.tile(self._weight("kernel", [*self.kernel_size, 1, 1]), [1, 1, channels, 1])


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    *args: Any,
    pointwise_initializer: Any = None,
    **kwargs: Any,
) -> Tensor:
    """With `num_outputs` None there is only the depthwise half."""
    geometry = kernel_size, stride, padding, layer_format(data_format), rate

    def separable(kernel_initializer: Any, kernel_regularizer: Any, **options: Any) -> Layer:
        options.update(depthwise_initializer=kernel_initializer, depthwise_regularizer=kernel_regularizer)
        options.update(pointwise_initializer=pointwise_initializer or kernel_initializer)
        options.update(pointwise_regularizer=kernel_regularizer)
        return windows.SeparableConv2D(num_outputs or 0, *geometry, int(depth_multiplier), **options)

    make = partial(_Depthwise, depth_multiplier, *geometry) if num_outputs is None else separable
    return _apply(make, "SeparableConv2d", inputs, *args, **kwargs)


@add_arg_scope
def convolution2d_in_plane(
    inputs: Any, kernel_size: Any, stride: Any = 1, padding: str = "SAME", *args: Any, **kwargs: Any
) -> Tensor:
    return _apply(partial(_InPlane, 1, kernel_size, stride, padding), "ConvInPlane", inputs, *args, **kwargs)


separable_conv2d, conv2d_in_plane = separable_convolution2d, convolution2d_in_plane
linear = partial(fully_connected, activation_fn=None)
relu = partial(fully_connected, activation_fn=nn.relu)
relu6 = partial(fully_connected, activation_fn=nn.relu6)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    with layer_scope(scope, "BiasAdd", inputs, reuse, variables_collections) as opened:
        inputs = convert_to_tensor(inputs)
        channels = last_dimension(inputs.shape[:2] if layer_format(data_format) == "channels_first" else inputs.shape)
        biases = get_variable("biases", [channels], inputs.dtype, initializer, regularizer, trainable)
        return activated(nn.bias_add(inputs, biases, data_format), activation_fn, outputs_collections, opened.name)
