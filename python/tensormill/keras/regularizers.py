"""`tf.keras.regularizers`: functions from weights or activations to a penalty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.keras import serialization
from tensormill.keras.serialization import Configurable, register
from tensormill.ops import math
from tensormill.ops.reductions import reduce_sum


class Regularizer(Configurable):
    def __call__(self, x: Any) -> Any:
        return 0.0


@register("regularizer", "L1", "L2")
class L1L2(Regularizer):
    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = float(l1), float(l2)

    def __call__(self, x: Any) -> Tensor:
        x = convert_to_tensor(x)
        terms = [scale * reduce_sum(size(x)) for scale, size in [(self.l1, math.abs), (self.l2, math.square)] if scale]
        return math.add_n(terms) if terms else constant(0, x.dtype.base_dtype)


@register("regularizer")
def l1(l: float = 0.01) -> L1L2:  # noqa: E741 (Keras's keyword)
    return L1L2(l1=l)


@register("regularizer")
def l2(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l2=l)


@register("regularizer")
def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


def serialize(regularizer: Any) -> Any:
    return serialization.serialize_keras_object(regularizer)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("regularizer", config, custom_objects)


def get(identifier: Any) -> Any:
    return serialization.get("regularizer", identifier)
