"""Elementwise functions, reductions and products. They hide several of Python's own names, as Keras's do."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from math import prod as product
from numbers import Real
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras.state import floatx
from tensormill.layers.core import extents
from tensormill.ops import array, math, nn, norms, reductions
from tensormill.ops.einsum import tensordot
from tensormill.ops.sparse_math import sparse_dense_matmul

abs, cos, exp, log, round, sign, sin = math.abs, math.cos, math.exp, math.log, math.round, math.sign, math.sin
cast, sigmoid, square, tanh = math.cast, math.sigmoid, math.square, math.tanh
equal, not_equal, maximum, minimum = math.equal, math.not_equal, math.maximum, math.minimum
greater, greater_equal, less, less_equal = math.greater, math.greater_equal, math.less, math.less_equal
cumprod, cumsum = reductions.cumprod, reductions.cumsum


def pow(x: Any, a: Any) -> Tensor:
    return math.pow(x, a)


def sqrt(x: Any) -> Tensor:
    """Negative values count as zero."""
    return math.sqrt(math.maximum(x, 0))


def clip(x: Any, min_value: Any, max_value: Any) -> Tensor:
    """Either bound may be None. If they cross, the lower one holds."""
    if isinstance(min_value, Real) and isinstance(max_value, Real) and max_value < min_value:
        max_value = min_value
    x = convert_to_tensor(x) if max_value in (None, inf) else math.minimum(x, max_value)
    return x if min_value is None else math.maximum(x, min_value)


def l2_normalize(x: Any, axis: Any = None) -> Tensor:
    return norms.l2_normalize(x, axis)


def relu(x: Any, alpha: float = 0.0, max_value: float | None = None, threshold: float = 0) -> Tensor:
    """`x` above `threshold`, up to `max_value`; and `alpha * (x - threshold)` below it."""
    x = convert_to_tensor(x)
    if threshold == 0 and max_value is None:
        return nn.leaky_relu(x, alpha) if alpha else nn.relu(x)
    if threshold == 0 and max_value == 6:
        above = nn.relu6(x)
    else:
        above = x * math.cast(x > threshold, x.dtype) if threshold else nn.relu(x)
        above = above if max_value is None else clip(above, 0, max_value)
    return above - alpha * nn.relu(threshold - x) if alpha else above


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    y = nn.elu(x)
    return y if alpha == 1 else math.where_v2(y > 0, y, alpha * y)


def hard_sigmoid(x: Any) -> Tensor:
    return clip(convert_to_tensor(x) * 0.2 + 0.5, 0.0, 1.0)


def softmax(x: Any, axis: int = -1) -> Tensor:
    return nn.softmax(x, axis)


def softplus(x: Any) -> Tensor:
    return nn.softplus(x)


def softsign(x: Any) -> Tensor:
    return nn.softsign(x)


def _counting_booleans(x: Any) -> Tensor:
    x = convert_to_tensor(x)
    return math.cast(x, floatx()) if x.dtype.base_dtype is dtypes.bool else x


def _truth(x: Any) -> Tensor:
    return math.cast(x, dtypes.bool)


def _reduction(name: str, reduce: Callable[..., Tensor], prepare: Any = convert_to_tensor) -> Callable[..., Tensor]:
    def reduction(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        return reduce(prepare(x), axis, keepdims)

    reduction.__name__ = reduction.__qualname__ = name
    return reduction


all = _reduction("all", reductions.reduce_all, _truth)
any = _reduction("any", reductions.reduce_any, _truth)
logsumexp = _reduction("logsumexp", reductions.reduce_logsumexp)
max = _reduction("max", reductions.reduce_max)
mean = _reduction("mean", reductions.reduce_mean, _counting_booleans)
min = _reduction("min", reductions.reduce_min)
prod = _reduction("prod", reductions.reduce_prod)
std = _reduction("std", reductions.reduce_std, _counting_booleans)
sum = _reduction("sum", reductions.reduce_sum)
var = _reduction("var", reductions.reduce_variance, _counting_booleans)


def argmax(x: Any, axis: int = -1) -> Tensor:
    return reductions.argmax(x, axis)


def argmin(x: Any, axis: int = -1) -> Tensor:
    return reductions.argmin(x, axis)


def dot(x: Any, y: Any) -> Tensor:
    """As NumPy's: the sum over the last axis of `x`, which may be sparse, and the last but one of `y`."""
    if isinstance(x, SparseTensor):
        return sparse_dense_matmul(x, y)
    x, y = math.operands(x, y, "xy")
    if (x.shape.rank or 2) <= 2 and (y.shape.rank or 2) <= 2:
        return math.matmul(x, y)
    return tensordot(x, y, [[x.shape.rank - 1], [y.shape.rank - 2 if y.shape.rank > 1 else 0]])


def batch_dot(x: Any, y: Any, axes: Any = None) -> Tensor:
    """For each example, the sum over one axis of `x` and one of `y`. Two vectors give a vector of one element.

    If both have the same rank and the axes are among their last two, all the axes before those are batch axes.
    """
    x, y = math.operands(x, y, "xy")
    if (x.shape.rank or 0) < 2 or (y.shape.rank or 0) < 2:
        raise ValueError(f"batch_dot needs two inputs of rank 2 or more, but their shapes are {x.shape} and {y.shape}")
    if axes is None:
        axes = -1, -2 if y.shape.rank > 2 else -1
    first, second = (axes, axes) if isinstance(axes, int) else axes
    first, second = range(x.shape.rank)[first], range(y.shape.rank)[second]
    if 0 in (first, second) or not x.shape[first].is_compatible_with(y.shape[second]):
        raise ValueError(f"batch_dot cannot sum over the axes {axes} of the shapes {x.shape} and {y.shape}")
    last = x.shape.rank - 1
    if x.shape.rank == y.shape.rank > 2 and first >= last - 1 and second >= last - 1:
        return math.matmul(x, y, transpose_a=first != last, transpose_b=second == last)
    (left, rows), (right, columns) = _as_matrices(x, first), _as_matrices(y, second)
    return array.reshape(math.matmul(left, right, transpose_b=True), [extents(x)[0], *(rows + columns or [1])])


def _as_matrices(x: Any, axis: int) -> tuple[Tensor, list[Any]]:
    """A matrix for each example, with `axis` along its rows; and the extents of the axes that were joined."""
    sizes, others = extents(x), [each for each in range(1, x.shape.rank) if each != axis]
    joined = [sizes[each] for each in others]
    return array.reshape(array.transpose(x, [0, *others, axis]), [sizes[0], product(joined), sizes[axis]]), joined
