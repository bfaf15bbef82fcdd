"""A model that is a chain of layers. It is functional if its first layer knows its input's shape."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tensormill.framework import nest
from tensormill.keras import calls, serialization, state
from tensormill.keras.calls import Node, history_of
from tensormill.keras.inputs import Input, InputLayer
from tensormill.keras.layer import Layer, as_shapes
from tensormill.keras.network import Network
from tensormill.keras.training import Model
from tensormill.layers import base
from tensormill.ops.sources import placeholder


def _declared_input(layer: Any) -> tuple[Any, Any]:
    """The shape and dtype that a layer was told to expect."""
    while isinstance(layer, Network) and (inner := layer._inner_layers()) and layer._is_graph_network:
        layer = inner[0]
    return getattr(layer, "_batch_input_shape", None), layer.dtype


class Sequential(Model):
    def __init__(self, layers: Iterable[Any] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self._chain: list[Any] = []
        self._given_input: InputLayer | None = None
        self._build_input_shape: Any = None
        for layer in [] if layers is None else [layers] if isinstance(layers, Layer) else layers:
            self.add(layer)

    def add(self, layer: Any) -> None:
        if (history := history_of(layer)) and isinstance(history.layer, InputLayer):
            layer = history.layer
        if not isinstance(layer, base.Layer):
            raise TypeError(f"The added layer must be an instance of class Layer. Found: {layer!r:.200}")
        if any(other.name == layer.name and other is not layer for other in self._chain):
            raise ValueError(f'The name "{layer.name}" is used twice in the model. Layer names must be unique.')
        if isinstance(layer, InputLayer):
            if self.inputs or self._chain:
                raise ValueError(f"{layer.name} is an input, so it must come first in {self.name}")
            self._given_input = layer
            self._connect(layer.output, layer.output)
            return
        if self._is_graph_network:
            self._continue(self.inputs[0], self.outputs[0], layer)
        elif not self._chain and (declared := _declared_input(layer))[0] is not None:
            x = Input(batch_shape=declared[0], dtype=declared[1], name=f"{layer.name}_input")
            self._continue(x, x, layer)
        else:
            self._forget_inputs()
        self._chain.append(layer)

    def _continue(self, start: Any, last: Any, layer: Any) -> None:
        outputs = layer(last)
        if len(nest.flatten(outputs)) != 1:
            raise ValueError(f"Layer {layer.name} has several outputs, so it needs the functional API, not Sequential.")
        self._reconnect(start, outputs)

    def _reconnect(self, start: Any, end: Any) -> None:
        attached = self._topology.attached if self._topology else []
        self._connect(start, end)
        for tensor in attached:
            self._attach(tensor)

    def _forget_inputs(self) -> None:
        self.inputs = self.outputs = self._definition = self._topology = self._defining_call = None
        self.built = False

    def pop(self) -> None:
        if not self._chain:
            raise TypeError("There are no layers in the model.")
        self._chain.pop()
        if self._topology is not None and (self._chain or self._given_input):
            self._reconnect(self.inputs[0], self._topology.origins[self.outputs[0]][0].input_tensors)
        else:
            self._forget_inputs()

    @property
    def layers(self) -> list[Any]:
        return list(self._chain)

    def build(self, input_shape: Any = None) -> None:
        if not (self._is_graph_network or self._is_building_for_call):
            if input_shape is None:
                raise ValueError(f"The first layer of {self.name} has no `input_shape`, so `build` needs one.")
            self._trace(placeholder(state.floatx(), as_shapes(input_shape), "input_1"))
        self.built = True

    def _trace(self, inputs: Any) -> None:
        super()._trace(inputs)
        if calls.is_symbolic(inputs):
            self._build_input_shape = calls.shapes_of(inputs)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self._is_graph_network:
            return super().call(inputs, training, mask)
        outputs = nest.pack_sequence_as(inputs, calls.with_masks(inputs, mask))
        with calls.within((*calls.open_calls(), Node(self, inputs, training=training))):
            for layer in self._chain:
                outputs = layer(outputs)
        return outputs

    def predict_proba(self, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
        scores = self.predict(x, batch_size, verbose)
        return scores.argmax(axis=-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")

    def get_config(self) -> dict[str, Any]:
        if self._topology is not None and self._topology.attached:
            raise ValueError(f"{self.name} has added losses or metrics, which only a functional model can store")
        layers = [self._given_input, *self._chain] if self._given_input else self._chain
        shape = {"build_input_shape": self._build_input_shape} if self._build_input_shape else {}
        return {"name": self.name, "layers": [*map(serialization.serialize_keras_object, layers)], **shape}

    @classmethod
    def from_config(cls, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Sequential:
        config = config if isinstance(config, Mapping) else {"layers": config}  # Keras before 2.2.3 has the list alone.
        model = cls(name=config.get("name"))
        for entry in config["layers"]:
            model.add(serialization.deserialize("layer", entry, custom_objects))
        if not model.built and config.get("build_input_shape"):
            model.build(config["build_input_shape"])
        return model
