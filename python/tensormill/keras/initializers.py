"""`tf.keras.initializers`: those of `tf.initializers`, but for three narrower defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill.framework.dtypes import float32
from tensormill.keras import serialization
from tensormill.keras.serialization import register
from tensormill.ops import initializers
from tensormill.ops.initializers import Initializer as Initializer


@register("initializer", "normal", "random_normal")
class RandomNormal(initializers.RandomNormal):
    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(mean, stddev, seed, dtype)


@register("initializer", "truncated_normal")
class TruncatedNormal(initializers.TruncatedNormal):
    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(mean, stddev, seed, dtype)


@register("initializer", "uniform", "random_uniform")
class RandomUniform(initializers.RandomUniform):
    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(minval, maxval, seed, dtype)


normal = random_normal = RandomNormal
truncated_normal = TruncatedNormal
uniform = random_uniform = RandomUniform
Constant = constant = register("initializer", "constant")(initializers.Constant)
Identity = identity = register("initializer", "identity")(initializers.Identity)
Ones = ones = register("initializer", "ones", "one")(initializers.Ones)
Orthogonal = orthogonal = register("initializer", "orthogonal")(initializers.Orthogonal)
VarianceScaling = register("initializer")(initializers.VarianceScaling)
Zeros = zeros = register("initializer", "zeros", "zero")(initializers.Zeros)
glorot_normal = register("initializer", "glorot_normal")(initializers.GlorotNormal)
glorot_uniform = register("initializer", "glorot_uniform")(initializers.GlorotUniform)
he_normal = register("initializer", "HeNormal")(initializers.he_normal)
he_uniform = register("initializer", "HeUniform")(initializers.he_uniform)
lecun_normal = register("initializer", "LecunNormal")(initializers.lecun_normal)
lecun_uniform = register("initializer", "LecunUniform")(initializers.lecun_uniform)


def serialize(initializer: Any) -> Any:
    return serialization.serialize_keras_object(initializer)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("initializer", config, custom_objects)


def get(identifier: Any) -> Any:
    return identifier() if isinstance(identifier, type) else serialization.get("initializer", identifier)
