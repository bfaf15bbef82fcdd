"""Sessions that initialise or restore themselves, run their queues' threads, and call hooks around each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from tensormill.client.session import Session
from tensormill.errors import OutOfRangeError
from tensormill.framework.graph import Graph, get_default_graph
from tensormill.training.checkpoint_management import Path
from tensormill.training.saver_hooks import CheckpointSaverHook, StepCounterHook, SummarySaverHook
from tensormill.training.scaffold import ChiefSessionCreator, Scaffold, SessionCreator, WorkerSessionCreator
from tensormill.training.session_layers import CoordinatedSession, RecoverableSession
from tensormill.training.session_run_hook import SessionRunHook

_UNSET: Any = object()


class MonitoredSession:
    """Finalizes the graph while it is open. As a context, it takes the end of the input for a normal end."""

    class StepContext:
        """What `run_step_fn` passes to its function. Running `session` calls no hooks."""

        def __init__(self, session: Session, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> NoReturn:
            raise StopIteration("step_fn has requested the iterations to stop.")

    _recovers = True

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._graph_to_unfinalize = None if get_default_graph().finalized else get_default_graph()
        self._hooks = list(hooks or ())
        for hook in self._hooks:
            hook.begin()
        creator = session_creator or ChiefSessionCreator()

        def create() -> CoordinatedSession:
            self._plain = creator.create_session()
            return CoordinatedSession(self._plain, self._hooks, stop_grace_period_secs)

        self._sess: Any = RecoverableSession(create) if self._recovers else create()

    @property
    def graph(self) -> Graph | None:
        return None if self._sess is None else self._plain.graph

    def _tf_sess(self) -> Session:
        return self._plain

    def _open(self) -> Any:
        if self._sess is None:
            raise RuntimeError("Session is already closed.")
        return self._sess

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        return self.run_step_fn(lambda context: context.run_with_hooks(fetches, feed_dict, options, run_metadata))

    def run_step_fn(self, step_fn: Callable[[StepContext], Any]) -> Any:
        """Calls `step_fn(step_context)`, from its start again after a recovery."""
        return self._open().attempt(lambda layer: step_fn(self.StepContext(layer._plain, layer._sess.run)))

    def should_stop(self) -> bool:
        return self._sess is None or self._sess.should_stop()

    def close(self) -> None:
        self._close(ends_well=True)

    def _close(self, ends_well: bool) -> None:
        sess, self._sess = self._open(), None
        try:
            for hook in self._hooks if ends_well else ():
                hook.end(self._plain)
        finally:
            if self._graph_to_unfinalize:
                self._graph_to_unfinalize._unsafe_unfinalize()
            sess.close()

    def __enter__(self) -> MonitoredSession:
        return self

    def __exit__(self, exception_type: Any, exception: BaseException | None, traceback: Any) -> bool:
        ends_well = exception is None or isinstance(exception, (OutOfRangeError, StopIteration))
        self._close(ends_well)
        return ends_well


class SingularMonitoredSession(MonitoredSession):
    """A chief's session that never recovers, and so can give out its plain session."""

    _recovers = False

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Path | None = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Path | None = None,
    ) -> None:
        creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Session | None:
        return None if self._sess is None else self._plain


def _interval(secs: Any, steps: Any, **default: int) -> dict[str, Any]:
    """A hook's arguments for how often to save, which are none if it should not."""
    if secs is _UNSET and steps is _UNSET:
        return default
    given = {"save_secs": secs, "save_steps": steps}
    return {key: value for key, value in given.items() if value is not _UNSET and value and value > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Path | None = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[SessionRunHook] | None = None,
    chief_only_hooks: Iterable[SessionRunHook] | None = None,
    save_checkpoint_secs: float | None = _UNSET,
    save_summaries_steps: int | None = _UNSET,
    save_summaries_secs: float | None = _UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: int | None = _UNSET,
    summary_dir: Path | None = None,
) -> MonitoredSession:
    """By default a chief with a directory saves summaries every 100 steps, and a checkpoint every ten minutes."""
    scaffold = scaffold or Scaffold()
    if not is_chief:
        worker = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(worker, hooks, stop_grace_period_secs)
    own = list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        if interval := _interval(save_summaries_secs, save_summaries_steps, save_steps=100):
            own.append(SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **interval))
    if checkpoint_dir and (interval := _interval(save_checkpoint_secs, save_checkpoint_steps, save_secs=600)):
        own.append(CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, **interval))
    chief = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(chief, [*own, *(hooks or ())], stop_grace_period_secs)
