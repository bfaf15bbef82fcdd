"""Photographs of ten classes: 50,000 and 10,000 images of 32 by 32 pixels, with a column of labels."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tensormill.keras import state
from tensormill.keras.datasets.cache import Examples, Splits, cached
from tensormill.keras.datasets.pickles import load_data_pickle

CIFAR_FILES = "https://www.cs.toronto.edu/~kriz/"
_HASH = "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"


def _batch(path: str, labels: str, dtype: Any) -> Examples:
    try:
        with open(path, "rb") as file:
            batch = load_data_pickle(file)
        return np.reshape(batch["data"], (-1, 3, 32, 32)), np.array(batch[labels], dtype)[:, None]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def read_batches(folder: str, names: list[str], labels: str, dtype: Any) -> Examples:
    x, y = map(np.concatenate, zip(*(_batch(os.path.join(folder, name), labels, dtype) for name in names), strict=True))
    return x if state.image_data_format() == "channels_first" else np.ascontiguousarray(np.moveaxis(x, 1, 3)), y


def load_data() -> Splits:
    folder = cached("cifar-10-batches-py", f"{CIFAR_FILES}cifar-10-python.tar.gz", _HASH, untar=True)
    training = [f"data_batch_{number}" for number in range(1, 6)]
    return read_batches(folder, training, "labels", np.uint8), read_batches(folder, ["test_batch"], "labels", np.uint8)
