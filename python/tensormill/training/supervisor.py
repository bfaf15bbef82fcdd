"""`tf.train.Supervisor`, which saves checkpoints and summaries from threads of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from tensormill import protos
from tensormill.client.session import Session
from tensormill.errors import AbortedError, UnavailableError
from tensormill.framework.graph import Graph, GraphKeys, get_collection, get_default_graph
from tensormill.platform import logs
from tensormill.summary.events import FileWriter
from tensormill.training.checkpoint_management import Path
from tensormill.training.coordinator import Coordinator, LooperThread
from tensormill.training.global_step import get_global_step
from tensormill.training.graph_io import write_graph
from tensormill.training.saver_hooks import log_checkpoint, log_speed, log_start
from tensormill.training.scaffold import DEFAULT_PIECES, Scaffold
from tensormill.training.session_manager import SessionManager
from tensormill.training.session_run_hook import SecondOrStepTimer

_DEFAULT: Any = 0


def _is_default(value: Any) -> bool:
    return isinstance(value, int) and value == _DEFAULT


def _piece(name: str, given: Any) -> Any:
    if not _is_default(given):
        return given
    key, make = DEFAULT_PIECES[name]
    return found[0] if (found := get_collection(key)) else Scaffold.get_or_default(name, key, make)


class Supervisor:
    """Finalizes the graph. A piece that is left as USE_DEFAULT is found or made, and one that is None is not used."""

    USE_DEFAULT = _DEFAULT

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = _DEFAULT,
        ready_for_local_init_op: Any = _DEFAULT,
        is_chief: bool = True,
        init_op: Any = _DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = _DEFAULT,
        logdir: Path | None = None,
        summary_op: Any = _DEFAULT,
        saver: Any = _DEFAULT,
        global_step: Any = _DEFAULT,
        save_summaries_secs: float | None = 120,
        save_model_secs: float | None = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = _DEFAULT,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        self._graph = graph or get_default_graph()
        with self._graph.as_default():
            self.ready_op = _piece("ready_op", ready_op)
            self.local_init_op = _piece("local_init_op", local_init_op)
            if _is_default(ready_for_local_init_op):  # Unlike a Scaffold, a Supervisor makes none.
                ready_for_local_init_op = next(iter(get_collection(GraphKeys.READY_FOR_LOCAL_INIT_OP)), None)
            self.ready_for_local_init_op = ready_for_local_init_op
            self.saver = _piece("saver", saver)
            self.summary_op = _piece("summary_op", summary_op)
            self.init_op = _piece("init_op", init_op)
            self.global_step = None if _is_default(global_step) else global_step
            if _is_default(global_step):
                with suppress(TypeError):  # Something else may have the name.
                    self.global_step = get_global_step()
        self.is_chief = is_chief
        self.init_feed_dict = init_feed_dict
        self.coord = Coordinator()
        self.save_summaries_secs = save_summaries_secs if is_chief else None
        self.save_model_secs = save_model_secs if is_chief else None
        self._logdir = os.fsdecode(logdir) if logdir and is_chief else None
        self.save_path: Any = self._logdir and os.path.join(self._logdir, checkpoint_basename)
        if _is_default(summary_writer):
            summary_writer = FileWriter(self._logdir) if self._logdir else None
        self.summary_writer = summary_writer if is_chief else None
        self.session_manager = session_manager or SessionManager(
            self.local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            self._graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self._init_fn = init_fn
        self._stop_grace_secs = stop_grace_secs
        self._graph.finalize()

    # Sessions.

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        self.coord.clear_stop()
        if self.is_chief:
            sess = self.session_manager.prepare_session(
                master,
                self.init_op,
                self.saver,
                self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
            self._write_graph()
        else:
            sess = self.session_manager.wait_for_session(master, config, max_wait_secs)
        if start_standard_services:
            self.start_queue_runners(sess)
            if self.is_chief:
                self.start_standard_services(sess)
        return sess

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Afterwards it stops the threads, and raises the first error of theirs or of the block's."""
        sess = self.prepare_or_wait_for_session(master, config, start_standard_services=start_standard_services)
        try:
            yield sess
        except Exception as error:
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                sess.close()

    def _write_graph(self) -> None:
        if self._logdir:
            write_graph(self._graph.as_graph_def(add_shapes=True), self._logdir, "graph.pbtxt")
        if self.summary_writer:
            self.summary_writer.add_graph(self._graph)

    # Threads.

    def start_standard_services(self, sess: Session) -> list[LooperThread]:
        """Starts the threads that write summaries, the speed and checkpoints."""
        if not self.is_chief:
            raise RuntimeError("Only chief supervisor can start standard services.")
        if not self._logdir:
            return []
        threads = []
        if self.summary_writer and self.global_step is not None:
            log_start(self.summary_writer, self._step(sess))
        if self.summary_writer and self.save_summaries_secs:
            if self.summary_op is not None:
                threads.append(self.loop(self.save_summaries_secs, self._save_summary, [sess]))
            if self.global_step is not None:
                threads.append(self.loop(self.save_summaries_secs, self._save_speed, [sess, SecondOrStepTimer(0)]))
        if self.saver and self.save_model_secs:
            threads.append(self.loop(self.save_model_secs, self._save_model, [sess]))
        return threads

    def _step(self, sess: Session) -> Any:
        return None if self.global_step is None else int(sess.run(self.global_step))

    def _save_summary(self, sess: Session) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def _save_speed(self, sess: Session, timer: SecondOrStepTimer) -> None:
        step = self._step(sess)
        seconds, steps = timer.update_last_triggered_step(step)
        log_speed(self.summary_writer, self.global_step, steps / seconds if seconds else 0, step)

    def _save_model(self, sess: Session) -> None:
        logs.info("Saving checkpoint to path %s", self.save_path)
        step = self._step(sess)
        self.saver.save(sess, self.save_path, global_step=step)
        if self.summary_writer and step is not None:
            log_checkpoint(self.summary_writer, self.save_path, step)

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("Writing a summary requires a summary writer.")
        self.summary_writer.add_summary(summary, self._step(sess) if global_step is None else global_step)

    def start_queue_runners(self, sess: Session, queue_runners: Iterable[Any] | None = None) -> list[threading.Thread]:
        runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS) if queue_runners is None else queue_runners
        return [thread for each in runners for thread in each.create_threads(sess, self.coord, daemon=True, start=True)]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def stop(
        self,
        threads: Iterable[threading.Thread] | None = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        """Stops and joins the threads. It leaves the session open."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.add_session_log(protos.SessionLog(status=protos.SessionLog.STOP))
                self.summary_writer.close()

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    def should_stop(self) -> bool:
        return self.coord.should_stop()

    def stop_on_exception(self) -> AbstractContextManager[None]:
        return self.coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self.coord.wait_for_stop()

    PrepareSession = prepare_or_wait_for_session
    StartQueueRunners = start_queue_runners
    StartStandardServices = start_standard_services
    Stop = stop
    RequestStop = request_stop
    Loop = loop
    ShouldStop = should_stop
    StopOnException = stop_on_exception
    WaitForStop = wait_for_stop
    SummaryComputed = summary_computed


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    master: str = "",
) -> None:
    """Calls `train_step_fn(session, ...)` until the supervisor stops, in a new session after losing a task."""
    while True:
        with suppress(AbortedError, UnavailableError):
            with supervisor.managed_session(master) as sess:
                while not supervisor.should_stop():
                    train_step_fn(sess, *(args or ()), **(kwargs or {}))
            return
