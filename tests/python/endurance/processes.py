"""Child processes that have imported Tensormill and run nothing, and what a process can measure of itself."""

import ctypes
import gc
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

CHILDREN = multiprocessing.get_context("forkserver")
CHILDREN.set_forkserver_preload(["pytest", "h5py", "tensormill.data", "tensormill.keras", "tensormill.protos"])


def _set_environment(variables):
    os.environ.update(variables)


def in_child(function, *arguments, **environment):
    """Gives `function(*arguments)` from a new process that sees no GPU."""
    with ProcessPoolExecutor(1, CHILDREN, _set_environment, [{"CUDA_VISIBLE_DEVICES": "", **environment}]) as child:
        return child.submit(function, *arguments).result()


def status_bytes(field):
    """VmRSS is the resident memory, and VmHWM its peak."""
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) << 10


def forget_peak():
    Path("/proc/self/clear_refs").write_text("5")


class _MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "_")
    ]


def holdings():
    """Unlike the resident memory, the heap and the objects show a leak of a few bytes."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    heap = mallinfo()
    return {
        "resident": status_bytes("VmRSS"),
        "heap": heap.uordblks + heap.hblkhd,
        "objects": sys.getallocatedblocks(),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }
