"""Arrays that end at an unreadable page. A step reads its feeds in place, so one that overruns them crashes."""

import ctypes
import mmap

import numpy as np

_PROT_NONE = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array):
    """A copy."""
    if array.dtype == object:
        return array
    end = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert _mprotect(pages.ctypes.data + end, mmap.PAGESIZE, _PROT_NONE) == 0
    copy = np.ndarray(array.shape, array.dtype, pages, end - array.nbytes)
    copy[...] = array
    return copy
