"""`tf.graph_util`: functions from a GraphDef to another, which leave their argument as it is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tensormill import _core, errors, protos
from tensormill.client.session import Session
from tensormill.compat import as_text
from tensormill.framework import dtypes
from tensormill.framework.elements import Operation
from tensormill.framework.graph import Graph
from tensormill.framework.tensor_shape import TensorShape

_VARIABLE_OPS = {
    *("Assign", "AssignAdd", "AssignSub", "Queue", "ScatterAdd", "ScatterSub", "ScatterUpdate"),
    *("TruncatedNormal", "Variable", "VariableV2"),
}


def _serialized(graph_def: Any) -> bytes:
    if not hasattr(graph_def, "node"):
        raise TypeError("graph_def must be a GraphDef proto.")
    return graph_def.SerializeToString()


def _names(names: Iterable[str]) -> list[str]:
    if isinstance(names, (str, bytes)):
        raise TypeError(f"Expected a list of node names, not the string {names!r}")
    return [as_text(name) for name in names]


def extract_sub_graph(graph_def: Any, dest_nodes: Iterable[str]) -> Any:
    """The named nodes, with the nodes and functions that they need."""
    try:
        return protos.GraphDef.FromString(_core.extract_sub_graph(_serialized(graph_def), _names(dest_nodes)))
    except errors.NotFoundError as error:
        raise AssertionError(error.message) from None


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: Any,
    output_node_names: Iterable[str],
    variable_names_whitelist: Iterable[str] | None = None,
    variable_names_blacklist: Iterable[str] | None = None,
) -> Any:
    """The sub-graph of the outputs, with each variable replaced by its value in the session."""
    only = None if variable_names_whitelist is None else set(_names(variable_names_whitelist))
    excepted = set(_names(variable_names_blacklist or ()))
    try:
        frozen = _core.convert_variables_to_constants(
            sess._core, sess.graph._core, _serialized(input_graph_def), _names(output_node_names), only, excepted
        )
    except errors.NotFoundError as error:
        raise AssertionError(error.message) from None
    return protos.GraphDef.FromString(frozen)


def remove_training_nodes(input_graph: Any, protected_nodes: Iterable[str] | None = None) -> Any:
    """Leaves out CheckNumerics, and each Identity that neither orders nor places other nodes."""
    graph_def = protos.GraphDef.FromString(_serialized(input_graph))
    protected = set(_names(protected_nodes or ()))
    checks = {node.name for node in graph_def.node if node.op == "CheckNumerics"} - protected
    for node in graph_def.node:
        node.input[:] = [name for name in node.input if not (name[:1] == "^" and name[1:] in checks)]
        protected.update(name[1:] for name in node.input if name[:1] == "^")
        if "_class" in node.attr:
            protected.update(as_text(entry).removeprefix("loc:@") for entry in node.attr["_class"].list.s)
    sources = {
        node.name: node.input[0]
        for node in graph_def.node
        if node.op in ("CheckNumerics", "Identity") and len(node.input) == 1 and node.name not in protected
    }

    def source_of(name: str) -> str:
        for _ in range(len(sources) + 1):
            if name.removesuffix(":0") not in sources:
                return name
            name = sources[name.removesuffix(":0")]
        raise ValueError(f"The graph has a cycle through {name!r}")

    kept = [node for node in graph_def.node if node.name not in sources]
    for node in kept:
        node.input[:] = [source_of(name) for name in node.input]
    result = protos.GraphDef(node=kept, versions=graph_def.versions)
    result.library.CopyFrom(graph_def.library)
    return result


def must_run_on_cpu(node: Any, pin_variables_on_cpu: bool = False) -> bool:
    """Whether TensorFlow 1's placement helpers keep this Operation or NodeDef off a GPU."""
    node = node.node_def if isinstance(node, Operation) else node
    if node.op == "Const":
        return node.attr["dtype"].type in (dtypes.string.as_datatype_enum, dtypes.int32.as_datatype_enum)
    if node.op in ("DynamicStitch", "ParallelDynamicStitch"):
        return node.attr["T"].type == dtypes.int32.as_datatype_enum
    if node.op == "Cast":
        return node.attr["SrcT"].type == dtypes.int32.as_datatype_enum
    return pin_variables_on_cpu and node.op in _VARIABLE_OPS


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> TensorShape:
    return graph.get_tensor_by_name(input_name if ":" in input_name else f"{input_name}:0").shape
