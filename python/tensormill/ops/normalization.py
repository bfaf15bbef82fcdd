"""`tf.nn`: moments, and normalising by them."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.nn import batch_normalization
from tensormill.ops.reductions import reduce_prod, reduce_sum

_SMALLEST_EPSILON = 1.001e-5  # What cuDNN takes. TensorFlow raises smaller ones to this on every device.


@export("nn.fused_batch_norm")
def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised images, and each channel's mean and unbiased variance: the batch's own if `is_training`."""
    x = convert_to_tensor(x, name="input")
    if is_training:
        if mean is not None or variance is not None:
            raise ValueError("Both 'mean' and 'variance' must be None if is_training is True.")
        mean = variance = constant([])
    elif mean is None or variance is None:
        raise ValueError("Both 'mean' and 'variance' must be given if is_training is False.")
    op = raw_ops.FusedBatchNorm if x.dtype.base_dtype is dtypes.float32 else raw_ops.FusedBatchNormV2
    return op(x, scale, offset, mean, variance, max(epsilon, _SMALLEST_EPSILON), data_format, is_training, name)[:3]


@export("nn.batch_norm_with_global_normalization")
def batch_norm_with_global_normalization(
    t: Any = None,
    m: Any = None,
    v: Any = None,
    beta: Any = None,
    gamma: Any = None,
    variance_epsilon: Any = None,
    scale_after_normalization: bool | None = None,
    name: str | None = None,
    input: Any = None,
    mean: Any = None,
    variance: Any = None,
) -> Tensor:
    t, m, v = either(t=t, input=input), either(m=m, mean=mean), either(v=v, variance=variance)
    return batch_normalization(t, m, v, beta, gamma if scale_after_normalization else None, variance_epsilon, name)


@export("nn.local_response_normalization", "nn.lrn")
def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, name: str | None = None
) -> Tensor:
    """Divides by `(bias + alpha * s) ** beta`, where `s` sums the squares of the channels within `depth_radius`."""
    return raw_ops.LRN(input, depth_radius, bias, alpha, beta, name)


@export("nn.sufficient_statistics")
def sufficient_statistics(
    x: Any,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The count, the sum and the sum of squares of `x - shift` over `axes`, and the shift."""
    keepdims = either(False, keep_dims=keep_dims, keepdims=keepdims)
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x, axes = convert_to_tensor(x, name="x"), sorted(set(axes))
        count = reduce_prod(math.cast([array.shape(x)[axis] for axis in axes], x.dtype), name="count")
        if shift is not None:
            shift = convert_to_tensor(shift, x.dtype.base_dtype, "shift")
            x = x - shift
        return count, reduce_sum(x, axes, keepdims, "mean_ss"), reduce_sum(x * x, axes, keepdims, "var_ss"), shift


@export("nn.normalize_moments")
def normalize_moments(
    counts: Any, mean_ss: Any, variance_ss: Any, shift: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, from what `sufficient_statistics` gives."""
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        mean = math.realdiv(mean_ss, counts, "mean" if shift is None else "shifted_mean")
        variance = math.subtract(math.realdiv(variance_ss, counts), math.square(mean), "variance")
        return (mean if shift is None else math.add(mean, shift, "mean")), variance


@export("nn.weighted_moments")
def weighted_moments(
    x: Any,
    axes: Any,
    frequency_weights: Any,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    keepdims = either(False, keep_dims=keep_dims, keepdims=keepdims)
    with name_scope(name, "weighted_moments", [x, frequency_weights]):
        x = convert_to_tensor(x, name="x")
        wide = math.cast(x, dtypes.float32) if x.dtype.base_dtype is dtypes.float16 else x
        weights = math.cast(frequency_weights, wide.dtype) + array.zeros_like(wide)

        def average(values: Tensor, keepdims: bool) -> Tensor:
            return reduce_sum(weights * values, axes, keepdims) / reduce_sum(weights, axes, keepdims)

        variance = average(math.squared_difference(wide, average(wide, True)), keepdims)
        return math.cast(average(wide, keepdims), x.dtype), math.cast(variance, x.dtype)
