"""Hooks that feed, watch or stop training. Those that write files are in `saver_hooks`."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensormill.client.session import Session
from tensormill.framework.graph import get_default_graph
from tensormill.platform import logs
from tensormill.training.global_step import get_global_step, global_step
from tensormill.training.session_run_hook import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)

_POLL_SECONDS = 0.5


class GlobalStepHook(SessionRunHook):
    """Reads the global step between steps, which is cheap, and so never sees a stale value."""

    def begin(self) -> None:
        self._global_step_tensor = get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(f"Global step should be created to use {type(self).__name__}.")

    def _step(self, session: Session) -> int:
        return global_step(session, self._global_step_tensor)

    def _step_after(self, run_context: SessionRunContext) -> int:
        """For `after_run`. The hooks of a step share one read, which in a cluster is a round trip."""
        if run_context._step_after is None:
            run_context._step_after = self._step(run_context.session)
        return run_context._step_after


class StopAtStepHook(GlobalStepHook):
    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Exactly one of num_steps and last_step must be specified.")
        self._num_steps: Any = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Session, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self._step(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._step_after(run_context) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(GlobalStepHook):
    """Holds back the first step until others have brought the global step this far."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step = wait_until_step

    def before_run(self, run_context: SessionRunContext) -> None:
        while self._wait_until_step > 0 and self._step(run_context.session) < self._wait_until_step:
            time.sleep(_POLL_SECONDS)
        self._wait_until_step = 0


class LoggingTensorHook(SessionRunHook):
    """Logs tensors, given as a list or by tag, at the INFO level."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"invalid every_n_iter={every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        self._tensors = dict(sorted(tensors.items())) if isinstance(tensors, Mapping) else {x: x for x in tensors}
        self._log_at_end = at_end
        self._formatter = formatter

    def begin(self) -> None:
        if self._timer:
            self._timer.reset()
        self._iter_count = 0
        graph = get_default_graph()
        elements = {tag: graph.as_graph_element(tensor) for tag, tensor in self._tensors.items()}
        self._current_tensors = {tag: getattr(each, "outputs", [each])[0] for tag, each in elements.items()}

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        self._should_trigger = self._timer is not None and self._timer.should_trigger_for_step(self._iter_count)
        return SessionRunArgs(self._current_tensors) if self._should_trigger else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._should_trigger:
            self._log_tensors(run_values.results)
        self._iter_count += 1

    def end(self, session: Session) -> None:
        if self._log_at_end:
            self._log_tensors(session.run(self._current_tensors))

    def _log_tensors(self, values: dict[Any, Any]) -> None:
        seconds = self._timer.update_last_triggered_step(self._iter_count)[0] if self._timer else None
        with np.printoptions(suppress=True):
            if self._formatter:
                logs.info(self._formatter(values))
            else:
                line = ", ".join(f"{tag} = {values[tag]!s}" for tag in self._tensors)
                logs.info(line if seconds is None else f"{line} ({seconds:.3f} sec)")


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or merely stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor = loss_tensor
        self._fail_on_nan_loss = fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            logs.error("Model diverged with loss = NaN.")
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    """Evaluates `final_ops` at the end, into `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops = final_ops
        self._final_ops_feed_dict = final_ops_feed_dict
        self.final_ops_values: Any = None

    def end(self, session: Session) -> None:
        if self._final_ops is not None:
            self.final_ops_values = session.run(self._final_ops, self._final_ops_feed_dict)
