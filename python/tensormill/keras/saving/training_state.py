"""What a file holds so that training can go on: the arguments of `compile`, and the optimizer's weights."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tensormill.framework.graph import graph_of
from tensormill.keras import optimizers, serialization
from tensormill.keras.saving.hdf5 import Array
from tensormill.keras.saving.versions import Version, translated
from tensormill.keras.saving.weights import Values
from tensormill.ops.variables import Variable

_BY_OUTPUT = "accuracy", "acc", "crossentropy", "ce"  # `compile` chooses the function for these.
_COSINES = "cosine", "cosine_proximity", "cosine_similarity", "CosineSimilarity"


def training_config(model: Any) -> dict[str, Any] | None:
    if not model._is_compiled:
        return None
    if isinstance(model.optimizer, optimizers.TFOptimizer):
        warnings.warn("An optimizer of tf.train has no config, so the model is saved as not compiled", stacklevel=3)
        return None
    arguments = "loss", "metrics", "weighted_metrics", "sample_weight_mode", "loss_weights"
    config = {name: serialization.serialize(getattr(model._settings, name)) for name in arguments}
    return config | {"metrics": config["metrics"] or [], "optimizer_config": optimizers.serialize(model.optimizer)}


def _looked_up(kind: str, value: Any, version: Version) -> Any:
    """A loss or a metric, or lists and dictionaries of them."""
    if isinstance(value, list):
        return [_looked_up(kind, item, version) for item in value]
    if isinstance(value, Mapping) and "class_name" not in value:
        return {key: _looked_up(kind, item, version) for key, item in value.items()}
    name = value["class_name"] if isinstance(value, Mapping) else value
    is_other_sign = kind == "loss" and name in _COSINES and (version.is_standalone or version.is_later)
    if is_other_sign and name not in serialization.custom_objects_in_scope():
        raise ValueError(f"Its loss {name} has the opposite sign in Keras {version.text}")
    return value if value in _BY_OUTPUT else serialization.deserialize(kind, value)


def compile_from(model: Any, config: Mapping[str, Any], version: Version) -> None:
    config = translated(config, version)
    model.compile(
        optimizers.deserialize(config["optimizer_config"]),
        _looked_up("loss", config["loss"], version),
        _looked_up("metric", config.get("metrics"), version),
        config.get("loss_weights"),
        config.get("sample_weight_mode"),
        _looked_up("metric", config.get("weighted_metrics"), version),
    )


def _create_weights(model: Any) -> None:
    if type(model.optimizer).get_updates is optimizers.Optimizer.get_updates:
        with graph_of(model.weights).as_default():
            model.optimizer._create_all_weights(model.trainable_weights)
    else:
        model._make_train_function()


def _slot_by_slot(arrays: list[Array], version: Version) -> list[Array]:
    """Since TensorFlow 2.11 the slots of one variable may be together, and their names tell which they are."""
    by_slot = defaultdict(list)
    for array in arrays:
        parts = re.split("[/_]" if version.number >= (3,) else "/", array.name)
        by_slot[parts[-1] if version.number >= (3,) else parts[1]].append(array)
    return [array for same in by_slot.values() for array in same]


def _matched(optimizer: Any, arrays: list[Array], version: Version) -> list[tuple[Variable, Array]] | None:
    """Other versions keep no count for some optimizers, and keep slots that the options leave unused."""
    weights = optimizer.weights
    is_new = bool(arrays) and re.search(r"(^|/)iteration(:0)?$", arrays[0].name) is not None
    if is_new or (version.is_standalone and [array.shape for array in arrays] != [each.shape for each in weights]):
        slots = [slot for slots in optimizer._slots.values() for slot in slots.values()]
        counts = arrays[:1] if arrays and "iteration" in arrays[0].name else []
        stored = [array for array in arrays[len(counts) :] if array.shape]
        stored = _slot_by_slot(stored, version) if is_new else stored
        weights, arrays = weights[: len(counts)] + slots, counts + stored[: len(slots)]
    if [array.shape for array in arrays] != [tuple(each.shape.as_list()) for each in weights]:
        return None
    return list(zip(weights, arrays, strict=True))


def read_optimizer(model: Any, arrays: list[Array], version: Version) -> Values:
    if all(not array.shape for array in arrays) and len(arrays) < 2 and not (arrays and arrays[0].read()):
        return []  # It had taken no step.
    _create_weights(model)
    if (pairs := _matched(model.optimizer, arrays, version)) is None:
        warnings.warn(
            "The optimizer's state is for other weights than are trained now, so it starts anew", stacklevel=4
        )
    values = {variable: array.read() for variable, array in pairs or ()}
    if isinstance(nadam := model.optimizer, optimizers.Nadam) and values and nadam._m_cache not in values:
        values[nadam._m_cache] = nadam._product_after(int(values[nadam.iterations]))
    return list(values.items())
