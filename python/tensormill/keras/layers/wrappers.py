"""Layers that apply another layer: to each step of a sequence, or in both directions."""

from __future__ import annotations

from typing import Any

from tensormill.framework import nest
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.keras import backend, serialization
from tensormill.keras.calls import with_masks
from tensormill.keras.layer import InputSpec, Layer, as_shapes, call_takes
from tensormill.keras.layers.recurrence import SequenceLayer
from tensormill.layers.core import extents
from tensormill.ops import array, math


class Wrapper(Layer):
    def __init__(self, layer: Any, **kwargs: Any) -> None:
        if not isinstance(layer, Layer):
            raise ValueError(f"{type(self).__name__} must be given a Layer, not {layer!r:.200}")
        super().__init__(**kwargs)
        self.layer = layer

    def build(self, input_shape: Any = None) -> None:
        self._build_inner(self.layer, input_shape)
        self.built = True

    def _build_inner(self, layer: Any, input_shape: Any) -> None:
        if not layer.built and input_shape is not None:
            layer._dtype = layer.dtype or self.dtype
            layer.build(input_shape)
            layer.built = True

    @classmethod
    def from_config(cls, config: Any) -> Any:
        inner = {
            key: serialization.deserialize("layer", config[key]) for key in {"layer", "backward_layer"} & {*config}
        }
        return super().from_config({**config, **inner})


def _steps_as_batch(x: Any) -> Any:
    return None if x is None else array.reshape(x, [-1, *extents(x)[2:]])


def _batch_as_steps(y: Tensor, like: Tensor) -> Tensor:
    return array.reshape(y, [*extents(like)[:2], *extents(y)[1:]])


class TimeDistributed(Wrapper):
    """Applies the layer once, to a batch of all steps of all examples."""

    supports_masking = True

    def __init__(self, layer: Any, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.input_spec = InputSpec(min_ndim=3)

    def build(self, input_shape: Any = None) -> None:
        batch, count, *rest = as_shapes(input_shape)
        super().build(as_shapes([batch * count, *rest]))

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        (batch,) = with_masks(_steps_as_batch(inputs), _steps_as_batch(mask))
        outputs = self.layer(batch, **{"training": training} if call_takes(self.layer, "training") else {})
        return nest.map_structure(lambda y: _batch_as_steps(y, inputs), outputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The inner layer's mask; or else a step is kept if any part of it was."""
        if self.layer.supports_masking or self.layer._computes_mask():
            inner = self.layer.compute_mask(_steps_as_batch(inputs), _steps_as_batch(mask))
            if isinstance(inner, Tensor):
                return _batch_as_steps(inner, inputs)
        return None if mask is None else backend.any(mask, list(range(2, mask.shape.rank)))


_MERGES = {
    "concat": lambda forward, backward: array.concat([forward, backward], -1),
    "sum": math.add,
    "mul": math.multiply,
    "ave": lambda forward, backward: (forward + backward) / 2,
}


class Bidirectional(Wrapper, SequenceLayer):
    """Runs a copy of a recurrent layer each way. The states of the forward one come first."""

    _not_in_config = "weights", "backward_layer"

    def __init__(
        self,
        layer: Any,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(layer, weights=weights, **kwargs)
        if merge_mode not in (*_MERGES, None):
            raise ValueError(f"The merge mode of layer {self.name} must be one of {[*_MERGES, None]}: {merge_mode!r}")
        if not all(hasattr(each, "go_backwards") for each in (layer, backward_layer or layer)):
            raise ValueError(f"Layer {self.name} must be given recurrent layers.")
        self.merge_mode = merge_mode
        self._backward_name = backward_layer and backward_layer.name
        self.forward_layer = serialization.rebuilt(layer)
        self.backward_layer = backward_layer or serialization.rebuilt(layer, go_backwards=not layer.go_backwards)
        self.stateful, self.return_sequences = layer.stateful, layer.return_sequences
        self.return_state, self.input_spec = layer.return_state, layer.input_spec
        if self.backward_layer.go_backwards == layer.go_backwards:
            raise ValueError(f"The two layers of {self.name} should have different `go_backwards` values.")
        for key in "stateful", "return_sequences", "return_state":
            if getattr(self.backward_layer, key) != getattr(layer, key):
                raise ValueError(f"The two layers of {self.name} should have the same value of `{key}`.")
        for prefix, each in ("forward", self.forward_layer), ("backward", self.backward_layer):
            each._name, each.zero_output_for_mask = f"{prefix}_{each.name}", layer.return_sequences

    def _inner_layers(self) -> list[Any]:
        return [vars(self)[key] for key in ("forward_layer", "backward_layer") if key in vars(self)]

    def build(self, input_shape: Any = None) -> None:
        for layer in self._inner_layers():
            with name_scope(layer._scope_safe_name):
                self._build_inner(layer, self._operands(as_shapes(input_shape))[0])
        self.built = True

    def call(
        self, inputs: Any, training: Any = None, mask: Any = None, initial_state: Any = None, constants: Any = None
    ) -> Any:
        inputs, states, constants = self._operands(inputs, initial_state, constants)
        count = len(nest.flatten(self.forward_layer.states))
        halves = (None, None) if states is None else (states[:count], states[count:])
        results = [
            layer(inputs, half, constants, training=training, mask=nest.flatten(mask)[0])
            for layer, half in zip(self._inner_layers(), halves, strict=True)
        ]
        (forward, *forward_states), (backward, *backward_states) = (y if self.return_state else [y] for y in results)
        if self.return_sequences:
            backward = array.reverse(backward, [0 if self.forward_layer.time_major else 1])
        merged = [forward, backward] if self.merge_mode is None else [_MERGES[self.merge_mode](forward, backward)]
        outputs = [*merged, *forward_states, *backward_states]
        return outputs if len(outputs) > 1 else outputs[0]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        masks = [nest.flatten(mask)[0] if self.return_sequences else None] * (2 if self.merge_mode is None else 1)
        if self.return_state:
            masks += [None] * len(nest.flatten([layer.states for layer in self._inner_layers()]))
        return masks if len(masks) > 1 else masks[0]

    def reset_states(self) -> None:
        for layer in self._inner_layers():
            layer.reset_states()

    def get_config(self) -> dict[str, Any]:
        if not self._backward_name:
            return super().get_config()
        given = serialization.serialize_keras_object(self.backward_layer)
        given["config"]["name"] = self._backward_name
        return super().get_config() | {"backward_layer": given}
