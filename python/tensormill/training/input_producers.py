"""Queues that a runner keeps filled with the rows of a tensor, epoch after epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, control_dependencies, name_scope
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor, is_tensor
from tensormill.ops import array, random
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.queues import FIFOQueue, QueueBase
from tensormill.ops.variables import Variable
from tensormill.summary.ops import scalar
from tensormill.training.queue_runner import QueueRunner, add_queue_runner


def summarize_fullness(name: str, queue: QueueBase, capacity: int, reserve: int = 0) -> None:
    size = raw_ops.Maximum(queue.size() - reserve, 0) if reserve else queue.size()
    scalar(name, raw_ops.Cast(size, DstT=dtypes.float32) * (1 / max(capacity - reserve, 1)))


@export("train.limit_epochs")
def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, that many times and then OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be > 0 not {num_epochs}.")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        zero = constant(0, dtypes.int64)
        epochs = Variable(
            zero, name="epochs", trainable=False, collections=[GraphKeys.LOCAL_VARIABLES], use_resource=False
        )
        with control_dependencies([raw_ops.CountUpTo(epochs, limit=num_epochs)]):
            return raw_ops.Identity(tensor, name=scope)


@export("train.input_producer")
def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Operation | None = None,
) -> FIFOQueue:
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError("Either `input_tensor` must have a fully defined shape or `element_shape` must be given")
        rows = limit_epochs(random.random_shuffle(rows, seed=seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=scope)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(summary_name, queue, capacity)
        return queue


@export("train.string_input_producer")
def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Operation | None = None,
) -> FIFOQueue:
    complaint = "string_input_producer requires a non-null input tensor"
    if not is_tensor(string_tensor) and len(string_tensor) == 0:
        raise ValueError(complaint)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = convert_to_tensor(string_tensor, dtypes.string)
        strings = with_dependencies([Assert(array.size(strings) > 0, [complaint])], strings)
        summary_name = f"fraction_of_{capacity}_full"
        return input_producer(
            strings, [], num_epochs, shuffle, seed, capacity, shared_name, summary_name, scope, cancel_op
        )


@export("train.range_input_producer")
def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    with name_scope(name, "input_producer", [limit]) as scope:
        limit = convert_to_tensor(limit)
        numbers = raw_ops.Range(constant(0, limit.dtype), limit, constant(1, limit.dtype), name="range")
        summary_name = f"fraction_of_{capacity}_full"
        return input_producer(numbers, [], num_epochs, shuffle, seed, capacity, shared_name, summary_name, scope)


@export("train.slice_input_producer")
def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One row of each tensor in each step, the same of all."""
    with name_scope(name, "input_producer", tensor_list):
        tensors = [convert_to_tensor(tensor) for tensor in tensor_list]
        if not tensors:
            raise ValueError("Expected at least one tensor in slice_input_producer().")
        queue = range_input_producer(array.shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name)
        index = queue.dequeue()
        return [array.gather(tensor, index) for tensor in tensors]
