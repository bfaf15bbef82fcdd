"""The engine's store for URLs, on fsspec. `src/base/file_store.h` says what each function owes; any thread calls them.

Only the methods of fsspec that take a path literally are used: `rm`, `copy` and `cat` would expand `lr=[0.1]`.
"""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable
from datetime import datetime
from typing import Any

from tensormill import _core, errors

_FUNCTIONS: dict[str, Callable[..., Any]] = {}

# File systems do not agree on these names.
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modified", "created")
_VERSION_KEYS = ("ETag", "etag", "generation", "VersionId", "ino", "modificationTime", *_TIME_KEYS)

# They often raise these with no error number.
_ERROR_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


def answer(function: str, url: str, arguments: tuple[Any, ...]) -> tuple[int, Any]:
    """OK and the function's result, or an error's code and message."""
    try:
        return errors.OK, _FUNCTIONS[function](*_open_file_system(url), *arguments)
    except Exception as error:
        code, cause = _describe(error)
        message = f"Cannot {function.replace('_', ' ')} {url}: {cause}"
        return code, message.encode(errors="backslashreplace")


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, NotImplementedError):
        return errors.UNIMPLEMENTED, str(error) or "its file system does not support that"
    if isinstance(error, (ConnectionError, TimeoutError)):
        return errors.UNAVAILABLE, repr(error)
    if isinstance(error, OSError):
        if error.errno:
            return _core.code_of_error_number(error.errno), str(error.strerror)
        if number := next((number for kind, number in _ERROR_NUMBERS.items() if isinstance(error, kind)), None):
            return _core.code_of_error_number(number), f"{os.strerror(number)} ({error})"
    return errors.UNKNOWN, repr(error)


def _open_file_system(url: str) -> tuple[Any, str]:
    scheme = _core.scheme_of(url)
    try:
        import fsspec
    except ImportError:
        raise NotImplementedError(f"File system scheme {scheme!r} needs fsspec: pip install fsspec") from None
    try:
        for part in scheme.split("::"):
            fsspec.get_filesystem_class(part)
    except (ImportError, ValueError) as error:
        raise NotImplementedError(f"File system scheme {scheme!r} not implemented. {error}") from None
    fs, path = fsspec.core.url_to_fs(url)
    fs.invalidate_cache(path)  # Another process may have saved meanwhile.
    return fs, path


def _called_as(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: _FUNCTIONS.setdefault(name, function)


# Reading.


def _nanoseconds(time: Any) -> int:
    if isinstance(time, str):
        with contextlib.suppress(ValueError):
            time = datetime.fromisoformat(time.replace("Z", "+00:00"))
    seconds = time.timestamp() if isinstance(time, datetime) else time
    return int(seconds * 1e9) if isinstance(seconds, (int, float)) and 0 < seconds < 2**33 else 0


@_called_as("inspect")
def _status(fs: Any, path: str) -> tuple[bool, int, int, str]:
    info = fs.info(path)
    if info["type"] == "directory":
        return True, 0, 0, ""
    size = len(fs.cat_file(path)) if info.get("size") is None else int(info["size"])
    time = next(filter(None, (_nanoseconds(info.get(key)) for key in _TIME_KEYS)), 0)
    return False, size, time, ascii([info.get(key) for key in _VERSION_KEYS])


@_called_as("list")
def _list(fs: Any, path: str) -> set[str]:
    own = path.strip("/")
    found = [entry["name"].strip("/") for entry in fs.ls(path, detail=True)]
    if found == [own] and fs.info(path)["type"] != "directory":
        raise NotADirectoryError(path)
    return {name.rpartition("/")[2] for name in found if name != own}


@_called_as("read")
def _fetch(fs: Any, path: str, offset: int, count: int) -> bytes:
    return bytes(fs.cat_file(path, start=offset, end=offset + count))


# Writing a draft.


@_called_as("create")
def _create(fs: Any, path: str) -> Any:
    return fs.open(path, "wb")


@_called_as("write")
def _write(fs: Any, path: str, file: Any, data: bytes) -> None:
    file.write(data)


@_called_as("finish")
def _finish(fs: Any, path: str, file: Any) -> None:
    file.close()


# Names.


@_called_as("make")
def _make_directories(fs: Any, path: str) -> None:
    fs.makedirs(path, exist_ok=True)


@_called_as("remove")
def _remove(fs: Any, path: str) -> None:
    if fs.info(path)["type"] == "directory":  # An object store would not say that it is missing, either.
        raise IsADirectoryError(path)
    fs.rm_file(path)


@_called_as("prune")
def _remove_if_empty(fs: Any, path: str) -> None:
    with contextlib.suppress(OSError, NotImplementedError):
        if not fs.ls(path, detail=False):
            fs.rmdir(path)


@_called_as("remove_all_of")
def _remove_tree(fs: Any, path: str) -> None:
    info = fs.info(path)
    if info["type"] != "directory" or info.get("islink"):
        fs.rm_file(path)
        return
    for name in _list(fs, path):
        _remove_tree(fs, f"{path.rstrip('/')}/{name}")
    _remove_if_empty(fs, path)


def _path_in(fs: Any, url: str) -> str | None:
    other, path = _open_file_system(url)
    return path if other == fs else None


def _copied(fs: Any, path: str, target: str) -> bool:
    try:
        fs.cp_file(path, target)
    except NotImplementedError:
        return False
    return True


@_called_as("copy")
def _copy(fs: Any, path: str, url: str) -> bool:
    target = _path_in(fs, url)
    return target is not None and _copied(fs, path, target)


def _upload_again(fs: Any, path: str, target: str) -> None:
    """For a store that cannot even copy. Its files must be of the kind that appears only when the upload is done."""
    from fsspec.spec import AbstractBufferedFile

    with fs.open(path, "rb") as source:
        if not isinstance(source, AbstractBufferedFile):
            raise NotImplementedError("its file system can neither rename nor copy, so no file can be replaced safely")
        copy = fs.open(target, "wb")
        try:
            while chunk := source.read(source.blocksize):
                copy.write(chunk)
        except BaseException:
            copy.closed = True  # Closing it would publish a part.
            copy.discard()
            raise
        copy.close()


def _move(fs: Any, path: str, target: str) -> None:
    from fsspec import AbstractFileSystem

    if getattr(fs.mv, "__func__", None) is not AbstractFileSystem.mv:  # Then it has a real rename.
        with contextlib.suppress(NotImplementedError):
            fs.mv(path, target)
            return
    if fs.info(path)["type"] == "directory":
        fs.makedirs(target, exist_ok=True)
        for name in _list(fs, path):
            _move(fs, f"{path}/{name}", f"{target}/{name}")
        _remove_if_empty(fs, path)
        return
    if not _copied(fs, path, target):
        _upload_again(fs, path, target)
    fs.rm_file(path)


@_called_as("rename")
def _rename(fs: Any, path: str, url: str) -> None:
    target = _path_in(fs, url)
    if target is None:
        raise NotImplementedError(f"{url} is in another file system")
    path, target = path.rstrip("/"), target.rstrip("/")
    if target.startswith(f"{path}/"):
        raise OSError(errno.EINVAL, f"{url} is inside it")
    if fs.isdir(target) and (not fs.isdir(path) or (target != path and _list(fs, target))):
        raise OSError(errno.ENOTEMPTY, f"{url} is a directory")
    if target != path:
        _move(fs, path, target)
