"""Labels as one-hot vectors, unit vectors, and an array that stays in its file."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras.extras import required


def to_categorical(y: Any, num_classes: int | None = None, dtype: Any = "float32") -> NDArray[Any]:
    """One-hot vectors along a new last axis, which replaces a last axis of extent 1."""
    labels = np.array(y, dtype=int)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    result = np.zeros((*labels.shape, num_classes or labels.max() + 1), dtype)
    np.put_along_axis(result, labels[..., None], 1, -1)
    return result


def normalize(x: Any, axis: int = -1, order: Any = 2) -> NDArray[Any]:
    """The vectors along `axis` over their norms. A vector of zeros stays so."""
    norms = np.expand_dims(np.atleast_1d(np.linalg.norm(x, order, axis)), axis)
    return x / np.where(norms == 0, 1, norms)


class HDF5Matrix:
    """Some rows of a dataset in an HDF5 file, which are read only when they are indexed."""

    def __init__(
        self, datapath: Any, dataset: str, start: int = 0, end: int | None = None, normalizer: Any = None
    ) -> None:
        self.data = required("h5py", "HDF5Matrix").File(datapath, "r")[dataset]
        self._rows = range(len(self.data))[start:end]
        self.start, self.end, self.normalizer = self._rows.start, self._rows.stop, normalizer
        sample = self[:1]
        self.shape, self.dtype = (len(self), *sample.shape[1:]), sample.dtype
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, np.integer)):
            values = self.data[self._rows[key]]
        else:  # HDF5 reads each row once, and in order.
            wanted = self._rows[key] if isinstance(key, slice) else [self._rows[index] for index in key]
            rows, places = np.unique(np.array(wanted, int), return_inverse=True)
            is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
            values = self.data[slice(rows[0], rows[-1] + 1) if is_run else rows][places]
        return self.normalizer(values) if self.normalizer else values
