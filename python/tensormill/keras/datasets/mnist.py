"""Handwritten digits: 60,000 and 10,000 images of 28 by 28 bytes."""

from __future__ import annotations

from typing import Any

from tensormill.keras.datasets.cache import KERAS_FILES, Splits, cached, read_arrays

_HASH = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"


def load_data(path: Any = "mnist.npz") -> Splits:
    file = cached(path, f"{KERAS_FILES}mnist.npz", _HASH)
    x_train, y_train, x_test, y_test = read_arrays(file, "x_train", "y_train", "x_test", "y_test")
    return (x_train, y_train), (x_test, y_test)
