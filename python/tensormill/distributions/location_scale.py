"""Distributions that shift and stretch one standard form."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.distributions.base import FULLY_REPARAMETERIZED, Distribution, RegisterKL, as_floats
from tensormill.framework.tensor import Tensor
from tensormill.ops import math, random
from tensormill.ops.special import betainc, polyval

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class _LocationScale(Distribution):
    """Symmetric about `loc`."""

    def __init__(self, parents: list[Tensor], validate_args: bool, allow_nan_stats: bool, name: str) -> None:
        super().__init__(
            parents[0].dtype.base_dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.loc, self.scale = parents[0], self._positive(parents[1])

    def _standard(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _mode(self) -> Tensor:
        return self.loc + self._zeros()

    _mean = _mode

    def _survival_function(self, x: Tensor) -> Tensor:
        return self.cdf(2 * self.loc - x)

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return self.log_cdf(2 * self.loc - x)


def _normal_cdf(z: Tensor) -> Tensor:
    return 0.5 * math.erfc(z * -np.sqrt(0.5))


def _normal_log_density(z: Tensor) -> Tensor:
    return -0.5 * math.square(z) - _LOG_ROOT_TWO_PI


def _normal_log_cdf(z: Tensor) -> Tensor:
    """Far below zero, where the function itself underflows, by its asymptotic series."""
    edge = -20 if z.dtype.size == 8 else -10
    far = math.minimum(z, edge)
    series = polyval([-945.0, 105.0, -15.0, 3.0, -1.0, 1.0], 1 / math.square(far))
    tail = _normal_log_density(far) + math.log(series / -far)
    lower = math.where_v2(z > edge, math.log(_normal_cdf(math.maximum(z, edge))), tail)
    return math.where_v2(z > 0, math.log1p(-_normal_cdf(-math.abs(z))), lower)


def _normal_quantile(p: Tensor) -> Tensor:
    """Newton's method on the lower tail's logarithm, which is concave, from a bound below the root."""
    tail = math.where_v2(p < 0.5, p, 1 - p)
    target = math.log(tail)
    z = -math.sqrt(-2 * target)
    for _ in range(6):
        z = raw_ops.StopGradient(z)  # The last step alone has the root's derivative.
        reached = _normal_log_cdf(z)
        z = z + (target - reached) * math.exp(reached - _normal_log_density(z))
    z = math.where_v2(math.equal(tail, 0), -np.inf, z)
    return math.where_v2(p < 0.5, z, -z)


class Normal(_LocationScale):
    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Normal"
    ) -> None:
        super().__init__(as_floats(loc, scale), validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return random.random_normal(self._samples_shape(n), self.loc, self.scale, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return _normal_log_density(self._standard(x)) - math.log(self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return _normal_cdf(self._standard(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return _normal_log_cdf(self._standard(x))

    def _quantile(self, p: Tensor) -> Tensor:
        return self.loc + self.scale * _normal_quantile(p)

    def _entropy(self) -> Tensor:
        return 0.5 + _LOG_ROOT_TWO_PI + math.log(self._stddev())

    def _stddev(self) -> Tensor:
        return self.scale + self._zeros()


@RegisterKL(Normal, Normal)
def _between_normals(a: Normal, b: Normal, name: str | None = None) -> Tensor:
    ratio = a.scale / b.scale
    return math.subtract(0.5 * (math.square(b._standard(a.loc)) + math.square(ratio) - 1), math.log(ratio), name)


class Laplace(_LocationScale):
    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Laplace"
    ) -> None:
        super().__init__(as_floats(loc, scale), validate_args, allow_nan_stats, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        low = np.nextafter(*np.array([-1, 0], self.dtype.as_numpy_dtype))
        u = random.random_uniform(self._samples_shape(n), low, 1, self.dtype, seed)
        return self.loc - self.scale * math.sign(u) * math.log1p(-math.abs(u))

    def _log_prob(self, x: Tensor) -> Tensor:
        return -math.abs(self._standard(x)) - math.log(2 * self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return math.exp(self._log_cdf(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        z = self._standard(x)
        return math.where_v2(z < 0, z - np.log(2), math.log1p(-0.5 * math.exp(-math.maximum(z, 0))))

    def _entropy(self) -> Tensor:
        return 1 + math.log(2 * self.scale) + self._zeros()

    def _stddev(self) -> Tensor:
        return self.scale * np.sqrt(2) + self._zeros()


class StudentT(_LocationScale):
    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        parents = as_floats(loc, scale, df)
        super().__init__(parents, validate_args, allow_nan_stats, name)
        self.df = self._positive(parents[2])

    def _positive(self, x: Tensor) -> Tensor:
        return x if x is self._graph_parents[1] else super()._positive(x)  # The scale may have either sign.

    def _standard(self, x: Tensor) -> Tensor:
        return (x - self.loc) / math.abs(self.scale)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        half = self.df / 2 + self._zeros()
        precision = random.random_gamma([n], half, half, self.dtype, random.next_seed(seed))
        return random.random_normal(
            self._samples_shape(n), self.loc, self.scale * math.rsqrt(precision), self.dtype, seed
        )

    def _log_normalizer(self) -> Tensor:
        gammas = math.lgamma(self.df / 2) - math.lgamma((self.df + 1) / 2)
        return math.log(math.abs(self.scale) * math.sqrt(self.df * np.pi)) + gammas

    def _log_prob(self, x: Tensor) -> Tensor:
        return -(self.df + 1) / 2 * math.log1p(math.square(self._standard(x)) / self.df) - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        z = self._standard(x)
        tail = 0.5 * betainc(self.df / 2, 0.5, self.df / (self.df + math.square(z)))
        return math.where_v2(z < 0, tail, 1 - tail)

    def _entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_normalizer() + half * (math.digamma(half) - math.digamma(self.df / 2)) + self._zeros()

    def _mean(self) -> Tensor:
        return self._where_defined(self.df > 1, self._mode())

    def _variance(self) -> Tensor:
        finite = math.square(self.scale) * math.divide_no_nan(self.df, self.df - 2) + self._zeros()
        return self._where_defined(self.df > 1, math.where_v2(self.df > 2, finite, np.inf))


class Uniform(Distribution):
    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        low, self.high = parents = as_floats(low, high)
        super().__init__(
            low.dtype.base_dtype, FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, None, parents, name
        )
        self.low = self._valid(low, lambda low: low < self.high, "Need low < high")

    def range(self, name: str = "range") -> Tensor:
        return math.subtract(self.high, self.low, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return random.random_uniform(self._samples_shape(n), self.low, self.high, self.dtype, seed)

    def _prob(self, x: Tensor) -> Tensor:
        is_inside = (x >= self.low) & (x < self.high)
        return math.where_v2(math.is_nan(x), x, math.where_v2(is_inside, 1 / self.range(), 0))

    def _cdf(self, x: Tensor) -> Tensor:
        return raw_ops.ClipByValue((x - self.low) / self.range(), 0, 1)

    def _entropy(self) -> Tensor:
        return math.log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / np.sqrt(12)
