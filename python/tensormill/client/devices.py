"""Which devices a session gets, and the settings that all of a process's sessions share."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensormill import _core
from tensormill.framework.exports import export

_allows_tf32 = False
_allows_soft_placement = False
_logs_placement = False


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str
    memory_limit: int
    physical_device_desc: str

    @property
    def memory_limit_bytes(self) -> int:
        return self.memory_limit


@export("config.experimental.enable_tensor_float_32_execution")
def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Whether the GPUs of later sessions may round the operands of float32 products to 11 bits."""
    global _allows_tf32
    _allows_tf32 = bool(enabled)


@export("config.set_soft_device_placement")
def set_soft_device_placement(enabled: bool) -> None:
    """For later sessions that are given no config."""
    global _allows_soft_placement
    _allows_soft_placement = bool(enabled)


@export("config.get_soft_device_placement")
def get_soft_device_placement() -> bool:
    return _allows_soft_placement


@export("debugging.set_log_device_placement")
def set_log_device_placement(enabled: bool) -> None:
    """For later sessions that are given no config."""
    global _logs_placement
    _logs_placement = bool(enabled)


@export("debugging.get_log_device_placement")
def get_log_device_placement() -> bool:
    return _logs_placement


def session_options(config: Any) -> _core.SessionOptions:
    """What the engine takes from a ConfigProto, which may be None."""
    options = _core.SessionOptions()
    options.gpus.allows_tf32 = _allows_tf32
    if config is None:
        options.allow_soft_placement, options.logs_placement = _allows_soft_placement, _logs_placement
        return options
    if not hasattr(config, "device_count"):
        raise TypeError(f"config must be a tf.ConfigProto, but got {type(config).__name__}")
    options.cpu_devices = config.device_count.get("CPU", options.cpu_devices)
    options.allow_soft_placement = config.allow_soft_placement
    options.timeout_ms = config.operation_timeout_in_ms
    options.logs_placement = config.log_device_placement
    options.device_filters = list(config.device_filters)
    options.isolates_state = config.isolate_session_state
    options.gpus.most_devices = config.device_count.get("GPU", options.gpus.most_devices)
    options.gpus.visible_device_list = config.gpu_options.visible_device_list
    options.gpus.memory_fraction = config.gpu_options.per_process_gpu_memory_fraction
    rewrites = config.graph_options.rewrite_options
    toggles = rewrites.auto_mixed_precision_onednn_bfloat16, rewrites.auto_mixed_precision_mkl
    options.mixes_precision = rewrites.ON in toggles or rewrites.AGGRESSIVE in toggles
    return options


def attributes_of(devices: list[_core.DeviceInfo]) -> list[DeviceAttributes]:
    return [
        DeviceAttributes(device.name, device.name.split(":")[-2], device.memory_bytes, _description(device))
        for device in devices
    ]


def list_local_devices(session_config: Any = None) -> list[DeviceAttributes]:
    return attributes_of(_core.list_devices(session_options(session_config)))


def _description(device: _core.DeviceInfo) -> str:
    if device.ordinal < 0:
        return ""
    major, minor = divmod(device.capability, 10)
    return f"device: {device.ordinal}, name: {device.model}, compute capability: {major}.{minor}"
