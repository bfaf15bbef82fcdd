"""Python's buffered files, over the engine's file system."""

from __future__ import annotations

import atexit
import errno
import io
import itertools
import os
import weakref
from contextlib import ExitStack
from typing import IO, Any

from tensormill import _core
from tensormill.files.paths import Path

_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT | os.O_APPEND}


class _RemoteBytes(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._file = _core.InputFile(path)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size())[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "The position is negative")
        self._position = position
        return position

    def _take(self, count: int) -> bytes:
        data = self._file.read(self._position, count)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self._take(max(self._file.size() - self._position, 0))

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def open_file(path: str, access: str) -> tuple[IO[bytes], _core.FileEditor | None]:
    """A file in a mode such as "r+", and what must be flushed after it for others to see its changes."""
    if access == "r" and not _core.is_local(path):
        return io.BufferedReader(_RemoteBytes(path), 1 << 18), None
    direction = os.O_RDWR if "+" in access else os.O_RDONLY if access == "r" else os.O_WRONLY
    editor = _core.edit_file(path, direction | _FLAGS[access[0]])
    return os.fdopen(os.dup(editor.descriptor), f"{access}b"), None if _core.is_local(path) else editor


_writers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_numbers = itertools.count()


def close_at_exit(writer: Any, path: Path) -> None:
    """A remote file cannot wait for its destructor, since fsspec no longer runs by then."""
    if _core.is_local(path):
        return
    _writers[next(_numbers)] = writer
    atexit.unregister(_close_writers)
    atexit.register(_close_writers)  # Again, so that it runs before the handlers of the file systems now loaded.


def _close_writers() -> None:
    with ExitStack() as stack:  # The newest first, and all of them even if one fails.
        for writer in list(_writers.values()):
            stack.callback(writer.close)
