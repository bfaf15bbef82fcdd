"""A functional model's config, in TensorFlow's form.

A tensor is `[layer, call, output]`. A layer's `inbound_nodes` has its inputs for each call, with the call's keyword
arguments as a fourth item of each. A nested functional model counts its own definition as its call 0.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from tensormill.framework import nest
from tensormill.framework.tensor import constant, constant_value
from tensormill.keras import serialization
from tensormill.keras.calls import Node, is_symbolic
from tensormill.keras.inputs import InputLayer
from tensormill.keras.layer import Layer, call_parameters
from tensormill.keras.op_layers import AddLoss, AddMetric, TensorFlowOpLayer
from tensormill.keras.topology import Topology

_CONSTANT = "_CONSTANT_VALUE"


def call_numbers(topology: Topology) -> dict[Node, int]:
    return {
        node: number
        for layer, nodes in topology.calls_of().items()
        for number, node in enumerate(nodes, start=int(getattr(layer, "_is_graph_network", False)))
    }


def config_of(topology: Topology) -> dict[str, Any]:
    numbers = call_numbers(topology)

    def reference(x: Any) -> list[Any]:
        if is_symbolic(x) and x in topology.origins:
            node, index = topology.origins[x]
            return [node.outbound_layer.name, numbers[node], index]
        if (value := constant_value(x)) is None and x is not None:
            raise ValueError(f"Cannot store a model in which a layer is given {x}, which no layer computes")
        return [_CONSTANT, -1, serialization.serialize(value)]

    def inbound(node: Node) -> Any:
        named = dict(zip(call_parameters(node.outbound_layer), node.positional, strict=False))
        if len(named) < len(node.positional):
            raise ValueError(f"Cannot store the call of {node.outbound_layer.name}: pass its arguments by name")
        arguments = nest.map_structure(
            lambda x: reference(x) if is_symbolic(x) else serialization.serialize(x), named | node.arguments
        )
        return _listed(node.input_tensors, lambda x: [*reference(x), arguments])

    layers = [
        {
            "name": layer.name,
            **serialization.serialize_keras_object(layer),
            "inbound_nodes": [] if isinstance(layer, InputLayer) else [*map(inbound, nodes)],
        }
        for layer, nodes in topology.calls_of().items()
    ]
    ends = _listed(topology.inputs, reference), _listed(topology.outputs, reference)
    return {"layers": layers, "input_layers": ends[0], "output_layers": ends[1]}


def _listed(tensors: Any, convert: Callable[[Any], Any]) -> Any:
    return nest.map_structure(convert, tensors if nest.is_nested(tensors) else [tensors])


def _is_reference(value: Any) -> bool:
    is_entry = isinstance(value, (list, tuple)) and len(value) in (3, 4)
    return is_entry and isinstance(value[0], str) and isinstance(value[1], int)


def _references(value: Any) -> list[Any]:
    if _is_reference(value):
        return ([] if value[0] == _CONSTANT else [value]) + _references(list(value[3:]))
    return [found for child in nest.children(value) for found in _references(child)] if nest.is_nested(value) else []


class _Reader:
    def __init__(self, config: Mapping[str, Any]) -> None:
        entries = {entry["name"]: entry for entry in config["layers"]}
        self._layers: dict[str, Layer] = {}
        self._outputs: dict[tuple[str, int], list[Any]] = {}
        self._first_numbers: dict[str, int] = {}  # Versions differ on which models have a call 0.
        ends = [config["input_layers"], config["output_layers"]]
        for name, number, *_ in _references([[entry["inbound_nodes"] for entry in entries.values()], ends]):
            if name not in entries:
                raise ValueError(f"The model's config refers to a layer {name!r}, which it does not have")
            self._first_numbers[name] = min(number, 1, self._first_numbers.get(name, 1))
        self.ancillary: list[Any] = []
        calls = {}
        for name, entry in entries.items():
            layer = self._layers[name] = serialization.deserialize("layer", entry)
            if isinstance(layer, InputLayer):
                self._outputs[name, 0] = [layer.output]
            for number, inbound in enumerate(entry["inbound_nodes"], start=self._first_numbers.get(name, 0)):
                calls[name, number] = inbound
        self._make_calls(calls)

    def _make_calls(self, calls: dict[tuple[str, int], Any]) -> None:
        waiting = defaultdict(list)  # By the call that they wait for.
        ready = list(reversed(calls))
        while ready:
            name, number = key = ready.pop()
            needed = [(name, number - 1)] if (name, number - 1) in calls else []
            needed += [tuple(reference[:2]) for reference in _references(calls[key])]
            if missing := [each for each in needed if each not in self._outputs]:
                waiting[missing[0]].append(key)
            else:
                self._outputs[key] = nest.flatten(self._call(self._layers[name], calls[key]))
                ready += reversed(waiting.pop(key, []))
        for (source, number), keys in waiting.items():
            raise ValueError(f"Layer {keys[0][0]} needs call {number} of {source}, which the config cannot make")

    def _call(self, layer: Layer, inbound: Any) -> Any:
        entries = [each for each in nest.flatten(_mapped(inbound, _Entry)) if isinstance(each, _Entry)]
        arguments = _mapped(entries[-1].arguments, self._tensor) if entries else {}
        inputs = self.tensors(inbound)
        outputs = layer(
            [inputs] if isinstance(layer, TensorFlowOpLayer) and is_symbolic(inputs) else inputs, **arguments
        )
        if isinstance(layer, (AddLoss, AddMetric)):
            self.ancillary.append(outputs)
        return outputs

    def _tensor(self, reference: Any) -> Any:
        name, number, index = reference[:3]
        if name == _CONSTANT:
            return None if index is None else constant(index)
        outputs = self._outputs.get((name, number), [])
        if not isinstance(index, int) or not 0 <= index < len(outputs):
            raise ValueError(f"The model's config refers to output {index} of call {number} of {name}, which it lacks")
        return outputs[index]

    def tensors(self, references: Any) -> Any:
        found = _mapped(references, self._tensor)
        return found[0] if isinstance(found, list) and len(found) == 1 else found


class _Entry:
    def __init__(self, reference: Any) -> None:
        self.arguments = reference[3] if len(reference) == 4 else {}


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if _is_reference(value):
        return convert(value)
    if isinstance(value, Mapping):
        return {key: _mapped(item, convert) for key, item in value.items()}
    return type(value)(_mapped(item, convert) for item in value) if isinstance(value, (list, tuple)) else value


def build_from(config: Mapping[str, Any]) -> tuple[Any, Any, list[Any]]:
    """Makes and calls the layers. Gives the inputs, the outputs, and the results of AddLoss and AddMetric layers."""
    reader = _Reader(config)
    return reader.tensors(config["input_layers"]), reader.tensors(config["output_layers"]), reader.ancillary
