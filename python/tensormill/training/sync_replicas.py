"""Synchronous training on parameter servers.

A replica's step adds its gradients to accumulators beside the variables, reports its arrival, and waits for a token.
A thread of the chief waits for enough arrivals, applies the mean gradients, and hands out the next tokens. A token is
the global step that its taker's next gradients belong to, so those of a replica that has fallen behind are dropped.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tensormill import raw_ops
from tensormill.client.session import Session
from tensormill.errors import OpError
from tensormill.framework import dtypes
from tensormill.framework.graph import GraphKeys, Operation, colocate_with, control_dependencies, device, name_scope
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.tensor import Tensor
from tensormill.ops.accumulators import ConditionalAccumulator, SparseConditionalAccumulator
from tensormill.ops.assign import assign
from tensormill.ops.queues import FIFOQueue
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable, global_variables, report_uninitialized_variables
from tensormill.platform import logs
from tensormill.training.coordinator import Coordinator
from tensormill.training.optimizer import Gradient, Optimizer
from tensormill.training.optimizer_wrapper import OptimizerWrapper
from tensormill.training.queue_runner import QueueRunner
from tensormill.training.session_run_hook import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues

_RELEASE_SECONDS = 0.2


def _cast(value: Any, dtype: dtypes.DType) -> Tensor:
    return value if value.dtype.base_dtype is dtype else raw_ops.Cast(value, DstT=dtype)


class _MeanGradient:
    """The accumulator of one variable, and the op that adds this replica's gradient to it."""

    def __init__(self, grad: Gradient, var: Variable, local_step: Variable) -> None:
        self.var = var
        self.accumulator: Any
        dtype = dtypes.float64 if var.dtype.base_dtype is dtypes.float64 else dtypes.float32
        shared_name = f"{var.name}/grad_accum"
        if isinstance(grad, IndexedSlices):
            # A sparse accumulator's own mean is over the replicas that have a row, which is not the gradient of the
            # combined batch. So this one sums, and an extra row before the others counts the gradients.
            rows = _cast(grad.values, dtype)
            ones = raw_ops.Fill(raw_ops.ConcatV2([[1], raw_ops.Shape(rows)[1:]], 0), dtype.as_numpy_dtype(1))
            indices, rows = raw_ops.ConcatV2([[0], grad.indices + 1], 0), raw_ops.ConcatV2([ones, rows], 0)
            with colocate_with(var):
                self.accumulator = SparseConditionalAccumulator(dtype, shared_name=shared_name, reduction_type="SUM")
                self.add = self.accumulator.apply_grad(indices, rows, local_step=local_step)
        else:
            with colocate_with(var):
                self.accumulator = ConditionalAccumulator(dtype, var.shape, shared_name)
                self.add = self.accumulator.apply_grad(_cast(grad, dtype), local_step)

    def take(self) -> Gradient:
        """It asks for only one: after a server's restart, the arrivals may count gradients that it has dropped."""
        dtype = self.var.dtype.base_dtype
        with colocate_with(self.var):
            if isinstance(self.accumulator, ConditionalAccumulator):
                return _cast(self.accumulator.take_grad(1), dtype)
            indices, sums, _ = self.accumulator.take_grad(1)
            sums.set_shape([None, *self.var.shape[1:]] if self.var.shape.ndims else None)
            return IndexedSlices(_cast(sums[1:] / sums[:1], dtype), indices[1:] - 1, raw_ops.Shape(self.var))


class SyncReplicasOptimizer(OptimizerWrapper):
    """Has `opt` apply the mean of the first `replicas_to_aggregate` gradients of each global step.

    With more replicas than that, the others are backups. With fewer, each gives several gradients to a step.
    """

    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Any = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        super().__init__(opt, use_locking, name)
        self._replicas_to_aggregate = replicas_to_aggregate
        self._total_num_replicas = replicas_to_aggregate if total_num_replicas is None else total_num_replicas
        if min(replicas_to_aggregate, self._total_num_replicas) < 1:
            raise ValueError("replicas_to_aggregate and total_num_replicas must be at least 1")
        self._tokens_per_step = max(replicas_to_aggregate, self._total_num_replicas)
        self._variable_averages = variable_averages
        self._variables_to_average = variables_to_average
        self._chief_queue_runner: _Updater | None = None

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Any:
        """A tensor that hands in this replica's gradients, and then waits for its next token."""
        given = list(grads_and_vars)
        pairs = [(convert_to_tensor_or_indexed_slices(grad), var) for grad, var in given if grad is not None]
        if not pairs:
            raise ValueError(f"No gradients provided for any variable: {[var.name for _, var in given]}.")
        if global_step is None:
            raise ValueError("SyncReplicasOptimizer needs the global step, to tell which gradients are stale")
        self._global_step = global_step
        self._shared_scope = f"{pairs[0][1].name}/sync"  # Optimizers of other variables have queues of their own.
        with colocate_with(raw_ops.NoOp()):  # A device setter would put a variable on a parameter server.
            self._local_step = Variable(
                0,
                trainable=False,
                collections=[GraphKeys.LOCAL_VARIABLES],
                name="sync_rep_local_step",
                dtype=global_step.dtype.base_dtype,
                use_resource=False,
            )
        self.local_step_init_op = assign(self._local_step, global_step)
        self.ready_for_local_init_op = report_uninitialized_variables(global_variables())

        with name_scope(name, self._name):
            means = [_MeanGradient(grad, var, self._local_step) for grad, var in pairs]
            with colocate_with(global_step):
                self._tokens = self._queue("token_q")
                arrivals = ConditionalAccumulator(dtypes.float32, [], f"{self._shared_scope}_arrivals")
                # A replica joins the line for a token just before it counts as arrived. So a quick one cannot come
                # round again and take the token of one that the step has counted.
                with control_dependencies([mean.add for mean in means]):
                    token = self._tokens.dequeue()
                    arrival = arrivals.apply_grad(0.0, self._local_step)
                quorum = arrivals.take_grad(self._replicas_to_aggregate)
                starts = [arrivals.set_global_step(global_step)]
            with control_dependencies([arrival]), colocate_with(self._local_step):
                train_op = assign(self._local_step, token)

            self._chief_queue_runner = _Updater(self._tokens, self._update_op(means, quorum), self._release_op())
            for mean in means:
                with colocate_with(mean.var):
                    starts.append(mean.accumulator.set_global_step(global_step))
        self.chief_init_op = group(self.local_step_init_op, starts)
        return train_op

    def get_chief_queue_runner(self) -> QueueRunner:
        """What makes the updates. The hook starts it; a program without the hook starts it on the chief."""
        self._require_gradients("get_chief_queue_runner")
        assert self._chief_queue_runner is not None
        return self._chief_queue_runner

    def get_init_tokens_op(self, num_tokens: int = -1) -> Operation:
        """Hands out spare tokens, by default `replicas_to_aggregate`. With none, the replicas keep in step."""
        self._require_gradients("get_init_tokens_op")
        count = self._replicas_to_aggregate if num_tokens == -1 else num_tokens
        if count < (needed := max(self._replicas_to_aggregate - self._total_num_replicas, 0)):
            raise ValueError(f"Too few tokens to finish the first step: {num_tokens} were given, and it needs {needed}")
        return self._hand_out(count) if count else raw_ops.NoOp(name="no_init_tokens")

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        return _SyncReplicasHook(self, is_chief, num_tokens)

    def _require_gradients(self, caller: str) -> None:
        if self._chief_queue_runner is None:
            raise ValueError(f"Call apply_gradients() or minimize() before {caller}()")

    def _queue(self, name: str) -> FIFOQueue:
        dtype = self._global_step.dtype.base_dtype
        return FIFOQueue(-1, dtype, [[]], shared_name=f"{self._shared_scope}_{name}", name=f"sync_{name}")

    def _hand_out(self, count: Any, token: Any = None) -> Operation:
        with colocate_with(self._global_step):
            return self._tokens.enqueue_many([raw_ops.Fill([count], self._global_step if token is None else token)])

    def _release_op(self) -> Operation:
        """Lets every waiting replica go on, without an update."""
        with colocate_with(self._global_step):
            return self._hand_out(raw_ops.Maximum(self._total_num_replicas - self._tokens.size(), 0))

    def _update_op(self, means: list[_MeanGradient], quorum: Tensor) -> Operation:
        with control_dependencies([quorum]):
            pairs = [(mean.take(), mean.var) for mean in means]
        with device(self._global_step.device), name_scope(""):
            update = self._opt.apply_gradients(pairs, self._global_step)
            if self._variable_averages is not None:
                with control_dependencies([update]):
                    update = self._variable_averages.apply(self._variables_to_average)
        with control_dependencies([update]):
            return self._hand_out(self._tokens_per_step)


class _Updater(QueueRunner):
    """Makes one update after another until its session closes.

    Nothing but the closing can end a wait for gradients, so no coordinator waits for its thread.
    """

    def __init__(self, tokens: FIFOQueue, update: Operation, release: Operation) -> None:
        # The queue outlives a chief, and so is never closed.
        super().__init__(tokens, [update], close_op=raw_ops.NoOp(), cancel_op=raw_ops.NoOp())
        self.release = release

    def create_threads(
        self, sess: Session, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        with self._lock:
            if sess in self._running:
                return []
            self._running[sess] = 1
        updating = threading.Thread(target=self._update, args=(sess, coord), name="SyncReplicasUpdater", daemon=True)
        starter = threading.Thread(target=updating.start, daemon=daemon)  # This is the one to join.
        if start:
            starter.start()
        return [starter]

    def _update(self, sess: Session, coord: Coordinator | None) -> None:
        try:
            while True:
                sess.run(self.enqueue_ops[0])
        except Exception as error:
            if sess._closed or (coord is not None and coord.should_stop()):
                return
            if coord is not None:
                coord.request_stop(error)
            else:
                self.exceptions_raised.append(error)
                logs.error("The chief could not apply the gradients: %s", error)
        # The chief's own step must end, for it to hear of the failure.
        with suppress(OpError, RuntimeError):
            while coord is not None and not coord.joined:
                sess.run(self.release)
                time.sleep(_RELEASE_SECONDS)


class _SyncReplicasHook(SessionRunHook):
    """When the chief ends, it hands out farewells in place of tokens: the complement of its last global step."""

    def __init__(self, optimizer: SyncReplicasOptimizer, is_chief: bool, num_tokens: int) -> None:
        self._optimizer = optimizer
        self._is_chief = is_chief
        self._num_tokens = num_tokens

    def begin(self) -> None:
        optimizer = self._optimizer
        optimizer._require_gradients("make_session_run_hook")
        if self._is_chief:
            self._first_tokens = optimizer.get_init_tokens_op(self._num_tokens)
            with colocate_with(optimizer._global_step):
                seat = optimizer._queue("chief_q")  # It is not empty from a chief's start to its proper end.
                self._is_seated, self._sit = seat.size(), seat.enqueue([0])
                farewells = optimizer._hand_out(optimizer._total_num_replicas - 1, -1 - optimizer._global_step)
                self._leave = farewells, seat.dequeue_many(self._is_seated)

    def after_create_session(self, session: Session, coord: Any) -> None:
        optimizer = self._optimizer
        self._first_step = session.run(optimizer.local_step_init_op)
        if not self._is_chief:
            return
        session.run(optimizer.chief_init_op)
        updater: Any = optimizer.get_chief_queue_runner()
        if session.run(self._is_seated):
            session.run(updater.release)  # The last chief may have taken gradients and given no tokens for them.
        else:
            session.run(self._sit)
        session.run(self._first_tokens)
        updater.create_threads(session, coord, daemon=True, start=True)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._optimizer._local_step)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if -1 - run_values.results > self._first_step:  # An older farewell is from an earlier round of training.
            run_context.request_stop()

    def end(self, session: Session) -> None:
        if self._is_chief:
            session.run(self._leave)
