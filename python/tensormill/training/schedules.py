"""Learning rates as functions of the global step. Each has the dtype of `learning_rate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import pi
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops import array, math, random
from tensormill.ops.reductions import reduce_sum


@contextmanager
def _schedule(name: str, learning_rate: Any, global_step: Any, *others: Any) -> Iterator[tuple[Any, ...]]:
    """Gives the name for the result, and then the arguments as tensors of one dtype."""
    if global_step is None:
        raise ValueError(f"global_step is required for {name}.")
    with name_scope(name, values=[learning_rate, global_step, *others]) as scope:
        rate = convert_to_tensor(learning_rate, name="learning_rate", preferred_dtype=dtypes.float32)
        dtype = rate.dtype.base_dtype
        numbers = (x if is_tensor(x) else convert_to_tensor(x, preferred_dtype=dtype) for x in (global_step, *others))
        yield scope, rate, *(math.cast(number, dtype) for number in numbers)


def _periods(step: Tensor, period: Tensor, staircase: bool) -> Tensor:
    return math.floor(step / period) if staircase else step / period


def _half_cosine(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1 + math.cos(pi * fraction))


@export("train.exponential_decay")
def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "ExponentialDecay", *arguments) as (scope, rate, step, period, decay):
        return math.multiply(rate, decay ** _periods(step, period, staircase), scope)


@export("train.natural_exp_decay")
def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "ExponentialDecay", *arguments) as (scope, rate, step, period, decay):
        return math.multiply(rate, math.exp(-decay * _periods(step, period, staircase)), scope)


@export("train.inverse_time_decay")
def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name or "InverseTimeDecay", *arguments) as (scope, rate, step, period, decay):
        return math.realdiv(rate, 1 + decay * _periods(step, period, staircase), scope)


@export("train.polynomial_decay")
def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """With `cycle`, the end is the next multiple of `decay_steps`."""
    arguments = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name or "PolynomialDecay", *arguments) as (scope, rate, step, period, end, exponent):
        if cycle:
            period *= math.maximum(math.ceil(step / period), 1)
        return math.add((rate - end) * (1 - math.minimum(step, period) / period) ** exponent, end, scope)


@export("train.cosine_decay")
def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, alpha
    with _schedule(name or "CosineDecay", *arguments) as (scope, rate, step, period, least):
        return math.multiply(rate, (1 - least) * _half_cosine(math.minimum(step, period) / period) + least, scope)


@export("train.cosine_decay_restarts")
def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """Each period is `t_mul` times as long as the last, and starts `m_mul` times as high."""
    arguments = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name or "SGDRDecay", *arguments) as (scope, rate, step, period, growth, height, least):
        time, is_even = step / period, math.equal(growth, 1)
        restarts = math.floor(math.where(is_even, time, math.log(1 - time * (1 - growth)) / math.log(growth)))
        length = growth**restarts
        start = math.where(is_even, restarts, (1 - length) / (1 - growth))
        cosine = height**restarts * _half_cosine((time - start) / length)
        return math.multiply(rate, (1 - least) * cosine + least, scope)


def _linear_cosine(step: Tensor, period: Tensor, waves: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    fraction = math.minimum(step, period) / period
    return (alpha + (1 - fraction)) * _half_cosine(2 * waves * fraction) + beta


@export("train.linear_cosine_decay")
def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    with _schedule(name or "LinearCosineDecay", *arguments) as (scope, rate, *others):
        return math.multiply(rate, _linear_cosine(*others), scope)


@export("train.noisy_linear_cosine_decay")
def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    arguments = learning_rate, global_step, decay_steps, initial_variance, variance_decay, num_periods, alpha, beta
    with _schedule(name or "NoisyLinearCosineDecay", *arguments) as (scope, rate, *others):
        step, period, variance, decay, waves, offset, least = others
        deviation = math.sqrt(variance / (1 + math.minimum(step, period)) ** decay)
        noise = random.random_normal([], stddev=deviation, dtype=step.dtype)
        return math.multiply(rate, _linear_cosine(step, period, waves, offset + noise, least), scope)


@export("train.piecewise_constant_decay", "train.piecewise_constant")
def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Tensor:
    """`values[i]`, where `boundaries[i - 1] < x <= boundaries[i]`."""
    if len(boundaries) != len(values) - 1:
        raise ValueError("The length of boundaries should be 1 less than the length of values")
    with name_scope(name, "PiecewiseConstant", [x, *boundaries, *values]) as scope:
        x = convert_to_tensor(x)
        dtype = x.dtype.base_dtype
        limits = [convert_to_tensor(limit, preferred_dtype=dtype) for limit in boundaries]
        limits = [math.cast(limit, dtype) if limit.dtype.is_integer else limit for limit in limits]
        if any(limit.dtype.base_dtype is not dtype for limit in limits):
            raise ValueError(f"Boundaries must have the same dtype as x ({dtype.name}).")
        rates = [convert_to_tensor(value) for value in values]
        if len({rate.dtype.base_dtype for rate in rates}) > 1:
            raise ValueError("Values must have elements all with the same dtype.")
        passed = reduce_sum(math.cast(x > convert_to_tensor(limits, dtype), dtypes.int32))
        return array.gather(array.stack(rates), passed, name=scope)
