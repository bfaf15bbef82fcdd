"""HDF5 files as Keras uses them: groups of named arrays, with text in attributes.

A file that is read leads to no other file, and to no more memory than its bytes can hold. A file that is written
appears whole.
"""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import _core, errors
from tensormill.compat import as_text
from tensormill.files.open_files import open_file
from tensormill.keras import serialization
from tensormill.keras.extras import required

_ATTRIBUTE_BYTES = 64512  # HDF5 keeps an array attribute in a header of at most 64 KB.
_MOST_COMPRESSION = 1100  # Deflate's greatest ratio, and a little more.
_ZIP_SIGNATURE = b"PK\x03\x04"


def _h5py() -> Any:
    return required("h5py", "A Keras file in HDF5")


def is_path(file: Any) -> bool:
    return isinstance(file, (str, bytes, os.PathLike))


def name_of(file: Any) -> str:
    return os.fsdecode(file) if is_path(file) else str(getattr(getattr(file, "file", None), "filename", "The file"))


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Programs expect Python's errors here, and not those of gfile."""
    try:
        yield
    except errors.OpError as error:
        raise (FileNotFoundError if isinstance(error, errors.NotFoundError) else OSError)(error.message) from None


@contextmanager
def _damage_as_error() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, KeyError, TypeError, OverflowError) as error:
        raise OSError(f"it is damaged ({error})") from None


def _refuse_elsewhere(name: str) -> None:
    if not serialization.is_stored_code_allowed():
        raise ValueError(f"{name} may be kept in another file. If you trust this one, load it with `safe_mode=False`")


class Array:
    """A stored array, whose shape can be checked before it is read."""

    def __init__(self, name: str, dataset: Any) -> None:
        self.name, self._dataset = name, dataset
        if not isinstance(dataset, _h5py().Dataset):
            raise ValueError(f"{name} is no array")
        is_elsewhere = dataset.is_virtual or dataset.external
        if is_elsewhere:
            _refuse_elsewhere(name)
        if dataset.shape is None or dataset.dtype.kind not in "biufc":
            raise ValueError(f"{name} is no array of numbers")
        self.shape: tuple[int, ...] = dataset.shape
        claimed = max(math.prod(self.shape), math.prod(dataset.chunks or [0])) * dataset.dtype.itemsize
        stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
        if claimed > stored * _MOST_COMPRESSION and not is_elsewhere:
            raise ValueError(f"{name} claims {claimed:,} bytes, but the file has {stored:,} for it")

    def read(self) -> NDArray[Any]:
        with _damage_as_error():
            return np.asarray(self._dataset[()])


class Group:
    def __init__(self, group: Any) -> None:
        self._group = group

    def text(self, key: str) -> str | None:
        with _damage_as_error():
            return as_text(self._group.attrs[key]) if key in self._group.attrs else None

    def names(self, key: str) -> list[str] | None:
        """A long list is in the attributes `<key>0`, `<key>1`, and so on."""
        with _damage_as_error():
            attributes = self._group.attrs
            keys = [key] if key in attributes else [*takewhile(attributes.__contains__, (f"{key}{i}" for i in count()))]
            return [as_text(name) for each in keys for name in attributes[each]] if keys else None

    def _find(self, path: str) -> Any:
        h5py, found = _h5py(), self._group
        for part in filter(None, path.split("/")):
            if not isinstance(found, h5py.Group) or not found.id.links.exists(part.encode()):
                return None
            if found.id.links.get_info(part.encode()).type != h5py.h5l.TYPE_HARD:
                _refuse_elsewhere(path)
            found = found[part]
        return found

    def group(self, path: str) -> Group | None:
        with _damage_as_error():
            found = self._find(path)
        return Group(found) if isinstance(found, _h5py().Group) else None

    def arrays(self) -> list[Array]:
        with _damage_as_error():
            return [Array(name, self._find(name)) for name in self.names("weight_names") or ()]


def _opened(file: Any, stack: ExitStack) -> Any:
    h5py = _h5py()
    if isinstance(file, h5py.Group):
        return file
    source = file
    if is_path(file):
        with _as_os_error():
            source = stack.enter_context(open_file(os.fsdecode(file), "r")[0])
        if source.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE:
            raise OSError(f"{name_of(file)} is a zip archive, as Keras 3 writes. Have it save an .h5 file instead")
        if _core.is_local(file):  # Only by its name can HDF5 find the files that it refers to.
            source = os.fsdecode(file).removeprefix("file://") if serialization.is_stored_code_allowed() else source
    try:
        return stack.enter_context(h5py.File(source, "r"))
    except (OSError, ValueError, OverflowError) as error:
        raise OSError(f"{name_of(file)} is damaged, or is no HDF5 file ({error})") from None


@contextmanager
def reading(file: Any) -> Iterator[Group]:
    """`file` is a path or URL, an open binary file, or a group of h5py."""
    with ExitStack() as stack:
        root = Group(_opened(file, stack))
        try:
            yield root
        except OSError as error:
            raise OSError(f"Cannot read {name_of(file)}: {error}") from None


@contextmanager
def writing(file: Any) -> Iterator[Any]:
    """Gives a group of h5py. Nothing is written unless the block ends well."""
    h5py = _h5py()
    if isinstance(file, h5py.Group):
        yield file
        return
    image = io.BytesIO()
    with h5py.File(image, "w") as root:
        yield root
    if not is_path(file):
        file.write(image.getvalue())
        return
    with _as_os_error():  # A link stays one.
        path = os.fsdecode(file)
        _core.replace_file(os.path.realpath(path) if os.path.islink(path) else path, image.getvalue())


def write_names(group: Any, key: str, names: Iterable[str]) -> None:
    encoded = np.array([name.encode() for name in names], "S")
    if encoded.nbytes <= _ATTRIBUTE_BYTES:
        group.attrs[key] = encoded
        return
    if not (length := _ATTRIBUTE_BYTES // encoded.itemsize):
        raise ValueError(f"An HDF5 file cannot hold a name of {encoded.itemsize:,} bytes")
    for number, start in enumerate(range(0, len(encoded), length)):
        group.attrs[f"{key}{number}"] = encoded[start : start + length]


def write_arrays(group: Any, names: Iterable[str], values: Iterable[Any]) -> None:
    """Variables of different graphs or scopes may have one name, so a later one gets a number."""
    written: list[str] = []
    for name, value in zip(names, values, strict=True):
        written.append(f"{name}_{len(written)}" if name in group else name)
        group.create_dataset(written[-1], data=value)
    write_names(group, "weight_names", written)
