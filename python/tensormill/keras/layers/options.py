"""What many layers' arguments mean."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.tensor import is_tensor
from tensormill.keras import activations, constraints, initializers, regularizers
from tensormill.keras.serialization import config_keys
from tensormill.keras.state import learning_phase
from tensormill.ops.math import cast

_GETTERS = {
    "activation": activations.get,
    "constraint": constraints.get,
    "initializer": initializers.get,
    "regularizer": regularizers.get,
}


def look_up_options(layer: Any) -> None:
    """Replaces the name or config in each argument such as `activation` or `bias_initializer` by its object."""
    for key in (*config_keys(layer.__class__), *layer._not_in_config):
        if get := _GETTERS.get(key.rpartition("_")[2]):
            setattr(layer, key, get(getattr(layer, key)))


def phase(training: Any) -> Any:
    """What the argument `training` stands for: a truth value, or a boolean tensor."""
    training = learning_phase() if training is None else training
    return cast(training, dtypes.bool) if is_tensor(training) else bool(training)
