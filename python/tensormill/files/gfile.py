"""`tf.io.gfile` and `tf.gfile`: local files and URLs, through the engine's file system."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from tensormill import _core, errors
from tensormill.compat import as_bytes
from tensormill.files import paths
from tensormill.files.open_files import close_at_exit, open_file
from tensormill.files.paths import Path
from tensormill.framework.arguments import either
from tensormill.framework.exports import export


@export("io.gfile.GFile", "gfile.GFile", "gfile.Open", "gfile.FastGFile")
class GFile:
    """A file that opens on first use. Text is UTF-8 and positions count bytes. Either mode writes text or bytes.

    A remote file is written through a local copy, which replaces it at each `flush` and at `close`.
    """

    _editor: _core.FileEditor | None = None

    def __init__(self, name: Path, mode: str = "r") -> None:
        self._access = mode.replace("b", "").replace("t", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(None, None, f"The mode {mode!r} is not r, w, a, r+, w+ or a+")
        self.name = name
        self.mode = mode
        self._path = os.fsdecode(name)
        self._file: IO[bytes] | None = None
        self._is_closed = False
        self._has_changed = False

    def _call(self, method: str, *args: Any) -> Any:
        if self._is_closed:
            raise errors.FailedPreconditionError(None, None, f"{self._path} is closed")
        try:
            if self._file is None:
                self._file, self._editor = open_file(self._path, self._access)
                if self.writable():
                    close_at_exit(self, self._path)
            return getattr(self._file, method)(*args)
        except OSError as error:
            number = error.errno or errno.EINVAL
        return _core.raise_file_error(method, self._path, number)

    def _publish(self) -> None:
        if self._editor is not None and self._has_changed:
            self._editor.flush()
            self._has_changed = False

    def _read(self, method: str, *args: Any) -> bytes:
        if not self.readable():
            raise errors.PermissionDeniedError(None, None, f"{self._path} isn't open for reading")
        return self._call(method, *args)

    def readable(self) -> bool:
        return self._access not in ("w", "a")

    def writable(self) -> bool:
        return self._access != "r"

    def seekable(self) -> bool:
        return True

    def read(self, n: int | None = -1) -> Any:
        data = self._read("read", n)
        return data if "b" in self.mode else data.decode()

    def readline(self) -> Any:
        line = self._read("readline")
        if "b" in self.mode:
            return line
        return (line[:-2] + b"\n" if line.endswith(b"\r\n") else line).decode()

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> int:
        if not self.writable():
            raise errors.PermissionDeniedError(None, None, f"{self._path} isn't open for writing")
        self._has_changed = True
        return self._call("write", as_bytes(file_content) if isinstance(file_content, str) else file_content)

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> int:
        return self._call("seek", either(offset=offset, position=position), whence)

    def tell(self) -> int:
        return self._call("tell")

    def size(self) -> int:
        self.flush()
        return stat(self._path).length

    def flush(self) -> None:
        if self._file is not None:
            self._call("flush")
            self._publish()

    def close(self) -> None:
        """A file for writing exists afterwards, even if nothing was written."""
        try:
            if not self._is_closed and (self._file is not None or self.writable()):
                self._call("close")
                self._publish()
        finally:
            self._file, self._editor, self._is_closed = None, None, True

    def __del__(self) -> None:
        if self._editor is not None:
            self.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


@export("io.gfile.stat")
def stat(path: Path) -> FileStatistics:
    status = _core.file_status(path)
    return FileStatistics(status.size, status.modified_nanoseconds, status.is_directory)


@export("io.gfile.exists")
def exists(path: Path) -> bool:
    return _core.find_file(path) is not None


def isfile(path: Path) -> bool:
    status = _core.find_file(path)
    return status is not None and status.is_file


@export("io.gfile.isdir")
def isdir(path: Path) -> bool:
    status = _core.find_file(path)
    return status is not None and status.is_directory


@export("io.gfile.listdir")
def listdir(path: Path) -> list[str]:
    return _core.list_directory(path)


@export("io.gfile.glob")
def glob(pattern: Path | list[Path] | tuple[Path, ...]) -> list[str]:
    """The matches of each pattern, sorted."""
    patterns = pattern if isinstance(pattern, (list, tuple)) else [pattern]
    return [path for each in patterns for path in _core.matching_paths(each)]


@export("io.gfile.mkdir")
def mkdir(path: Path) -> None:
    if _core.is_local(path):  # Elsewhere an empty parent may not be seen.
        stat(paths.directory_of(os.fsdecode(path).rstrip("/")) or ".")
    makedirs(path)


@export("io.gfile.makedirs")
def makedirs(path: Path) -> None:
    if isfile(path):
        _core.raise_file_error("create", path, errno.EEXIST)
    _core.make_directories(path or ".")


@export("io.gfile.remove")
def remove(path: Path) -> None:
    _core.remove_file(path)


@export("io.gfile.rmtree")
def rmtree(path: Path) -> None:
    """A link is removed, and not followed."""
    _core.remove_tree(path)


def _check_target(path: Path, overwrite: bool) -> None:
    if not overwrite and (exists(path) or os.path.islink(path)):
        _core.raise_file_error("create", path, errno.EEXIST)


@export("io.gfile.copy")
def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    _check_target(dst, overwrite)
    _core.copy_file(src, dst)


@export("io.gfile.rename")
def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    _check_target(dst, overwrite)
    _core.rename_file(src, dst)


@export("io.gfile.walk")
def walk(
    top: Path, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    top = os.fsdecode(top)
    try:
        names = listdir(top)
    except errors.OpError as error:
        if onerror is not None:
            onerror(error)
        elif not isinstance(error, errors.NotFoundError) and not _core.is_local(top):
            raise  # A store that cannot be reached is not an empty one.
        return
    directories: list[str] = []
    files: list[str] = []
    for name in names:
        (directories if isdir(os.path.join(top, name)) else files).append(name)
    if topdown:
        yield top, directories, files
    for name in directories:
        yield from walk(os.path.join(top, name), topdown, onerror)
    if not topdown:
        yield top, directories, files


# The older spellings, whose arguments have other names.
export("gfile.Copy")(lambda oldpath, newpath, overwrite=False: copy(oldpath, newpath, overwrite))
export("gfile.DeleteRecursively")(lambda dirname: rmtree(dirname))
export("gfile.Exists")(lambda filename: exists(filename))
export("gfile.Glob")(lambda filename: glob(filename))
export("gfile.IsDirectory")(lambda dirname: isdir(dirname))
export("gfile.ListDirectory")(lambda dirname: listdir(dirname))
export("gfile.MakeDirs")(lambda dirname: makedirs(dirname))
export("gfile.MkDir")(lambda dirname: mkdir(dirname))
export("gfile.Remove")(lambda filename: remove(filename))
export("gfile.Rename")(lambda oldname, newname, overwrite=False: rename(oldname, newname, overwrite))
export("gfile.Stat")(lambda filename: stat(filename))
export("gfile.Walk")(lambda top, in_order=True: walk(top, in_order))
