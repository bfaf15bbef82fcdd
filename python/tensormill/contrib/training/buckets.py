"""Batches whose examples all come from one bucket, such as sequences of about the same length."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from tensormill.errors import CancelledError, OutOfRangeError
from tensormill.framework import dtypes
from tensormill.framework.graph import control_dependencies, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import math
from tensormill.ops.control_flow import Assert, cond
from tensormill.ops.queues import FIFOQueue, PaddingFIFOQueue
from tensormill.ops.reductions import reduce_sum
from tensormill.ops.sources import group, no_op
from tensormill.training.queue_runner import QueueRunner, add_queue_runner

_ENDS = OutOfRangeError, CancelledError


def _for_each_bucket(what: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * count
    if len(values) != count:
        raise ValueError(f"If {what} is a list it must have num_buckets ({count}) elements")
    return values


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """A bucket's number and a batch from it. Each bucket has a queue, whose batches a thread moves to a shared one."""
    sizes = _for_each_bucket("batch_size", batch_size, num_buckets)
    capacities = _for_each_bucket("bucket_capacities", bucket_capacities or capacity, num_buckets)
    items = [tensors[key] for key in sorted(tensors)] if isinstance(tensors, Mapping) else list(tensors)
    with name_scope(name, "bucket", items):
        example = [convert_to_tensor(item) for item in items]
        types = [each.dtype.base_dtype for each in example]
        shapes = [each.shape for each in example] if shapes is None else [TensorShape(shape) for shape in shapes]
        which = math.cast(which_bucket, dtypes.int32)
        queues = [
            (PaddingFIFOQueue if dynamic_pad else FIFOQueue)(
                room, types, shapes, shared_name=shared_name and f"{shared_name}_{index}", name=f"bucket_queue_{index}"
            )
            for index, room in enumerate(capacities)
        ]
        is_fixed = not allow_smaller_final_batch and all(isinstance(size, int) and size == sizes[0] for size in sizes)
        rows = sizes[0] if is_fixed else None
        batch_shapes = [[], *(TensorShape([rows]).concatenate(shape) for shape in shapes)]
        batches = PaddingFIFOQueue(
            capacity, [dtypes.int32, *types], batch_shapes, shared_name=shared_name, name="top_queue"
        )

        with control_dependencies([Assert((which >= 0) & (which < num_buckets), ["There is no bucket", which])]):
            keep = math.logical_and(keep_input, True)
        enqueue = group(
            [
                cond(keep & math.equal(which, index), partial(queue.enqueue, example), no_op)
                for index, queue in enumerate(queues)
            ]
        )
        close, cancel = (group([queue.close(cancels) for queue in queues]) for cancels in (False, True))
        add_queue_runner(QueueRunner(queues[0], [enqueue] * num_threads, close, cancel, _ENDS))
        moves = []
        for index, (queue, size) in enumerate(zip(queues, sizes, strict=True)):
            batch = queue.dequeue_up_to(size) if allow_smaller_final_batch else queue.dequeue_many(size)
            moves.append(batches.enqueue([index, *(batch if isinstance(batch, list) else [batch])]))
        add_queue_runner(QueueRunner(batches, moves, queue_closed_exception_types=_ENDS))
        number, *batch = batches.dequeue(name="dequeue_top")
    return number, dict(zip(sorted(tensors), batch, strict=True)) if isinstance(tensors, Mapping) else batch


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """The lengths and the tensors of a batch. A boundary is the least length of the bucket after it."""
    if not bucket_boundaries or any(low >= high for low, high in pairwise(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must be increasing, and not empty: {bucket_boundaries}")
    keys = sorted(tensors) if isinstance(tensors, Mapping) else None
    items = list(tensors) if keys is None else [tensors[key] for key in keys]
    with name_scope(name, "bucket_by_sequence_length", [input_length, *items]):
        length = convert_to_tensor(input_length, dtypes.int32, "input_length")
        which = reduce_sum(math.cast(length >= list(bucket_boundaries), dtypes.int32))
        _, (lengths, *batch) = bucket(
            [length, *items],
            which,
            batch_size,
            len(bucket_boundaries) + 1,
            num_threads,
            capacity,
            bucket_capacities,
            None if shapes is None else [[], *shapes],
            dynamic_pad,
            allow_smaller_final_batch,
            keep_input,
            shared_name,
        )
    return lengths, batch if keys is None else dict(zip(keys, batch, strict=True))
