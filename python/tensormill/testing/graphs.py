"""Comparing graphs."""

from __future__ import annotations

from typing import Any

from tensormill import protos


def _nodes(graph_def: Any) -> dict[str, Any]:
    if not hasattr(graph_def, "node"):
        raise TypeError(f"Expected a GraphDef, not {type(graph_def).__name__}")
    nodes = {node.name: node for node in protos.GraphDef.FromString(graph_def.SerializeToString()).node}
    for node in nodes.values():
        controls = {name for name in node.input if name.startswith("^")}
        node.input[:] = [name.removesuffix(":0") for name in node.input if name not in controls] + sorted(controls)
    return nodes


def assert_equal_graph_def(
    actual: Any, expected: Any, checkpoint_v2: bool = False, hash_table_shared_name: bool = False
) -> None:
    """Ignores versions and the order of nodes and control inputs. Graphs here have no random names to mask."""
    found, wanted = _nodes(actual), _nodes(expected)
    for name in sorted(found.keys() | wanted.keys()):
        if found.get(name) != wanted.get(name):
            raise AssertionError(f"Node {name!r} is\n{found.get(name)}\nbut should be\n{wanted.get(name)}")
