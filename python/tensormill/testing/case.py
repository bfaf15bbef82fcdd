"""`tf.test.TestCase` and `tf.test.main`."""

from __future__ import annotations

import random
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from absl.testing import absltest
from google.protobuf import text_format

from tensormill.client.session import Session
from tensormill.errors import OpError
from tensormill.framework import defaults
from tensormill.framework.device import DeviceSpec
from tensormill.framework.graph import Graph, get_default_graph, reset_default_graph
from tensormill.testing.assertions import ArrayAssertions
from tensormill.testing.benchmark import run_benchmarks
from tensormill.testing.environment import get_temp_dir, gpu_device_name

_SEED = 87654321


class _CheckedThread(threading.Thread):
    """Fails the test that joins it, if its target raised."""

    failure: Exception | None = None
    was_joined = False

    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            self.failure = error

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        self.was_joined = True
        if self.failure is not None:
            raise AssertionError(f"Error in checkedThread: {self.failure}") from self.failure


class TestCase(ArrayAssertions):
    """Each test starts with a new default graph and fixed seeds."""

    # Subclasses often leave out the call to `setUp`.
    _cached: tuple[Session, tuple[Any, ...]] | None = None
    _temp_dir: str | None = None

    # Python has dropped these spellings.
    assertEquals = absltest.TestCase.assertEqual
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertRegexpMatches = absltest.TestCase.assertRegex

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        reset_default_graph()
        get_default_graph().seed = _SEED

    def get_temp_dir(self) -> str:
        """A directory of this test's own."""
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    # Sessions.

    @contextmanager
    def _entered(self, session: Session, use_gpu: bool, force_gpu: bool) -> Iterator[Session]:
        device = (gpu_device_name() or "/device:GPU:0") if force_gpu else None if use_gpu else "/device:CPU:0"
        with session.graph.as_default(), session.as_default(), session.graph.device(device):
            yield session

    @contextmanager
    def session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Session]:
        """A new default session, which is closed afterwards."""
        with Session(graph=graph, config=config) as session, self._entered(session, use_gpu, force_gpu):
            yield session

    def cached_session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> AbstractContextManager[Session]:
        """The same session throughout a test."""
        if self._cached is None:
            self._cached = Session(graph=graph, config=config), (graph, config, force_gpu)
            self.addCleanup(self._cached[0].close)
            self.addCleanup(setattr, self, "_cached", None)
        session, arguments = self._cached
        if arguments != (graph, config, force_gpu):
            raise ValueError("The cached session was made with other arguments. Use self.session() for a new one.")
        return self._entered(session, use_gpu, force_gpu)

    def test_session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> AbstractContextManager[Session]:
        """The cached session, or a new one if a graph is given."""
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")
        if graph is not None:
            return self.session(graph, config, use_gpu, force_gpu)
        if self._cached is not None:
            return self._entered(self._cached[0], use_gpu, force_gpu)
        return self.cached_session(None, config, use_gpu, force_gpu)

    def evaluate(self, tensors: Any) -> Any:
        """Runs them in the default session, or else in the cached one."""
        if defaults.sessions.items:
            return defaults.sessions.items[-1].run(tensors)
        with self._entered(self._cached[0], True, False) if self._cached else self.cached_session() as session:
            return session.run(tensors)

    def checkedThread(
        self, target: Callable[..., Any], args: Sequence[Any] | None = None, kwargs: Mapping[str, Any] | None = None
    ) -> threading.Thread:
        thread = _CheckedThread(target=target, args=args or (), kwargs=kwargs)
        self.addCleanup(lambda: self.assertTrue(thread.was_joined, "A checked thread was not joined."))
        return thread

    # Assertions.

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: type[Exception], expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        with self.assertRaises(exception_type) as caught:
            yield
        expected, error = expected_err_re_or_predicate, caught.exception
        matches = expected(error) if callable(expected) else re.search(expected, str(error))
        self.assertTrue(matches, f"{error!r} does not match {expected!r}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> AbstractContextManager[None]:
        return self.assertRaisesWithPredicateMatch(OpError, expected_err_re_or_predicate)

    def assertProtoEquals(self, expected_message_maybe_ascii: Any, message: Any, msg: str | None = None) -> None:
        expected = expected_message_maybe_ascii
        if isinstance(expected, str):
            expected = text_format.Merge(expected, type(message)())
        self.assertMultiLineEqual(str(expected), str(message), msg)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: str | None = None) -> None:
        first, second = (
            DeviceSpec.from_string(each.to_string() if isinstance(each, DeviceSpec) else each or "").to_string()
            for each in (device1, device2)
        )
        self.assertEqual(first, second, msg)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the tests of the main module and exits; or, given `--benchmarks=REGEX`, runs its benchmarks."""
    for argument in argv or sys.argv:
        if argument.startswith("--benchmarks="):
            return run_benchmarks(argument.partition("=")[2])
    return absltest.main(argv=argv)
