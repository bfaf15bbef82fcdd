"""Convolutions, pooling, biases and batch normalisation, with Keras's names for paddings and data formats."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras.backend.arranging import (
    first_spatial_axis,
    in_data_format,
    spatial_padding,
    with_channels_last,
)
from tensormill.layers.core import extents
from tensormill.ops import array, convolutions, math, nn, pooling


def _layout(data_format: str | None, rank: int) -> str:
    spatial = "DHW"[-rank:]
    return f"NC{spatial}" if first_spatial_axis(data_format) == 2 else f"N{spatial}C"


def _padding(padding: str) -> str:
    if padding not in ("valid", "same"):
        raise ValueError(f"Invalid padding: {padding}")
    return padding.upper()


def _convolution(rank: int, x: Any, kernel: Any, strides: Any, padding: str, data_format: Any, rate: Any) -> Tensor:
    layout = _layout(data_format, rank)
    return convolutions.convolution(x, kernel, _padding(padding), strides, rate, data_format=layout)


def conv1d(
    x: Any,
    kernel: Any,
    strides: int = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: int = 1,
) -> Tensor:
    if padding == "causal":
        history = dilation_rate * (extents(convert_to_tensor(kernel))[0] - 1)
        x, padding = spatial_padding(x, [[history, 0]], data_format), "valid"
    return _convolution(1, x, kernel, strides, padding, data_format, dilation_rate)


def conv2d(
    x: Any,
    kernel: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1),
) -> Tensor:
    return _convolution(2, x, kernel, strides, padding, data_format, dilation_rate)


def conv3d(
    x: Any,
    kernel: Any,
    strides: Any = (1, 1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1, 1),
) -> Tensor:
    return _convolution(3, x, kernel, strides, padding, data_format, dilation_rate)


def conv2d_transpose(
    x: Any,
    kernel: Any,
    output_shape: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1),
) -> Tensor:
    """The first extent of `output_shape` may be None."""
    if isinstance(output_shape, Sequence) and output_shape[0] is None:
        output_shape = [array.shape(x)[0], *output_shape[1:]]
    return convolutions.conv2d_transpose(
        x, kernel, output_shape, strides, _padding(padding), _layout(data_format, 2), dilations=dilation_rate
    )


def depthwise_conv2d(
    x: Any,
    depthwise_kernel: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1),
) -> Tensor:
    layout = _layout(data_format, 2)
    return convolutions.depthwise_conv2d(x, depthwise_kernel, strides, _padding(padding), dilation_rate, None, layout)


def separable_conv2d(
    x: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = (1, 1),
) -> Tensor:
    apart = depthwise_conv2d(x, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv2d(apart, pointwise_kernel, data_format=data_format)


def local_conv(
    inputs: Any,
    kernel: Any,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    output_shape: Sequence[int],
    data_format: str | None = None,
) -> Tensor:
    """A convolution with other weights at each place: the kernel is [places, window * channels, filters].

    Within a window the channels come first or last, as in the inputs.
    """
    x = with_channels_last(inputs, data_format)

    def tap(offsets: Sequence[int]) -> Tensor:
        axes = zip(offsets, output_shape, strides, strict=True)
        return x[(slice(None), *(slice(at, at + (count - 1) * step + 1, step) for at, count, step in axes))]

    taps = [tap(offsets) for offsets in product(*map(range, kernel_size))]
    patches = array.stack(taps, -1 if first_spatial_axis(data_format) == 2 else -2)
    places, depth, filters = extents(convert_to_tensor(kernel))
    by_place = math.matmul(array.transpose(array.reshape(patches, [-1, places, depth]), [1, 0, 2]), kernel)
    outputs = array.reshape(array.transpose(by_place, [1, 0, 2]), [extents(x)[0], *output_shape, filters])
    return in_data_format(outputs, data_format)


def local_conv1d(inputs: Any, kernel: Any, kernel_size: Any, strides: Any, data_format: str | None = None) -> Tensor:
    return local_conv(inputs, kernel, kernel_size, strides, extents(convert_to_tensor(kernel))[:1], data_format)


local_conv2d = local_conv


def _pool(x: Any, pool_size: Any, strides: Any, padding: str, data_format: str | None, pool_mode: str) -> Tensor:
    if pool_mode not in ("max", "avg"):
        raise ValueError(f"Invalid pooling mode: {pool_mode}")
    layout = _layout(data_format, len(pool_size))
    return pooling.pool(x, pool_size, pool_mode.upper(), _padding(padding), strides=strides, data_format=layout)


def pool2d(
    x: Any,
    pool_size: Any,
    strides: Any = (1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Tensor:
    return _pool(x, pool_size, strides, padding, data_format, pool_mode)


def pool3d(
    x: Any,
    pool_size: Any,
    strides: Any = (1, 1, 1),
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Tensor:
    return _pool(x, pool_size, strides, padding, data_format, pool_mode)


def bias_add(x: Any, bias: Any, data_format: str | None = None) -> Tensor:
    """The bias has a value for each channel, or else the shape of one example with its channels last."""
    x, bias = math.operands(x, bias, "xb")
    is_first = first_spatial_axis(data_format) == 2
    if bias.shape.rank == 1:
        return nn.bias_add(x, bias, "NCHW" if is_first else "NHWC")
    if bias.shape.rank != x.shape.rank - 1:
        raise ValueError(f"Unexpected bias dimensions {bias.shape.rank}, expect to be 1 or {x.shape.rank - 1}")
    *spatial, channels = extents(bias)
    return x + (array.reshape(bias, [channels, *spatial]) if is_first else bias)


def batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: float = 0.001
) -> Tensor:
    """Vectors lie along `axis`. Anything else is broadcast as it is."""
    x = convert_to_tensor(x)

    def spread(value: Any) -> Any:
        if value is None or convert_to_tensor(value).shape.rank != 1 or nn.is_last_axis(axis, x):
            return value
        return array.reshape(value, [-1, *[1] * (x.shape.rank - 1 - axis % x.shape.rank)])

    return nn.batch_normalization(x, spread(mean), spread(var), spread(beta), spread(gamma), epsilon)


def normalize_batch_in_training(
    x: Any, gamma: Any, beta: Any, reduction_axes: Sequence[int], epsilon: float = 0.001
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised batch, its mean and its variance. For images, as in a fused norm, that is the unbiased one."""
    x, axes = convert_to_tensor(x), list(reduction_axes)
    mean, variance = nn.moments(x, axes, keep_dims=True)
    beta, gamma = (None if each is None else array.reshape(each, extents(mean)) for each in (beta, gamma))
    normalized = nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
    if x.shape.rank == 4 and axes == [0, 1, 2]:
        count = math.cast(array.size(x) // array.size(mean), x.dtype)
        variance *= count / math.maximum(count - 1, 1)
    return normalized, array.squeeze(mean, axes), array.squeeze(variance, axes)
