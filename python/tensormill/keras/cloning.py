"""Models and layers of the same form as others, with new weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from tensormill.framework import nest
from tensormill.keras import serialization
from tensormill.keras.calls import Called, history_of
from tensormill.keras.inputs import Input, InputLayer
from tensormill.keras.layer import Layer
from tensormill.keras.network import Network
from tensormill.keras.op_layers import TensorFlowOpLayer
from tensormill.keras.sequential import Sequential
from tensormill.keras.training import Model


def fresh_copy(layer: Any) -> Any:
    """With the classes and functions that the original has, so that the user need not name them."""
    if isinstance(layer, Model):
        return clone_model(layer) if layer._is_graph_network or isinstance(layer, Sequential) else _copy_subclass(layer)
    if isinstance(layer, TensorFlowOpLayer):
        return layer.copy_for_default_graph()
    return serialization.rebuilt(layer)


def _copy_subclass(model: Model) -> Model:
    """Its attributes are the original's, but for the layers among them."""
    if any(model._own_weights()):
        raise ValueError(f"Model {model.name} cannot be cloned, since it has weights outside its layers.")
    clone: Model = model._twin({id(layer): fresh_copy(layer) for layer in model._inner_layers()})
    for name in vars(clone).keys() & {
        *vars(Model),
        *vars(Network),
        *vars(Called),
    }:  # Back to the defaults of an unused model.
        del vars(clone)[name]
    del clone._trainable  # Or setting it would reach the layers.
    Layer.__init__(clone, model.trainable, model.name, model.dtype)
    return clone


def clone_on(model: Any, inputs: Any) -> Any:
    """A clone of any model, called on these tensors."""
    if model._is_graph_network:
        return clone_model(model, inputs)
    clone = fresh_copy(model)
    clone._trace(inputs)
    return clone


def clone_model(model: Any, input_tensors: Any = None, clone_function: Callable[[Any], Layer] | None = None) -> Any:
    """A model of the same form with new weights, on new inputs or on `input_tensors`."""
    if not isinstance(model, Model) or not (model._is_graph_network or isinstance(model, Sequential)):
        raise ValueError(f"Only a Sequential or functional model can be cloned, not a {type(model).__name__}")
    clone = cache(clone_function or fresh_copy)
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
    inputs, outputs = nest.map_structure(values.get, (topology.inputs, topology.outputs))
    cloned = Model(inputs, outputs, model.name)
    for tensor in topology.attached:
        cloned._attach(values[tensor])
    return cloned


def _is_input(tensor: Any) -> bool:
    return (history := history_of(tensor)) is not None and isinstance(history.layer, InputLayer)
