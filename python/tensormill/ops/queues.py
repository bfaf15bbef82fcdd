"""Queues, which keep tensors from one step to another and make steps wait for each other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tensormill import raw_ops
from tensormill.framework.dtypes import DType, as_dtype, int64
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.random import _seeds


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _shape_list(shapes: Any) -> list[TensorShape] | None:
    """From one shape, or a sequence of them."""
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(item is None or hasattr(item, "__index__") for item in shapes)
    return [TensorShape(shape) for shape in ([shapes] if is_one else shapes)]


def _dtype_list(dtypes: Any) -> list[DType]:
    return [as_dtype(dtype).base_dtype for dtype in _as_list(dtypes)]


class TupleHolder:
    """What holds tuples of tensors between steps. With `names`, they go in and come out as dictionaries."""

    def __init__(self, dtypes: Any, shapes: Any, names: Any) -> None:
        dtypes, shapes, names = _dtype_list(dtypes), _shape_list(shapes), None if names is None else _as_list(names)
        for what, given in ("shapes", shapes), ("names", names):
            if given is not None and len(given) != len(dtypes):
                raise ValueError(f"Queue {what} must have the same length as dtypes")
        self.dtypes = list(dtypes)
        self.shapes = [TensorShape(shape) for shape in shapes or [None] * len(dtypes)]
        self.names = names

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


@export("queue.QueueBase", "io.QueueBase", "QueueBase")
class QueueBase(TupleHolder):
    def __init__(self, dtypes: Sequence[DType], shapes: Any, names: Any, queue_ref: Tensor) -> None:
        super().__init__(dtypes, shapes, names)
        self.queue_ref = queue_ref

    @staticmethod
    def from_list(index: Any, queues: list[QueueBase]) -> QueueBase:
        """The queue that `index` chooses in each step."""
        if not isinstance(queues, list) or not queues or not all(isinstance(queue, QueueBase) for queue in queues):
            raise TypeError("A list of queues expected")
        first = queues[0]
        if any((queue.dtypes, queue.names) != (first.dtypes, first.names) for queue in queues):
            raise TypeError("Queues do not have matching component dtypes and names.")
        columns = zip(*(queue.shapes for queue in queues), strict=True)
        shapes = [reduce(TensorShape.most_specific_compatible_shape, column) for column in columns]
        with name_scope(None, "from_list", [first.queue_ref]):
            branches = [
                raw_ops.Switch(queue.queue_ref, raw_ops.Equal(index, place))[1] for place, queue in enumerate(queues)
            ]
            with control_dependencies([raw_ops.GatherV2(list(range(len(queues))), index, 0)]):  # Checks the index.
                return QueueBase(first.dtypes, shapes, first.names, raw_ops.Merge(branches)[0])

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
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes)
        handle = raw_ops.FIFOQueueV2(dtypes, shapes=shapes, capacity=capacity, shared_name=shared_name, name=name)
        super().__init__(dtypes, shapes, names, handle)


@export("queue.PaddingFIFOQueue", "io.PaddingFIFOQueue", "PaddingFIFOQueue")
class PaddingFIFOQueue(QueueBase):
    """A FIFOQueue whose shapes may have unknown extents, to which a batch is padded with zeros or empty strings."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes)
        handle = raw_ops.PaddingFIFOQueueV2(
            dtypes, shapes=shapes, capacity=capacity, shared_name=shared_name, name=name
        )
        super().__init__(dtypes, shapes, names, handle)


@export("queue.PriorityQueue", "io.PriorityQueue", "PriorityQueue")
class PriorityQueue(QueueBase):
    """Each element starts with an int64, which `types` and `shapes` leave out. The least leaves first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        types, shapes = _dtype_list(types), _shape_list(shapes)
        handle = raw_ops.PriorityQueueV2(
            shapes=shapes or [], component_types=types, capacity=capacity, shared_name=shared_name, name=name
        )
        super().__init__([int64, *types], [TensorShape([]), *(shapes or [None] * len(types))], names, handle)


@export("queue.RandomShuffleQueue", "io.RandomShuffleQueue", "RandomShuffleQueue")
class RandomShuffleQueue(QueueBase):
    """Elements leave in random order. Until it is closed, `min_after_dequeue` always stay behind."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        dtypes, shapes = _dtype_list(dtypes), _shape_list(shapes)
        handle = raw_ops.RandomShuffleQueueV2(
            dtypes,
            shapes=shapes,
            capacity=capacity,
            min_after_dequeue=min_after_dequeue,
            **_seeds(seed),
            shared_name=shared_name,
            name=name,
        )
        super().__init__(dtypes, shapes, names, handle)
