"""Special functions of several arguments, and those that are made from others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_sum


@export("math.atan2", "atan2")
def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    return raw_ops.Atan2(y, x, name=name)


@export("math.nextafter")
def nextafter(x1: Any, x2: Any, name: str | None = None) -> Tensor:
    return raw_ops.NextAfter(x1, x2, name=name)


@export("math.igamma", "igamma")
def igamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function."""
    return raw_ops.Igamma(a, x, name=name)


@export("math.igammac", "igammac")
def igammac(a: Any, x: Any, name: str | None = None) -> Tensor:
    return raw_ops.Igammac(a, x, name=name)


@export("math.betainc", "betainc")
def betainc(a: Any, b: Any, x: Any, name: str | None = None) -> Tensor:
    """The regularised incomplete beta function."""
    return raw_ops.Betainc(a, b, x, name=name)


@export("math.zeta", "zeta")
def zeta(x: Any, q: Any, name: str | None = None) -> Tensor:
    """Hurwitz's zeta function."""
    return raw_ops.Zeta(x, q, name=name)


@export("math.polygamma", "polygamma")
def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    return raw_ops.Polygamma(a, x, name=name)


@export("math.lbeta", "lbeta")
def lbeta(x: Any, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate beta function, along the last axis."""
    with name_scope(name, "lbeta", [x]):
        x = convert_to_tensor(x, name="x")
        return reduce_sum(math.lgamma(x), -1) - math.lgamma(reduce_sum(x, -1))


@export("math.bessel_i0")
def bessel_i0(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i0", [x]):
        return math.exp(math.abs(x)) * math.bessel_i0e(x)


@export("math.bessel_i1")
def bessel_i1(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "bessel_i1", [x]):
        return math.exp(math.abs(x)) * math.bessel_i1e(x)


@export("math.polyval")
def polyval(coeffs: Sequence[Any], x: Any, name: str | None = None) -> Tensor:
    """The highest power comes first."""
    with name_scope(name, "polyval", [*coeffs, x]):
        x = convert_to_tensor(x, name="x")
        total = convert_to_tensor(coeffs[0], preferred_dtype=x.dtype) if len(coeffs) else array.zeros_like(x)
        for coefficient in coeffs[1:]:
            total = total * x + coefficient
        return total
