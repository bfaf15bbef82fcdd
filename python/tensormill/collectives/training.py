"""Keeping the workers' copies of a model equal: they start from one's values, and apply the same gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from tensormill import raw_ops
from tensormill.client.session import Session
from tensormill.collectives.membership import size
from tensormill.collectives.ops import allreduce, broadcast
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.indexed_slices import convert_to_tensor_or_indexed_slices
from tensormill.framework.tensor import Tensor
from tensormill.ops.assign import assign
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable, global_variables
from tensormill.training.optimizer import Optimizer
from tensormill.training.optimizer_wrapper import OptimizerWrapper
from tensormill.training.session_run_hook import SessionRunHook

Pairs = list[tuple[Any, Variable]]


def _buckets(pairs: Pairs, bucket_bytes: int) -> Iterator[list[int]]:
    """Positions of gradients that travel together, in the order in which the backward pass makes them."""
    bucket: list[int] = []
    filled = 0
    for position in sorted(range(len(pairs)), key=lambda position: pairs[position][0].op._node.id):
        grad, var = pairs[position]
        if not isinstance(grad, Tensor) or not var.shape.is_fully_defined():
            yield [position]
            continue
        length = math.prod(var.shape.as_list()) * grad.dtype.size
        if bucket and (filled + length > bucket_bytes or grad.dtype != pairs[bucket[0]][0].dtype):
            yield bucket
            bucket, filled = [], 0
        bucket.append(position)
        filled += length
    if bucket:
        yield bucket


def _bucket_means(pairs: Pairs) -> list[Any]:
    if len(pairs) == 1:
        return [allreduce(pairs[0][0])]
    shapes = [var.shape.as_list() for _, var in pairs]
    lengths = [math.prod(shape) for shape in shapes]
    flat = [raw_ops.Reshape(grad, [length]) for (grad, _), length in zip(pairs, lengths, strict=True)]
    parts = raw_ops.SplitV(allreduce(raw_ops.ConcatV2(flat, 0)), lengths, 0, num_split=len(pairs))
    return [raw_ops.Reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


class DistributedOptimizer(OptimizerWrapper):
    """Gives `optimizer` the mean of all workers' gradients.

    Small dense gradients travel together, up to `bucket_bytes`, while the backward pass goes on to the next ones.
    """

    def __init__(self, optimizer: Optimizer, name: str | None = None, bucket_bytes: int = 4 << 20) -> None:
        super().__init__(optimizer, False, name or f"Distributed{optimizer.get_name()}")
        self._bucket_bytes = bucket_bytes
        self._averaged: set[Operation] = set()

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Pairs:
        """They are averaged already, so that clipping them does what it would in one process."""
        pairs = self._opt.compute_gradients(*args, **kwargs)
        self._averaged.update(var.op for _, var in pairs)
        return self._with_means(pairs, set())

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation:
        """Averages the gradients of those variables that `compute_gradients` has not seen."""
        return self._opt.apply_gradients(self._with_means(list(grads_and_vars), self._averaged), global_step, name)

    def _with_means(self, pairs: Pairs, excepted: set[Operation]) -> Pairs:
        places = [i for i, (grad, var) in enumerate(pairs) if grad is not None and var.op not in excepted]
        if size() == 1 or not places:
            return pairs
        result = list(pairs)
        with pairs[0][1].graph.as_default(), name_scope(self._name):
            own = [(convert_to_tensor_or_indexed_slices(pairs[i][0]), pairs[i][1]) for i in places]
            for bucket in _buckets(own, self._bucket_bytes):
                for position, mean in zip(bucket, _bucket_means([own[i] for i in bucket]), strict=True):
                    result[places[position]] = mean, own[position][1]
        return result


def broadcast_variables(variables: Iterable[Variable], root_rank: int) -> Operation:
    """Gives every worker the root's values. All must have initialised or restored their own first."""
    with name_scope("broadcast_variables"):
        return group([assign(var, broadcast(var, root_rank, var.op.name)) for var in variables])


def broadcast_global_variables(root_rank: int) -> Operation:
    return broadcast_variables(global_variables(), root_rank)


class BroadcastGlobalVariablesHook(SessionRunHook):
    """Broadcasts in each new session, so that a worker that has been restarted catches up."""

    def __init__(self, root_rank: int = 0) -> None:
        self._root_rank = root_rank

    def begin(self) -> None:
        self._broadcast = broadcast_global_variables(self._root_rank)

    def after_create_session(self, session: Session, coord: Any) -> None:
        session.run(self._broadcast)
