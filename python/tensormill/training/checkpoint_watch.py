"""Waiting for the checkpoints that another process writes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from tensormill.platform import logs
from tensormill.training.checkpoint_management import Path, latest_checkpoint


def wait_for_new_checkpoint(
    checkpoint_dir: Path, last_checkpoint: str | None = None, seconds_to_sleep: float = 1, timeout: float | None = None
) -> str | None:
    """The latest checkpoint, once it is not `last_checkpoint`; or None after `timeout` seconds."""
    logs.info("Waiting for new checkpoint at %s", checkpoint_dir)
    start = time.monotonic()
    while (prefix := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if timeout is not None and time.monotonic() + seconds_to_sleep > start + timeout:
            return None
        time.sleep(seconds_to_sleep)
    return prefix


def checkpoints_iterator(
    checkpoint_dir: Path,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each checkpoint that is the latest when asked for. It ends at a timeout, unless `timeout_fn` then gives False."""
    last = None
    while True:
        if prefix := wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout):
            last, due = prefix, time.monotonic() + min_interval_secs
            yield prefix
            time.sleep(max(due - time.monotonic(), 0))
        elif timeout_fn is None or timeout_fn():
            return
