"""The functions of `nccl_ops`. Towers on the GPUs of one task share an op that can use NCCL; others use plain ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tensormill import _core, raw_ops
from tensormill.framework.device import DeviceSpec
from tensormill.framework.graph import colocate_with
from tensormill.framework.tensor import Tensor, convert_to_tensor


def _reduced(combine: Callable[[Tensor, Tensor], Tensor], tensors: Sequence[Any]) -> Tensor:
    if not tensors:
        raise ValueError("Must pass >0 tensors to all reduce operations")
    first, *others = map(convert_to_tensor, tensors)
    for other in others:
        first.shape.assert_is_compatible_with(other.shape)
    with colocate_with(first):
        return reduce(combine, others, first)


def _suits_nccl(reduction: str, tensors: Sequence[Tensor]) -> bool:
    devices = [DeviceSpec.from_string(tensor.device) for tensor in tensors]
    gpus = {device.device_index for device in devices if device.device_type == "GPU"}
    tasks = {(device.job, device.replica, device.task) for device in devices}
    if not (len(gpus) == len(tensors) > 1 and len(tasks) == 1):
        return False
    # A graph that cannot gain keeps to the ops that TensorFlow can import.
    if sum(device.ordinal >= 0 for device in _core.list_devices(_core.SessionOptions())) < len(gpus):
        return False
    # NCCL's minimum and maximum do not promise to keep NaN.
    return tensors[0].dtype.is_integer or (tensors[0].dtype.is_floating and reduction in ("sum", "prod"))


def _shared(reduction: str, combine: Callable[[Tensor, Tensor], Tensor], tensors: Sequence[Any]) -> list[Tensor]:
    """The reduction, once on the device of each tensor."""
    tensors = [convert_to_tensor(tensor) for tensor in tensors]
    if _suits_nccl(reduction, tensors):
        with colocate_with(tensors[0]):
            results = raw_ops._TowerAllReduce(tensors, reduction=reduction, name="NcclAllReduce")
    else:
        results = [_reduced(combine, tensors)] * len(tensors)
    copies = []
    for tensor, result in zip(tensors, results, strict=True):
        with colocate_with(tensor):
            copies.append(raw_ops.Identity(result))
    return copies


reduce_sum = partial(_reduced, raw_ops.Add)
all_sum = partial(_shared, "sum", raw_ops.Add)
all_prod = partial(_shared, "prod", raw_ops.Mul)
all_min = partial(_shared, "min", raw_ops.Minimum)
all_max = partial(_shared, "max", raw_ops.Maximum)


def broadcast(tensor: Any) -> Tensor:
    with colocate_with(tensor):
        return raw_ops.Identity(tensor)
