"""Parts of a graph that only one step at a time may run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import _core, raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, name_scope
from tensormill.framework.tensor import constant, convert_to_tensor
from tensormill.ops.sources import group


@export("CriticalSection")
class CriticalSection:
    def __init__(self, name: str | None = None, shared_name: str | None = None) -> None:
        with name_scope(name, "CriticalSection") as scope, control_dependencies(None):
            self._handle = raw_ops.MutexV2(shared_name=shared_name, name=scope)
        self._is_building = False

    @property
    def name(self) -> str:
        return self._handle.op.name

    def execute(self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: str | None = None) -> Any:
        """The results of `fn()`, whose ops run while the step holds this section's lock."""
        if self._is_building:
            raise ValueError(f"The function of {self.name!r} enters the same CriticalSection, which would deadlock")
        with name_scope(name, "critical_section_execute", [self._handle]):
            ready = raw_ops.Identity(constant(0))
            with control_dependencies([ready]):
                lock = raw_ops.MutexLock(self._handle)
            first_inside = lock.graph.version
            self._is_building = True
            try:
                with control_dependencies([lock]):
                    results = nest.map_structure(_settled, fn())
            finally:
                self._is_building = False
            # The lock waits for what the function reads from outside, which may itself need the lock.
            inside = lock.graph.get_operations()[first_inside:]
            outside = {
                source
                for op in inside
                for source in (*(tensor.op for tensor in op.inputs), *op.control_inputs)
                if source._node.id < lock.op._node.id
            }
            with control_dependencies(sorted(outside, key=lambda op: op.name)):
                _core.replace_inputs(ready.op._node, [constant(0)])
            with control_dependencies(nest.flatten(results)):
                release = raw_ops.ConsumeMutexLock(lock)
            with control_dependencies([release]):
                return nest.map_structure(
                    lambda x: group(x) if isinstance(x, Operation) else raw_ops.Identity(x), results
                )


def _settled(result: Any) -> Any:
    """A variable's value as it is now, and not as it will be once another step has the lock."""
    return result if isinstance(result, Operation) else raw_ops.Snapshot(convert_to_tensor(result))
