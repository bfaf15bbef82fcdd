"""Queues, which keep tensors from one step to another and make steps wait for each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework.dtypes import DType, as_dtype
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _shape_list(shapes: Any) -> list[TensorShape] | None:
    """From one shape, or a sequence of them."""
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(item is None or hasattr(item, "__index__") for item in shapes)
    return [TensorShape(shape) for shape in ([shapes] if is_one else shapes)]


@export("queue.QueueBase", "io.QueueBase", "QueueBase")
class QueueBase:
    """A queue of tuples of tensors. With `names`, its elements go in and come out as dictionaries."""

    def __init__(self, dtypes: Sequence[DType], shapes: Any, names: Sequence[str] | None, queue_ref: Tensor) -> None:
        for what, given in ("shapes", shapes), ("names", names):
            if given is not None and len(given) != len(dtypes):
                raise ValueError(f"Queue {what} must have the same length as dtypes")
        self.dtypes = list(dtypes)
        self.shapes = [TensorShape(shape) for shape in shapes or [None] * len(dtypes)]
        self.names = names
        self.queue_ref = queue_ref

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """Adds one element, waiting for room. It fails with CancelledError if the queue is closed."""
        with name_scope(name, self._op_name("enqueue"), [self.queue_ref]) as scope:
            components = self._components(vals)
            for component, shape in zip(components, self.shapes, strict=True):
                component.shape.assert_is_compatible_with(shape)
            return raw_ops.QueueEnqueueV2(self.queue_ref, components, name=scope)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """Adds an element for each row."""
        with name_scope(name, self._op_name("EnqueueMany"), [self.queue_ref]) as scope:
            components = self._components(vals)
            for component, shape in zip(components, self.shapes, strict=True):
                component.shape.with_rank_at_least(1)[1:].assert_is_compatible_with(shape)
            return raw_ops.QueueEnqueueManyV2(self.queue_ref, components, name=scope)

    def dequeue(self, name: str | None = None) -> Any:
        """Takes one element, waiting for it. It fails with OutOfRangeError if the queue is closed and empty."""
        components = raw_ops.QueueDequeueV2(self.queue_ref, self.dtypes, name=name or self._op_name("Dequeue"))
        return self._element(components, [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Takes `n` elements, stacked. If it fails or is cancelled, it takes none."""
        name = name or self._op_name("DequeueMany")
        components = raw_ops.QueueDequeueManyV2(self.queue_ref, n, self.dtypes, name=name)
        return self._element(components, [constant_value(components[0].op.inputs[1])])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """Like `dequeue_many`, but a closed queue gives what it has left."""
        name = name or self._op_name("DequeueUpTo")
        return self._element(raw_ops.QueueDequeueUpToV2(self.queue_ref, n, self.dtypes, name=name), [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return raw_ops.QueueCloseV2(self.queue_ref, cancel_pending_enqueues, name=name or self._op_name("Close"))

    def is_closed(self, name: str | None = None) -> Tensor:
        return raw_ops.QueueIsClosedV2(self.queue_ref, name=name or self._op_name("Is_Closed"))

    def size(self, name: str | None = None) -> Tensor:
        return raw_ops.QueueSizeV2(self.queue_ref, name=name or self._op_name("Size"))

    def _op_name(self, action: str) -> str:
        return f"{self.name.rpartition('/')[2]}_{action}"

    def _components(self, vals: Any) -> list[Tensor]:
        if isinstance(vals, dict) != bool(self.names) or (self.names and set(vals) != set(self.names)):
            raise ValueError(f"A queue takes a dictionary exactly if it has names, and those as keys: {self.names}")
        values = [vals[name] for name in self.names] if self.names else _as_list(vals)
        if len(values) != len(self.dtypes):
            raise ValueError(f"The queue has {len(self.dtypes)} components, but got {len(values)}")
        return [convert_to_tensor(value, self.dtypes[i], f"component_{i}") for i, value in enumerate(values)]

    def _element(self, components: list[Tensor], batch: list[Any]) -> Any:
        for component, shape in zip(components, self.shapes, strict=True):
            component.set_shape(TensorShape(batch).concatenate(shape))
        if self.names:
            return dict(zip(self.names, components, strict=True))
        return components[0] if len(components) == 1 else components


@export("queue.FIFOQueue", "FIFOQueue")
class FIFOQueue(QueueBase):
    """Elements leave in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        dtypes = [as_dtype(dtype).base_dtype for dtype in _as_list(dtypes)]
        shapes = _shape_list(shapes)
        handle = raw_ops.FIFOQueueV2(dtypes, shapes=shapes, capacity=capacity, shared_name=shared_name, name=name)
        super().__init__(dtypes, shapes, None if names is None else _as_list(names), handle)
