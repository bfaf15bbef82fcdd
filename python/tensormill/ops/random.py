"""Random tensors, and the seeds of their streams."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, get_default_graph, graph_of, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, first_tensor
from tensormill.ops.array import index_tensor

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


def _seeds(op_seed: int | None) -> dict[str, int | None]:
    return dict(zip(("seed", "seed2"), get_seed(op_seed), strict=True))


@export("random.uniform", "random_uniform")
def random_uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating and dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Invalid dtype {dtype!r}")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    with name_scope(name, "random_uniform", [first_tensor(shape), minval, maxval]) as scope:
        shape = index_tensor(shape, "shape")
        low = convert_to_tensor(minval, dtype, "min")
        high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
        if dtype.is_integer:
            return raw_ops.RandomUniformInt(shape, low, high, **_seeds(seed), name=scope)
        return raw_ops.Add(raw_ops.RandomUniform(shape, dtype, **_seeds(seed)) * (high - low), low, name=scope)


def _scaled(
    sample: Callable[..., Tensor], shape: Any, mean: Any, stddev: Any, dtype: Any, seed: int | None, name: str
) -> Tensor:
    with name_scope(name, values=[first_tensor(shape), mean, stddev]) as scope:
        shape = index_tensor(shape, "shape")
        mean, stddev = convert_to_tensor(mean, dtype, "mean"), convert_to_tensor(stddev, dtype, "stddev")
        return raw_ops.Add(sample(shape, dtype, **_seeds(seed)) * stddev, mean, name=scope)


@export("random.normal", "random_normal")
def random_normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return _scaled(raw_ops.RandomStandardNormal, shape, mean, stddev, dtype, seed, name or "random_normal")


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
    return _scaled(raw_ops.TruncatedNormal, shape, mean, stddev, dtype, seed, name or "truncated_normal")


@export("random.shuffle", "random_shuffle")
def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    with graph_of([first_tensor(value)]).as_default():
        return raw_ops.RandomShuffle(value, **_seeds(seed), name=name)
