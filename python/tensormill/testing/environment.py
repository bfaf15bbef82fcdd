"""What a test can ask about the machine that it runs on."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from functools import cache
from unittest import mock

from tensormill import _core

__all__ = ["get_temp_dir", "gpu_device_name", "is_built_with_cuda", "is_gpu_available", "mock", "test_src_dir_path"]


@cache
def get_temp_dir() -> str:
    """A directory that lasts as long as the process."""
    directory = tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def test_src_dir_path(relative_path: str) -> str:
    """Where Bazel puts a file of TensorFlow's source tree."""
    return os.path.join(os.environ["TEST_SRCDIR"], "org_tensorflow/tensorflow", relative_path)


def gpu_device_name() -> str:
    """The first GPU, or "" if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None) -> bool:
    least = tuple(min_cuda_compute_capability or ())
    devices = _core.list_devices(_core.SessionOptions())
    return any(device.ordinal >= 0 and divmod(device.capability, 10) >= least for device in devices)


def is_built_with_cuda() -> bool:
    """There is only one build, so this says whether it has found a GPU."""
    return is_gpu_available()
