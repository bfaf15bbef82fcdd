"""`tf.keras.models`: the model classes, and making one model from another or from its description."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from tensormill.framework import nest
from tensormill.keras import serialization
from tensormill.keras.calls import history_of
from tensormill.keras.inputs import Input, InputLayer
from tensormill.keras.layer import Layer
from tensormill.keras.op_layers import TensorFlowOpLayer
from tensormill.keras.sequential import Sequential
from tensormill.keras.training import Model

__all__ = ["Model", "Sequential", "clone_model", "model_from_config", "model_from_json", "model_from_yaml"]

serialization.register("layer", "Functional")(Model)  # Its name since TensorFlow 2.3.


def model_from_config(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    if not isinstance(config, Mapping):
        raise TypeError("`model_from_config` expects a dictionary. For a list of layers, use `Sequential.from_config`.")
    return serialization.deserialize("layer", config, custom_objects)


def model_from_json(json_string: str | bytes, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return model_from_config(json.loads(json_string), custom_objects)


def model_from_yaml(yaml_string: str | bytes, custom_objects: Mapping[str, Any] | None = None) -> Any:
    yaml = import_module("yaml")
    loader: Any = type("Loader", (yaml.SafeLoader,), {})  # Tuples are the only Python objects that it makes.
    loader.add_constructor("tag:yaml.org,2002:python/tuple", lambda self, node: self.construct_sequence(node, True))
    return model_from_config(yaml.load(yaml_string, loader), custom_objects)


def _fresh_copy(layer: Any) -> Any:
    """With the classes and functions that the original has, so that the user need not name them."""
    if isinstance(layer, Model) and (layer._is_graph_network or isinstance(layer, Sequential)):
        return clone_model(layer)
    if isinstance(layer, TensorFlowOpLayer):
        return layer
    with serialization.noting_objects() as objects:
        config = layer.get_config()
    with serialization.custom_object_scope(objects):
        return type(layer).from_config(config)


def clone_model(model: Any, input_tensors: Any = None, clone_function: Callable[[Any], Layer] | None = None) -> Any:
    """A model of the same form with new weights, on new inputs or on `input_tensors`."""
    if not isinstance(model, Model) or not (model._is_graph_network or isinstance(model, Sequential)):
        raise ValueError(f"Only a Sequential or functional model can be cloned, not a {type(model).__name__}")
    clone = cache(clone_function or _fresh_copy)
    given = None if input_tensors is None else nest.flatten(input_tensors)
    if given is not None and len(given) != len(model.inputs or [None]):
        raise ValueError(f"Model {model.name} has {len(model.inputs or [None])} inputs, but was given {len(given)}.")
    names = model.input_names or [None]
    if given is not None:
        starts = [x if _is_input(x) else Input(tensor=x, name=name) for x, name in zip(given, names, strict=True)]
    else:
        is_implied = isinstance(model, Sequential) and not model._given_input
        originals = [] if is_implied else model.inputs
        starts = [InputLayer.from_config(x._keras_history.layer.get_config()).output for x in originals]
    if isinstance(model, Sequential):
        return Sequential([*starts, *map(clone, model.layers)], model.name)
    topology = model._topology
    assert topology is not None
    values = topology.with_layers(lambda layer: layer if isinstance(layer, InputLayer) else clone(layer)).run(starts)
    cloned = Model(*nest.map_structure(values.get, (topology.inputs, topology.outputs)), name=model.name)
    for tensor in topology.attached:
        cloned._attach(values[tensor])
    return cloned


def _is_input(tensor: Any) -> bool:
    return (history := history_of(tensor)) is not None and isinstance(history.layer, InputLayer)
