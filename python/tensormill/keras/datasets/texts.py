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
    """Keeps the texts shorter than `maxlen`, and the words from `skip_top` to below `num_words`."""
    start = [] if start_char is None else [start_char]
    end = nb_words or num_words or float("inf")

    def words(text: list[int]) -> list[int]:
        numbers = start + [word + index_from for word in text]
        known = (word if skip_top <= word < end else oov_char for word in numbers)
        return [word for word in known if word is not None]

    def kept(x: Any, y: Any) -> Examples:
        is_short = np.array([not maxlen or len(start) + len(text) < maxlen for text in x], bool)
        return np.fromiter(map(words, x[is_short]), object), y[is_short]

    results = [kept(*part) for part in parts]
    if maxlen and not any(len(x) for x, _ in results):
        raise ValueError(f"No text is shorter than maxlen={maxlen}")
    return results


def word_index(path: Any, name: str, file_hash: str) -> dict[str, int]:
    with open(cached(path, KERAS_FILES + name, file_hash), "rb") as file:
        try:
            return json.load(file)
        except ValueError as error:
            raise ValueError(f"Cannot read {file.name}: {error}") from None
