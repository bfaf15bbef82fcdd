"""Exporting a graph with its collections as a MetaGraphDef, and importing one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from tensormill import _core, errors, protos
from tensormill.compat import as_text
from tensormill.files.paths import Path
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph
from tensormill.framework.scoped_names import is_in_scope, without_scope
from tensormill.framework.tensor import convert_to_tensor
from tensormill.models.collection_defs import UNBOUND_INPUTS, export_collections, import_collections
from tensormill.models.partial_graphs import bind_inputs, cut_to_scope, remove_other_savers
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
    source = graph._core if graph_def is None else graph_def.SerializeToString()
    message = protos.MetaGraphDef.FromString(_core.export_meta_graph(source, clear_devices, strip_default_attrs))
    if meta_info_def is not None:
        message.meta_info_def.MergeFromString(meta_info_def.SerializeToString())
    keys = graph.get_all_collection_keys() if collection_list is None else list(collection_list)
    if export_scope or (collection_list is not None and GraphKeys.COND_CONTEXT not in keys):
        message.collection_def.pop(GraphKeys.COND_CONTEXT, None)
    if clear_extraneous_savers:
        remove_other_savers(message.graph_def, saver_def)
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
    if export_scope and (unbound := cut_to_scope(message.graph_def, export_scope)):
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
) -> tuple[Any, str]:
    """Adds its nodes and collections to the default graph. Gives its message, and the prefix of its names there."""
    graph = get_default_graph()
    with _naming(source):
        message = protos.MetaGraphDef.FromString(stored.serialized())
        with (
            graph.name_scope(import_scope or graph._core.scope.prefix) as prefix,
            _apart_from_failed_imports(graph, (prefix + node.name for node in message.graph_def.node)),
        ):
            _import_nodes(stored, message, input_map or {}, clear_devices)
        keys = filter(restore_collections_predicate, message.collection_def)
        import_collections(message, graph, prefix.removesuffix("/"), keys)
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
        message, prefix = add_meta_graph(stored, source, import_scope, clear_devices, **kwargs)
        scope = prefix.removesuffix("/")
        if message.saver_def.restore_op_name:
            return Saver.from_proto(message.saver_def, scope)
        variables = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)[known:]
        if scope:
            return Saver({without_scope(each.op.name, scope): each for each in variables}) if variables else None
        return Saver(variables) if variables else None
