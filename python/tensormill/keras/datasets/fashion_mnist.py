"""Clothes of ten kinds, in the form of MNIST."""

from __future__ import annotations

from tensormill.examples.tutorials.mnist.input_data import read_idx
from tensormill.keras.datasets.cache import KERAS_FILES, Examples, Splits, cached


def _examples(part: str) -> Examples:
    images, labels = (
        read_idx(cached(name, KERAS_FILES + name, None, "datasets/fashion-mnist"), rank)
        for name, rank in ((f"{part}-images-idx3-ubyte.gz", 3), (f"{part}-labels-idx1-ubyte.gz", 1))
    )
    return images, labels


def load_data() -> Splits:
    return _examples("train"), _examples("t10k")
