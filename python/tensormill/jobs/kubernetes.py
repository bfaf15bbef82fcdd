"""A job as Kubernetes objects, and the launcher inside each of its pods.

All tasks are pods of one indexed Job, whose success policy ends the servers once the workers have finished.
"""

from __future__ import annotations

import base64
import os
import re
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensormill.jobs.keys import private_key_file, required_key_file
from tensormill.jobs.meeting import Meeting
from tensormill.jobs.supervision import Job, supervise
from tensormill.jobs.tasks import cluster_of

_PORT = 2222
_KEY_FOLDER = "/run/secrets/tensormill"
_KEY_NAME = "cluster.pem"
_USER = 65532  # That of deploy/Dockerfile.
_NAME = re.compile(r"[a-z]([-a-z0-9]{0,48}[a-z0-9])?")  # With a pod's index and suffix, it must fit a DNS label.
_DNS_SECONDS = 120


def _pod(job: Job, name: str, image: str, volumes: Sequence[tuple[str, str]]) -> dict[str, Any]:
    jobs = [task.job for task in job.tasks]
    options = [f"--workers={jobs.count('worker')}", f"--ps={jobs.count('ps')}", f"--pod-of={name}"]
    options += [f"--{name}" for name in ("chief", "evaluator") if name in jobs] + ["--flags"] * job.has_flags
    claims = {claim: f"volume-{i}" for i, (claim, _) in enumerate(volumes)}
    container = {
        "name": "task",
        "image": image,
        "command": ["tensormill", "launch", *options, "--"],
        "args": [word.replace("$", "$$") for word in job.program],  # Kubernetes would expand $(NAME).
        "ports": [{"containerPort": _PORT}],
        "volumeMounts": [
            {"name": "key", "mountPath": _KEY_FOLDER, "readOnly": True},
            *({"name": claims[claim], "mountPath": path} for claim, path in volumes),
        ],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "subdomain": name,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [
            {"name": "key", "secret": {"secretName": name, "defaultMode": 0o440}},
            *({"name": volume, "persistentVolumeClaim": {"claimName": claim}} for claim, volume in claims.items()),
        ],
    }


def manifests(job: Job, name: str, image: str, volumes: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """A Secret, a Service that gives the pods their names, and the Job. `volumes` are claims and where they go."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a Kubernetes name: a letter, then up to 49 small letters, digits and dashes")
    labels = {"app.kubernetes.io/managed-by": "tensormill", "app.kubernetes.io/instance": name}

    def item(version: str, kind: str, **fields: Any) -> dict[str, Any]:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, **fields}

    workers = sum(not task.is_server for task in job.tasks)
    spec = {
        "completionMode": "Indexed",
        "completions": len(job.tasks),
        "parallelism": len(job.tasks),
        "backoffLimitPerIndex": job.max_restarts,
        "maxFailedIndexes": 0,
        "podReplacementPolicy": "Failed",  # Never two pods for one task.
        "successPolicy": {"rules": [{"succeededIndexes": f"0-{workers - 1}" if workers > 1 else "0"}]},
        "template": {"metadata": {"labels": labels}, "spec": _pod(job, name, image, volumes)},
    }
    key = Path(required_key_file("a job in Kubernetes")).read_bytes()
    items = [
        item("v1", "Secret", data={_KEY_NAME: base64.b64encode(key).decode()}),
        item("v1", "Service", spec={"clusterIP": "None", "publishNotReadyAddresses": True, "selector": labels}),
        item("batch/v1", "Job", spec=spec),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _wait_for_own_name(host: str) -> None:
    """A pod can start before its name is published, or while that is still the name of the pod that it replaces."""
    deadline = time.monotonic() + _DNS_SECONDS
    while True:
        try:
            family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
            with socket.socket(family, kind) as probe:
                return probe.bind(address)
        except OSError as error:
            if time.monotonic() > deadline:
                raise OSError(f"{host} is still not this pod's name after {_DNS_SECONDS} s: {error.strerror}") from None
        time.sleep(0.5)


def run_pod(job: Job, name: str, report: Callable[[str], None]) -> None:
    """Runs the task of this pod's index once. Kubernetes does the restarting."""
    index = os.environ.get("JOB_COMPLETION_INDEX", "")
    if not index.isdecimal() or int(index) >= len(job.tasks):
        raise ValueError(f"JOB_COMPLETION_INDEX is {index!r}, so this is no pod of a Job of {len(job.tasks)} tasks")
    hosts = [f"{name}-{i}.{name}" for i in range(len(job.tasks))]
    _wait_for_own_name(hosts[int(index)])
    cluster, own = cluster_of(job.tasks, [f"{host}:{_PORT}" for host in hosts]), [job.tasks[int(index)]]
    with private_key_file(Path(_KEY_FOLDER, _KEY_NAME).read_text()) as key:
        supervise(replace(job, max_restarts=0), own, cluster, key, Meeting(), report, awaited=own)
