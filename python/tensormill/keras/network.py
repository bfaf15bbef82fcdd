"""A layer made of layers: a functional model, which has a Topology, or a subclass, which has its own `call`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from tensormill import keras
from tensormill.framework import nest
from tensormill.framework.graph import graph_of
from tensormill.keras import calls, serialization, state, topology_config
from tensormill.keras.calls import Node
from tensormill.keras.extras import required
from tensormill.keras.layer import Layer, as_shapes, call_takes
from tensormill.keras.op_layers import AddLoss, AddMetric
from tensormill.keras.summaries import print_summary
from tensormill.keras.topology import Topology
from tensormill.layers import base
from tensormill.ops.sources import placeholder
from tensormill.ops.variables import Variable


class Network(Layer):
    """`inputs` and `outputs` are flat lists. A subclass has them once it has been given data."""

    _topology: Topology | None = None
    _definition: Node | None = None  # The call that `inputs` and `outputs` belong to.
    _is_building_for_call = _is_stateful = False
    inputs: Any = None
    outputs: Any = None
    input_names: Any = None
    output_names: Any = None

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: str | None = None, trainable: bool = True, **kwargs: Any
    ) -> None:
        if (inputs is None) != (outputs is None):
            raise TypeError(f"A functional {type(self).__name__} needs both `inputs` and `outputs`")
        super().__init__(trainable, name, **kwargs)
        if inputs is not None:
            self._connect(inputs, outputs)

    def _connect(self, inputs: Any, outputs: Any) -> None:
        """Makes it a functional model."""
        inputs, outputs = (x[0] if isinstance(x, list) and len(x) == 1 else x for x in (inputs, outputs))
        topology = self._topology = Topology(inputs, outputs)
        definition = Node(self, inputs, output_tensors=outputs)
        definition.effects.update(*(node.effects for node in topology.nodes))
        self._inbound_nodes[:1] = [definition]
        names = [[topology.origins[x][0].outbound_layer.name for x in nest.flatten(end)] for end in (inputs, outputs)]
        self._define(definition, names[0], _distinct(names[1]))

    def _define(self, definition: Node, input_names: list[str], output_names: list[str]) -> None:
        self._definition, self.input_names, self.output_names = definition, input_names, output_names
        self.inputs, self.outputs = nest.flatten(definition.input_tensors), nest.flatten(definition.output_tensors)
        self._graph, self.built = graph_of(self.outputs), True
        self._defining_call = self._inbound_nodes.index(definition)

    def _trace(self, inputs: Any) -> None:
        """Calls a model that is not functional on placeholders, which become its `inputs`."""
        takes_phase = call_takes(self, "training")
        outputs = self(inputs, **{"training": state.learning_phase()} if takes_phase else {})
        self._define(self._inbound_nodes[-1], tensor_names(inputs, "input"), tensor_names(outputs, "output"))

    @property
    def _is_graph_network(self) -> bool:
        return self._topology is not None

    # Calling.

    def _build_for(self, inputs: Any) -> None:
        self._is_building_for_call = True
        try:
            super()._build_for(inputs)
        finally:
            self._is_building_for_call = False

    def build(self, input_shape: Any) -> None:
        """Makes the weights of a subclass, by calling it on float placeholders of these shapes."""
        if not (self._is_graph_network or self._is_building_for_call):
            inputs = nest.map_structure(lambda shape: placeholder(state.floatx(), shape), as_shapes(input_shape))
            with calls.within((Node(self, inputs),)):
                self.call(inputs, **{"training": False} if call_takes(self, "training") else {})
        self.built = True

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._topology is None:
            raise NotImplementedError(f"{type(self).__name__} subclasses Model, so it must implement `call`.")
        if isinstance(inputs, Mapping) and not isinstance(self._topology.inputs, Mapping):
            inputs = [inputs[name] for name in self.input_names if name in inputs]
        flat = calls.with_masks(inputs, mask)
        if len(flat) != len(self.inputs):
            raise ValueError(f"Model {self.name} expects {len(self.inputs)} inputs, but it received {len(flat)}.")
        with calls.within((*calls.open_calls(), Node(self, inputs, training=training))):
            values = self._topology.run(flat)
        return nest.map_structure(values.get, self._topology.outputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if self._topology is None:
            return None
        twin = self._twin({})
        return nest.map_structure(calls.mask_of, twin(inputs, mask=mask))

    def _set_masks(self, inputs: Any, mask: Any, outputs: Any) -> None:
        if type(self).compute_mask is not Network.compute_mask:  # Otherwise its layers have set them.
            super()._set_masks(inputs, mask, outputs)

    def _twin(self, twins: dict[int, Layer]) -> Any:
        twin: Any = super()._twin(twins)
        if self._topology is not None:
            twin._topology = self._topology.with_layers(lambda layer: twins.get(id(layer)) or layer._twin(twins))
        return twin

    # Losses and metrics that are added from outside become layers, so that they follow it into other models and files.

    def _is_in_topology(self, value: Any) -> bool:
        is_outside = self._topology is not None and not calls.open_calls()
        return is_outside and self._topology is not None and self._topology.follows_layers(value)

    def _attach(self, tensor: Any) -> None:
        assert self._topology is not None and self._definition is not None
        self._topology.extend(tensor)
        self._definition.effects.update(*(node.effects for node in self._topology.nodes))

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        for loss in nest.flatten(losses):
            if self._is_in_topology(loss):
                with loss.graph.as_default():
                    self._attach(AddLoss()(loss))
            else:
                super().add_loss(loss)

    def add_metric(self, value: Any, aggregation: str | None = None, name: str | None = None) -> None:
        if aggregation is not None and self._is_in_topology(value):
            with value.graph.as_default():
                self._attach(AddMetric(aggregation, name)(value))
        else:
            super().add_metric(value, aggregation, name)

    # What it holds.

    def _inner_layers(self) -> list[Any]:
        return list(dict.fromkeys((self._topology.layers if self._topology else []) + super()._inner_layers()))

    def _with_inner(self, own: list[Any], attribute: str) -> list[Any]:
        return list(dict.fromkeys(super()._with_inner([], attribute) + own))

    @property
    def layers(self) -> list[Any]:
        return [layer for layer in self._inner_layers() if not hasattr(layer, "update_state")]

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        layers = self.layers
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"Was asked for layer {index}, but model {self.name} has {len(layers)} layers.")
            return layers[index]
        if name is None:
            raise ValueError("Provide either a layer name or layer index.")
        for layer in layers:
            if layer.name == name:
                return layer
        raise ValueError(f"No such layer: {name}")

    @property
    def weights(self) -> list[Variable]:
        trained, fixed = self._own_weights()
        return self._with_inner(trained + fixed, "weights")

    def _own_effects(self, effects: list[Any]) -> list[Any]:
        """Leaves out what its layers added when other models called them."""
        return self._effects_of(self._inbound_nodes, effects) if self._inbound_nodes else effects

    @property
    def losses(self) -> list[Any]:
        return self._own_effects(super().losses)

    @property
    def updates(self) -> list[Any]:
        return self._own_effects(super().updates)

    def _stateful_layers(self) -> list[base.Layer]:
        inner = [layer for layer in self._all_layers() if not isinstance(layer, Network)]
        return [layer for layer in inner if getattr(layer, "stateful", False) and not hasattr(layer, "update_state")]

    @property
    def stateful(self) -> bool:
        return self._is_stateful or bool(self._stateful_layers())

    @stateful.setter
    def stateful(self, value: bool) -> None:
        self._is_stateful = value

    @property
    def state_updates(self) -> list[Any]:
        """The updates that run in evaluation and prediction too."""
        return self._own_effects([update for layer in self._stateful_layers() for update in layer.updates])

    def reset_states(self) -> None:
        for layer in self._stateful_layers():
            if hasattr(layer, "reset_states"):
                layer.reset_states()

    def summary(
        self, line_length: int | None = None, positions: Any = None, print_fn: Callable[[str], Any] | None = None
    ) -> None:
        if not self.built:
            raise ValueError(
                f"Model {self.name} has not yet been built. Call `build()` or `fit()`, or give its first layer an "
                "`input_shape`."
            )
        print_summary(self, line_length, positions, print_fn)

    # Storing.

    def get_config(self) -> dict[str, Any]:
        if self._topology is None:
            raise NotImplementedError(f"{type(self).__name__} subclasses Model, so it must implement `get_config`.")
        return {"name": self.name, **topology_config.config_of(self._topology)}

    @classmethod
    def from_config(cls, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        if "input_layers" not in config:
            return cls(**config)
        with serialization.custom_object_scope(custom_objects):
            inputs, outputs, ancillary = topology_config.build_from(config)
        model = cls(inputs=inputs, outputs=outputs, name=config.get("name"))
        for tensor in ancillary:
            model._attach(tensor)
        return model

    def _updated_config(self) -> dict[str, Any]:
        described = serialization.serialize_keras_object(self)
        return {**described, "keras_version": keras.__version__, "backend": "tensorflow"}

    def to_json(self, **kwargs: Any) -> str:
        return json.dumps(serialization.serialize(self._updated_config()), **kwargs)

    def to_yaml(self, **kwargs: Any) -> str:
        return required("yaml", "A model in YAML").safe_dump(json.loads(self.to_json()), **kwargs)


def tensor_names(tensors: Any, stem: str) -> list[str]:
    flat = nest.flatten(tensors)
    is_named = isinstance(tensors, Mapping) and not any(map(nest.is_nested, tensors.values()))
    return sorted(tensors) if is_named else [f"{stem}_{number}" for number in range(1, len(flat) + 1)]


def _distinct(names: list[str]) -> list[str]:
    """A layer that gives several outputs names them "layer", "layer_1", and so on."""
    counts: Counter[str] = Counter()
    distinct: list[str] = []
    for name in names:
        proposal = name
        while proposal in distinct or (proposal != name and proposal in names):
            counts[name] += 1
            proposal = f"{name}_{counts[name]}"
        distinct.append(proposal)
    return distinct
