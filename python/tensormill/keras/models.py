"""`tf.keras.models`: the model classes, and making one model from another or from its description."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tensormill.keras import serialization
from tensormill.keras.cloning import clone_model
from tensormill.keras.extras import required
from tensormill.keras.saving.files import load_model, model_from_config, save_model
from tensormill.keras.sequential import Sequential
from tensormill.keras.training import Model

__all__ = [
    "Model",
    "Sequential",
    "clone_model",
    "load_model",
    "model_from_config",
    "model_from_json",
    "model_from_yaml",
    "save_model",
]

serialization.register("layer", "Functional")(Model)  # Its name since TensorFlow 2.3.


def model_from_json(
    json_string: str | bytes, custom_objects: Mapping[str, Any] | None = None, *, safe_mode: bool = True
) -> Any:
    return model_from_config(json.loads(json_string), custom_objects, safe_mode=safe_mode)


def model_from_yaml(
    yaml_string: str | bytes, custom_objects: Mapping[str, Any] | None = None, *, safe_mode: bool = True
) -> Any:
    yaml = required("yaml", "A model in YAML")
    loader: Any = type("Loader", (yaml.SafeLoader,), {})  # Tuples are the only Python objects that it makes.
    loader.add_constructor("tag:yaml.org,2002:python/tuple", lambda self, node: self.construct_sequence(node, True))
    return model_from_config(yaml.load(yaml_string, loader), custom_objects, safe_mode=safe_mode)
