"""The record of each call of a layer, which is what a functional model walks."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tensormill.framework import nest
from tensormill.framework.graph import Operation
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor
from tensormill.ops.sources import identity

if TYPE_CHECKING:
    from tensormill.keras.layer import Layer


class History(NamedTuple):
    """Where a tensor came from. It is the tensor's attribute `_keras_history`."""

    layer: Layer
    node_index: int
    tensor_index: int

    @property
    def node(self) -> Node:
        return self.layer._inbound_nodes[self.node_index]


def history_of(value: Any) -> History | None:
    return getattr(value, "_keras_history", None)


def mask_of(value: Any) -> Any:
    return getattr(value, "_keras_mask", None)


def with_masks(tensors: Any, masks: Any) -> list[Any]:
    """The tensors as a flat list, with a copy in place of each that has another mask than the given one."""
    flat = nest.flatten(tensors)
    for index, (x, mask) in enumerate(zip(flat, [] if masks is None else nest.flatten(masks), strict=False)):
        if mask is not mask_of(x):
            flat[index] = identity(x)
            flat[index]._keras_mask = mask
    return flat


def is_symbolic(value: Any) -> bool:
    return isinstance(value, (Tensor, SparseTensor))


def scope_safe(name: str) -> str:
    """A layer may have any name, but a node may not."""
    return re.sub(r"[^\w.\-/]|^[_\-/]", ".", name, flags=re.ASCII)


def shapes_of(tensors: Any) -> Any:
    """Each tensor's shape as a tuple, or None if its rank is not known."""

    def shape_of(x: Any) -> Any:
        return tuple(x.shape.as_list()) if is_symbolic(x) and x.shape.rank is not None else None

    return nest.map_structure(shape_of, tensors)


@dataclass(eq=False)
class Node:
    """One call. Its `effects` are the losses, updates and metrics that it added, in its own layer or in inner ones."""

    outbound_layer: Layer
    input_tensors: Any
    positional: tuple[Any, ...] = ()
    arguments: dict[str, Any] = field(default_factory=dict)
    output_tensors: Any = None
    effects: set[Any] = field(default_factory=set)
    training: Any = None  # What the layers that it calls inherit.

    @property
    def operands(self) -> list[Any]:
        """The tensors among its inputs and its other arguments."""
        return [x for x in nest.flatten([self.input_tensors, self.positional, self.arguments]) if is_symbolic(x)]

    @property
    def inbound_layers(self) -> Any:
        layers = [each.layer for each in map(history_of, self.operands) if each and each.node is not self]
        return layers[0] if len(layers) == 1 and not nest.is_nested(self.input_tensors) else layers

    @property
    def input_shapes(self) -> Any:
        return shapes_of(self.input_tensors)

    @property
    def output_shapes(self) -> Any:
        return shapes_of(self.output_tensors)

    def record(self, outputs: Any) -> None:
        """Makes this call the origin of `outputs`."""
        layer, self.output_tensors = self.outbound_layer, outputs
        for source in dict.fromkeys(each.layer for each in map(history_of, self.operands) if each):
            source._outbound_nodes.append(self)
        for index, output in enumerate(nest.flatten(outputs)):
            if is_symbolic(output):
                output._keras_history = History(layer, len(layer._inbound_nodes), index)
        layer._inbound_nodes.append(self)


class Called:
    """The part of a layer that tells of its calls."""

    name: Any
    _inbound_nodes: list[Node]
    _outbound_nodes: list[Node]  # Those of other layers, on its outputs.
    _defining_call: int | None = None  # A model has one. A layer answers for its first call.

    inbound_nodes = property(lambda self: self._inbound_nodes)
    outbound_nodes = property(lambda self: self._outbound_nodes)

    def _node_at(self, index: int) -> Node:
        if not self._inbound_nodes:
            raise AttributeError(f"Layer {self.name} has never been called, and so has no inputs or outputs.")
        if index >= len(self._inbound_nodes):
            raise ValueError(f"Layer {self.name} has only {len(self._inbound_nodes)} inbound nodes, not {index + 1}.")
        return self._inbound_nodes[index]

    def get_input_at(self, node_index: int) -> Any:
        return _unwrapped(self._node_at(node_index).input_tensors)

    def get_output_at(self, node_index: int) -> Any:
        return _unwrapped(self._node_at(node_index).output_tensors)

    def get_input_shape_at(self, node_index: int) -> Any:
        return shapes_of(self.get_input_at(node_index))

    def get_output_shape_at(self, node_index: int) -> Any:
        return shapes_of(self.get_output_at(node_index))

    def get_input_mask_at(self, node_index: int) -> Any:
        return nest.map_structure(mask_of, self.get_input_at(node_index))

    def get_output_mask_at(self, node_index: int) -> Any:
        return nest.map_structure(mask_of, self.get_output_at(node_index))

    def _only_shape(self, shape_at: Callable[[int], Any]) -> Any:
        first = shape_at(self._defining_call or 0)
        others = range(1, len(self._inbound_nodes)) if self._defining_call is None else ()
        if any(shape_at(index) != first for index in others):
            raise AttributeError(f"Layer {self.name} was called on several shapes. Use `{shape_at.__name__}`.")
        return first

    input = property(lambda self: self.get_input_at(self._defining_call or 0))
    output = property(lambda self: self.get_output_at(self._defining_call or 0))
    input_mask = property(lambda self: self.get_input_mask_at(self._defining_call or 0))
    output_mask = property(lambda self: self.get_output_mask_at(self._defining_call or 0))
    input_shape = property(lambda self: self._only_shape(self.get_input_shape_at))
    output_shape = property(lambda self: self._only_shape(self.get_output_shape_at))


def _unwrapped(tensors: Any) -> Any:
    return tensors[0] if isinstance(tensors, list) and len(tensors) == 1 else tensors


class _OpenCalls(threading.local):
    stack: tuple[Node, ...] = ()  # Outermost first.


_open = _OpenCalls()


def open_calls() -> tuple[Node, ...]:
    return _open.stack


@contextmanager
def within(calls: tuple[Node, ...]) -> Iterator[None]:
    outer, _open.stack = _open.stack, calls
    try:
        yield
    finally:
        _open.stack = outer


def dependent_on(sources: Iterable[Any], items: Iterable[Any]) -> list[Any]:
    """The tensors and operations among `items` that are computed from any of `sources`."""
    reached: set[Operation] = set()
    sources = [part for x in sources for part in (x.parts if isinstance(x, SparseTensor) else [x])]
    pending = [op for x in sources if isinstance(x, Tensor) for op in (x.op, *x.consumers())]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += [consumer for output in op.outputs for consumer in output.consumers()]

    def is_reached(op: Operation) -> bool:
        return op in reached or any(map(is_reached, op.control_inputs))

    return [item for item in items if is_reached(getattr(item, "op", item))]
