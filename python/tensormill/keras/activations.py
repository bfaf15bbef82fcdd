"""`tf.keras.activations`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras import serialization
from tensormill.keras.backend.arithmetic import elu, hard_sigmoid, relu, sigmoid, softplus, softsign, tanh
from tensormill.ops import math, nn
from tensormill.ops.nn import selu


def linear(x: Any) -> Any:
    return x


def exponential(x: Any) -> Tensor:
    return math.exp(x)


def softmax(x: Any, axis: int = -1) -> Tensor:
    x = convert_to_tensor(x)
    if x.shape.rank == 1:
        raise ValueError(f"Cannot apply softmax to a tensor that is 1D. Received input: {x}")
    return nn.softmax(x, axis)


# A layer that is given a function of `tf.nn` stores its name, so those are listed too.
_FUNCTIONS: list[Any] = [elu, exponential, hard_sigmoid, linear, relu, selu, sigmoid, softmax, softplus, softsign, tanh]
for _function in [*_FUNCTIONS, nn.leaky_relu, nn.log_softmax, nn.relu6, nn.swish]:
    serialization.register("activation")(_function)


def serialize(activation: Any) -> Any:
    return serialization.serialize_keras_object(activation)


def deserialize(name: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    is_layer = isinstance(name, Mapping)
    return serialization.deserialize("layer" if is_layer else "activation", name, custom_objects)


def get(identifier: Any) -> Any:
    """None stands for `linear`."""
    if isinstance(identifier, Mapping):
        return deserialize(identifier)
    return linear if identifier is None else serialization.get("activation", identifier)
