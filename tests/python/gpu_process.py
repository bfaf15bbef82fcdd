"""Runs tests in a process that has a GPU: the machine's, or else the two of the simulator, which also counts."""

import ctypes
import functools
import importlib
import os
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

import tensormill as tf
from device_process import DeviceProcess
from tensormill.python.client import device_lib

SIMULATOR = Path(__file__).parents[2] / "build" / "libgpu_simulator.so"
LIBRARY = os.environ.get("TENSORMILL_GPU_LIBRARY") or (None if tf.test.is_gpu_available() else str(SIMULATOR))
IS_SIMULATED = LIBRARY is not None and Path(LIBRARY).name == SIMULATOR.name
GPUS = 2 if IS_SIMULATED else sum(device.device_type == "GPU" for device in device_lib.list_local_devices())

needs_counters = pytest.mark.skipif(not IS_SIMULATED, reason="Only the simulator counts")
needs_two_gpus = pytest.mark.skipif(GPUS < 2, reason="There is one GPU")

_process = DeviceProcess()


@pytest.fixture(scope="module", autouse=True)
def gpu_environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORMILL_TEST_DEVICE", "/gpu:0")
        if LIBRARY is not None:
            patch.setenv("TENSORMILL_GPU_LIBRARY", LIBRARY)
        yield
        _process.stop()


def on_gpu(test):
    """Makes a test run in that process, in a new graph. Its arguments must pickle."""

    @functools.wraps(test)
    def send(**arguments):
        _process.check(_run, test.__module__, test.__name__, arguments)

    return send


def _run(module, name, arguments):
    try:
        with tf.Graph().as_default():
            getattr(importlib.import_module(module), name).__wrapped__(**arguments)
    except pytest.fail.Exception as failure:
        raise AssertionError(str(failure)) from failure


@contextmanager
def counting():
    """Gives the simulator's counts of what happens in the block, once it has ended."""
    count = ctypes.CDLL(LIBRARY).tensormill_simulator_count
    count.restype = ctypes.c_int64
    names = ["launches", "replays", "uploads", "downloads", "peer_copies", "all_reduces", "waits"]
    counts = Counter({name: -count(name.encode()) for name in names})
    yield counts
    counts.update({name: count(name.encode()) for name in names})
