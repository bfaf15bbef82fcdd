"""`tf.nn`: convolution and pooling over batches of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor


def _per_axis(value: Any, data_format: str | None, name: str) -> list[int]:
    """A number for each of the four axes, given those, or two for height and width, or one for both."""
    values = [1] if value is None else [value] if np.ndim(value) == 0 else list(value)
    if len(values) == 4:
        return values
    if len(values) not in (1, 2):
        raise ValueError(f"{name} should be of length 1, 2 or 4 but was {len(values)}")
    height, width = values[0], values[-1]
    return [1, 1, height, width] if data_format == "NCHW" else [1, height, width, 1]


def _window(strides: Any, padding: Any, data_format: str | None, **others: Any) -> dict[str, Any]:
    """An op's attributes. `padding` is "SAME", "VALID", or a pair of amounts for each axis."""
    attrs: dict[str, Any] = {"padding": padding, "data_format": data_format}
    attrs |= {name: _per_axis(value, data_format, name) for name, value in {"strides": strides, **others}.items()}
    if isinstance(padding, (list, tuple)):
        if np.shape(padding) != (4, 2):
            raise ValueError(f"When padding is a list, it must be 4 pairs of numbers, not {padding}")
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": np.ravel(padding).tolist()}
    return attrs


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
    window = _window(strides, padding, data_format, dilations=dilations)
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
    window = _window(strides, padding, data_format, dilations=dilations)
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
    window = _window(strides, padding, data_format, dilations=dilations)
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


@export("nn.max_pool")
def max_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    window = _window(strides, padding, data_format, ksize=ksize)
    return raw_ops.MaxPool(either(value=value, input=input), name=name, **window)


@export("nn.max_pool2d")
def max_pool2d(
    input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    return max_pool(input, ksize, strides, padding, data_format, name or "MaxPool2d")


@export("nn.avg_pool", "nn.avg_pool2d")
def avg_pool(
    value: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """Padding does not count towards a mean."""
    window = _window(strides, padding, data_format, ksize=ksize)
    return raw_ops.AvgPool(either(value=value, input=input), name=name, **window)
