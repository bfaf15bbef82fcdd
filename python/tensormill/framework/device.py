"""Whole or partial device names."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from typing import Any

from tensormill import _core
from tensormill.framework.exports import export


@export("DeviceSpec")
@dataclass(unsafe_hash=True)
class DeviceSpec:
    """The parts of a name such as "/job:ps/task:0/device:CPU:1". Any may be None."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        return cls(*_core.parse_device(spec))

    def to_string(self) -> str:
        device_type = self.device_type and self.device_type.upper()
        return _core.format_device(self.job, self.replica, self.task, device_type, self.device_index)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(vars(self.from_string(spec)))
        return self

    def merge_from(self, dev: DeviceSpec) -> None:
        """Takes every part that `dev` gives."""
        vars(self).update((part, value) for part, value in vars(dev).items() if value is not None)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        merged = DeviceSpec(*astuple(self))
        merged.merge_from(dev)
        return merged

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return replace(self, **kwargs)


def device_string(device: DeviceSpec | str | None) -> str:
    return device.to_string() if isinstance(device, DeviceSpec) else device or ""


def merge_devices(outer: str, inner: str) -> str:
    """The canonical name with every part of `inner`, and the parts of `outer` that it lacks."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()
