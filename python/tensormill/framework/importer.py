"""Adding the nodes of a GraphDef to the default graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tensormill import _core
from tensormill.compat import as_text
from tensormill.framework.exports import export
from tensormill.framework.graph import get_default_graph, name_scope
from tensormill.framework.tensor import convert_to_tensor


@export("import_graph_def", "graph_util.import_graph_def")
def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Gives the tensors and operations that `return_elements` names. The last two arguments are obsolete."""
    if not hasattr(graph_def, "node"):
        raise TypeError("graph_def must be a GraphDef proto.")
    graph = get_default_graph()
    with name_scope("import" if name is None else name):
        replacements = {as_text(key): convert_to_tensor(value) for key, value in (input_map or {}).items()}
        nodes = _core.import_graph(graph._core, graph_def.SerializeToString(), replacements)

    def element(wanted: str) -> Any:
        op_name, _, index = wanted.partition(":")
        if op_name not in nodes or (index and not (index.isdecimal() and int(index) < nodes[op_name].output_count)):
            raise ValueError(f"Requested return element {wanted!r} is not in the graph_def, or is inside a loop.")
        op = graph.operation_of(nodes[op_name])
        return replacements.get(wanted, op.outputs[int(index)]) if index else op

    return None if return_elements is None else [element(as_text(wanted)) for wanted in return_elements]
