"""Adding the nodes of a GraphDef to the default graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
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
    """Gives the tensors and operations that `return_elements` names. `op_dict` is obsolete.

    A key of `input_map` names a stored tensor, or with a leading "^" a stored node as a control input.
    """
    if not hasattr(graph_def, "node"):
        raise TypeError("graph_def must be a GraphDef proto.")
    if input_map is not None and not (isinstance(input_map, Mapping) and _are_names(input_map)):
        raise TypeError("input_map must be a dictionary mapping strings to Tensor objects.")
    wanted = None if return_elements is None else list(return_elements)
    if isinstance(return_elements, (str, bytes)) or not _are_names(wanted or []):
        raise TypeError("return_elements must be a list of strings.")

    graph = get_default_graph()
    graph._check_not_finalized()
    mapped = {as_text(key): value for key, value in (input_map or {}).items()}
    controls = {key[1:]: graph._as_operation(value)._node for key, value in mapped.items() if key.startswith("^")}
    producer_ops = b"" if producer_op_list is None else producer_op_list.SerializeToString()
    with name_scope("import" if name is None else name):
        with name_scope("_inputs" if graph.get_name_scope() else "inputs") if mapped else nullcontext():
            tensors = {key: convert_to_tensor(value) for key, value in mapped.items() if not key.startswith("^")}
        imported = _core.import_graph(graph._core, graph_def.SerializeToString(), tensors, controls, producer_ops)
    if imported.unused_keys:
        raise ValueError(
            f"Attempted to map inputs that were not found in graph_def: [{', '.join(imported.unused_keys)}]"
        )

    def element(name: str) -> Any:
        return graph.tensor_of(imported.output(name)) if ":" in name else graph.operation_of(imported.node(name))

    return None if wanted is None else [element(as_text(name)) for name in wanted]


def _are_names(names: Iterable[Any]) -> bool:
    return all(isinstance(name, (str, bytes)) for name in names)
