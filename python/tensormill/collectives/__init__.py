"""Data-parallel training without servers: every worker has the whole model, and they average their gradients."""

from tensormill.collectives.membership import init, rank, size
from tensormill.collectives.ops import allgather, allreduce, broadcast
from tensormill.collectives.training import (
    BroadcastGlobalVariablesHook,
    DistributedOptimizer,
    broadcast_global_variables,
    broadcast_variables,
)

__all__ = [
    "BroadcastGlobalVariablesHook",
    "DistributedOptimizer",
    "allgather",
    "allreduce",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_variables",
    "init",
    "rank",
    "size",
]
