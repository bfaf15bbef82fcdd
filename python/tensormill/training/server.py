"""`tf.train.Server`: this process as one task of a cluster."""

from __future__ import annotations

import atexit
import threading
from typing import Any

from tensormill import _core, errors, protos
from tensormill.client.devices import session_options
from tensormill.training.cluster_spec import ClusterSpec

# TensorFlow's names. Each means gRPC with whatever is quicker where there is any, as docs/clusters.md describes.
_PROTOCOLS = "grpc", "grpc+verbs", "grpc+gdr", "grpc+mpi"

# Python runs the handler of a signal that one of gRPC's threads took only when the main thread next wakes.
_SIGNAL_SECS = 0.2


def cluster_key_file() -> str | None:
    """The path of the key by which tasks know each other, made if need be; or None if they run without one.

    A launcher hands it out as TENSORMILL_CLUSTER_KEY_FILE.
    """
    return _core.cluster_key_file() or None


class Server:
    """Runs sessions' steps, and keeps this task's variables between them. It runs until `stop()` or the process's end.

    `server_or_cluster_def` is a ServerDef, or whatever ClusterSpec takes. `config` chooses its devices, and fills in
    what its sessions leave unset.
    """

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        cluster = server_or_cluster_def
        if hasattr(cluster, "default_session_config"):
            job_name, protocol = job_name or cluster.job_name, protocol or cluster.protocol
            task_index = cluster.task_index if task_index is None else task_index
            cluster, config = cluster.cluster, config or cluster.default_session_config
        self._cluster = ClusterSpec(cluster)
        self._job = _only(self._cluster.jobs, "job_name") if job_name is None else job_name
        self._task = _only(self._cluster.task_indices(self._job), "task_index") if task_index is None else task_index
        self._protocol = protocol or "grpc"
        if self._protocol not in _PROTOCOLS:
            raise errors.NotFoundError(None, None, f"The protocol must be one of {_PROTOCOLS}, not {protocol!r}")
        self._address = self._cluster.task_address(self._job, self._task)
        self._config = config
        self._options = session_options(config)
        self._core: _core.Server | None = None
        self._stopped = threading.Event()
        if start:
            self.start()

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> Server:
        """A cluster of one task, on a free port of loopback."""
        return Server({"localhost": ["localhost:0"]}, config=config, start=start)

    def start(self) -> None:
        if self._stopped.is_set():
            raise errors.FailedPreconditionError(None, None, "A server that has stopped cannot start again")
        if self._core is None:
            self._core = _core.Server.start(self._cluster._jobs, self._job, self._task, self._options)
            atexit.register(self.stop)  # Which also keeps it running when the program drops it.

    def stop(self) -> None:
        """Ends its sessions and frees its port. `join()` then returns."""
        if self._core is not None:
            self._core.stop()
        self._stopped.set()
        atexit.unregister(self.stop)

    def join(self) -> None:
        """Waits until it is stopped."""
        while not self._stopped.wait(_SIGNAL_SECS):
            pass

    @property
    def target(self) -> str:
        """For `tf.Session`."""
        return f"grpc://{self._address}" if self._core is None else self._core.target

    @property
    def server_def(self) -> Any:
        return protos.ServerDef(
            cluster=self._cluster.as_cluster_def(),
            job_name=self._job,
            task_index=self._task,
            default_session_config=self._config,
            protocol=self._protocol,
        )


def create_local_cluster(
    num_workers: int, num_ps: int, protocol: str = "grpc", worker_config: Any = None, ps_config: Any = None
) -> tuple[list[Server], list[Server]]:
    """Started workers and parameter servers in this process, on free ports of loopback."""
    from tensormill.jobs.tasks import free_addresses

    addresses = free_addresses("localhost", num_workers + num_ps)
    cluster = {
        job: tasks for job, tasks in (("worker", addresses[:num_workers]), ("ps", addresses[num_workers:])) if tasks
    }
    workers = [Server(cluster, "worker", task, protocol, worker_config) for task in range(num_workers)]
    return workers, [Server(cluster, "ps", task, protocol, ps_config) for task in range(num_ps)]


def _only(choices: list[Any], argument: str) -> Any:
    if len(choices) != 1:
        raise ValueError(f"`{argument}` must be given, as one of {choices}")
    return choices[0]
