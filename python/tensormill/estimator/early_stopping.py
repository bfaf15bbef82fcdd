"""Hooks that end training by the results of evaluations, which they read from the model's folder."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tensormill.client.session import Session
from tensormill.errors import FailedPreconditionError
from tensormill.estimator.estimator import Estimator
from tensormill.estimator.results import read_eval_metrics
from tensormill.framework.graph import colocate_with
from tensormill.ops.variables import Variable
from tensormill.platform import logs
from tensormill.training.hooks import GlobalStepHook
from tensormill.training.session_run_hook import SecondOrStepTimer, SessionRunContext, SessionRunHook, SessionRunValues

Series = list[tuple[int, float]]  # Steps, and a metric's value at each.

_FOLLOWING_SECS = 1


class _EarlyStoppingHook(GlobalStepHook):
    """The chief decides, and tells the other trainers through a variable that no checkpoint has."""

    def __init__(self, should_stop_fn: Callable[[], bool], timer: SecondOrStepTimer, is_chief: bool) -> None:
        self._should_stop_fn = should_stop_fn
        self._timer = timer if is_chief else SecondOrStepTimer(every_secs=_FOLLOWING_SECS)
        self._is_chief = is_chief

    def begin(self) -> None:
        super().begin()
        self._timer.reset()
        with colocate_with(self._global_step_tensor):
            self._signal = Variable(False, trainable=False, collections=[], name="signal_early_stopping")
            self._raise_signal = self._signal.assign(True)

    def after_create_session(self, session: Session, coord: Any) -> None:
        if self._is_chief:
            session.run(self._signal.initializer)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step_after(run_context)
        if not self._timer.should_trigger_for_step(step):
            return
        self._timer.update_last_triggered_step(step)
        if self._is_chief and self._should_stop_fn():
            run_context.session.run(self._raise_signal)
        with suppress(FailedPreconditionError):  # The chief has yet to initialise it.
            if run_context.session.run(self._signal):
                logs.info("Requesting early stopping at global step %d", step)
                run_context.request_stop()


def make_early_stopping_hook(
    estimator: Estimator,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    if not isinstance(estimator, Estimator):
        raise TypeError(f"`estimator` must have type `tf.estimator.Estimator`. Got: {type(estimator)}")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ValueError("Only one of `run_every_secs` and `run_every_steps` must be set.")
    return _EarlyStoppingHook(
        should_stop_fn, SecondOrStepTimer(run_every_secs, run_every_steps), estimator.config.is_chief
    )


def _watching(
    estimator: Estimator,
    metric_name: str,
    eval_dir: str | None,
    min_steps: int,
    verdict: Callable[[Series], bool],
    *intervals: Any,
) -> SessionRunHook:
    def should_stop() -> bool:
        results = read_eval_metrics(eval_dir or estimator.eval_dir())
        series = [(step, each[metric_name]) for step, each in results.items() if metric_name in each]
        if results and not series:
            raise ValueError(f"No evaluation has the metric {metric_name!r}, only {sorted(results.popitem()[1])}")
        return verdict([(step, value) for step, value in series if step >= min_steps])

    return make_early_stopping_hook(estimator, should_stop, *intervals)


def _past_threshold(is_past: Callable[[float, float], bool]) -> Callable[..., SessionRunHook]:
    def make(
        estimator: Estimator,
        metric_name: str,
        threshold: float,
        eval_dir: str | None = None,
        min_steps: int = 0,
        run_every_secs: float | None = 60,
        run_every_steps: int | None = None,
    ) -> SessionRunHook:
        def verdict(series: Series) -> bool:
            return any(is_past(value, threshold) for _, value in series)

        return _watching(estimator, metric_name, eval_dir, min_steps, verdict, run_every_secs, run_every_steps)

    return make


def _has_stalled(series: Series, is_better: Callable[[float, float], bool], patience: int) -> bool:
    best = None
    for step, value in series:
        if best is None or is_better(value, best[1]):
            best = step, value
        if step - best[0] >= patience:
            return True
    return False


stop_if_higher_hook = _past_threshold(operator.gt)
stop_if_lower_hook = _past_threshold(operator.lt)


def stop_if_no_increase_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    verdict = partial(_has_stalled, is_better=operator.gt, patience=max_steps_without_increase)
    return _watching(estimator, metric_name, eval_dir, min_steps, verdict, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: Estimator,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> SessionRunHook:
    verdict = partial(_has_stalled, is_better=operator.lt, patience=max_steps_without_decrease)
    return _watching(estimator, metric_name, eval_dir, min_steps, verdict, run_every_secs, run_every_steps)
