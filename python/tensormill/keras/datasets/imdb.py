"""Film reviews: twice 25,000, labelled 1 if they are favourable."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill.keras.datasets.cache import KERAS_FILES, Splits, cached, read_arrays, shuffled
from tensormill.keras.datasets.texts import renumbered, word_index

_HASH = "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f"


def load_data(
    path: Any = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    **kwargs: Any,
) -> Splits:
    file, random = cached(path, f"{KERAS_FILES}imdb.npz", _HASH), np.random.RandomState(seed)
    parts = [shuffled(random, *read_arrays(file, f"x_{part}", f"y_{part}")) for part in ("train", "test")]
    training, testing = renumbered(parts, num_words, skip_top, maxlen, start_char, oov_char, index_from, **kwargs)
    return training, testing


def get_word_index(path: Any = "imdb_word_index.json") -> dict[str, int]:
    return word_index(path, "imdb_word_index.json", "bfafd718b763782e994055a2d397834f")
