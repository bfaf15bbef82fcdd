"""Unpacking an archive that came from elsewhere. It makes only plain files and folders, and only inside its folder."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]] | None  # None for a folder.
    is_program: bool = False


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> _Member:
    """A link to a file of the archive becomes a copy of it."""
    if info.isdir():
        return _Member(info.name, 0, None)
    try:
        file = archive.extractfile(info)
    except (KeyError, RecursionError):
        file = None
    if file is None:
        raise ValueError(f"{info.name!r} is neither a file, a folder, nor a link to a file in the archive")
    opener: Any = partial(archive.extractfile, info)
    return _Member(info.name, file.seek(0, os.SEEK_END), opener, bool(info.mode & 0o100))


def _unpack(members: list[_Member], folder: str) -> None:
    for member in members:
        if (name := PurePosixPath(member.name)).is_absolute() or ".." in name.parts:
            raise ValueError(f"{member.name!r} would lie outside {folder}")
    if (size := sum(member.size for member in members)) > (free := shutil.disk_usage(folder).free):
        raise ValueError(f"it holds {size:,} bytes, and the disk has room for {free:,}")
    with tempfile.TemporaryDirectory(".unpacking", ".", folder) as drafts:
        for member in members:
            path = os.path.join(drafts, member.name)
            os.makedirs(os.path.dirname(path) if member.open else path, exist_ok=True)
            if member.open:
                mode = 0o777 if member.is_program else 0o666
                with member.open() as source, open(path, "wb", opener=partial(os.open, mode=mode)) as file:
                    shutil.copyfileobj(source, file)
        _move_into(drafts, folder)


def _move_into(source: str, folder: str) -> None:
    """A new folder appears whole, so an interrupted call never looks finished."""
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(folder, name)
        if os.path.isdir(old) and os.path.isdir(new):
            _move_into(old, new)
        else:
            os.replace(old, new)


def extract_archive(path: str, folder: str, archive_format: Any) -> None:
    """`archive_format` is "tar", "zip", a list of those, "auto" for both, or None. Any other file is left as it is."""
    formats = ("tar", "zip") if archive_format == "auto" else archive_format or ()
    try:
        if "tar" in formats and tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                _unpack([_tar_member(tar, info) for info in tar.getmembers()], folder)
        elif "zip" in formats and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                members = [
                    _Member(info.filename, info.file_size, None if info.is_dir() else partial(zipped.open, info))
                    for info in zipped.infolist()
                ]
                _unpack(members, folder)
    except (ValueError, EOFError, OSError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot unpack {path}: {error}") from None
