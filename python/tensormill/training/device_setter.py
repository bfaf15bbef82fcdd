"""`tf.train.replica_device_setter`: variables on the parameter servers, and all else on the worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from typing import Any

from tensormill.framework.device import DeviceSpec, merge_devices
from tensormill.framework.graph import Operation
from tensormill.training.cluster_spec import ClusterSpec

# The ops that hold state which replicas share.
_TABLES = "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"
_PS_OPS = frozenset(["Variable", "VariableV2", "VarHandleOp", *_TABLES, *(f"{table}V2" for table in _TABLES)])


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Collection[str] | None = None,
    ps_strategy: Callable[[Operation], int] | None = None,
) -> Callable[[Operation], str] | None:
    """A function for `tf.device`, or None if there are no parameter servers.

    `ps_strategy` chooses the task for an op of a type in `ps_ops`; by default they take turns. What a node's own device
    says stands, and without `merge_devices` nothing is added to it.
    """
    if cluster is not None:
        spec, job = ClusterSpec(cluster), DeviceSpec.from_string(ps_device).job
        ps_tasks = spec.num_tasks(job) if job in spec.jobs else 0
    if ps_tasks == 0:
        return None
    if ps_strategy is not None and not callable(ps_strategy):
        raise TypeError("ps_strategy must be callable")
    turns = itertools.cycle(range(ps_tasks))
    choose = ps_strategy or (lambda _: next(turns))
    types = _PS_OPS if ps_ops is None else frozenset(ps_ops)

    def device_of(op: Operation) -> str:
        if op.device and not merge_devices:
            return op.device
        return _placed(op, ps_device, choose) if ps_device and op.type in types else _within(worker_device, op)

    return device_of


def _within(device: str | None, op: Operation) -> str:
    return merge_devices(device or "", op.device)


def _placed(op: Operation, ps_device: str, choose: Callable[[Operation], int]) -> str:
    server = DeviceSpec.from_string(ps_device)
    if server.job and DeviceSpec.from_string(op.device).job in (None, server.job):
        server.task = choose(op)
    return _within(server.to_string(), op)
