"""Batches that queue runners gather from single examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array
from tensormill.ops.control_flow import cond
from tensormill.ops.packed_sparse import pack_sparse, unpack_sparse
from tensormill.ops.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from tensormill.ops.sources import no_op
from tensormill.training.input_producers import summarize_fullness
from tensormill.training.queue_runner import QueueRunner, add_queue_runner


@dataclass
class _Buffer:
    """The queue in which examples wait. They are shuffled if there is a `min_after_dequeue`."""

    capacity: int
    shared_name: str | None
    pads: bool = False
    min_after_dequeue: int | None = None
    seed: int | None = None

    def make_queue(self, types: list[Any], shapes: list[TensorShape]) -> QueueBase:
        capacity, reserve = self.capacity, self.min_after_dequeue
        if reserve is None:
            kind = PaddingFIFOQueue if self.pads else FIFOQueue
            queue: QueueBase = kind(capacity, types, shapes, shared_name=self.shared_name)
            summarize_fullness(f"fraction_of_{int(capacity)}_full", queue, capacity)
            return queue
        if capacity <= reserve:
            raise ValueError(f"capacity {capacity} must be bigger than min_after_dequeue {reserve}.")
        queue = RandomShuffleQueue(capacity, reserve, types, shapes, seed=self.seed, shared_name=self.shared_name)
        summarize_fullness(f"fraction_over_{int(reserve)}_of_{int(capacity - reserve)}_full", queue, capacity, reserve)
        return queue


def _values(example: Any) -> list[Any]:
    return [example[key] for key in sorted(example, key=str)] if isinstance(example, dict) else list(example)


def _row_shapes(examples: list[list[Tensor]], enqueue_many: bool) -> list[TensorShape]:
    rows = [[x.shape.with_rank_at_least(1)[1:] if enqueue_many else x.shape for x in example] for example in examples]
    return [reduce(TensorShape.merge_with, column) for column in zip(*rows, strict=True)]


def _enqueue(queue: QueueBase, example: list[Tensor], keep: Tensor, enqueue_many: bool) -> Any:
    if keep.shape.ndims == 1 and enqueue_many:
        kept = raw_ops.Where(keep)[:, 0]
        return queue.enqueue_many([array.gather(rows, kept) for rows in example])
    if keep.shape.ndims != 0:
        raise ValueError("`keep_input` must be a scalar, or with `enqueue_many=True` a vector")
    enqueue = partial(queue.enqueue_many if enqueue_many else queue.enqueue, example)
    return enqueue() if constant_value(keep) else cond(keep, enqueue, no_op)


def _batch(
    name: str,
    sources: Sequence[Any],
    num_threads: int,
    keep_input: Any,
    batch_size: Any,
    buffer: _Buffer,
    enqueue_many: bool,
    shapes: Any,
    allow_smaller_final_batch: bool,
) -> Any:
    """`sources` are alike lists or dicts of tensors, each of which `num_threads` threads evaluate."""
    if not sources or not _values(sources[0]):
        raise ValueError(f"Expected at least one tensor in {name}().")
    first = sources[0]
    if isinstance(first, dict) and any(not isinstance(other, dict) or set(other) != set(first) for other in sources):
        raise ValueError("All dictionaries in tensors_list must have the same keys")
    with name_scope(name, values=_values(first)) as scope:
        given = [[convert_to_tensor_or_sparse_tensor(x) for x in _values(source)] for source in sources]
        if len({tuple((x.dtype.base_dtype, isinstance(x, SparseTensor)) for x in example) for example in given}) > 1:
            raise TypeError("Expected types to be consistent among the members of tensors_list")
        examples = [
            [pack_sparse(x, enqueue_many) if isinstance(x, SparseTensor) else x for x in each] for each in given
        ]
        shapes = _row_shapes(examples, enqueue_many) if shapes is None else shapes
        queue = buffer.make_queue([x.dtype for x in examples[0]], shapes)
        keep = convert_to_tensor(keep_input, dtypes.bool)
        enqueues = [_enqueue(queue, example, keep, enqueue_many) for example in examples]
        add_queue_runner(QueueRunner(queue, enqueues * num_threads))

        taken = (queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many)(batch_size, name=scope)
        batch = taken if isinstance(taken, list) else [taken]
        for index, x in enumerate(given[0]):
            if isinstance(x, SparseTensor):
                rank = None if x.shape.ndims is None else x.shape.ndims + (not enqueue_many)
                batch[index] = unpack_sparse(batch[index], x.dtype, rank)
    if isinstance(first, dict):
        return dict(zip(sorted(first, key=str), batch, strict=True))
    return batch[0] if len(batch) == 1 else batch


@export("train.batch")
def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Stacks `batch_size` evaluations of a list or dict of tensors, or with `enqueue_many` that many of their rows."""
    buffer = _Buffer(capacity, shared_name, dynamic_pad)
    name = name or "batch"
    return _batch(
        name, [tensors], num_threads, True, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )


@export("train.batch_join")
def batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, with a thread for each member of `tensors_list`."""
    buffer = _Buffer(capacity, shared_name, dynamic_pad)
    name = name or "batch_join"
    return _batch(name, tensors_list, 1, True, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch)


@export("train.maybe_batch")
def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, but only of the examples for which `keep_input` holds."""
    buffer = _Buffer(capacity, shared_name, dynamic_pad)
    name = name or "batch"
    return _batch(
        name, [tensors], num_threads, keep_input, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )


@export("train.maybe_batch_join")
def maybe_batch_join(
    tensors_list: Sequence[Any],
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    buffer = _Buffer(capacity, shared_name, dynamic_pad)
    name = name or "batch_join"
    return _batch(
        name, tensors_list, 1, keep_input, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )


@export("train.shuffle_batch")
def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, drawing at random from more than `min_after_dequeue` examples."""
    buffer = _Buffer(capacity, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    name = name or "shuffle_batch"
    return _batch(
        name, [tensors], num_threads, True, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )


@export("train.shuffle_batch_join")
def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    buffer = _Buffer(capacity, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    name = name or "shuffle_batch_join"
    return _batch(name, tensors_list, 1, True, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch)


@export("train.maybe_shuffle_batch")
def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    buffer = _Buffer(capacity, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    name = name or "shuffle_batch"
    return _batch(
        name, [tensors], num_threads, keep_input, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )


@export("train.maybe_shuffle_batch_join")
def maybe_shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    buffer = _Buffer(capacity, shared_name, min_after_dequeue=min_after_dequeue, seed=seed)
    name = name or "shuffle_batch_join"
    return _batch(
        name, tensors_list, 1, keep_input, batch_size, buffer, enqueue_many, shapes, allow_smaller_final_batch
    )
