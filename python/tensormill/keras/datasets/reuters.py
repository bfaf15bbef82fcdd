"""News reports: 11,228 on 46 topics."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill.keras.datasets.cache import KERAS_FILES, Splits, cached, read_arrays, shuffled, split_at
from tensormill.keras.datasets.texts import renumbered, word_index

_HASH = "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916"


def load_data(
    path: Any = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
    **kwargs: Any,
) -> Splits:
    file = cached(path, f"{KERAS_FILES}reuters.npz", _HASH)
    reports = shuffled(np.random.RandomState(seed), *read_arrays(file, "x", "y"))
    ((x, y),) = renumbered([reports], num_words, skip_top, maxlen, start_char, oov_char, index_from, **kwargs)
    return split_at(int(len(x) * (1 - test_split)), x, y)


def get_word_index(path: Any = "reuters_word_index.json") -> dict[str, int]:
    return word_index(path, "reuters_word_index.json", "4d44cc38712099c9e383dc6e5f11a921")
