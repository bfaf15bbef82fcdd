"""Stopping a group of threads together, and bringing the first one's failure to the thread that waits for them."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tensormill.errors import OutOfRangeError
from tensormill.framework.exports import export

_JOIN_POLL_SECONDS = 0.05


@export("train.Coordinator")
class Coordinator:
    """Any thread may ask all to stop. Exceptions of `clean_stop_exception_types` count as a normal end."""

    def __init__(self, clean_stop_exception_types: Iterable[type[BaseException]] | None = None) -> None:
        clean = (OutOfRangeError,) if clean_stop_exception_types is None else clean_stop_exception_types
        self._clean_stop_exception_types = tuple(clean)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._threads: set[threading.Thread] = set()
        self._failure: BaseException | None = None
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception or a `sys.exc_info()`. `join` raises it, if this is the first request."""
        failure = ex[1] if isinstance(ex, tuple) and len(ex) == 3 else ex
        if isinstance(failure, self._clean_stop_exception_types):
            failure = None
        if failure is not None and not isinstance(failure, BaseException):
            failure = sys.exc_info()[1] or ValueError(f"ex must be an exception or a sys.exc_info(), not {ex!r}")
        with self._lock:
            if self.joined and failure is not None:
                raise failure  # Nobody is left to hear of it.
            if not self._stop.is_set():
                self._failure = failure
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self.joined = False
            self._failure = None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these threads and the registered ones, but after a stop request only for the grace period."""
        with self._lock:
            awaited = self._threads | set(threads or ())
        for thread in awaited:
            while thread.is_alive() and not self.should_stop():
                thread.join(_JOIN_POLL_SECONDS)
        deadline = time.monotonic() + stop_grace_period_secs
        for thread in awaited:
            if thread.is_alive():
                thread.join(min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX))
        with self._lock:
            self.joined = True
            self._threads = set()
        self.raise_requested_exception()
        if running := " ".join(thread.name for thread in awaited if thread.is_alive()):
            message = f"Coordinator stopped with threads still running: {running}"
            if not ignore_live_threads:
                raise RuntimeError(message)
            logging.getLogger("tensorflow").info(message)

    def raise_requested_exception(self) -> None:
        if (failure := self._failure) is not None:
            raise failure


@export("train.LooperThread")
class LooperThread(threading.Thread):
    """Calls `target`, or a subclass's `run_loop`, at intervals or back to back until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"'coord' argument must be a Coordinator: {coord}")
        if target is None and (args or kwargs):
            raise ValueError("'args' and 'kwargs' argument require that you also pass 'target'")
        super().__init__(daemon=True)
        self._coord = coord
        self._timer_interval_secs = timer_interval_secs
        self._call = (target, args or (), kwargs or {})
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        """A looper that is already running."""
        looper = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        looper.start()
        return looper

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(due - time.monotonic(), 0)):
                due += self._timer_interval_secs or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called on the thread, before the first round."""

    def stop_loop(self) -> None:
        """Called on the thread, after the last round."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)
