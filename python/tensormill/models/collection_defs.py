"""A graph's collections to and from a MetaGraph's CollectionDefs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from tensormill import protos
from tensormill.compat import as_bytes
from tensormill.framework.elements import Operation, Tensor
from tensormill.framework.graph import Graph, GraphKeys
from tensormill.framework.scoped_names import is_in_scope, with_scope, without_scope
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.variables import Variable
from tensormill.platform import logs
from tensormill.training.queue_runner import QueueRunner
from tensormill.training.saver import Saver

UNBOUND_INPUTS = "unbound_inputs"

# The collections that hold objects: their class, and the name of the message that stands for one.
_OBJECTS: dict[str, tuple[Any, str]] = {
    GraphKeys.QUEUE_RUNNERS: (QueueRunner, "QueueRunnerDef"),
    GraphKeys.SAVERS: (Saver, "SaverDef"),
} | dict.fromkeys(
    (
        GraphKeys.GLOBAL_STEP,
        GraphKeys.GLOBAL_VARIABLES,
        GraphKeys.LOCAL_VARIABLES,
        GraphKeys.METRIC_VARIABLES,
        GraphKeys.MODEL_VARIABLES,
        GraphKeys.MOVING_AVERAGE_VARIABLES,
        GraphKeys.TRAINABLE_VARIABLES,
    ),
    (Variable, "VariableDef"),
)

# The engine finds and describes branches and loops itself, and a saver's nodes already cover the saveable objects.
_LEFT_OUT = {GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT, GraphKeys.SAVEABLE_OBJECTS, UNBOUND_INPUTS}


def _element(item: Any) -> Any:
    return item._as_graph_element() if isinstance(item, Variable) else item


def _collection_def(key: str, items: Sequence[Any], scope: str | None) -> Any:
    """None if the items are not all of one kind that a CollectionDef can hold."""

    def are(*types: type) -> bool:
        return all(isinstance(item, types) for item in items)

    if key in _OBJECTS and are(_OBJECTS[key][0]):
        messages = (item.to_proto(export_scope=scope) for item in items)
        return protos.CollectionDef(bytes_list={"value": [m.SerializeToString() for m in messages if m is not None]})
    if are(PartitionedVariable):
        return _collection_def(key, [part for item in items for part in item], scope)
    if are(Tensor, Operation, Variable):
        elements = [_element(item) for item in items if is_in_scope(item.name, scope)]
        outside_loops = (each for each in elements if not getattr(each, "op", each)._node.is_in_function)
        return protos.CollectionDef(node_list={"value": [without_scope(each.name, scope) for each in outside_loops]})
    if are(str, bytes):
        return protos.CollectionDef(bytes_list={"value": [as_bytes(item) for item in items]})
    if are(Integral) and all(-(2**63) <= item < 2**63 for item in items):
        return protos.CollectionDef(int64_list={"value": [int(item) for item in items]})
    if are(Real):
        return protos.CollectionDef(float_list={"value": [float(item) for item in items]})
    if all(hasattr(item, "type_url") for item in items):
        return protos.CollectionDef(any_list={"value": [{"type_url": m.type_url, "value": m.value} for m in items]})
    return None


def export_collections(graph: Graph, keys: Iterable[str], scope: str | None, meta_graph_def: Any) -> None:
    for key in keys:
        if key in _LEFT_OUT or not (items := graph.get_collection(key)):
            continue
        collection = _collection_def(key, items, scope)
        if collection is None:
            kinds = " and ".join(sorted({type(item).__name__ for item in items}))
            logs.warning("The collection %r is left out of the MetaGraph, which cannot hold a list of %s", key, kinds)
        elif getattr(collection, collection.WhichOneof("kind")).value:
            meta_graph_def.collection_def[key].CopyFrom(collection)


def import_collections(meta_graph_def: Any, graph: Graph, scope: str, keys: Iterable[str]) -> list[str]:
    """`graph` is the default one, and has the nodes under `scope`. A variable is one object in all its collections.

    Gives a warning for each item that is left out.
    """
    warnings = []
    objects: dict[tuple[type, bytes], Any] = {}

    def item_of(key: str, kind: str, value: Any) -> Any:
        if kind == "node_list":
            return graph.as_graph_element(with_scope(value, scope))
        if kind != "bytes_list" or key not in _OBJECTS:
            return value
        cls, message = _OBJECTS[key]
        if (cls, value) not in objects:
            objects[cls, value] = cls.from_proto(getattr(protos, message).FromString(value), import_scope=scope or None)
        return objects[cls, value]

    for key in sorted(set(keys) - _LEFT_OUT):
        collection = meta_graph_def.collection_def[key]
        for value in getattr(collection, kind).value if (kind := collection.WhichOneof("kind")) else ():
            try:
                graph.add_to_collection(key, item_of(key, kind, value))
            except KeyError as error:  # TensorFlow lists what is inside loops, and what tools have since cut out.
                warnings.append(f"An item of the collection {key!r} is left out. {error.args[0]}")
    return warnings
