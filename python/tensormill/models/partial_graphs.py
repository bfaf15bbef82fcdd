"""Changing a GraphDef so that a MetaGraph holds only a part of its graph, and importing such a part."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable
from typing import Any

from tensormill.compat import as_text
from tensormill.framework.scoped_names import is_in_scope, without_scope
from tensormill.framework.tensor import convert_to_tensor

_UNBOUND = "$unbound_inputs_"  # Before the name of an input from outside the exported scope.
_COLOCATED = "loc:@"


def _remove_nodes(graph_def: Any, is_removed: Callable[[str], bool]) -> None:
    for index in reversed(range(len(graph_def.node))):
        if is_removed(graph_def.node[index].name):
            del graph_def.node[index]


def cut_to_scope(graph_def: Any, scope: str) -> list[bytes]:
    """Keeps the nodes of a name scope, which their names lose. Gives the inputs that came from outside it."""
    unbound: dict[bytes, None] = {}

    def renamed(name: str) -> str:
        mark, name = ("^", name[1:]) if name.startswith("^") else ("", name)
        if is_in_scope(name, scope):
            return mark + without_scope(name, scope)
        unbound[(mark + _UNBOUND + name).encode()] = None
        return mark + _UNBOUND + name

    _remove_nodes(graph_def, lambda name: not is_in_scope(name, scope))
    for node in graph_def.node:
        node.name = without_scope(node.name, scope)
        node.input[:] = map(renamed, list(node.input))
        if "_class" in node.attr:
            names = [as_text(entry).removeprefix(_COLOCATED) for entry in node.attr["_class"].list.s]
            inside = (_COLOCATED + without_scope(name, scope) for name in names if is_in_scope(name, scope))
            node.attr["_class"].list.s[:] = [entry.encode() for entry in inside]
    return list(unbound)


def bind_inputs(graph_def: Any, unbound: Iterable[bytes], input_map: dict[str, Any]) -> None:
    """Gives each input that `cut_to_scope` left unbound a node to come from, which `input_map` then replaces."""
    names = list(dict.fromkeys(map(as_text, unbound)))
    if lacking := [name for name in names if not {name, f"{name}:0"} & input_map.keys()]:
        raise ValueError(f"Graph contains unbound inputs: {', '.join(lacking)}. Give them in `input_map`.")
    sources = {}
    for place, name in enumerate(names):
        value = input_map.pop(name if name in input_map else f"{name}:0")
        node = graph_def.node.add(name=f"unbound_inputs/input_{place}", op="NoOp")
        if name.startswith("^"):
            sources[name] = f"^{node.name}"
        else:
            sources[name], value = node.name, convert_to_tensor(value)
            node.op = "Placeholder"
            node.attr["dtype"].type = value.dtype.base_dtype.as_datatype_enum
        input_map[sources[name]] = value
    for node in graph_def.node:
        node.input[:] = [sources.get(name, name) for name in node.input]


def remove_other_savers(graph_def: Any, saver_def: Any) -> None:
    scopes = {posixpath.dirname(node.name) for node in graph_def.node if node.op == "SaveV2"}
    others = scopes - {"", posixpath.dirname(saver_def.restore_op_name) if saver_def else ""}
    _remove_nodes(graph_def, lambda name: any(is_in_scope(name, scope) for scope in others))
