"""The objects that a `tf.train.Checkpoint` reaches, and the keys that their variables are saved under."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill import protos
from tensormill.ops.variables import Variable
from tensormill.training.optimizer import Optimizer

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"

_VALUE = "VARIABLE_VALUE"


class Trackable:
    """An object whose public attributes are saved with it."""


def _lists_parts(owner: Any) -> bool:
    """Layers and Keras's optimizers do."""
    return hasattr(type(owner), "_checkpoint_parts")


def _has_slots(owner: Any) -> bool:
    return hasattr(type(owner), "get_slot_names")


def _slot(optimizer: Any, primary: Any, name: str) -> Variable | None:
    try:
        return optimizer.get_slot(primary, name) if isinstance(primary, Variable) else None
    except KeyError:  # From an optimizer of Keras.
        return None


def _named_parts(owner: Any) -> Mapping[Any, Any]:
    if isinstance(owner, Trackable):
        return {name: value for name, value in vars(owner).items() if not name.startswith("_")}
    if isinstance(owner, Optimizer):
        own = set(owner.variables())
        return dict(sorted((name, var) for (name, _), var in owner._non_slots.items() if var in own))
    if _lists_parts(owner):
        return owner._checkpoint_parts()
    if isinstance(owner, (list, tuple)):
        return dict(enumerate(owner))
    return dict(sorted(owner.items(), key=lambda item: str(item[0]))) if isinstance(owner, Mapping) else {}


def is_trackable(value: Any) -> bool:
    if isinstance(value, (list, tuple, Mapping)):
        return any(map(is_trackable, _named_parts(value).values()))
    return isinstance(value, (Trackable, Variable, Optimizer)) or _lists_parts(value)


def _children(owner: Any) -> dict[str, Any]:
    return {str(name): part for name, part in _named_parts(owner).items() if is_trackable(part)}


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


class ObjectGraph:
    """Each object is named by the shortest path to it from the root. A slot is named by its variable and optimizer."""

    def __init__(self, root: Any) -> None:
        self.message = protos.TrackableObjectGraph()
        self.variables: dict[str, Variable] = {}  # By key.
        self._objects: list[tuple[Any, str]] = []
        self._numbers: dict[int, int] = {}
        self._number(root, "")
        for number, (owner, path) in enumerate(self._objects):  # It grows meanwhile.
            for name, child in _children(owner).items():
                child_number = self._number(child, f"{path}/{_escaped(name)}".lstrip("/"))
                self.message.nodes[number].children.add(node_id=child_number, local_name=name)
        reached = list(enumerate(self._objects))
        for number, (owner, path) in reached:
            if _has_slots(owner):
                self._add_slots(owner, path, self.message.nodes[number], reached)

    def _number(self, value: Any, path: str) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._objects)
            self._objects.append((value, path))
            node = self.message.nodes.add()
            if isinstance(value, Variable):
                key = f"{path}/.ATTRIBUTES/{_VALUE}"
                node.attributes.add(name=_VALUE, full_name=value.op.name, checkpoint_key=key)
                self.variables[key] = value
        return self._numbers[id(value)]

    def _add_slots(self, optimizer: Any, path: str, node: Any, reached: list[Any]) -> None:
        for name in optimizer.get_slot_names():
            for number, (primary, primary_path) in reached:
                if (slot := _slot(optimizer, primary, name)) is not None:
                    slot_number = self._number(slot, f"{primary_path}/.OPTIMIZER_SLOT/{path}/{_escaped(name)}")
                    node.slot_variables.add(
                        original_variable_node_id=number, slot_name=name, slot_variable_node_id=slot_number
                    )


def value_keys(node: Any) -> list[str]:
    return [attribute.checkpoint_key for attribute in node.attributes if attribute.name == _VALUE]


def match(root: Any, saved: Any) -> dict[Variable, str]:
    """Walks the objects and a saved graph side by side, and gives the key for each variable that is in both."""
    nodes = saved.nodes
    references = [child.node_id for node in nodes for child in node.children]
    references += [slot.slot_variable_node_id for node in nodes for slot in node.slot_variables]
    if not all(0 <= number < len(nodes) for number in [0, *references]):
        raise ValueError("The checkpoint's object graph refers to objects that it does not have")
    found: dict[int, Any] = {0: root}
    pending = [0]
    for number in pending:
        children = _children(found[number])
        for child in nodes[number].children:
            if child.local_name in children and child.node_id not in found:
                found[child.node_id] = children[child.local_name]
                pending.append(child.node_id)
    for number in pending:
        for slot in nodes[number].slot_variables if _has_slots(found[number]) else ():
            primary = found.get(slot.original_variable_node_id)
            found.setdefault(slot.slot_variable_node_id, _slot(found[number], primary, slot.slot_name))
    return {var: key for number, var in found.items() if isinstance(var, Variable) for key in value_keys(nodes[number])}
