"""Making a session whose variables are ready: restored from a checkpoint, or else initialised."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from tensormill.client.session import Session
from tensormill.compat import as_str_any
from tensormill.errors import DeadlineExceededError, FailedPreconditionError
from tensormill.framework.graph import Graph, get_default_graph
from tensormill.platform import logs
from tensormill.training.checkpoint_management import Path, state_to_resume
from tensormill.training.checkpoint_watch import wait_for_new_checkpoint

_FIRST_PAUSE_SECS = 0.05  # The chief is usually a moment behind, and synchronous replicas wait for the last of them.


def _why_not_ready(sess: Session, ready_op: Any) -> str | None:
    """A ready op gives the names of what is not initialised, or fails on reading it."""
    try:
        lacking = None if ready_op is None else sess.run(ready_op)
    except FailedPreconditionError as error:
        if "uninitialized" not in str(error):
            raise
        return str(error)
    if lacking is None or lacking.dtype.kind == "i" or lacking.size == 0:
        return None
    return f"Variables not initialized: {', '.join(map(as_str_any, lacking.flat))}"


class SessionManager:
    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("If you pass a ready_for_local_init_op you must also pass a local_init_op")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._recovery_wait_secs = recovery_wait_secs
        self._local_init_run_options = local_init_run_options

    def _restore(self, sess: Session, saver: Any, directory: Path | None, prefix: Path | None, patience: float) -> bool:
        if directory and prefix:
            raise ValueError("Can not provide both checkpoint_dir and checkpoint_filename_with_path.")
        if saver and prefix:
            saver.restore(sess, prefix)
            return True
        if not saver or not directory:
            return False
        if patience:
            wait_for_new_checkpoint(directory, None, self._recovery_wait_secs, patience)
        if state := state_to_resume(directory):
            saver.restore(sess, state.model_checkpoint_path)
        return state is not None

    def _finish(self, sess: Session) -> str | None:
        """Runs the local initializer, and says why the model is not ready, if it is not."""
        if self._local_init_op is not None:
            if reason := _why_not_ready(sess, self._ready_for_local_init_op):
                return reason
            sess.run(self._local_init_op, options=self._local_init_run_options)
        return _why_not_ready(sess, self._ready_op)

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Path | None = None,
        checkpoint_filename_with_path: Path | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        """A session that is restored if there is a checkpoint, and otherwise set up by `init_op` and `init_fn`."""
        sess = Session(master, self._graph, config)
        patience = max_wait_secs if wait_for_checkpoint else 0
        if not self._restore(sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience):
            if init_op is None and not init_fn and self._local_init_op is None:
                raise RuntimeError("Model is not initialized and no init_op or init_fn or local_init_op was given")
            if init_op is not None:
                sess.run(init_op, init_feed_dict)
            if init_fn:
                init_fn(sess)
        if reason := self._finish(sess):
            raise RuntimeError(f"Init operations did not make model ready. {reason}")
        return sess

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: Path | None = None,
        checkpoint_filename_with_path: Path | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint has made it ready."""
        sess = Session(master, self._graph, config)
        patience = max_wait_secs if wait_for_checkpoint else 0
        is_restored = self._restore(sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience)
        return sess, self._finish(sess) is None and is_restored

    def wait_for_session(self, master: str, config: Any = None, max_wait_secs: float | None = math.inf) -> Session:
        """A session, once another task has made the model ready."""
        deadline = time.monotonic() + (math.inf if max_wait_secs is None else max_wait_secs)
        pause = min(_FIRST_PAUSE_SECS, self._recovery_wait_secs)
        while True:
            sess = Session(master, self._graph, config)
            if (reason := self._finish(sess)) is None:
                return sess
            sess.close()
            # A session in this process has its own variables, which no other task could initialise.
            if not master or time.monotonic() + pause > deadline:
                raise DeadlineExceededError(None, None, f"No chief has made the model ready at {master!r}. {reason}")
            logs.info("Waiting for model to be ready. %s", reason)
            time.sleep(pause)
            pause = min(pause * 1.25, self._recovery_wait_secs)
