"""A cluster as one barrier stage: Spark starts all its tasks together, and ends them all if one fails."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import tensormill as tf
from tensormill.jobs.keys import private_key_file, required_key_file
from tensormill.jobs.tasks import Task, cluster_of, environment_of, free_addresses, own_host, tasks_of
from tensormill.spark.columns import Columns, columns_of

T = TypeVar("T")


@dataclass
class Worker:
    """What the function of `train` is given."""

    index: int
    cluster: dict[str, list[str]]
    target: str  # For its sessions: that of its own server, or "" if there are no parameter servers.
    columns: Columns  # Its share of the rows.
    total_rows: int

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def batches(self, size: int, epochs: int = 1, seed: int | None = None) -> Iterator[Columns]:
        """Each row once an epoch, shuffled if there is a seed, in batches of about `size`.

        All workers get the same number of batches, since in synchronous training none can take a step alone.
        """
        if size < 1:
            raise ValueError(f"A batch needs at least one row, not {size}")
        workers = len(self.cluster["worker"])
        count = min(-(-self.total_rows // (workers * size)), self.total_rows // workers)
        rows = len(next(iter(self.columns.values())))
        random = None if seed is None else np.random.default_rng([seed, self.index])
        for _ in range(epochs):
            for part in np.array_split(random.permutation(rows) if random else np.arange(rows), count):
                yield {name: column[part] for name, column in self.columns.items()}


@contextmanager
def _environment(additions: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(additions)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@dataclass
class _Stage:
    function: Callable[[Worker], Any]
    tasks: list[Task]
    names: list[str]
    total_rows: int
    key: str

    def __call__(self, numbered_rows: Iterable[tuple[int, Any]]) -> Iterator[Any]:
        from pyspark import BarrierTaskContext

        context = BarrierTaskContext.get()
        position = context.partitionId()
        task = self.tasks[position]
        rows = [row for _, row in sorted(numbered_rows, key=lambda pair: pair[0])]
        host = own_host(context.allGather(socket.gethostname()))
        cluster = cluster_of(self.tasks, context.allGather(free_addresses(host, 1, position, len(self.tasks))[0]))
        with ExitStack() as cleanup:  # Spark goes on to use the process for other work.
            key = cleanup.enter_context(private_key_file(self.key))
            cleanup.enter_context(_environment(environment_of(task, cluster, key)))
            cleanup.enter_context(tf.Graph().as_default())
            target = ""
            if "ps" in cluster:
                server = tf.train.Server(cluster, task.job, task.number)
                cleanup.callback(server.stop)
                target = server.target
            results = []
            if not task.is_server:
                worker = Worker(task.number, cluster, target, columns_of(rows, self.names), self.total_rows)
                rows.clear()
                tf.collectives.init()
                results.append(self.function(worker))
            context.barrier()
        return iter(results)


def train(frame: Any, function: Callable[[Worker], T], workers: int, ps: int = 0) -> list[T]:
    """Calls `function` in each worker, with a new graph and an equal share of the DataFrame, and gives the results.

    Spark needs a free slot for each worker and each parameter server.
    """
    if workers < 1 or ps < 0:
        raise ValueError(f"A job needs at least one worker and no fewer than no servers, not {workers} and {ps}")
    if (total_rows := frame.count()) < workers:
        raise ValueError(f"The DataFrame has {total_rows} rows, which is too few for {workers} workers")
    tasks = tasks_of(workers, ps)
    numbered = frame.rdd.zipWithIndex().map(lambda pair: (pair[1], tuple(pair[0])))
    dealt = numbered.partitionBy(len(tasks), lambda number: number % workers)
    stage = _Stage(function, tasks, frame.columns, total_rows, Path(required_key_file("a job on Spark")).read_text())
    return list(dealt.barrier().mapPartitions(stage).collect())
