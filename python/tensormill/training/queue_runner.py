"""Threads that keep queues filled."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from tensormill import protos
from tensormill.errors import (
    CancelledError,
    OpError,
    OutOfRangeError,
    error_code_from_exception_type,
    exception_type_from_error_code,
)
from tensormill.framework import defaults
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, add_to_collection, get_default_graph
from tensormill.framework.scoped_names import is_in_scope, with_scope, without_scope
from tensormill.ops.queues import QueueBase
from tensormill.training.coordinator import Coordinator

if TYPE_CHECKING:
    from tensormill.client.session import Session

_log = logging.getLogger("tensorflow")


@export("train.queue_runner.QueueRunner", "train.QueueRunner")
class QueueRunner:
    """Runs each of `enqueue_ops` over and over on a thread of its own, and closes the queue after the last ends.

    If a thread fails, whoever then finds the queue empty gets that failure, and not the end of the data.
    """

    def __init__(
        self,
        queue: QueueBase | None = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Operation | None = None,
        cancel_op: Operation | None = None,
        queue_closed_exception_types: tuple[type[OpError], ...] | None = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if queue_runner_def is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("queue_runner_def and queue are mutually exclusive.")
            stored = queue_runner_def
            names = stored.queue_name, stored.close_op_name, stored.cancel_op_name, *stored.enqueue_op_name
            queue_op, close_op, cancel_op, *enqueue_ops = (
                get_default_graph().as_graph_element(with_scope(name, import_scope)) for name in names
            )
            queue = _queue_of(queue_op)
            codes = stored.queue_closed_exception_types
            queue_closed_exception_types = tuple(map(exception_type_from_error_code, codes)) or None
        if queue is None or not enqueue_ops:
            raise ValueError("Must provide queue and enqueue_ops.")
        types = (OutOfRangeError,) if queue_closed_exception_types is None else queue_closed_exception_types
        if not isinstance(types, tuple) or not types or not all(issubclass(cls, OpError) for cls in types):
            raise TypeError(f"queue_closed_exception_types must be a tuple of tf.errors types, not {types!r}")
        self.queue = queue
        self.enqueue_ops = enqueue_ops
        self.close_op = close_op or queue.close()
        self.cancel_op = cancel_op or queue.close(cancel_pending_enqueues=True)
        self.queue_closed_exception_types = types
        self.exceptions_raised: list[Exception] = []  # By threads that have no coordinator.
        self._lock = threading.Lock()
        self._running: WeakKeyDictionary[Session, int] = WeakKeyDictionary()

    @property
    def name(self) -> str:
        return self.queue.name

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A QueueRunnerDef, with names relative to `export_scope`; or None if the queue is outside that."""
        if not is_in_scope(self.name, export_scope):
            return None
        return protos.QueueRunnerDef(
            queue_name=without_scope(self.name, export_scope),
            enqueue_op_name=[without_scope(op.name, export_scope) for op in self.enqueue_ops],
            close_op_name=without_scope(self.close_op.name, export_scope),
            cancel_op_name=without_scope(self.cancel_op.name, export_scope),
            queue_closed_exception_types=map(error_code_from_exception_type, self.queue_closed_exception_types),
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)

    def create_threads(
        self, sess: Session, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """The threads for a session, or none if it has some that are still running."""
        with self._lock:
            if self._running.get(sess, 0) > 0:
                return []
            self._running[sess] = len(self.enqueue_ops)
            self.exceptions_raised = []
        jobs: list[tuple[Any, ...]] = [(self._fill, sess, coord, op) for op in self.enqueue_ops]
        if coord is not None:
            jobs.append((self._close_on_stop, sess, coord))
        name = f"QueueRunnerThread-{self.name}"
        threads = [threading.Thread(target=job[0], args=job[1:], name=name, daemon=daemon) for job in jobs]
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Session, coord: Coordinator | None, enqueue_op: Any) -> None:
        try:
            while coord is None or not coord.should_stop():
                sess.run(enqueue_op)
        except self.queue_closed_exception_types:
            pass
        except Exception as error:
            if not sess._closed:
                self._report(sess, coord, error)
        finally:
            with self._lock:
                self._running[sess] -= 1
                is_last = self._running[sess] == 0
            if is_last:
                _close(sess, self.close_op)

    def _report(self, sess: Session, coord: Coordinator | None, error: Exception) -> None:
        if coord is not None and coord.should_stop():
            return  # The stop has cancelled the enqueue.
        if not isinstance(error, CancelledError):  # As when the program has closed the queue itself.
            sess._producer_errors.setdefault(self.queue.queue_ref, error)
        if coord is not None:
            coord.request_stop(error)
        else:
            self.exceptions_raised.append(error)
            _log.error("Exception in QueueRunner of %r: %s", self.name, error)

    def _close_on_stop(self, sess: Session, coord: Coordinator) -> None:
        coord.wait_for_stop()
        if (failure := coord._failure) in list(sess._producer_errors.values()):
            sess._producer_errors.setdefault(self.queue.queue_ref, failure)
        _close(sess, self.cancel_op)

    def _warn_if_idle(self, sess: Session, needed: set[Operation]) -> None:
        """A session calls it from a step that is taking long, with the operations of that step."""
        if sess not in self._running and self.queue.queue_ref.op in needed:
            self._running[sess] = 0
            _log.warning(
                "This step is waiting for the queue %r, whose threads have not been started in this session. "
                "Call tf.train.start_queue_runners(sess) first.",
                self.name,
            )


def _queue_of(op: Operation) -> QueueBase:
    dtypes = op.get_attr("component_types")
    return QueueBase(dtypes, op.get_attr("shapes") or None, None, op.outputs[0])


def _close(sess: Session, close_op: Operation) -> None:
    with suppress(OpError, RuntimeError):  # The queue or the session may be closed already.
        sess.run(close_op)


@export("train.queue_runner.add_queue_runner", "train.add_queue_runner")
def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    add_to_collection(collection, qr)


@export("train.queue_runner.start_queue_runners", "train.start_queue_runners")
def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    if sess is None and not defaults.sessions.items:
        raise ValueError("Cannot start queue runners: there is no default session. Pass one as `sess`.")
    sess = defaults.sessions.items[-1] if sess is None else sess
    if not hasattr(sess, "_producer_errors"):
        if type(sess).__name__ in ("MonitoredSession", "SingularMonitoredSession"):
            return []  # It has started them itself.
        raise TypeError(f"sess must be a `tf.Session` object. Given class: {type(sess)}")
    runners: Iterable[QueueRunner] = sess.graph.get_collection(collection)
    return [thread for runner in runners for thread in runner.create_threads(sess, coord, daemon, start)]
