"""Hooks that write checkpoints, summaries and traces."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from tensormill import protos
from tensormill.client.session import Session
from tensormill.client.timeline import Timeline
from tensormill.files.gfile import GFile
from tensormill.framework import nest
from tensormill.framework.graph import GraphKeys
from tensormill.platform import logs
from tensormill.summary.events import FileWriterCache
from tensormill.training.checkpoint_management import Path
from tensormill.training.graph_io import write_graph
from tensormill.training.hooks import GlobalStepHook
from tensormill.training.session_run_hook import SecondOrStepTimer, SessionRunArgs, SessionRunContext, SessionRunValues


def log_start(writer: Any, step: int) -> None:
    """Tells TensorBoard to drop what an earlier run logged from this step on."""
    writer.add_session_log(protos.SessionLog(status=protos.SessionLog.START), step)


def log_checkpoint(writer: Any, path: str, step: int) -> None:
    shown = os.fsencode(path).decode(errors="backslashreplace")  # A message's strings must be UTF-8.
    writer.add_session_log(protos.SessionLog(status=protos.SessionLog.CHECKPOINT, checkpoint_path=shown), step)


def log_speed(writer: Any, step_tensor: Any, steps_per_second: float, step: int) -> None:
    tag = f"{step_tensor.op.name}/sec"
    if writer is not None:
        writer.add_summary(protos.Summary(value=[{"tag": tag, "simple_value": steps_per_second}]), step)
    logs.info("%s: %g", tag, steps_per_second)


class CheckpointSaverListener:
    def begin(self) -> None:
        """Called while the graph can still grow."""

    def before_save(self, session: Session, global_step_value: int) -> None:
        """Called before each checkpoint."""

    def after_save(self, session: Session, global_step_value: int) -> bool | None:
        """True stops the training."""
        return None

    def end(self, session: Session, global_step_value: int) -> None:
        """Called after the last checkpoint."""


class CheckpointSaverHook(GlobalStepHook):
    """Saves at the start, at intervals and at the end."""

    def __init__(
        self,
        checkpoint_dir: Path,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Iterable[CheckpointSaverListener] | None = None,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("You cannot provide both saver and scaffold.")
        self._checkpoint_dir = os.fsdecode(checkpoint_dir)
        self._save_path = os.path.join(self._checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver = saver
        self._scaffold = scaffold
        self._listeners = list(listeners or ())

    def begin(self) -> None:
        super().begin()
        self._summary_writer = FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Session, coord: Any) -> None:
        write_graph(session.graph.as_graph_def(add_shapes=True), self._checkpoint_dir, "graph.pbtxt")
        self._summary_writer.add_graph(session.graph)
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_after(run_context)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Session) -> None:
        step = self._step(session)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Session, step: int) -> bool:
        """Gives whether a listener wants to stop."""
        logs.info("Saving checkpoints for %d into %s.", step, self._save_path)
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver().save(session, self._save_path, global_step=step)
        log_checkpoint(self._summary_writer, self._save_path, step)
        verdicts = [listener.after_save(session, step) for listener in self._listeners]
        return any(verdicts)

    def _get_saver(self) -> Any:
        if self._saver or self._scaffold:
            return self._saver or self._scaffold.saver
        savers = self._global_step_tensor.graph.get_collection(GraphKeys.SAVERS)
        if len(savers) != 1:
            raise RuntimeError(f"There are {len(savers)} items in the collection 'savers'. Pass one as `saver`.")
        return savers[0]


class _WritingHook(GlobalStepHook):
    """Writes events at intervals, to the given writer or else to the directory's shared one."""

    def __init__(self, seconds: float | None, steps: int | None, output_dir: Path | None, summary_writer: Any) -> None:
        self._timer = SecondOrStepTimer(seconds, steps)
        self._output_dir = output_dir
        self._summary_writer = summary_writer

    def begin(self) -> None:
        super().begin()
        if self._summary_writer is None and self._output_dir:
            self._summary_writer = FileWriterCache.get(os.fsdecode(self._output_dir))


class StepCounterHook(_WritingHook):
    """Reports the steps per second."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Path | None = None,
        summary_writer: Any = None,
    ) -> None:
        super().__init__(every_n_secs, every_n_steps, output_dir, summary_writer)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_after(run_context)
        if self._timer.should_trigger_for_step(step):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                self._log_and_record(steps, seconds, step)

    def _log_and_record(self, elapsed_steps: int, elapsed_time: float, global_step: int) -> None:
        log_speed(self._summary_writer, self._global_step_tensor, elapsed_steps / elapsed_time, global_step)


class SummarySaverHook(_WritingHook):
    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Path | None = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Exactly one of scaffold or summary_op must be provided.")
        super().__init__(save_secs, save_steps, output_dir, summary_writer)
        self._scaffold = scaffold
        self._summary_op = summary_op

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        summaries = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        is_due = self._next_step is None or self._timer.should_trigger_for_step(self._next_step)
        return SessionRunArgs(nest.flatten(summaries)) if is_due and summaries is not None else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._summary_writer is None:
            return
        step = self._step_after(run_context)
        if self._next_step is None:
            log_start(self._summary_writer, step)
        if run_values.results is not None:
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results:
                self._summary_writer.add_summary(summary, step)
        self._next_step = step + 1

    def end(self, session: Session | None = None) -> None:
        if self._summary_writer is not None:
            self._summary_writer.flush()


class ProfilerHook(_WritingHook):
    """Writes `timeline-<step>.json` for Chrome's trace viewer. The first step, which compiles, is never traced."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Path = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._directory = os.fsdecode(output_dir) or "."
        super().__init__(save_secs, save_steps, self._directory, None)
        self._view = show_dataflow, show_memory

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        self._is_tracing = self._next_step is not None and self._timer.should_trigger_for_step(self._next_step)
        if not self._is_tracing:
            return None
        return SessionRunArgs(None, options=protos.RunOptions(trace_level=protos.RunOptions.FULL_TRACE))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_after(run_context)
        if self._is_tracing or self._next_step is None:
            self._timer.update_last_triggered_step(step)
        if self._is_tracing:
            with GFile(os.path.join(self._directory, f"timeline-{step}.json"), "w") as file:
                file.write(Timeline(run_values.run_metadata.step_stats).generate_chrome_trace_format(*self._view))
            self._summary_writer.add_run_metadata(run_values.run_metadata, f"step_{step}")
        self._next_step = step + 1
