"""`tf.keras.constraints`: functions that an optimizer applies to a weight after each update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.keras import serialization
from tensormill.keras.serialization import Configurable, register
from tensormill.keras.state import epsilon
from tensormill.ops import math, nn
from tensormill.ops.norms import clip_by_value
from tensormill.ops.reductions import reduce_euclidean_norm


class Constraint(Configurable):
    def __call__(self, w: Any) -> Any:
        return w


class _NormConstraint(Constraint):
    """Scales each vector along `axis`."""

    axis: Any

    def __call__(self, w: Any) -> Tensor:
        norms = reduce_euclidean_norm(w, self.axis, keepdims=True)
        return w * (self._wanted(norms) / (epsilon() + norms))

    def _wanted(self, norms: Tensor) -> Any:
        raise NotImplementedError


@register("constraint", "max_norm", "maxnorm")
class MaxNorm(_NormConstraint):
    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value, self.axis = max_value, axis

    def _wanted(self, norms: Tensor) -> Any:
        return math.minimum(norms, self.max_value)


@register("constraint", "min_max_norm")
class MinMaxNorm(_NormConstraint):
    """Each update moves a norm the part `rate` of its way to the bounds."""

    def __init__(self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Any = 0) -> None:
        self.min_value, self.max_value, self.rate, self.axis = min_value, max_value, rate, axis

    def _wanted(self, norms: Tensor) -> Any:
        return self.rate * clip_by_value(norms, self.min_value, self.max_value) + (1 - self.rate) * norms


@register("constraint", "unit_norm", "unitnorm")
class UnitNorm(_NormConstraint):
    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def _wanted(self, norms: Tensor) -> Any:
        return 1.0


@register("constraint", "non_neg", "nonneg")
class NonNeg(Constraint):
    def __call__(self, w: Any) -> Tensor:
        return nn.relu(w)


max_norm, min_max_norm, non_neg, unit_norm = MaxNorm, MinMaxNorm, NonNeg, UnitNorm


def serialize(constraint: Any) -> Any:
    return serialization.serialize_keras_object(constraint)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("constraint", config, custom_objects)


def get(identifier: Any) -> Any:
    return serialization.get("constraint", identifier)
