"""`train_and_evaluate`: one program for a single machine and for every task of a cluster."""

from __future__ import annotations

import time
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

from tensormill.client.session import Session
from tensormill.estimator.estimator import Estimator, Hooks, InputFn, require_steps, step_of
from tensormill.estimator.exporters import Exporter
from tensormill.estimator.spec import checked_hooks
from tensormill.files import paths
from tensormill.training.saver_hooks import CheckpointSaverListener
from tensormill.training.server import Server

_POLL_SECS = 0.5


def _checked_input(input_fn: Any) -> InputFn:
    if not callable(input_fn):
        raise TypeError(f"`input_fn` must be callable, given: {input_fn!r}")
    return input_fn


class TrainSpec(namedtuple("TrainSpec", "input_fn max_steps hooks")):
    def __new__(cls, input_fn: InputFn, max_steps: int | None = None, hooks: Hooks = None) -> TrainSpec:
        require_steps("max_steps", max_steps)
        return super().__new__(cls, _checked_input(input_fn), max_steps, checked_hooks(hooks))


class EvalSpec(namedtuple("EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs")):
    """Evaluations start at least `throttle_secs` apart, but that of the last checkpoint waits for nothing."""

    def __new__(
        cls,
        input_fn: InputFn,
        steps: int | None = 100,
        name: str | None = None,
        hooks: Hooks = None,
        exporters: Exporter | Iterable[Exporter] | None = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> EvalSpec:
        require_steps("steps", steps)
        if start_delay_secs < 0 or throttle_secs < 0:
            raise ValueError(
                f"Must specify start_delay_secs and throttle_secs >= 0: {start_delay_secs}, {throttle_secs}"
            )
        listed = tuple(exporters) if isinstance(exporters, Iterable) else () if exporters is None else (exporters,)
        if not all(isinstance(exporter, Exporter) for exporter in listed):
            raise TypeError(f"`exporters` must be an Exporter or an iterable of them, not {exporters!r}")
        if len({exporter.name for exporter in listed if exporter.name}) < len(listed):
            raise ValueError(f"`exporters` must have unique names, not {[exporter.name for exporter in listed]}")
        return super().__new__(
            cls, _checked_input(input_fn), steps, name, checked_hooks(hooks), listed, start_delay_secs, throttle_secs
        )


class _Evaluator(CheckpointSaverListener):
    """Evaluates and exports checkpoints: as a listener those of this process, or in `follow` those of another."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.results: dict[str, Any] | None = None
        self.exports: list[Any] = []
        self._estimator = estimator
        self._spec = spec
        self._max_steps = max_steps
        self._checkpoint: str | None = None
        self._due = time.monotonic()
        self._first_step: int | None = None
        self._is_finished = False

    def after_save(self, session: Session, global_step_value: int) -> None:
        if self._first_step is None:  # Training starts by saving what it has.
            self._first_step = global_step_value
        elif global_step_value != self._first_step:
            self._consider()

    def follow(self) -> None:
        self._due += self._spec.start_delay_secs
        while not self._is_finished:
            time.sleep(_POLL_SECS)
            self._consider()

    def finish(self) -> None:
        """For when training has ended, whatever ended it."""
        if not self._is_finished and (checkpoint := self._estimator.latest_checkpoint()):
            self._take(checkpoint, is_final=True)

    def _consider(self) -> None:
        if (checkpoint := self._estimator.latest_checkpoint()) is None or checkpoint == self._checkpoint:
            return
        step = step_of(checkpoint)
        is_final = self._max_steps is not None and step >= self._max_steps
        if is_final or (step > 0 and time.monotonic() >= self._due):
            self._take(checkpoint, is_final)

    def _take(self, checkpoint: str, is_final: bool) -> None:
        estimator, spec = self._estimator, self._spec
        if checkpoint != self._checkpoint:
            self._due = time.monotonic() + spec.throttle_secs
            self.results = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, checkpoint, spec.name)
            self._checkpoint, self.exports = checkpoint, [None] * len(spec.exporters)
        for index, exporter in enumerate(spec.exporters):
            if self.exports[index] is None:
                self.exports[index] = exporter.export(
                    estimator=estimator,
                    export_path=paths.join(estimator.model_dir, f"export/{exporter.name}"),
                    checkpoint_path=checkpoint,
                    eval_result=self.results,
                    is_the_final_export=is_final,
                )
        self._is_finished = is_final


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Does this task's part. A task that evaluates gives its last metrics, and what each exporter last gave.

    In a cluster those are "evaluator" and "master". A parameter server never returns.
    """
    for name, value, kind in (
        ("estimator", estimator, Estimator),
        ("train_spec", train_spec, TrainSpec),
        ("eval_spec", eval_spec, EvalSpec),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"`{name}` must have type `tf.estimator.{kind.__name__}`, not {type(value).__name__}")
    config = estimator.config
    evaluator = _Evaluator(estimator, eval_spec, train_spec.max_steps)
    if config.task_type == "evaluator":
        if config.task_id > 0:
            raise ValueError(f"There can be only one evaluator, with index 0, not {config.task_id}")
        evaluator.follow()
        return evaluator.results, evaluator.exports
    is_alone = config.num_worker_replicas + config.num_ps_replicas == 1
    if not is_alone:
        server = Server(config.cluster_spec, config.task_type, config.task_id, config.protocol, config.session_config)
        if config.task_type == "ps":
            return server.join()
    evaluates = is_alone or config.task_type == "master"
    estimator.train(train_spec.input_fn, train_spec.hooks, None, train_spec.max_steps, [evaluator] * evaluates)
    if not evaluates:
        return None
    evaluator.finish()
    return evaluator.results, evaluator.exports
