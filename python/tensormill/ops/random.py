"""Random tensors, and the seeds of their streams."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, get_default_graph, graph_of, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, first_tensor
from tensormill.ops.array import index_tensor

Sampler = Callable[..., Tensor]

_DEFAULT_GRAPH_SEED = 87654321
_SEED_MODULUS = 2**31 - 1

_next_op_seeds: WeakKeyDictionary[Graph, Iterator[int]] = WeakKeyDictionary()


@export("random.set_random_seed", "set_random_seed")
def set_random_seed(seed: int | None) -> None:
    """Makes the random ops that the default graph gains from now on give the same numbers in every session."""
    get_default_graph().seed = seed


@export("random.get_seed", "get_seed")
def get_seed(op_seed: int | None) -> tuple[int, int] | tuple[None, None]:
    """The `seed` and `seed2` of a new random op.

    In a seeded graph, the ops without a seed of their own are numbered in order, so other ops do not move them.
    """
    graph = get_default_graph()
    if op_seed is None:
        if graph.seed is None:
            return None, None
        op_seed = next(_next_op_seeds.setdefault(graph, itertools.count()))
    seeds = (_DEFAULT_GRAPH_SEED if graph.seed is None else graph.seed) % _SEED_MODULUS, op_seed % _SEED_MODULUS
    return (0, _SEED_MODULUS) if seeds == (0, 0) else seeds  # Two zeros would mean no seed at all.


def next_seed(op_seed: int | None) -> int | None:
    """For a second op, whose numbers must be independent of the first's."""
    return None if op_seed is None else op_seed + 1_000_003


def _seeds(op_seed: int | None) -> dict[str, int | None]:
    return dict(zip(("seed", "seed2"), get_seed(op_seed), strict=True))


def _seeded(op: Sampler, seed: int | None) -> Sampler:
    """The seeds are drawn as the op is made, from the graph that it goes in."""
    return lambda *args, **kwargs: op(*args, **kwargs, **_seeds(seed))


def _uniform(
    fractions: Sampler, integers: Sampler, shape: Any, minval: Any, maxval: Any, dtype: Any, name: str
) -> Tensor:
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating and dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Invalid dtype {dtype!r}")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    with name_scope(name, values=[first_tensor(shape), minval, maxval]) as scope:
        shape = index_tensor(shape, "shape")
        low = convert_to_tensor(minval, dtype, "min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
        if dtype.is_integer:
            return integers(shape, minval=low, maxval=high, name=scope)
        return raw_ops.Add(fractions(shape, dtype=dtype) * (high - low), low, name=scope)


def _scaled(sample: Sampler, shape: Any, mean: Any, stddev: Any, dtype: Any, name: str) -> Tensor:
    with name_scope(name, values=[first_tensor(shape), mean, stddev]) as scope:
        shape = index_tensor(shape, "shape")
        mean, stddev = convert_to_tensor(mean, dtype, "mean"), convert_to_tensor(stddev, dtype, "stddev")
        return raw_ops.Add(sample(shape, dtype=dtype) * stddev, mean, name=scope)


@export("random.uniform", "random_uniform")
def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    samplers = _seeded(raw_ops.RandomUniform, seed), _seeded(raw_ops.RandomUniformInt, seed)
    return _uniform(*samplers, shape, minval, maxval, dtype, name or "random_uniform")


@export("random.normal", "random_normal")
def random_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return _scaled(_seeded(raw_ops.RandomStandardNormal, seed), shape, mean, stddev, dtype, name or "random_normal")


@export("random.truncated_normal", "truncated_normal")
def truncated_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal numbers, drawn again wherever they fall two or more deviations from the mean."""
    return _scaled(_seeded(raw_ops.TruncatedNormal, seed), shape, mean, stddev, dtype, name or "truncated_normal")


@export("random.shuffle", "random_shuffle")
def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    with graph_of([first_tensor(value)]).as_default():
        return raw_ops.RandomShuffle(value, **_seeds(seed), name=name)


@export("random.multinomial", "multinomial")
def multinomial(
    logits: Any, num_samples: Any, seed: int | None = None, name: str | None = None, output_dtype: Any = None
) -> Tensor:
    """For each row of unnormalised log-probabilities, that many classes."""
    with name_scope(name, "multinomial", [logits]):
        return raw_ops.Multinomial(logits, num_samples, output_dtype=output_dtype, **_seeds(seed))


@export("random.categorical")
def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    return multinomial(logits, num_samples, seed, name or "categorical", dtype)


@export("random.gamma", "random_gamma")
def random_gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """The result's shape is `shape` and then the parameters'. `beta` is the rate. No sample is zero."""
    with name_scope(name, "random_gamma", [first_tensor(shape), alpha, beta]):
        alpha = convert_to_tensor(alpha, dtype, "alpha")
        beta = convert_to_tensor(1 if beta is None else beta, dtype, "beta")
        samples = raw_ops.RandomGamma(index_tensor(shape, "shape"), alpha + raw_ops.ZerosLike(beta), **_seeds(seed))
        return raw_ops.Maximum(samples / beta, np.finfo(alpha.dtype.as_numpy_dtype).tiny)


@export("random.poisson", "random_poisson")
def random_poisson(
    lam: Any, shape: Any, dtype: Any = dtypes.float32, seed: int | None = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "random_poisson", [lam, first_tensor(shape)]):
        return raw_ops.RandomPoissonV2(index_tensor(shape, "shape"), lam, dtype=dtype, **_seeds(seed))


@export("random.stateless_uniform")
def stateless_uniform(
    shape: Any, seed: Any, minval: Any = 0, maxval: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The numbers depend on nothing but `seed`, which is two integers."""
    samplers = partial(raw_ops.StatelessRandomUniform, seed=seed), partial(raw_ops.StatelessRandomUniformInt, seed=seed)
    return _uniform(*samplers, shape, minval, maxval, dtype, name or "stateless_random_uniform")


@export("random.stateless_normal")
def stateless_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    sample = partial(raw_ops.StatelessRandomNormal, seed=seed)
    return _scaled(sample, shape, mean, stddev, dtype, name or "stateless_random_normal")


@export("random.stateless_truncated_normal")
def stateless_truncated_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    sample = partial(raw_ops.StatelessTruncatedNormal, seed=seed)
    return _scaled(sample, shape, mean, stddev, dtype, name or "stateless_truncated_normal")


@export("random.stateless_multinomial")
def stateless_multinomial(
    logits: Any, num_samples: Any, seed: Any, output_dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    with name_scope(name, "stateless_multinomial", [logits, seed]):
        return raw_ops.StatelessMultinomial(logits, num_samples, seed, output_dtype=output_dtype)


@export("random.stateless_categorical")
def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    return stateless_multinomial(logits, num_samples, seed, dtype, name or "stateless_categorical")
