"""The Graph, the default graph, and the scopes in which nodes are made.

The engine owns the nodes and each thread's scope, so nodes that C++ makes, such as gradients, are named, placed and
ordered as those that Python makes.
"""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tensormill import _core, protos
from tensormill.framework import defaults
from tensormill.framework.device import DeviceSpec, device_string, merge_devices
from tensormill.framework.elements import Operation, Tensor
from tensormill.framework.exports import export, export_proto
from tensormill.framework.graph_keys import GraphKeys

__all__ = ["Graph", "GraphKeys", "Operation", "control_dependencies", "get_default_graph", "name_scope"]

export_proto("AttrValue", "GraphDef", "NameAttrList", "NodeDef")

DeviceFunction = Callable[[Operation], DeviceSpec | str | None]

_OUTERMOST_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")
_NESTED_NAME = re.compile(r"[A-Za-z0-9_.\-/]*")


class _PythonScope(threading.local):
    """The part of a thread's scope that the engine's cannot hold."""

    device_functions: tuple[DeviceFunction, ...] = ()  # Innermost first.
    leader: _core.Node | None = None  # With which new nodes are colocated.
    gradient_names: Mapping[str, str] = {}  # By op type.
    container = ""


@contextmanager
def _changed(scope: Any, **fields: Any) -> Iterator[None]:
    saved = {field: getattr(scope, field) for field in fields}
    try:
        for field, value in fields.items():
            setattr(scope, field, value)
        yield
    finally:
        for field, value in saved.items():
            setattr(scope, field, value)


@export("Graph")
class Graph:
    """A dataflow graph, and named collections of anything that belongs with it."""

    def __init__(self) -> None:
        self.seed: int | None = None
        graph = weakref.proxy(self)  # The collector cannot see the engine's references.
        self._core = _core.Graph(lambda node: graph._apply_python_scope(node))
        self._operations: dict[int, Operation] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._py_funcs: list[Any] = []  # What its PyFunc nodes call.
        self._gradient_overrides: dict[int, Any] = {}  # By node: a rule, or the name of one.
        self._python_scope = _PythonScope()

    def as_default(self) -> AbstractContextManager[Graph]:
        return defaults.graphs.pushed(self)

    def finalize(self) -> None:
        """Makes the graph read-only."""
        self._core.finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._core.finalized = False

    @property
    def finalized(self) -> bool:
        return self._core.finalized

    @property
    def version(self) -> int:
        """A number that grows with each node."""
        return self._core.size

    def as_graph_def(self, *, add_shapes: bool = False) -> Any:
        """A GraphDef message. `add_shapes` gives each node the attribute "_output_shapes"."""
        return protos.GraphDef.FromString(_core.serialize_graph(self._core, add_shapes))

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    # Nodes.

    def add_operation(
        self, op_type: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None = None
    ) -> Operation:
        """Adds a node in the current scope. `raw_ops` is the convenient way, which converts inputs and attributes."""
        return self.operation_of(self._core.create_node(op_type, inputs, attrs, name or ""))

    def operation_of(self, node: _core.Node) -> Operation:
        """The Operation for a node that the engine gave."""
        return self._operations.get(node.id) or self._operations.setdefault(node.id, Operation(self, node))

    def tensor_of(self, output: _core.Output) -> Tensor:
        """The Tensor for an output that the engine gave."""
        return self.operation_of(output._node).outputs[output.value_index]

    def get_operations(self) -> list[Operation]:
        return [self.operation_of(self._core.node(index)) for index in range(self._core.size)]

    def get_operation_by_name(self, name: str) -> Operation:
        if not isinstance(name, str):
            raise TypeError(f"Operation names are strings, not {type(name).__name__}.")
        if ":" in name:
            raise ValueError(f"Name {name!r} appears to refer to a Tensor, not an Operation.")
        node = self._core.find(name)
        if node is None:
            raise KeyError(f"The name {name!r} refers to an Operation not in the graph.")
        return self.operation_of(node)

    def get_tensor_by_name(self, name: str) -> Tensor:
        if not isinstance(name, str):
            raise TypeError(f"Tensor names are strings, not {type(name).__name__}.")
        op_name, _, index = name.partition(":")
        if not index.isdecimal():
            raise ValueError(f'The name {name!r} is no Tensor name, which has the form "<op_name>:<output_index>".')
        node = self._core.find(op_name)
        if node is None or int(index) >= node.output_count:
            reason = "does not exist in the graph" if node is None else f"only has {node.output_count} outputs"
            raise KeyError(f"The name {name!r} refers to a Tensor which does not exist: {op_name!r} {reason}.")
        return self.operation_of(node).outputs[int(index)]

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """The Tensor or Operation that `obj` is, names or stands for."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, (str, bytes)):
            name = obj if isinstance(obj, str) else obj.decode()
            is_tensor = allow_tensor and (":" in name or not allow_operation)
            return self.get_tensor_by_name(name) if is_tensor else self.get_operation_by_name(name)
        if (allow_tensor and isinstance(obj, Tensor)) or (allow_operation and isinstance(obj, Operation)):
            if obj.graph is not self:
                raise ValueError(f"{obj!r} is not an element of this graph.")
            return obj
        wanted = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
        raise TypeError(f"Can not convert a {type(obj).__name__} into a {wanted}.")

    def _as_operation(self, obj: Any) -> Operation:
        element = self.as_graph_element(getattr(obj, "op", obj))
        return element.op if isinstance(element, Tensor) else element

    # Collections.

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection; with `scope`, only the items whose names start with that regular expression."""
        items = self._collections.get(name, [])
        return [item for item in items if scope is None or (hasattr(item, "name") and re.match(scope, item.name))]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Iterable[Any], value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)

    # Scopes.

    def get_name_scope(self) -> str:
        return self._core.scope.prefix.removesuffix("/")

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        return self._core.unique_name(self._core.scope.prefix + name, mark_as_used)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Nests names under `name`, made unique. A name that ends in "/" is re-entered, and None is the root."""
        if name and not (_NESTED_NAME if self._core.scope.prefix else _OUTERMOST_NAME).fullmatch(name):
            raise ValueError(f"{name!r} is not a valid scope name")
        prefix = self._core.nested_prefix(name) if name else ""
        with _changed(self._core.scope, prefix=prefix):
            yield prefix

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """Makes new nodes wait for these. None leaves every dependency, branch and loop."""
        scope = self._core.scope
        if control_inputs is None:
            return _changed(scope, control_inputs=[], context=None)
        nodes = [*scope.control_inputs, *(self._as_operation(item)._node for item in control_inputs)]
        return _changed(scope, control_inputs=list({node.id: node for node in nodes}.values()))

    def device(self, device_name_or_function: DeviceSpec | DeviceFunction | str | None) -> AbstractContextManager[None]:
        """Places new nodes. Inner scopes override outer ones part by part, and None leaves them all."""
        outer, functions = self._core.scope.device, self._python_scope.device_functions
        leader = self._python_scope.leader
        if device_name_or_function is None:
            return self._placed("", ())
        if not callable(device_name_or_function):
            return self._placed(merge_devices(outer, device_string(device_name_or_function)), functions, leader)
        # A function sees only the scopes inside it; those outside fill in what it leaves open.
        functions = device_name_or_function, lambda op: merge_devices(outer, op.device), *functions
        return self._placed("", functions, leader)

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        """Places new nodes on the device of `op`, whatever device scopes are open."""
        if op is None and not ignore_existing:
            raise ValueError("Trying to reset colocation (op is None) but ignore_existing is not True")
        leader = None if op is None else self._as_operation(op)._node
        return self._placed("" if leader is None else leader.device, (), leader)

    @contextmanager
    def _placed(
        self, device: str, functions: tuple[DeviceFunction, ...], leader: _core.Node | None = None
    ) -> Iterator[None]:
        with (
            _changed(self._core.scope, device=device),
            _changed(self._python_scope, device_functions=functions, leader=leader),
        ):
            yield

    def container(self, container_name: str) -> AbstractContextManager[None]:
        """Gives new variables this `container` attribute."""
        return _changed(self._python_scope, container=container_name)

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """Gives new nodes of each type the gradient that is registered under another name."""
        if not all(isinstance(name, str) for pair in dict(op_type_map).items() for name in pair):
            raise TypeError("op_type_map must be a dictionary mapping strings to strings")
        return _changed(self._python_scope, gradient_names={**self._python_scope.gradient_names, **op_type_map})

    def _apply_python_scope(self, node: _core.Node) -> None:
        if (names := self._python_scope.gradient_names) and node.type in names:
            self._gradient_overrides[node.id] = names[node.type]
        if (leader := self._python_scope.leader) is not None:
            node.note_colocation(leader)
        for function in self._python_scope.device_functions:
            node.device = device_string(function(self.operation_of(node)))


_global_graph = Graph()


@export("get_default_graph")
def get_default_graph() -> Graph:
    stack = defaults.graphs.items
    return stack[-1] if stack else _global_graph


@export("reset_default_graph")
def reset_default_graph() -> None:
    global _global_graph
    if defaults.graphs.items:
        raise AssertionError("Do not use tf.reset_default_graph() to clear nested graphs. Leave the nesting first.")
    _global_graph = Graph()


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor, operation or variable among `values`, or else the default graph."""
    for value in values:
        graph = getattr(value, "graph", None)
        if isinstance(graph, Graph):
            return graph
    return get_default_graph()


@export("name_scope")
@contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    """Opens a name scope in the graph of `values`, which is the default graph meanwhile."""
    if default_name is not None and not isinstance(default_name, str):
        raise TypeError(f"`default_name` must be a string, not {type(default_name).__name__}")
    if name is None and default_name is None and values is not None:
        raise ValueError("At least one of name and default_name must be provided.")
    graph = graph_of(() if values is None else values)
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


@export("op_scope")
def op_scope(values: Iterable[Any], name: str | None, default_name: str | None = None) -> AbstractContextManager[str]:
    return name_scope(name, default_name, values)


@export("control_dependencies")
def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    return get_default_graph().control_dependencies(control_inputs)


@export("init_scope")
def init_scope() -> AbstractContextManager[None]:
    """Lifts new nodes out of every control dependency, branch and loop."""
    return control_dependencies(None)


@export("device")
def device(device_name_or_function: DeviceSpec | DeviceFunction | str | None) -> AbstractContextManager[None]:
    return get_default_graph().device(device_name_or_function)


@export("container")
def container(container_name: str) -> AbstractContextManager[None]:
    return get_default_graph().container(container_name)


@export("colocate_with")
def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    return graph_of([op]).colocate_with(op, ignore_existing)


@export("add_to_collection")
def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


@export("add_to_collections")
def add_to_collections(names: str | Iterable[Any], value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


@export("get_collection")
def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


@export("get_collection_ref")
def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)
