"""One launcher's part of a job: it starts its tasks, restarts those that fail, and ends them with the job."""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tensormill import _core
from tensormill.jobs.keys import private_key_file
from tensormill.jobs.meeting import Meeting
from tensormill.jobs.processes import Processes
from tensormill.jobs.tasks import Task, cluster_of, environment_of, flags_of, free_addresses, own_host
from tensormill.training.server import cluster_key_file

_POLL_SECONDS = 0.05


class JobError(Exception):
    """A task has failed more often than it may."""


@dataclass
class Job:
    program: list[str]  # The arguments of `tensormill run`.
    tasks: list[Task]
    max_restarts: int
    has_flags: bool


def _ending(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was ended by a signal ({signal.strsignal(-status)})"


def supervise(
    job: Job,
    own: Sequence[Task],
    cluster: dict[str, list[str]],
    key: str,
    meeting: Meeting,
    report: Callable[[str], None],
    awaited: Sequence[Task],
) -> None:
    """Runs the tasks `own` until all of `awaited` have finished, here or under the meeting's other launchers."""
    by_name = {str(task): task for task in own}
    restarts: Counter[str] = Counter()

    def start(task: Task) -> None:
        flags = flags_of(task, cluster) if job.has_flags else []
        environment = {"PYTHONUNBUFFERED": "1", **os.environ, **environment_of(task, cluster, key)}
        processes.start(str(task), [sys.executable, "-m", "tensormill", "run", *job.program, *flags], environment)

    with Processes() as processes:
        for task in own:
            start(task)
        while not all(f"finished {task}" in meeting.notes() for task in awaited):
            if "failed" in meeting.notes():
                raise JobError(meeting.notes()["failed"])
            for name, status in processes.wait(_POLL_SECONDS).items():
                if status == 0:
                    meeting.post(f"finished {name}")
                elif restarts[name] < job.max_restarts:
                    restarts[name] += 1
                    report(f"{name} {_ending(status)}; restart {restarts[name]} of {job.max_restarts}")
                    start(by_name[name])
                else:
                    meeting.post("failed", f"{name} {_ending(status)}")


def _share_cores(workers: int) -> None:
    """A pool's threads spin before they sleep, so pools that overlap slow each other."""
    if workers > 1:
        os.environ.setdefault("TENSORMILL_NUM_THREADS", str(max(_core.thread_count() // workers, 1)))


def run_job(job: Job, meeting: Meeting, report: Callable[[str], None]) -> None:
    """The tasks are dealt to the launchers in turn. All get the key of the first one's user."""
    if meeting.size > len(job.tasks):
        raise JobError(f"There are {meeting.size} processes for only {len(job.tasks)} tasks")
    own = job.tasks[meeting.rank :: meeting.size]
    with meeting, ExitStack() as cleanup:
        try:
            key = (cluster_key_file() or "") if meeting.rank == 0 else ""
            try:
                key_text = meeting.exchange("key", key and Path(key).read_text())[0]
                hosts = meeting.exchange("host", socket.gethostname())
            finally:
                meeting.withdraw(f"key {meeting.rank}")
            if key_text and not key:
                key = cleanup.enter_context(private_key_file(key_text))
            chosen = free_addresses(own_host(hosts), len(own), meeting.rank, meeting.size)
            dealt = [json.loads(text) for text in meeting.exchange("addresses", json.dumps(chosen))]
            addresses = [dealt[i % meeting.size][i // meeting.size] for i in range(len(job.tasks))]
            _share_cores(sum(not task.is_server for task in own))
            awaited = [task for task in job.tasks if not task.is_server]
            supervise(job, own, cluster_of(job.tasks, addresses), key, meeting, report, awaited)
        except BaseException as error:
            if not isinstance(error, JobError):
                meeting.post("failed", f"The launcher of rank {meeting.rank} has stopped")
            raise
