"""Distributions of classes, and of how often each is drawn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill.distributions.base import (
    NOT_REPARAMETERIZED,
    Distribution,
    OverLastAxis,
    RegisterKL,
    as_floats,
    checked,
)
from tensormill.distributions.gamma_family import Dirichlet, one_draw_covariance
from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math, random
from tensormill.ops.nn import log_softmax, softmax, softplus
from tensormill.ops.reductions import argmax, reduce_max, reduce_prod, reduce_sum
from tensormill.ops.special import lbeta

Link = Callable[[Tensor], Tensor]


def _logits_and_probs(
    logits: Any, probs: Any, validate: bool, to_probs: Link = softmax, to_logits: Link = math.log
) -> tuple[Tensor, Tensor]:
    if (logits is None) == (probs is None):
        raise ValueError("Must pass probs or logits, but not both.")
    (given,) = as_floats(probs if logits is None else logits)
    if probs is None:
        return given, to_probs(given)
    if validate:  # Only true probabilities come back unchanged.
        given = checked(given, abs(to_probs(to_logits(given)) - given) < 1e-5, "These are not probabilities")
    return to_logits(given), given


def _is_count(x: Tensor) -> Tensor:
    return (x >= 0) & math.equal(x, math.floor(x))


class Bernoulli(Distribution):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        self.logits, self.probs = _logits_and_probs(
            logits, probs, validate_args, math.sigmoid, lambda p: math.log(p) - math.log1p(-p)
        )
        super().__init__(dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, None, [self.logits], name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        u = random.random_uniform(self._samples_shape(n), dtype=self.probs.dtype, seed=seed)
        return math.cast(u < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._valid(math.cast(x, self.logits.dtype), lambda x: _is_count(x) & (x <= 1), "Must be 0 or 1")
        return -math.multiply_no_nan(softplus(-self.logits), x) - math.multiply_no_nan(softplus(self.logits), 1 - x)

    def _entropy(self) -> Tensor:
        return -self._log_prob(self.probs)

    def _mean(self) -> Tensor:
        return self.probs

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return math.cast(self.probs > 0.5, self.dtype)


@RegisterKL(Bernoulli, Bernoulli)
def _between_bernoullis(p: Bernoulli, q: Bernoulli, name: str | None = None) -> Tensor:
    return math.subtract(p._log_prob(p.probs), q._log_prob(p.probs), name)


def _draw_classes(logits: Tensor, n: Any, seed: int | None) -> Tensor:
    """The draws are along the first axis."""
    shape = array.shape(logits)
    rows = random.multinomial(array.reshape(logits, [reduce_prod(shape[:-1]), shape[-1]]), n, seed)
    return array.reshape(array.transpose(rows), array.concat([[n], shape[:-1]], 0))


class Categorical(OverLastAxis):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        self.logits, self.probs = _logits_and_probs(logits, probs, validate_args)
        super().__init__(dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, None, [self.logits], name)
        self.event_size = array.shape(self.logits)[-1]

    def _event_shape_tensor(self) -> Tensor:
        return convert_to_tensor([], dtypes.int32)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return math.cast(_draw_classes(self.logits, n, seed), self.dtype)

    def _expectation(self, weights: Tensor) -> Tensor:
        """Of the log-probability. A class of no weight may be impossible."""
        return reduce_sum(math.where_v2(math.equal(weights, 0), 0, log_softmax(self.logits)) * weights, -1)

    def _log_prob(self, x: Tensor) -> Tensor:
        k = math.cast(x, dtypes.int32)
        k = checked(k, (k >= 0) & (k < self.event_size), "A class is out of range")
        return self._expectation(array.one_hot(k, self.event_size, dtype=self.logits.dtype.base_dtype))

    def _cdf(self, x: Tensor) -> Tensor:
        """As in TensorFlow, the probability of a class strictly below."""
        is_below = array.range(self.event_size) < math.cast(x, dtypes.int32)[..., None]
        return reduce_sum(math.where_v2(is_below, self.probs, 0), -1)

    def _entropy(self) -> Tensor:
        return -self._expectation(softmax(self.logits))

    def _mode(self) -> Tensor:
        return math.cast(argmax(self.logits, -1), self.dtype)


@RegisterKL(Categorical, Categorical)
def _between_categoricals(p: Categorical, q: Categorical, name: str | None = None) -> Tensor:
    weights = softmax(p.logits)
    return math.subtract(p._expectation(weights), q._expectation(weights), name)


class _Counts(OverLastAxis):
    """How often each class comes up in `total_count` draws."""

    def __init__(
        self, total_count: Any, per_class: Tensor, validate_args: bool, allow_nan_stats: bool, name: str
    ) -> None:
        total = convert_to_tensor(total_count, per_class.dtype)
        parents = [per_class, total[..., None]]
        super().__init__(
            total.dtype.base_dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.total_count = self._valid(total, _is_count, "total_count must be a whole number")

    def _count_draws(self, logits: Tensor, seed: int | None) -> Tensor:
        most = math.cast(reduce_max(self.total_count), dtypes.int32)
        classes = array.shape(logits)[-1]
        draws = _draw_classes(logits, most, seed)
        turns = array.reshape(array.range(most), array.concat([[most], array.ones_like(array.shape(draws)[1:])], 0))
        draws = math.where_v2(turns < math.cast(self.total_count, dtypes.int32), draws, -1)
        return reduce_sum(array.one_hot(draws, classes, dtype=self.dtype), 0)

    def _log_orderings(self, counts: Tensor) -> Tensor:
        counts = self._valid(counts, _is_count, "Counts must be whole numbers")
        counts = self._valid(
            counts, lambda x: math.equal(reduce_sum(x, -1), self.total_count), "Counts must sum to total_count"
        )
        return math.lgamma(self.total_count + 1) - reduce_sum(math.lgamma(counts + 1), -1)

    def _variance(self) -> Tensor:
        return self._spread()[..., None] * self._shares() * (1 - self._shares())

    def _covariance(self) -> Tensor:
        return self._spread()[..., None, None] * one_draw_covariance(self._shares())

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self._shares()

    def _shares(self) -> Tensor:
        raise NotImplementedError

    def _spread(self) -> Tensor:
        """The covariance over that of one draw."""
        return self.total_count


class Multinomial(_Counts):
    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        self.logits, self.probs = _logits_and_probs(logits, probs, validate_args)
        super().__init__(total_count, self.logits, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._count_draws(self.logits + array.zeros(self._samples_shape(n), self.dtype)[..., None], seed)

    def _log_prob(self, counts: Tensor) -> Tensor:
        return reduce_sum(math.multiply_no_nan(log_softmax(self.logits), counts), -1) + self._log_orderings(counts)

    def _shares(self) -> Tensor:
        return self.probs


class DirichletMultinomial(_Counts):
    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        prior = Dirichlet(concentration, validate_args, allow_nan_stats)
        super().__init__(total_count, prior.concentration, validate_args, allow_nan_stats, name)
        self.concentration, self.total_concentration = prior.concentration, prior.total_concentration

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        shares = Dirichlet(self.concentration + self._zeros()).sample([n], seed)
        return self._count_draws(math.log(shares), random.next_seed(seed))

    def _log_prob(self, counts: Tensor) -> Tensor:
        return lbeta(self.concentration + counts) - lbeta(self.concentration) + self._log_orderings(counts)

    def _shares(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _spread(self) -> Tensor:
        return self.total_count * (self.total_count + self.total_concentration) / (1 + self.total_concentration)
