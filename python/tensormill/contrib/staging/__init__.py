"""`tf.contrib.staging`: a buffer in which one step leaves tensors for a later one."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import Operation, get_default_graph, name_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops.queues import TupleHolder


class StagingArea(TupleHolder):
    """Tuples leave in order. `put` waits at `capacity` tuples or `memory_limit` bytes, where those are not zero."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        super().__init__(dtypes, shapes, names)
        self.name = shared_name or get_default_graph().unique_name("StagingArea")
        self.capacity = capacity
        self.memory_limit = memory_limit
        self._attrs = {"shared_name": self.name, "capacity": capacity, "memory_limit": memory_limit}

    def put(self, values: Any, name: str | None = None) -> Operation:
        with name_scope(name, self._op_name("put")) as scope:
            components = self._components(values)
            for component, shape in zip(components, self.shapes, strict=True):
                component.shape.assert_is_compatible_with(shape)
            return raw_ops.Stage(components, **self._attrs, name=scope)

    def get(self, name: str | None = None) -> Any:
        return self._tuple(raw_ops.Unstage(self.dtypes, **self._attrs, name=name or self._op_name("get")))

    def peek(self, index: Any, name: str | None = None) -> Any:
        return self._tuple(raw_ops.StagePeek(index, self.dtypes, **self._attrs, name=name or self._op_name("peek")))

    def size(self, name: str | None = None) -> Tensor:
        return raw_ops.StageSize(self.dtypes, **self._attrs, name=name or self._op_name("size"))

    def clear(self, name: str | None = None) -> Operation:
        return raw_ops.StageClear(self.dtypes, **self._attrs, name=name or self._op_name("clear"))

    def _op_name(self, action: str) -> str:
        return f"{self.name.rpartition('/')[2]}_{action}"

    def _tuple(self, components: list[Tensor]) -> Any:
        return self._element(components, [])
