"""Reductions and running totals over axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import math


def reduce(op: Callable[..., Tensor], x: Any, axis: Any, keepdims: bool, name: str | None = None) -> Tensor:
    """Applies a reduction op over `axis`, or over every axis if that is None."""
    if axis is not None:
        return op(x, axis, bool(keepdims), name=name)
    x = convert_to_tensor(x)
    if x.shape.rank is not None:
        return op(x, np.arange(x.shape.rank, dtype=np.int32), bool(keepdims), name=name)
    result = op(x, raw_ops.Range(0, raw_ops.Rank(x), 1), bool(keepdims), name=name)
    if not keepdims:
        result.set_shape([])
    return result


def _reduction(public_name: str, op: str | Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        """Reduces over `axis`, or over every axis. With `keepdims` those axes stay, with extent 1."""
        axis = either(axis=axis, reduction_indices=reduction_indices)
        keepdims = either(False, keepdims=keepdims, keep_dims=keep_dims)
        return reduce(getattr(raw_ops, op) if isinstance(op, str) else op, input_tensor, axis, keepdims, name)

    function.__name__ = function.__qualname__ = public_name
    return export(f"math.{public_name}", public_name)(function)


def _logsumexp(x: Any, axis: Any, keepdims: bool, name: str | None) -> Tensor:
    with name_scope(name, "ReduceLogSumExp", [x]):
        x = convert_to_tensor(x)
        greatest = raw_ops.StopGradient(reduce_max(x, axis, keepdims=True))
        shift = math.where_v2(math.is_finite(greatest), greatest, 0)
        total = reduce_sum(math.exp(x - shift), axis, keepdims)
        return math.add(math.log(total), reduce_sum(shift, axis, keepdims))


reduce_all = _reduction("reduce_all", "All")
reduce_any = _reduction("reduce_any", "Any")
reduce_logsumexp = _reduction("reduce_logsumexp", _logsumexp)
reduce_max = _reduction("reduce_max", "Max")
reduce_mean = _reduction("reduce_mean", "Mean")
reduce_min = _reduction("reduce_min", "Min")
reduce_prod = _reduction("reduce_prod", "Prod")
reduce_sum = _reduction("reduce_sum", "Sum")


@export("math.reduce_euclidean_norm")
def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """It neither overflows nor underflows on the way, and its gradient at zero is zero."""
    return reduce(raw_ops.EuclideanNorm, input_tensor, axis, keepdims, name)


@export("math.reduce_variance")
def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "reduce_variance", [input_tensor]):
        mean = reduce_mean(input_tensor, axis, keepdims=True)
        return reduce_mean(math.squared_difference(input_tensor, mean), axis, keepdims)


@export("math.reduce_std")
def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "reduce_std", [input_tensor]):
        return math.sqrt(reduce_variance(input_tensor, axis, keepdims))


@export("math.count_nonzero", "count_nonzero")
def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    x = either(input_tensor=input_tensor, input=input)
    with name_scope(name, "count_nonzero", [x]):
        ones = math.cast(math.not_equal(x, raw_ops.ZerosLike(x)), dtypes.int64)
        return math.cast(reduce_sum(ones, axis, keepdims, None, reduction_indices, keep_dims), dtype)


@export("math.argmax", "argmax")
def argmax(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    """The first position of the greatest element along `axis`, which is 0 unless given."""
    return arg_max(input, either(0, axis=axis, dimension=dimension), output_type, name)


@export("math.argmin", "argmin")
def argmin(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    """The first position of the least element along `axis`, which is 0 unless given."""
    return arg_min(input, either(0, axis=axis, dimension=dimension), output_type, name)


@export("arg_max")
def arg_max(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    return raw_ops.ArgMax(input, dimension, output_type, name)


@export("arg_min")
def arg_min(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    return raw_ops.ArgMin(input, dimension, output_type, name)


@export("math.cumsum", "cumsum")
def cumsum(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.Cumsum(x, axis, exclusive, reverse, name)


@export("math.cumprod", "cumprod")
def cumprod(x: Any, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.Cumprod(x, axis, exclusive, reverse, name)
