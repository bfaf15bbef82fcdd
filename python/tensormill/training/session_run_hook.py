"""The interface through which hooks take part in a monitored session's steps."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from tensormill.client.session import Session
from tensormill.training.coordinator import Coordinator


class SessionRunArgs(NamedTuple):
    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """A step as the program asked for it. Running `session` calls no hooks."""

    def __init__(self, original_args: SessionRunArgs, session: Session) -> None:
        self.original_args = original_args
        self.session = session
        self.stop_requested = False
        self._step_after: int | None = None

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    def begin(self) -> None:
        """Called once, while the graph can still grow."""

    def after_create_session(self, session: Session, coord: Coordinator | None) -> None:
        """Called for each new session, also after a recovery."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """What to add to the coming step."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Gets the results of what `before_run` added, unless the step failed."""

    def end(self, session: Session) -> None:
        """Called before the session closes, unless an error other than the end of the input closes it."""


class SecondOrStepTimer:
    """Is due at first, and then once in so many seconds or so many steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Exactly one of every_secs and every_steps should be provided.")
        self._every_secs = every_secs
        self._every_steps = every_steps
        self._last: tuple[float, int] | None = None

    def reset(self) -> None:
        self._last = None

    def should_trigger_for_step(self, step: int) -> bool:
        if self._last is None:
            return True
        then, last_step = self._last
        if self._every_secs is not None:
            return step != last_step and time.time() >= then + self._every_secs
        return step != last_step and step >= last_step + (self._every_steps or 0)

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """Gives the seconds and the steps since the last call, or two Nones."""
        last, self._last = self._last, (time.time(), step)
        return (None, None) if last is None else (self._last[0] - last[0], step - last[1])

    def last_triggered_step(self) -> int | None:
        return None if self._last is None else self._last[1]
