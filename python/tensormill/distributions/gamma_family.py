"""The gamma distribution, and those of gamma variables' shares in their sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.distributions.base import FULLY_REPARAMETERIZED, Distribution, OverLastAxis, RegisterKL, as_floats
from tensormill.framework.tensor import Tensor
from tensormill.ops import array, math, random
from tensormill.ops.reductions import reduce_all, reduce_sum
from tensormill.ops.special import betainc, igamma, lbeta


class Gamma(Distribution):
    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        parents = as_floats(concentration, rate)
        super().__init__(
            parents[0].dtype.base_dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.concentration, self.rate = map(self._positive, parents)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return random.random_gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        a, y = self.concentration, self.rate * self._positive(x)
        return math.xlogy(a - 1, y) - y + math.log(self.rate) - math.lgamma(a)

    def _cdf(self, x: Tensor) -> Tensor:
        return igamma(self.concentration, self.rate * self._positive(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - math.log(self.rate) + math.lgamma(a) + (1 - a) * math.digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self._mean() / self.rate

    def _mode(self) -> Tensor:
        return self._where_defined(self.concentration > 1, (self.concentration - 1) / self.rate)


@RegisterKL(Gamma, Gamma)
def _between_gammas(p: Gamma, q: Gamma, name: str | None = None) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    of_shapes = (a - b) * math.digamma(a) + math.lgamma(b) - math.lgamma(a)
    return math.add(of_shapes, a * (ratio - 1) - b * math.log(ratio), name)


class Exponential(Gamma):
    def __init__(
        self, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Exponential"
    ) -> None:
        super().__init__(1.0, rate, validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        low = np.finfo(self.dtype.as_numpy_dtype).tiny
        return -math.log(random.random_uniform(self._samples_shape(n), low, 1, self.dtype, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * x


def one_draw_covariance(probs: Tensor) -> Tensor:
    """That of a one-hot vector."""
    return raw_ops.MatrixDiag(probs) - probs[..., None] * probs[..., None, :]


class Dirichlet(OverLastAxis):
    def __init__(
        self, concentration: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Dirichlet"
    ) -> None:
        parents = as_floats(concentration)
        super().__init__(
            parents[0].dtype.base_dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.concentration = self._positive(parents[0])
        self.total_concentration = reduce_sum(self.concentration, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        amounts = random.random_gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return amounts / reduce_sum(amounts, -1, keepdims=True)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._valid(self._positive(x), lambda x: abs(reduce_sum(x, -1) - 1) < 1e-5, "Must sum to 1")
        return reduce_sum(math.xlogy(self.concentration - 1, x), -1) - lbeta(self.concentration)

    def _mean_log(self) -> Tensor:
        return math.digamma(self.concentration) - math.digamma(self.total_concentration)[..., None]

    def _entropy(self) -> Tensor:
        return lbeta(self.concentration) - reduce_sum((self.concentration - 1) * self._mean_log(), -1)

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _covariance(self) -> Tensor:
        return one_draw_covariance(self._mean()) / (1 + self.total_concentration[..., None, None])

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        return self._where_defined(
            reduce_all(excess > 0, -1, keepdims=True), excess / reduce_sum(excess, -1, keepdims=True)
        )


@RegisterKL(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet, name: str | None = None) -> Tensor:
    a, b = p.concentration, q.concentration
    return math.add(reduce_sum((a - b) * p._mean_log(), -1), lbeta(b) - lbeta(a), name)


class Beta(Distribution):
    """The first share of a Dirichlet distribution over two."""

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        parents = as_floats(concentration1, concentration0)
        super().__init__(
            parents[0].dtype.base_dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.concentration1, self.concentration0 = map(self._positive, parents)
        both = array.stack([x + self._zeros() for x in parents], -1)
        self._pair = Dirichlet(both, validate_args, allow_nan_stats, self.name)
        self.total_concentration = self._pair.total_concentration

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._pair._sample_n(n, seed)[..., 0]

    def _log_prob(self, x: Tensor) -> Tensor:
        return self._pair._log_prob(array.stack([x, 1 - x], -1))

    def _cdf(self, x: Tensor) -> Tensor:
        return betainc(self.concentration1, self.concentration0, x)

    def _entropy(self) -> Tensor:
        return self._pair._entropy()

    def _mean(self) -> Tensor:
        return self._pair._mean()[..., 0]

    def _variance(self) -> Tensor:
        return self._pair._variance()[..., 0]

    def _mode(self) -> Tensor:
        return self._pair._mode()[..., 0]


@RegisterKL(Beta, Beta)
def _between_betas(p: Beta, q: Beta, name: str | None = None) -> Tensor:
    return _between_dirichlets(p._pair, q._pair, name)
