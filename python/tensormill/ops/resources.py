"""Objects other than variables that a session must create before its first step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensormill.framework import dtypes
from tensormill.framework.graph import GraphKeys, Operation, get_collection, get_default_graph, name_scope
from tensormill.framework.tensor import Tensor, constant
from tensormill.ops import array
from tensormill.ops.control_flow import group


class Resource(NamedTuple):
    handle: Any
    create: Operation
    is_initialized: Tensor


def register_resource(handle: Any, create_op: Operation, is_initialized_op: Tensor, is_shared: bool = True) -> None:
    """A Scaffold has the chief create a shared resource, and each task its local ones."""
    key = GraphKeys.RESOURCES if is_shared else GraphKeys.LOCAL_RESOURCES
    get_default_graph().add_to_collection(key, Resource(handle, create_op, is_initialized_op))


def shared_resources() -> list[Resource]:
    return get_collection(GraphKeys.RESOURCES)


def local_resources() -> list[Resource]:
    return get_collection(GraphKeys.LOCAL_RESOURCES)


def initialize_resources(resource_list: Sequence[Resource], name: str = "init") -> Operation:
    return group(*(resource.create for resource in resource_list), name=name)


def report_uninitialized_resources(
    resource_list: Sequence[Resource] | None = None, name: str = "report_uninitialized_resources"
) -> Tensor:
    """The names of their handles."""
    resources = shared_resources() + local_resources() if resource_list is None else resource_list
    with name_scope(name):
        names = constant([resource.handle.name for resource in resources], dtypes.string)
        return (
            array.boolean_mask(names, ~array.stack([each.is_initialized for each in resources])) if resources else names
        )
