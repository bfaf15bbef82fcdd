"""`tf.nn`: convolutions over one, two and three spatial axes. Dilations are the ops' own, at no extra cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array
from tensormill.ops.windows import AsImages, check_dilated_strides, spatial_rank, window_attrs


@export("nn.conv2d")
def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Sequence[int] | int = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Correlates images with a filter of shape [height, width, in_channels, out_channels]."""
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    filter = either(filter=filter, filters=filters)
    return raw_ops.Conv2D(input, filter, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **window)


@export("nn.conv2d_backprop_input")
def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Sequence[int] | int | None = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    filter = either(filter=filter, filters=filters)
    return raw_ops.Conv2DBackpropInput(
        input_sizes, filter, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **window
    )


@export("nn.conv2d_backprop_filter")
def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Sequence[int] | int = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    return raw_ops.Conv2DBackpropFilter(
        input, filter_sizes, out_backprop, use_cudnn_on_gpu=use_cudnn_on_gpu, name=name, **window
    )


@export("nn.conv2d_transpose")
def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Sequence[int] | int | None = None,
) -> Tensor:
    """The gradient of `conv2d` by its input. The filter is [height, width, out_channels, in_channels]."""
    value, name = either(value=value, input=input), name or "conv2d_transpose"
    return conv2d_backprop_input(
        output_shape, filter, value, strides, padding, True, data_format, dilations, name, filters
    )


@export("nn.atrous_conv2d")
def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: str | None = None) -> Tensor:
    return convolution(value, filters, padding, dilation_rate=rate, name=name)


@export("nn.atrous_conv2d_transpose")
def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: int, padding: str, name: str | None = None
) -> Tensor:
    name = name or "atrous_conv2d_transpose"
    return conv2d_transpose(value, filters, output_shape, 1, padding, name=name, dilations=rate)


@export("nn.conv1d")
def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    value, view = either(value=value, input=input), AsImages(data_format)
    with name_scope(name, "conv1d", [value, filters]) as scope:
        images = view.expand(value)
        filters = array.expand_dims(convert_to_tensor(filters, dtype_hint=images.dtype), 0)
        window = view.window_attrs(stride, padding, dilations=dilations)
        return view.squeeze(raw_ops.Conv2D(images, filters, use_cudnn_on_gpu=use_cudnn_on_gpu, name=scope, **window))


@export("nn.conv1d_transpose")
def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    view = AsImages(data_format)
    with name_scope(name, "conv1d_transpose", [input, filters]) as scope:
        images, extents = view.expand(input), array.unstack(array.index_tensor(output_shape, "output_shape"), 3)
        filters = array.expand_dims(convert_to_tensor(filters, dtype_hint=images.dtype), 0)
        sizes = [*extents[: view.axis], 1, *extents[view.axis :]]
        window = view.window_attrs(strides, padding, dilations=dilations)
        return view.squeeze(raw_ops.Conv2DBackpropInput(sizes, filters, images, name=scope, **window))


@export("nn.conv3d")
def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str | None = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    window = window_attrs(3, strides, padding, data_format, dilations=dilations)
    return raw_ops.Conv3D(input, either(filter=filter, filters=filters), name=name, **window)


@export("nn.conv3d_backprop_filter", "nn.conv3d_backprop_filter_v2")
def conv3d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    window = window_attrs(3, strides, padding, data_format, dilations=dilations)
    return raw_ops.Conv3DBackpropFilterV2(input, filter_sizes, out_backprop, name=name, **window)


@export("nn.conv3d_transpose")
def conv3d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: str = "SAME",
    data_format: str | None = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    value, filter = either(value=value, input=input), either(filter=filter, filters=filters)
    window = window_attrs(3, strides, padding, data_format, dilations=dilations)
    return raw_ops.Conv3DBackpropInputV2(output_shape, filter, value, name=name or "conv3d_transpose", **window)


@export("nn.convolution")
def convolution(
    input: Any,
    filter: Any = None,
    padding: Any = None,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of the input or of the filter says."""
    filter, dilations = either(filter=filter, filters=filters), either(dilation_rate=dilation_rate, dilations=dilations)
    check_dilated_strides(strides, dilations)
    with name_scope(name, "convolution", [input, filter]) as scope:
        input = convert_to_tensor(input, name="input")
        filter = convert_to_tensor(filter, name="filter", dtype_hint=input.dtype)
        convolve: Any = (conv1d, conv2d, conv3d)[spatial_rank(input, filter) - 1]
        return convolve(input, filter, strides, padding, data_format=data_format, dilations=dilations, name=scope)


@export("nn.conv_transpose")
def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "conv_transpose", [input, filters]) as scope:
        input = convert_to_tensor(input, name="input")
        filters = convert_to_tensor(filters, name="filter", dtype_hint=input.dtype)
        transpose: Any = (conv1d_transpose, conv2d_transpose, conv3d_transpose)[spatial_rank(input, filters) - 1]
        return transpose(input, filters, output_shape, strides, padding, data_format, dilations=dilations, name=scope)


@export("nn.depthwise_conv2d_native")
def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    return raw_ops.DepthwiseConv2dNative(input, filter, name=name, **window)


@export("nn.depthwise_conv2d_backprop_input", "nn.depthwise_conv2d_native_backprop_input")
def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    return raw_ops.DepthwiseConv2dNativeBackpropInput(input_sizes, filter, out_backprop, name=name, **window)


@export("nn.depthwise_conv2d_backprop_filter", "nn.depthwise_conv2d_native_backprop_filter")
def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    window = window_attrs(2, strides, padding, data_format, dilations=dilations)
    return raw_ops.DepthwiseConv2dNativeBackpropFilter(input, filter_sizes, out_backprop, name=name, **window)


@export("nn.depthwise_conv2d")
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Correlates each channel with its own filters, of shape [height, width, in_channels, multiplier]."""
    rate = either(rate=rate, dilations=dilations)
    return depthwise_conv2d_native(input, filter, strides, padding, data_format, rate, name or "depthwise")


@export("nn.separable_conv2d")
def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    with name_scope(name, "separable_conv2d", [input, depthwise_filter, pointwise_filter]) as scope:
        apart = depthwise_conv2d(input, depthwise_filter, strides, padding, rate, None, data_format, dilations)
        pointwise_filter = convert_to_tensor(pointwise_filter, name="pointwise_filter", dtype_hint=apart.dtype)
        pointwise_filter.shape.assert_is_compatible_with([1, 1, None, None])
        return conv2d(apart, pointwise_filter, 1, "VALID", data_format=data_format or "NHWC", name=scope)
