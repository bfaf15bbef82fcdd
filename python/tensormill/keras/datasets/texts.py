"""Data sets of texts, in which each word is its rank by frequency."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tensormill.keras.datasets.cache import KERAS_FILES, Examples, cached


def renumbered(
    parts: list[Examples],
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
    nb_words: int | None = None,
) -> list[Examples]:
    """Keeps the texts shorter than `maxlen`, and the words from `skip_top` to below `num_words`.

    By default that is the greatest number, as in TensorFlow: programs size their embeddings by it.
    """
    start = [] if start_char is None else [start_char]
    if maxlen:
        are_short = ([len(start) + len(text) < maxlen for text in x] for x, _ in parts)
        parts = [(x[kept], y[kept]) for (x, y), kept in zip(parts, are_short, strict=True)]
    if not any(len(x) for x, _ in parts):
        raise ValueError(f"No text is shorter than maxlen={maxlen}")
    end = nb_words or num_words or index_from + max(max(text, default=0) for x, _ in parts for text in x)

    def words(text: list[int]) -> list[int]:
        numbers = start + [word + index_from for word in text]
        known = (word if skip_top <= word < end else oov_char for word in numbers)
        return [word for word in known if word is not None]

    return [(np.fromiter(map(words, x), object), y) for x, y in parts]


def word_index(path: Any, name: str, file_hash: str) -> dict[str, int]:
    with open(cached(path, KERAS_FILES + name, file_hash), "rb") as file:
        try:
            return json.load(file)
        except ValueError as error:
            raise ValueError(f"Cannot read {file.name}: {error}") from None
