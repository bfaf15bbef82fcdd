"""Exporting a graph with its collections as a MetaGraphDef, and importing one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from tensormill import _core, errors, protos, raw_ops
from tensormill.compat import as_text
from tensormill.files.paths import Path
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph
from tensormill.framework.scoped_names import is_in_scope, without_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.models.collection_defs import UNBOUND_INPUTS, export_collections, import_collections
from tensormill.models.partial_graphs import bind_inputs, cut_to_scope, remove_other_savers
from tensormill.ops.variables import Variable
from tensormill.platform import logs
from tensormill.training.graph_io import write_graph
from tensormill.training.saver import Saver

# A graph never loses a node, so one that an import left behind when it failed keeps its name.
_abandoned_names: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()


def export_meta_graph(
    filename: Path | None = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """A MetaGraphDef, which also replaces `filename` atomically. No file of debug information is written."""
    graph = graph or get_default_graph()
    source: Any = graph._core if graph_def is None else graph_def.SerializeToString()
    unbound: list[bytes] = []
    if export_scope or clear_extraneous_savers:
        # While a loop is still one node, it is kept or cut whole.
        part = graph.as_graph_def(add_shapes=True) if graph_def is None else protos.GraphDef.FromString(source)
        if clear_extraneous_savers:
            remove_other_savers(part, saver_def)
        if export_scope:
            unbound = cut_to_scope(part, export_scope)
        source = part.SerializeToString()
    message = protos.MetaGraphDef.FromString(_core.export_meta_graph(source, clear_devices, strip_default_attrs))
    if meta_info_def is not None:
        message.meta_info_def.MergeFromString(meta_info_def.SerializeToString())
    keys = graph.get_all_collection_keys() if collection_list is None else list(collection_list)
    for key in GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT:
        if collection_list is not None and key not in keys:
            message.collection_def.pop(key, None)
    export_collections(graph, keys, export_scope, message)
    if saver_def is not None:
        message.saver_def.MergeFromString(saver_def.SerializeToString())
        if export_scope and is_in_scope(saver_def.restore_op_name, export_scope):
            message.saver_def.CopyFrom(Saver(saver_def=saver_def).to_proto(export_scope))
        elif export_scope:
            message.ClearField("saver_def")
    if clear_extraneous_savers and GraphKeys.SAVERS in message.collection_def:
        own = [message.saver_def.SerializeToString()] if message.HasField("saver_def") else []
        message.collection_def[GraphKeys.SAVERS].bytes_list.value[:] = own
    if unbound:
        message.collection_def[UNBOUND_INPUTS].bytes_list.value[:] = unbound
    if filename:
        write_graph(message, "", filename, as_text=as_text)
    return message


@contextmanager
def _naming(source: str) -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        yield
    except errors.OpError as error:
        raise type(error)(None, None, f"{error.message}\n  while loading {source}") from None
    except (DecodeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{error}\n  while loading {source}") from error


def _import_nodes(stored: _core.MetaGraph, message: Any, input_map: Mapping[str, Any], clear_devices: bool) -> None:
    graph = get_default_graph()
    given = {as_text(key): value for key, value in input_map.items()}
    if UNBOUND_INPUTS in message.collection_def:
        bound = protos.MetaGraphDef(graph_def=message.graph_def, meta_info_def=message.meta_info_def)
        bind_inputs(bound.graph_def, message.collection_def[UNBOUND_INPUTS].bytes_list.value, given)
        stored = _core.MetaGraph.parse(bound.SerializeToString())
    controls = {key[1:]: graph._as_operation(value)._node for key, value in given.items() if key[:1] == "^"}
    tensors = {key: convert_to_tensor(value) for key, value in given.items() if key[:1] != "^"}
    if unused := stored.import_into(graph._core, tensors, controls, clear_devices):
        raise ValueError(f"Attempted to map inputs that were not found in the MetaGraph: {unused}")


def _stand_in(graph: Graph, key: str, value: Any) -> Any:
    """For an entry of an `input_map` into `graph`: something in the default graph, of which as much is known."""
    if as_text(key).startswith("^"):
        graph._as_operation(value)
        return raw_ops.NoOp()
    if not isinstance(value, (Tensor, Variable)):
        return value
    if value.graph is not graph:
        raise ValueError(f"{value.name!r} in `input_map` is from another graph")
    if isinstance(value, Tensor) and value.dtype != value.dtype.base_dtype:
        return raw_ops.VariableV2(shape=value.shape, dtype=value.dtype.base_dtype)
    known = constant_value(value) if isinstance(value, Tensor) else None
    if known is not None:
        return convert_to_tensor(known, value.dtype)
    return raw_ops.Placeholder(dtype=value.dtype.base_dtype, shape=value.shape)


def _rehearse(
    stored: _core.MetaGraph, message: Any, input_map: Mapping[str, Any], keys: list[str], clear_devices: bool
) -> None:
    """Raises what an import into the default graph would, without adding nodes that it could never lose again."""
    graph, scratch = get_default_graph(), Graph()
    with scratch.as_default():
        with scratch.name_scope("input_map"):
            stand_ins = {key: _stand_in(graph, key, value) for key, value in input_map.items()}
        with scratch.name_scope("stored"):
            _import_nodes(stored, message, stand_ins, clear_devices)
        import_collections(message, scratch, "stored", keys)


@contextmanager
def _apart_from_failed_imports(graph: Graph, names: Iterable[str]) -> Iterator[None]:
    """The saver, collections and signatures go by names, and would get a mixture of two imports."""
    abandoned = _abandoned_names.setdefault(graph, set())
    free = []
    for name in names:
        if name in abandoned:
            raise ValueError(
                f"The graph still has {name!r} from an import that failed. Import into a new graph or an `import_scope`"
            )
        if graph._core.find(name) is None:
            free.append(name)
    try:
        yield
    except BaseException:
        abandoned.update(name for name in free if graph._core.find(name) is not None)
        raise


def add_meta_graph(
    stored: _core.MetaGraph,
    source: str,
    import_scope: str | None = None,
    clear_devices: bool = False,
    input_map: Mapping[str, Any] | None = None,
    restore_collections_predicate: Callable[[str], bool] = lambda key: True,
    *,
    is_urgent: bool,
) -> tuple[Any, str]:
    """Adds its nodes and collections to the default graph. Gives its message, and the prefix of its names there.

    A failure leaves the graph as it was, at the cost of importing twice. If `is_urgent`, that is done only for an
    `input_map`, without which the same file would fail again anyway.
    """
    graph = get_default_graph()
    with _naming(source):
        message = protos.MetaGraphDef.FromString(stored.serialized())
        keys = list(filter(restore_collections_predicate, message.collection_def))
        if input_map or not is_urgent:
            _rehearse(stored, message, input_map or {}, keys, clear_devices)
        with (
            graph.name_scope(import_scope or graph._core.scope.prefix) as prefix,
            _apart_from_failed_imports(graph, (prefix + node.name for node in message.graph_def.node)),
        ):
            _import_nodes(stored, message, input_map or {}, clear_devices)
        for warning in import_collections(message, graph, prefix.removesuffix("/"), keys):
            logs.warning("%s", warning)
    return message, prefix


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, **kwargs: Any
) -> Saver | None:
    """Adds the nodes and collections to the default graph, or to `graph`. Gives their Saver, if they have variables.

    It also takes `input_map` and `restore_collections_predicate`.
    """
    if hasattr(meta_graph_or_file, "meta_info_def"):
        source, stored = "a MetaGraphDef", _core.MetaGraph.parse(meta_graph_or_file.SerializeToString())
    else:
        source = os.fsdecode(meta_graph_or_file)
        try:
            stored = _core.MetaGraph.read(source)
        except errors.OpError as error:
            raise OSError(error.message) from None
    graph = kwargs.pop("graph", None) or get_default_graph()
    with graph.as_default():
        known = len(graph.get_collection(GraphKeys.GLOBAL_VARIABLES))
        message, prefix = add_meta_graph(stored, source, import_scope, clear_devices, is_urgent=False, **kwargs)
        scope = prefix.removesuffix("/")
        if message.saver_def.restore_op_name:
            return Saver.from_proto(message.saver_def, scope)
        variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)[known:]
        if scope:
            return Saver({without_scope(each.op.name, scope): each for each in variables}) if variables else None
        return Saver(variables) if variables else None
