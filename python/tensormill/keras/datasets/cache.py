"""Finding and reading a data set's files."""

from __future__ import annotations

import os
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras.datasets.pickles import load_data_pickle
from tensormill.keras.utils.downloads import cache_folder, get_file

KERAS_FILES = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"

Examples = tuple[NDArray[Any], NDArray[Any]]
Splits = tuple[Examples, Examples]  # For training, and for testing.


def cached(name: Any, origin: str, file_hash: str | None, subdir: str = "datasets", untar: bool = False) -> str:
    """A file that is there is used as it is: only a download must have the hash."""
    path = os.path.join(cache_folder(None, subdir), name)
    if os.path.exists(path):
        return path
    is_packed = untar and os.path.exists(f"{path}.tar.gz")
    return get_file(name, origin, untar, file_hash=None if is_packed else file_hash, cache_subdir=subdir)


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_transposed, dtype = header(file)
        if dtype.hasobject:
            return np.asarray(load_data_pickle(file))
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_transposed else "C").copy()


def read_arrays(path: str, *names: str) -> list[NDArray[Any]]:
    """From an .npz file, whose ragged arrays are pickles."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [_array(archive, name) for name in names]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def shuffled(random: np.random.RandomState, x: NDArray[Any], y: NDArray[Any]) -> Examples:
    order = random.permutation(len(x))
    return x[order], y[order]


def split_at(count: int, x: NDArray[Any], y: NDArray[Any]) -> Splits:
    return (x[:count], y[:count]), (x[count:], y[count:])
