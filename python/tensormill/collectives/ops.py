"""Ops that all workers run together. A worker on its own needs none of them, nor their library."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from tensormill import raw_ops
from tensormill.collectives.membership import membership, size
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.op_library import load_op_library
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.jobs.keys import required_key_file
from tensormill.platform.sysconfig import get_lib


@cache
def _library() -> Any:
    return load_op_library(os.path.join(get_lib(), "libtensormill_collectives.so"))


def _collective(kind: str, tensor: Tensor, root: int = 0) -> Tensor:
    addresses, rank, timeout = membership()
    if len(addresses) == 1:
        return raw_ops.Identity(tensor)
    key = required_key_file("all-reduce")
    transfer = _library()._CollectiveStart(
        tensor, kind=kind, root=root, addresses=addresses, rank=rank, key_file=key, timeout=timeout, name="start"
    )
    result: Tensor = _library()._CollectiveFinish(transfer, T=tensor.dtype.base_dtype, name="finish")
    result.set_shape([None, *tensor.shape[1:]] if kind == "GATHER" and tensor.shape.ndims else tensor.shape)
    return result


def allreduce(tensor: Any, average: bool = True, name: str | None = None) -> Any:
    """The mean or sum over all workers. That of IndexedSlices has the slices of every worker."""
    value = convert_to_tensor_or_indexed_slices(tensor)
    dtype = value.dtype.base_dtype
    if average and not dtype.is_floating:
        raise TypeError(f"A mean needs floating-point values, not {dtype.name}. Pass average=False for the sum")
    with name_scope(name, "allreduce"):
        if isinstance(value, IndexedSlices):
            values = allgather(value.values / size() if average else value.values)
            return IndexedSlices(values, allgather(value.indices), value.dense_shape)
        is_narrow = dtype in (dtypes.float16, dtypes.bfloat16)
        total = _collective("SUM", raw_ops.Cast(value, DstT=dtypes.float32) if is_narrow else value)
        result = total / size() if average else total
        return raw_ops.Cast(result, DstT=dtype) if is_narrow else result


def allgather(tensor: Any, name: str | None = None) -> Tensor:
    """Every worker's tensor, joined by rank along the first axis. Only that extent may differ."""
    with name_scope(name, "allgather"):
        return _collective("GATHER", convert_to_tensor(tensor))


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Tensor:
    """The root's value. The others give one of the same shape."""
    if not 0 <= root_rank < size():
        raise ValueError(f"The root is rank {root_rank}, but there are {size()} workers")
    with name_scope(name, "broadcast"):
        return _collective("BROADCAST", convert_to_tensor(tensor), root_rank)
