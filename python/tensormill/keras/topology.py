"""The calls that lead from a functional model's inputs to its outputs, and how to make them again."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from tensormill.framework import nest
from tensormill.framework.graph import Operation
from tensormill.keras.calls import Node, history_of, is_symbolic
from tensormill.keras.inputs import InputLayer
from tensormill.keras.layer import Layer
from tensormill.keras.op_layers import adopt_ops


class Topology:
    """`nodes` has each call after those that it needs. `layers` is in the order in which files list weights."""

    def __init__(self, inputs: Any, outputs: Any) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.nodes: list[Node] = []
        self.origins: dict[Any, tuple[Node, int]] = {}  # By tensor. Other operands are constants.
        self.attached: list[Any] = []  # What `extend` was given.
        self._met: dict[Layer, None] = {}  # In the order of a walk from the outputs.
        self._stand_ins: dict[Layer, Layer] = {}
        self._walked: set[Node] = set()
        self._constants: set[Operation] = set()
        flat = nest.flatten(inputs)
        for x in flat:
            if not (history := history_of(x)) or not isinstance(history.layer, InputLayer):
                raise ValueError(f"The inputs of a Model must come from `tf.keras.Input`. Received: {x!r:.200}")
        if len(set(flat)) != len(flat):
            raise ValueError(f"The inputs of a Model must each appear only once. Found: {flat}")
        self._starts = set(flat)
        for y in nest.flatten(outputs):
            if not self.follows_layers(y):
                raise ValueError(f"The outputs of a Model must be computed from its inputs. Found: {y!r:.200}")
            self._walk(y)
        for x in flat:
            self._walk(x)
        self.layers = self._deepest_first()
        self._check_names()

    def follows_layers(self, tensor: Any) -> bool:
        return adopt_ops(tensor, self._constants)

    def extend(self, tensor: Any) -> None:
        """Adds the calls that lead to a tensor which is no output, such as a loss."""
        known = len(self.nodes)
        self._walk(tensor)
        self.attached.append(tensor)
        self.layers = list(dict.fromkeys(self.layers + [node.outbound_layer for node in self.nodes[known:]]))
        self._check_names()

    def _walk(self, start: Any) -> None:
        pending: list[Any] = [start]  # Tensors to visit, each followed by the calls that wait for it.
        while pending:
            if isinstance(item := pending.pop(), Node):
                self.nodes.append(item)
            elif self.follows_layers(item):
                history = item._keras_history
                if isinstance(history.layer, InputLayer) and item not in self._starts:
                    waiting = next(
                        (each.outbound_layer.name for each in reversed(pending) if isinstance(each, Node)), 0
                    )
                    raise ValueError(
                        f"Graph disconnected: {f'layer {waiting}' if waiting else 'an output'} needs "
                        f"{history.layer.name}, which is not among the model's inputs."
                    )
                self.origins[item] = history.node, history.tensor_index
                if history.node not in self._walked:
                    self._walked.add(history.node)
                    self._met.setdefault(history.layer)
                    pending += [history.node, *reversed(history.node.operands)]

    def sources(self, node: Node) -> list[Node]:
        origins = [self.origins[x][0] for x in node.operands if x in self.origins]
        return [source for source in origins if source is not node]

    def _deepest_first(self) -> list[Layer]:
        """A layer's depth is the length of its longest path to an output."""
        node_depths: Counter[Node] = Counter()
        depths: Counter[Layer] = Counter()
        for node in reversed(self.nodes):
            depth = depths[node.outbound_layer] = max(node_depths[node], depths[node.outbound_layer])
            for source in self.sources(node):
                node_depths[source] = max(node_depths[source], depth + 1)
        return sorted(self._met, key=lambda layer: -depths[layer])

    def _check_names(self) -> None:
        for name, count in Counter(layer.name for layer in self.layers).items():
            if count > 1:
                raise ValueError(f'The name "{name}" is used {count} times in the model. Layer names must be unique.')

    def calls_of(self) -> dict[Layer, list[Node]]:
        """Each layer's calls in this model, in the order in which they were made."""
        return {layer: [node for node in layer._inbound_nodes if node in self._walked] for layer in self.layers}

    def with_layers(self, replace: Callable[[Layer], Layer]) -> Topology:
        """A copy that is only to be run, with other layers in the places of these."""
        other = copy.copy(self)
        other.layers = [*map(replace, self.layers)]
        other._stand_ins = {old: replace(self._stand_ins.get(old, old)) for old in self._met}
        return other

    def run(self, inputs: Iterable[Any]) -> dict[Any, Any]:
        """Makes each call again, from other inputs. Gives each tensor's counterpart."""
        values = dict(zip(nest.flatten(self.inputs), inputs, strict=True))
        for node in self.nodes:
            if not isinstance(node.outbound_layer, InputLayer):
                given, positional, arguments = nest.map_structure(
                    lambda x: values.get(x, x) if is_symbolic(x) else x,
                    (node.input_tensors, node.positional, node.arguments),
                )
                layer = self._stand_ins.get(node.outbound_layer, node.outbound_layer)
                results = nest.flatten(layer(given, *positional, **arguments))
                for old, new in zip(nest.flatten(node.output_tensors), results, strict=True):
                    if is_symbolic(old):
                        values.setdefault(old, new)
        return values
