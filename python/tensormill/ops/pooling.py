"""`tf.nn`: pooling, and greyscale morphology. Padding never wins a maximum, nor counts towards a mean."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.windows import (
    AsImages,
    check_dilated_strides,
    is_dilated,
    spatial_rank,
    window_attrs,
    with_space_to_batch,
)


def _pool(
    op: str, rank: int | None, x: Any, ksize: Any, strides: Any, padding: str, data_format: str | None, name: str | None
) -> Tensor:
    """`op` is "MaxPool" or "AvgPool", over `rank` spatial axes or else as many as `x` has."""
    if rank is None:
        x = convert_to_tensor(x, name="input")
        rank = spatial_rank(x)
    if rank == 1:
        view = AsImages(data_format)
        with name_scope(name, f"{op}1d", [x]) as scope:
            window = view.window_attrs(strides, padding, ksize=ksize)
            return view.squeeze(getattr(raw_ops, op)(view.expand(x), name=scope, **window))
    window = window_attrs(rank, strides, padding, data_format, ksize=ksize)
    return getattr(raw_ops, op if rank == 2 else f"{op}3D")(x, name=name, **window)


def _pooling(
    public_name: str, op: str, rank: int | None, default_format: str | None, default_name: str | None = None
) -> Callable[..., Tensor]:
    def pooling(
        input: Any,
        ksize: Any,
        strides: Any,
        padding: str,
        data_format: str | None = default_format,
        name: str | None = None,
    ) -> Tensor:
        return _pool(op, rank, input, ksize, strides, padding, data_format, name or default_name)

    pooling.__name__ = pooling.__qualname__ = public_name
    return export(f"nn.{public_name}")(pooling)


avg_pool1d = _pooling("avg_pool1d", "AvgPool", 1, "NWC", "AvgPool1D")
avg_pool3d = _pooling("avg_pool3d", "AvgPool", 3, "NDHWC")
avg_pool_v2 = _pooling("avg_pool_v2", "AvgPool", None, None)
max_pool1d = _pooling("max_pool1d", "MaxPool", 1, "NWC")
max_pool2d = _pooling("max_pool2d", "MaxPool", 2, "NHWC", "MaxPool2d")
max_pool3d = _pooling("max_pool3d", "MaxPool", 3, "NDHWC")
max_pool_v2 = _pooling("max_pool_v2", "MaxPool", None, None)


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
    return _pool("MaxPool", 2, either(value=value, input=input), ksize, strides, padding, data_format, name)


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
    return _pool("AvgPool", 2, either(value=value, input=input), ksize, strides, padding, data_format, name)


@export("nn.pool")
def pool(
    input: Any,
    window_shape: Sequence[int],
    pooling_type: str,
    padding: str,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Takes the "MAX" or "AVG" of windows with one to three spatial axes."""
    rank, rates = len(window_shape), either(dilation_rate=dilation_rate, dilations=dilations)
    if pooling_type not in ("MAX", "AVG") or rank not in (1, 2, 3):
        raise ValueError(f"{rank}-D {pooling_type} pooling is not supported.")
    check_dilated_strides(strides, rates)
    if is_dilated(rates) and padding == "SAME":
        raise ValueError("pooling with SAME padding is not implemented for dilation_rate > 1")
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:

        def undilated(x: Tensor, _: int, padding: str) -> Tensor:
            return _pool(f"{pooling_type.title()}Pool", rank, x, window_shape, strides, padding, data_format, scope)

        rates = [1] * rank if rates is None else rates
        return with_space_to_batch(input, rates, padding, undilated, data_format=data_format)


@export("nn.max_pool_with_argmax")
def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    Targmax: Any = None,
    name: str | None = None,
    output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> Any:
    """The maxima, and the place of each in its flattened image or batch."""
    window = window_attrs(2, strides, padding, data_format, ksize=ksize)
    if window.pop("data_format") != "NHWC":
        raise ValueError("Data formats other than 'NHWC' are not yet supported")
    dtype = either(dtypes.int64, Targmax=Targmax, output_dtype=output_dtype)
    return raw_ops.MaxPoolWithArgmax(
        input, Targmax=dtype, include_batch_in_index=include_batch_in_index, name=name, **window
    )


def _fractional(public_name: str, op: str) -> Callable[..., Any]:
    def pooling(
        value: Any,
        pooling_ratio: Sequence[float],
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
        name: str | None = None,
    ) -> Any:
        """Pools over cells of random sizes. Gives the result, and the boundaries of the rows and of the columns."""
        return getattr(raw_ops, op)(value, pooling_ratio, pseudo_random, overlapping, deterministic, seed, seed2, name)

    pooling.__name__ = pooling.__qualname__ = public_name
    return export(f"nn.{public_name}")(pooling)


fractional_avg_pool = _fractional("fractional_avg_pool", "FractionalAvgPool")
fractional_max_pool = _fractional("fractional_max_pool", "FractionalMaxPool")


@export("nn.dilation2d")
def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The greatest sum of a pixel and its weight in each window. The filter is [height, width, channels]."""
    filter, rates = either(filter=filter, filters=filters), either(rates=rates, dilations=dilations)
    return raw_ops.Dilation2D(input, filter, strides, rates, padding, name)


@export("nn.erosion2d")
def erosion2d(value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        return math.negative(
            dilation2d(math.negative(value), array.reverse(kernel, [0, 1]), strides, rates, padding, scope)
        )
