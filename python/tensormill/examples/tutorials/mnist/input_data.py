"""Reads MNIST's four IDX files from a folder, and serves shuffled batches. It downloads nothing."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensormill.framework import dtypes

_FILES = "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
_CLASSES = 10


def _find(folder: str, name: str) -> str | None:
    spellings = f"{name}.gz", name, name.replace("-idx", ".idx")
    return next(filter(os.path.isfile, (os.path.join(folder, each) for each in spellings)), None)


def read_idx(path: str, rank: int) -> NDArray[np.uint8]:
    with open(path, "rb") as file:
        data = file.read()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    start = 4 + 4 * rank
    if len(data) < start or data[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"{path} is not an IDX file of bytes with {rank} dimensions")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if len(data) - start != math.prod(shape):
        raise ValueError(f"{path} should hold an array of shape {shape}, but has {len(data) - start} bytes")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()


def dense_to_one_hot(labels_dense: NDArray[Any], num_classes: int) -> NDArray[np.float64]:
    return np.eye(num_classes)[labels_dense.ravel()]


class DataSet:
    """Images, as bytes or as float32 in [0, 1], and their labels. `reshape` makes each image a vector."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"Invalid image dtype {dtype!r}, expected uint8 or float32")
        if not fake_data:
            if len(images) != len(labels):
                raise ValueError(f"There are {len(images)} images but {len(labels)} labels")
            if reshape:
                images = images.reshape(len(images), math.prod(images.shape[1:]))
            if dtype is dtypes.float32:
                images = images.astype(np.float32) * np.float32(1 / 255)
        self.one_hot = one_hot
        self._images, self._labels = images, labels  # Programs replace these.
        self._num_examples = 10000 if fake_data else len(images)
        self._random: Any = np.random if seed is None else np.random.RandomState(seed)
        self._epochs_completed = 0
        self._index_in_epoch = 0

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def _shuffle(self) -> None:
        order = self._random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]

    def _take(self, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = slice(self._index_in_epoch, min(self._index_in_epoch + count, self._num_examples))
        self._index_in_epoch = rows.stop
        return self._images[rows], self._labels[rows]

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        """A batch that passes the end of an epoch is filled up from the next one."""
        if fake_data:
            return [[1] * 784] * batch_size, [[1] + [0] * (_CLASSES - 1) if self.one_hot else 0] * batch_size
        if shuffle and self._epochs_completed == 0 and self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def read_data_sets(
    train_dir: str | os.PathLike[str],
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:
    """The first `validation_size` training examples become the validation set."""

    def data_set(images: Any, labels: Any) -> DataSet:
        labels = dense_to_one_hot(labels, _CLASSES) if one_hot and not fake_data else labels
        return DataSet(images, labels, fake_data, one_hot, dtype, reshape, seed)

    if fake_data:
        return Datasets(data_set([], []), data_set([], []), data_set([], []))
    folder = os.path.abspath(train_dir)
    paths = [_find(folder, name) or "" for name in _FILES]
    if missing := [f"{name}.gz" for name, path in zip(_FILES, paths, strict=True) if not path]:
        source = f" from {source_url}" if source_url else ""
        raise FileNotFoundError(f"Tensormill downloads nothing. Put {', '.join(missing)}{source} in {folder}")
    images, test_images = (read_idx(path, 3)[..., None] for path in paths[::2])
    labels, test_labels = (read_idx(path, 1) for path in paths[1::2])
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"Validation size should be between 0 and {len(images)}. Received: {validation_size}.")
    return Datasets(
        data_set(images[validation_size:], labels[validation_size:]),
        data_set(images[:validation_size], labels[:validation_size]),
        data_set(test_images, test_labels),
    )
