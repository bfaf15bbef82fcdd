"""What `tensormill inspect` finds out, as plain data: its JSON. Nothing is imported into a graph or run."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tensormill import _core, errors, protos
from tensormill.commands.sources import Kind, Source
from tensormill.commands.stored import VARIABLE_OPS, evident_outputs, graph_def_of
from tensormill.framework.dtypes import as_dtype
from tensormill.training.checkpoint_management import checkpoint_exists

Report = dict[str, Any]
Shape = Sequence[int | None] | None

_UNSIZED = "string", "variant", "resource"
_FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS = 22  # Before it, an empty shape meant any.


def _typed(dtype: int | None, shape: Shape) -> Report:
    try:
        return {"dtype": as_dtype(dtype).base_dtype.name, "shape": shape}
    except TypeError:
        return {"dtype": "unknown", "shape": shape}


def _variables(entries: Iterable[tuple[str, int | None, Shape]]) -> Report:
    """A variable's bytes are None where its dtype and shape do not tell them."""
    variables = []
    for name, dtype, shape in entries:
        variable = {"name": name, **_typed(dtype, shape), "bytes": None}
        if shape is not None and None not in shape and variable["dtype"] not in (*_UNSIZED, "unknown"):
            variable["bytes"] = math.prod(extent or 0 for extent in shape) * as_dtype(dtype).size
        variables.append(variable)
    return {"variables": variables, "variable_bytes": sum(variable["bytes"] or 0 for variable in variables)}


def _saved_variables(prefix: str) -> Report:
    reader = _core.CheckpointReader(prefix)
    reader.check_sizes()

    def dtype_of(name: str) -> int | None:
        try:
            return reader.dtype(name)
        except (errors.InvalidArgumentError, errors.UnimplementedError):
            return None

    return _variables((name, dtype_of(name), reader.dims(name)) for name in reader.names())


def _declared(node: Any, producer: int) -> tuple[int | None, Shape]:
    """The dtype and shape of a placeholder or a variable."""
    dtype = node.attr["dtype"].type if "dtype" in node.attr else None
    if "shape" not in node.attr or (shape := node.attr["shape"].shape).unknown_rank:
        return dtype, None
    if not shape.dim and node.op == "Placeholder" and producer < _FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS:
        return dtype, None
    return dtype, [None if dim.size < 0 else dim.size for dim in shape.dim]


def _signatures(meta_graph: _core.MetaGraph, has_missing_ops: bool) -> Report:
    def described(infos: dict[str, _core.TensorInfo]) -> Report:
        return {name: {"tensor": info.name, **_typed(info.dtype, info.shape)} for name, info in infos.items()}

    loading = [op for op in (meta_graph.init_op, meta_graph.saver and meta_graph.saver.restore_op) if op]
    signatures = {}
    for name, signature in meta_graph.signatures.items():
        inputs, outputs = described(signature.inputs), described(signature.outputs)
        feeds, fetches = ([each["tensor"] for each in side.values()] for side in (inputs, outputs))
        missing = _core.missing_ops_for_step(meta_graph, feeds, fetches + loading) if has_missing_ops else []
        signatures[name] = {
            "method": signature.method_name,
            "inputs": inputs,
            "outputs": outputs,
            "missing_ops": missing,
        }
    return signatures


def _graph(meta_graph: _core.MetaGraph) -> Report:
    graph_def = graph_def_of(meta_graph)
    producer = graph_def.versions.producer or graph_def.version
    functions = {function.signature.name: function.node_def for function in graph_def.library.function}
    ops = Counter(node.op for nodes in (graph_def.node, *functions.values()) for node in nodes)
    missing = meta_graph.missing_ops()
    placeholders = (node for node in graph_def.node if node.op in ("Placeholder", "PlaceholderV2"))
    return {
        "tags": sorted(meta_graph.tags),
        "written_by": meta_graph.tensorflow_version or None,
        "graph_version": producer,
        "nodes": ops.total(),
        "functions": len(functions),
        "signatures": _signatures(meta_graph, bool(missing)),
        "placeholders": {node.name: _typed(*_declared(node, producer)) for node in placeholders},
        "outputs": evident_outputs(graph_def),
        "assets": meta_graph.asset_names,
        **_variables((node.name, *_declared(node, producer)) for node in graph_def.node if node.op in VARIABLE_OPS),
        "ops": dict(sorted(ops.items(), key=lambda entry: (-entry[1], entry[0]))),
        "missing_ops": missing,
    }


def _saved_model(folder: str) -> Report:
    graphs = [_graph(meta_graph) for meta_graph in _core.read_meta_graphs(folder)]
    prefix = os.path.join(folder, "variables", "variables")
    return {"meta_graphs": graphs, "checkpoint": _saved_variables(prefix) if checkpoint_exists(prefix) else None}


def _features(record: bytes) -> Report | None:
    """Those of a tf.train.Example, if that is what the record is."""
    from google.protobuf.message import DecodeError

    try:
        features = protos.Example.FromString(record).features.feature
    except DecodeError:
        return None
    kinds = {name: features[name].WhichOneof("kind") for name in sorted(features)}
    return {
        name: {"type": kind.removesuffix("_list"), "values": len(getattr(features[name], kind).value)}
        for name, kind in kinds.items()
        if kind
    } or None


def _records(source: Source) -> Report:
    """Reads every record, and so checks every checksum."""
    report: Report = {"compression": source.compression.lower() or None, "records": 0, "bytes": 0, "features": None}
    for record in iter(_core.RecordReader(source.path, source.compression).next, None):
        if not report["records"]:
            report["features"] = _features(record)
        report["records"] += 1
        report["bytes"] += len(record)
    return report


def report_on(source: Source) -> Report:
    if source.kind is Kind.GRAPH:
        meta_graph, is_bare = _core.read_graph_file(source.path)
        return {"kind": "GraphDef" if is_bare else "MetaGraph", "path": source.path, **_graph(meta_graph)}
    head = {"kind": source.kind.value, "path": source.path}
    if source.kind is Kind.RECORDS:
        return head | _records(source)
    return head | (_saved_model(source.path) if source.kind is Kind.SAVED_MODEL else _saved_variables(source.path))
