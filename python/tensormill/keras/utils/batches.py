"""Sequences of batches, and reading them or a generator ahead in threads or in forked processes."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import random
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import numpy as np

_forked_source: Any = None  # In a worker process: its copy of the Sequence or the generator.


class Sequence:
    """Batches by number. Subclasses give `__getitem__` and `__len__`."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def on_epoch_end(self) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


def _start_worker(source: Any, seed: int | None) -> None:
    """Without a new seed, every worker of every epoch would draw the same numbers."""
    global _forked_source
    _forked_source = source
    np.random.seed(None if seed is None else (seed + os.getpid()) % 2**32)


def _in_worker(read: Callable[..., Any], *arguments: Any) -> Any:
    return read(_forked_source, *arguments)


def _batch_at(sequence: Any, index: int) -> Any:
    return sequence[index]


def _next_if_any(generator: Any) -> list[Any]:
    try:
        return [next(generator)]
    except StopIteration:
        return []


class SequenceEnqueuer:
    """`start` it, iterate over `get()`, and `stop` it, all from one thread. A worker's error is raised by `get()`."""

    random_seed: int | None = None

    def __init__(self, sequence: Any, use_multiprocessing: bool = False) -> None:
        self.sequence, self.use_multiprocessing = sequence, use_multiprocessing
        self._pool: Executor | None = None
        self._ahead: deque[Future[Any]] = deque()

    def is_running(self) -> bool:
        return self._pool is not None

    def start(self, workers: int = 1, max_queue_size: int = 10) -> None:
        self.workers, self._depth = workers, max(max_queue_size, workers)
        self._open_pool()
        self._read_ahead()

    def stop(self, timeout: float | None = None) -> None:
        """Without a timeout it waits for the batches that are being made."""
        pool, self._pool = self._pool, None
        self._ahead.clear()
        if pool is not None:
            pool.shutdown(wait=timeout is None, cancel_futures=True)

    def get(self) -> Iterator[Any]:
        raise NotImplementedError

    def _read_ahead(self) -> None:
        raise NotImplementedError

    def _open_pool(self) -> None:
        if self.use_multiprocessing:
            fork = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(self.workers, fork, _start_worker, (self.sequence, self.random_seed))
        else:  # A generator cannot run in two threads at once.
            self._pool = ThreadPoolExecutor(1 if inspect.isgenerator(self.sequence) else self.workers)

    def _submit(self, read: Callable[..., Any], *arguments: Any) -> None:
        assert self._pool is not None
        call = (_in_worker, read) if self.use_multiprocessing else (read, self.sequence)
        self._ahead.append(self._pool.submit(*call, *arguments))

    def _take(self) -> Any:
        try:
            return self._ahead.popleft().result()
        except Exception:
            self.stop()
            raise


class OrderedEnqueuer(SequenceEnqueuer):
    """Gives epoch after epoch of a Sequence. No batch is being made while its `on_epoch_end` runs."""

    def __init__(self, sequence: Any, use_multiprocessing: bool = False, shuffle: bool = False) -> None:
        super().__init__(sequence, use_multiprocessing)
        self.shuffle = shuffle
        self._unread: deque[int] = deque()

    def start(self, workers: int = 1, max_queue_size: int = 10) -> None:
        self._plan_epoch()
        super().start(workers, max_queue_size)

    def _plan_epoch(self) -> None:
        order = range(len(self.sequence))
        self._unread = deque(random.sample(order, len(order)) if self.shuffle else order)

    def _read_ahead(self) -> None:
        while self._unread and len(self._ahead) < self._depth:
            self._submit(_batch_at, self._unread.popleft())

    def get(self) -> Iterator[Any]:
        while self._ahead:
            batch = self._take()
            if not self._ahead and not self._unread:
                self.sequence.on_epoch_end()
                self._plan_epoch()
                if self.use_multiprocessing:  # The workers have the Sequence as it was.
                    self.stop()
                    self._open_pool()
            self._read_ahead()
            yield batch


class GeneratorEnqueuer(SequenceEnqueuer):
    """Each worker process has its own copy of the generator, so several suit only one that draws at random."""

    def __init__(self, sequence: Any, use_multiprocessing: bool = False, random_seed: int | None = None) -> None:
        super().__init__(sequence, use_multiprocessing)
        self.random_seed = random_seed

    def _read_ahead(self) -> None:
        while len(self._ahead) < self._depth:
            self._submit(_next_if_any)

    def get(self) -> Iterator[Any]:
        while self._ahead:
            for batch in self._take():
                self._submit(_next_if_any)
                yield batch
