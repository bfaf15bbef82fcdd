"""`tf.keras.optimizers`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill.keras import serialization
from tensormill.keras.optimizers import schedules
from tensormill.keras.optimizers.base import Optimizer, OptimizerV2
from tensormill.keras.optimizers.rules import SGD, Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop
from tensormill.keras.optimizers.wrapper import TFOptimizer
from tensormill.training import optimizer as training

_NAMES = {cls.__name__.lower(): cls.__name__ for cls in (SGD, Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop)}


def serialize(optimizer: Any) -> Any:
    return serialization.serialize_keras_object(optimizer)


def deserialize(config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Any:
    """The names of Keras's own optimizers may be in any case."""
    name = config["class_name"]
    if name not in {**serialization.custom_objects_in_scope(), **(custom_objects or {})}:
        name = _NAMES.get(name.lower(), name)
    return serialization.deserialize("optimizer", {**config, "class_name": name}, custom_objects)


def get(identifier: Any) -> Any:
    """An optimizer of Keras, for one, for its name or config, or for one of tf.train."""
    if isinstance(identifier, (Optimizer, TFOptimizer)):
        return identifier
    if isinstance(identifier, training.Optimizer):
        return TFOptimizer(identifier)
    if isinstance(identifier, (str, Mapping)):
        return deserialize({"class_name": identifier, "config": {}} if isinstance(identifier, str) else identifier)
    raise ValueError(f"Could not interpret optimizer identifier: {identifier!r:.200}")
