"""The layers of a monitored session. From the inside out they add hooks, queue threads and recovery.

Programs reach the plain session by following `_sess` through all three.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from tensormill import protos
from tensormill.client.session import Session
from tensormill.errors import AbortedError, UnavailableError
from tensormill.platform import logs
from tensormill.training.coordinator import Coordinator
from tensormill.training.queue_runner import start_queue_runners
from tensormill.training.session_run_hook import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues

T = TypeVar("T")

_PREEMPTIONS = AbortedError, UnavailableError
_PAUSE_SECS = 0.1


def _merged_feeds(feeds: Sequence[Any]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for feed in filter(None, feeds):
        if twice := merged.keys() & feed.keys():
            raise RuntimeError(f"Same tensor is fed by a hook and by another hook or the caller: {list(twice)}")
        merged.update(feed)
    return merged


def _merged_options(requests: Sequence[Any]) -> Any:
    merged = protos.RunOptions()
    for options in filter(None, requests):
        level, timeout = max(merged.trace_level, options.trace_level), max(merged.timeout_in_ms, options.timeout_in_ms)
        merged.MergeFromString(options.SerializeToString())
        merged.trace_level, merged.timeout_in_ms = level, timeout
    return merged


class HookedSession:
    """Runs what the caller and all hooks ask for in one step."""

    def __init__(self, sess: Session, hooks: Sequence[SessionRunHook]) -> None:
        self._sess = sess
        self._hooks = hooks
        self._should_stop = False

    def should_stop(self) -> bool:
        return self._should_stop

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        if self._should_stop:
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        requests = [hook.before_run(context) or SessionRunArgs(None) for hook in self._hooks]
        extras = {index: request.fetches for index, request in enumerate(requests) if request.fetches is not None}
        feeds = _merged_feeds([feed_dict, *(request.feed_dict for request in requests)])
        options = _merged_options([options, *(request.options for request in requests)])
        run_metadata = protos.RunMetadata() if run_metadata is None else run_metadata
        result, results = self._sess.run((fetches, extras), feeds, options, run_metadata)
        for index, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(results.get(index), options, run_metadata))
        self._should_stop = self._should_stop or context.stop_requested
        return result


class CoordinatedSession:
    """Starts the queue runners, and joins them on closing."""

    def __init__(self, sess: Session, hooks: Sequence[SessionRunHook], stop_grace_period_secs: float) -> None:
        self._sess = HookedSession(sess, hooks)
        self._plain = sess
        self._grace = stop_grace_period_secs
        self._coord = Coordinator(clean_stop_exception_types=[])
        start_queue_runners(sess, self._coord)
        try:
            for hook in hooks:
                hook.after_create_session(sess, self._coord)
        except BaseException:
            with suppress(Exception):
                self.close()
            raise

    def should_stop(self) -> bool:
        self._coord.raise_requested_exception()
        return self._coord.should_stop() or self._sess.should_stop()

    def attempt(self, action: Callable[[CoordinatedSession], T]) -> T:
        return action(self)

    def close(self) -> None:
        self._coord.request_stop()
        try:
            self._coord.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)
        finally:
            self._plain.close()


class RecoverableSession:
    """Tries again in a new session, when a task that the old one needed has gone away."""

    def __init__(self, create: Callable[[], CoordinatedSession]) -> None:
        self._create = create
        self._sess = self._created()

    def should_stop(self) -> bool:
        return self.attempt(CoordinatedSession.should_stop)

    def attempt(self, action: Callable[[CoordinatedSession], T]) -> T:
        while True:
            try:
                return action(self._sess)
            except _PREEMPTIONS as error:
                logs.warning("The session was interrupted, and is being recreated: %s", error)
                self.close()
                self._sess = self._created()

    def _created(self) -> CoordinatedSession:
        while True:
            try:
                return self._create()
            except _PREEMPTIONS as error:
                logs.warning("The session was interrupted while it was being made, and is being recreated: %s", error)
                time.sleep(_PAUSE_SECS)

    def close(self) -> None:
        with suppress(*_PREEMPTIONS):
            self._sess.close()
