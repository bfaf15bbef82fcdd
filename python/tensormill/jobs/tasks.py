"""The tasks of a job, their addresses, and what each is told."""

from __future__ import annotations

import json
import random
import socket
from collections.abc import Sequence
from typing import NamedTuple

from tensormill.jobs.keys import KEY_VARIABLE

# Below those that Linux gives to outgoing connections, one of which could take a task's port while it restarts.
_PORTS = range(20000, 32768)


class Task(NamedTuple):
    job: str
    number: int

    def __str__(self) -> str:
        return f"{self.job} {self.number}"

    @property
    def is_server(self) -> bool:
        """Whether it runs until it is ended."""
        return self.job == "ps"


def tasks_of(workers: int, ps: int = 0, has_chief: bool = False, has_evaluator: bool = False) -> list[Task]:
    """The servers come last."""
    counts = {"chief": int(has_chief), "worker": workers, "evaluator": int(has_evaluator), "ps": ps}
    return [Task(job, number) for job, count in counts.items() for number in range(count)]


def cluster_of(tasks: Sequence[Task], addresses: Sequence[str]) -> dict[str, list[str]]:
    """An evaluator only reads checkpoints, so it is no part of the cluster."""
    cluster: dict[str, list[str]] = {}
    for task, address in zip(tasks, addresses, strict=True):
        if task.job != "evaluator":
            cluster.setdefault(task.job, []).append(address)
    return cluster


def environment_of(task: Task, cluster: dict[str, list[str]], key_file: str) -> dict[str, str]:
    config = {"cluster": cluster, "task": {"type": task.job, "index": task.number}}
    return {"TF_CONFIG": json.dumps(config), KEY_VARIABLE: key_file}


def flags_of(task: Task, cluster: dict[str, list[str]]) -> list[str]:
    """What programs older than TF_CONFIG take."""
    hosts = [f"--{job}_hosts={','.join(addresses)}" for job, addresses in cluster.items()]
    return [f"--job_name={task.job}", f"--task_index={task.number}", *hosts]


def own_host(host_names: Sequence[str]) -> str:
    """This host's address on the way to the others: its own name may stand for a loopback address here."""
    others = [name for name in host_names if name != socket.gethostname()]
    if not others:
        return "127.0.0.1"
    try:
        family, kind, _, _, address = socket.getaddrinfo(others[0], _PORTS[0], type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # It chooses a route, and sends nothing.
            return str(probe.getsockname()[0])
    except OSError as error:
        raise OSError(f"There is no way to the host {others[0]!r}: {error.strerror}") from None


def free_addresses(host: str, count: int, share: int = 0, shares: int = 1) -> list[str]:
    """Those who choose at one time each have a share of the ports, in case they are on one host."""
    ports = list(_PORTS[share::shares])
    random.SystemRandom().shuffle(ports)
    addresses: list[str] = []
    while len(addresses) < count:
        if not ports:
            raise OSError(f"{host} has too few free ports")
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            try:
                probe.bind((host, port := ports.pop()))
            except OSError:
                continue
        addresses.append(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return addresses
