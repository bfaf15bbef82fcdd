"""`tf.io.gfile` and `tf.gfile`: local files, with TensorFlow's exceptions in place of OSError."""

from __future__ import annotations

import errno
import os
import re
import stat as file_modes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from tensormill import errors
from tensormill.compat import as_bytes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export

Path = str | bytes | os.PathLike[str]

_ERRORS: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), errors.PermissionDeniedError),
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY), errors.FailedPreconditionError),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE), errors.ResourceExhaustedError),
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG), errors.InvalidArgumentError),
}


def local_path(path: Path) -> str:
    """Refuses a path such as gs://bucket, which would otherwise quietly name a local folder."""
    text = os.fsdecode(path).removeprefix("file://")
    if scheme := re.match(r"([a-zA-Z][a-zA-Z0-9.]*)://", text):
        raise errors.UnimplementedError(None, None, f"File system scheme {scheme[1]!r} not implemented: {text}")
    return text


def _translated(error: OSError, path: str) -> errors.OpError:
    kind = _ERRORS.get(error.errno, errors.UnknownError)
    return kind(None, None, f"{error.filename or path}; {error.strerror or error}")


@contextmanager
def _using(path: Path) -> Iterator[str]:
    local = local_path(path)
    try:
        yield local
    except OSError as error:
        raise _translated(error, local) from None


@export("io.gfile.GFile", "gfile.GFile", "gfile.Open", "gfile.FastGFile")
class GFile:
    """A file that opens on first use. Text is UTF-8 and positions count bytes. Either mode writes text or bytes."""

    def __init__(self, name: Path, mode: str = "r") -> None:
        self._access = mode.replace("b", "").replace("t", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(None, None, f"The mode {mode!r} is not r, w, a, r+, w+ or a+")
        self.name = name
        self.mode = mode
        self._path = local_path(name)
        self._file: IO[bytes] | None = None
        self._is_closed = False

    def _call(self, method: str, *args: Any) -> Any:
        if self._is_closed:
            raise errors.FailedPreconditionError(None, None, f"{self._path} is closed")
        try:
            if self._file is None:
                self._file = open(self._path, f"{self._access}b")  # noqa: SIM115
            return getattr(self._file, method)(*args)
        except OSError as error:
            raise _translated(error, self._path) from None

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

    def close(self) -> None:
        """A file for writing exists afterwards, even if nothing was written."""
        try:
            if not self._is_closed and (self._file is not None or self.writable()):
                self._call("close")
        finally:
            self._file, self._is_closed = None, True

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
    with _using(path) as local:
        status = os.stat(local)
    return FileStatistics(status.st_size, status.st_mtime_ns, file_modes.S_ISDIR(status.st_mode))


@export("io.gfile.exists")
def exists(path: Path) -> bool:
    return os.path.exists(local_path(path))


@export("io.gfile.isdir")
def isdir(path: Path) -> bool:
    return os.path.isdir(local_path(path))


@export("io.gfile.listdir")
def listdir(path: Path) -> list[str]:
    with _using(path) as local:
        return sorted(os.listdir(local))


@export("io.gfile.glob")
def glob(pattern: Path | list[Path] | tuple[Path, ...]) -> list[str]:
    """The matches of each pattern, sorted."""
    from glob import glob as matches

    patterns = pattern if isinstance(pattern, (list, tuple)) else [pattern]
    return [path for each in patterns for path in sorted(matches(local_path(each)))]


@export("io.gfile.mkdir")
def mkdir(path: Path) -> None:
    with _using(path) as local:
        if not os.path.isdir(local):
            os.mkdir(local)


@export("io.gfile.makedirs")
def makedirs(path: Path) -> None:
    with _using(path) as local:
        os.makedirs(local or ".", exist_ok=True)


@export("io.gfile.remove")
def remove(path: Path) -> None:
    with _using(path) as local:
        os.remove(local)


@export("io.gfile.rmtree")
def rmtree(path: Path) -> None:
    """A link is removed, and not followed."""
    import shutil

    with _using(path) as local:
        if os.path.isdir(local) and not os.path.islink(local):
            shutil.rmtree(local)
        else:
            os.remove(local)


def _transfer(move: Callable[[str, str], object], src: Path, dst: Path, overwrite: bool) -> None:
    with _using(dst) as target:
        if not overwrite and os.path.lexists(target):
            raise errors.AlreadyExistsError(None, None, f"{target}; file already exists")
        move(local_path(src), target)


@export("io.gfile.copy")
def copy(src: Path, dst: Path, overwrite: bool = False) -> None:
    import shutil

    _transfer(shutil.copyfile, src, dst, overwrite)


@export("io.gfile.rename")
def rename(src: Path, dst: Path, overwrite: bool = False) -> None:
    _transfer(os.replace, src, dst, overwrite)


@export("io.gfile.walk")
def walk(
    top: Path, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    root = local_path(top)
    report = None if onerror is None else lambda error: onerror(_translated(error, root))
    return os.walk(root, topdown, report, followlinks=True)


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
