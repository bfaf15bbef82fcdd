"""`tf.train.ClusterSpec`: the address of each task of each job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensormill import protos
from tensormill.compat import as_str


class ClusterSpec:
    """Takes a dict of jobs, a ClusterDef or another ClusterSpec. A job is a list of "host:port", or a dict of them."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif hasattr(cluster, "job"):
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        if not isinstance(cluster, Mapping):
            raise TypeError(f"`cluster` must be a dict of jobs or a ClusterDef, not {type(cluster).__name__}")
        self._jobs: dict[str, dict[int, str]] = {}
        for name, tasks in cluster.items():
            if not isinstance(tasks, (list, tuple, Mapping)):
                raise TypeError(f"The tasks of job {name!r} must be a list of addresses, or a dict of them by index")
            pairs = tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks)
            self._jobs[as_str(name)] = dict(sorted((int(index), as_str(address)) for index, address in pairs))

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return self._jobs == (other._jobs if isinstance(other, ClusterSpec) else other)

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))})"

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def as_dict(self) -> dict[str, Any]:
        """A job is a list if its indices are 0, 1, 2 and so on, and otherwise a dict."""
        return {
            name: list(tasks.values()) if tasks and list(tasks) == list(range(len(tasks))) else dict(tasks)
            for name, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        return protos.ClusterDef(job=[{"name": name, "tasks": tasks} for name, tasks in sorted(self._jobs.items())])

    def num_tasks(self, job_name: str) -> int:
        return len(self._tasks(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._tasks(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._tasks(job_name):
            raise ValueError(f"Job {job_name!r} has no task {task_index!r}")
        return self._tasks(job_name)[task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        """The addresses by index, with None where the job has no task."""
        tasks = self._tasks(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def _tasks(self, job_name: str) -> dict[int, str]:
        if job_name not in self._jobs:
            raise ValueError(f"The cluster has no job {job_name!r}, only {self.jobs}")
        return self._jobs[job_name]
