"""`tf.nn`: activations, softmax, normalisation and dropout."""

from __future__ import annotations

from numbers import Real
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.ops import math
from tensormill.ops.random import random_uniform
from tensormill.ops.reductions import reduce_max, reduce_mean, reduce_sum


@export("nn.relu")
def relu(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Relu(features, name)


@export("nn.relu6")
def relu6(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Relu6(features, name)


@export("nn.leaky_relu")
def leaky_relu(features: Any, alpha: Any = 0.2, name: str | None = None) -> Tensor:
    with name_scope(name, "LeakyRelu", [features]) as scope:
        features = convert_to_tensor(features, name="features")
        if features.dtype.is_integer:
            features = math.cast(features, dtypes.float32)
        slope = constant_value(alpha)
        if slope is None:
            return math.where_v2(features > 0, features, features * alpha, scope)
        return raw_ops.LeakyRelu(features, float(slope), scope)


@export("nn.crelu")
def crelu(features: Any, name: str | None = None, axis: int = -1) -> Tensor:
    """The positive parts, and then the negative parts, along `axis`."""
    with name_scope(name, "CRelu", [features]) as scope:
        features = convert_to_tensor(features, name="features")
        return relu(raw_ops.ConcatV2([features, -features], axis, name=scope))


@export("nn.swish")
def swish(features: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "swish", [features]) as scope:
        features = convert_to_tensor(features, name="features")
        return math.multiply(features, math.sigmoid(features), scope)


@export("nn.elu")
def elu(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Elu(features, name)


@export("nn.selu")
def selu(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Selu(features, name)


@export("nn.softplus", "math.softplus")
def softplus(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Softplus(features, name)


@export("nn.softsign", "math.softsign")
def softsign(features: Any, name: str | None = None) -> Tensor:
    return raw_ops.Softsign(features, name)


def _less_its_maximum(logits: Any, axis: Any) -> Tensor:
    return math.subtract(logits, raw_ops.StopGradient(reduce_max(logits, axis, keepdims=True)))


def is_last_axis(axis: Any, x: Tensor) -> bool:
    return axis == -1 or (x.shape.rank is not None and axis == x.shape.rank - 1)


@export("nn.softmax", "math.softmax")
def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    axis, logits = either(-1, axis=axis, dim=dim), convert_to_tensor(logits)
    if is_last_axis(axis, logits):
        return raw_ops.Softmax(logits, name)
    with name_scope(name, "Softmax", [logits]) as scope:
        weights = math.exp(_less_its_maximum(logits, axis))
        return math.realdiv(weights, reduce_sum(weights, axis, keepdims=True), scope)


@export("nn.log_softmax", "math.log_softmax")
def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    axis, logits = either(-1, axis=axis, dim=dim), convert_to_tensor(logits)
    if is_last_axis(axis, logits):
        return raw_ops.LogSoftmax(logits, name)
    with name_scope(name, "LogSoftmax", [logits]) as scope:
        shifted = _less_its_maximum(logits, axis)
        return math.subtract(shifted, math.log(reduce_sum(math.exp(shifted), axis, keepdims=True)), scope)


@export("nn.bias_add")
def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Adds a vector along the last axis, or along axis 1 if `data_format` starts with "NC"."""
    if data_format is not None:
        if not (data_format.startswith("NC") or (data_format.startswith("N") and data_format.endswith("C"))):
            raise ValueError(f"data_format must be of the form `N...C` or `NC...`, not {data_format!r}")
        data_format = "NCHW" if data_format.startswith("NC") else "NHWC"
    return raw_ops.BiasAdd(value, bias, data_format, name)


@export("nn.xw_plus_b")
def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(math.matmul(x, weights), biases, name=scope)


@export("nn.relu_layer")
def relu_layer(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return relu(bias_add(math.matmul(x, weights), biases), scope)


@export("nn.moments")
def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. `shift` makes no difference."""
    with name_scope(name, "moments", [x]):
        x = convert_to_tensor(x, name="x")
        wide = math.cast(x, dtypes.float32) if x.dtype.base_dtype is dtypes.float16 else x
        mean = reduce_mean(wide, axes, True, "mean")
        variance = reduce_mean(math.squared_difference(wide, mean), axes, True, "variance")
        if not either(False, keep_dims=keep_dims, keepdims=keepdims):
            # Summing axes of extent 1 drops them, and unlike Squeeze takes axes that are a tensor.
            mean, variance = reduce_sum(mean, axes, name="Squeeze"), reduce_sum(variance, axes, name="Squeeze")
        return math.cast(mean, x.dtype), math.cast(variance, x.dtype)


@export("nn.batch_normalization")
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. The scale and the offset may be None."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert_to_tensor(x, name="x")
        factor = math.rsqrt(convert_to_tensor(variance, dtype_hint=x.dtype) + variance_epsilon)
        if scale is not None:
            factor *= scale
        shift = -(factor * mean) if offset is None else offset - factor * mean
        return x * math.cast(factor, x.dtype) + math.cast(shift, x.dtype)


@export("nn.dropout")
def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, which is `1 - keep_prob`, and scales the rest to keep the mean."""
    if either(keep_prob=keep_prob, rate=rate) is None:
        raise ValueError("You must provide a rate to dropout.")
    with name_scope(name, "dropout", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_floating:
            raise ValueError(f"x has to be a floating point tensor since it is going to be scaled, not {x.dtype.name}")
        rate = 1 - keep_prob if rate is None else rate
        if isinstance(rate, Real):
            if not 0 <= float(rate) < 1:
                raise ValueError(f"rate must be a scalar tensor or a float in the range [0, 1), got {rate}")
            if rate == 0:
                return x
        rate = convert_to_tensor(rate, x.dtype, "rate")
        rate.shape.assert_has_rank(0)
        noise = random_uniform(_noise_shape(x, noise_shape), dtype=x.dtype.base_dtype, seed=seed)
        dropped = x * (1 / (1 - rate)) * math.cast(noise >= rate, x.dtype)
        dropped.set_shape(x.shape)
        return dropped


def _noise_shape(x: Tensor, noise_shape: Any) -> Any:
    """None, for the whole shape or for one extent, stands for that of `x`."""
    if noise_shape is None:
        return raw_ops.Shape(x)
    if not isinstance(noise_shape, (list, tuple)):
        return noise_shape
    rank = len(noise_shape)
    return [raw_ops.Shape(x)[axis - rank] if extent is None else extent for axis, extent in enumerate(noise_shape)]


@export("nn.zero_fraction", "math.zero_fraction")
def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "zero_fraction", [value]):
        return reduce_mean(math.cast(math.equal(value, raw_ops.ZerosLike(value)), dtypes.float32), name="fraction")
