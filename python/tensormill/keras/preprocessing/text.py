"""`tf.keras.preprocessing.text`: texts into the numbers of their words."""

from __future__ import annotations

import hashlib
import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras.serialization import Configurable

_PUNCTUATION = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'
_TABLES_BY_WORD = "word_counts", "word_docs", "word_index"
_TABLES_BY_INDEX = "index_docs", "index_word"


@lru_cache(maxsize=16)
def _replacements(filters: Any, split: str) -> dict[int, str]:
    return dict.fromkeys(map(ord, filters), split)


def text_to_word_sequence(text: str, filters: str = _PUNCTUATION, lower: bool = True, split: str = " ") -> list[str]:
    """The words of a text. Each character of `filters` separates them, as `split` does."""
    separated = (text.lower() if lower else text).translate(_replacements("".join(filters), split))
    return [word for word in separated.split(split) if word]


def _md5(word: str) -> int:
    return int.from_bytes(hashlib.md5(word.encode(), usedforsecurity=False).digest(), "big")


def hashing_trick(
    text: str,
    n: int,
    hash_function: Callable[[str], int] | str | None = None,
    filters: str = _PUNCTUATION,
    lower: bool = True,
    split: str = " ",
) -> list[int]:
    """A number from 1 to `n - 1` for each word. "md5" gives the same in every process; Python's `hash` does not."""
    function: Any = _md5 if hash_function == "md5" else hash_function or hash
    return [function(word) % (n - 1) + 1 for word in text_to_word_sequence(text, filters, lower, split)]


def one_hot(text: str, n: int, filters: str = _PUNCTUATION, lower: bool = True, split: str = " ") -> list[int]:
    return hashing_trick(text, n, hash, filters, lower, split)


class Tokenizer(Configurable):
    """Numbers words from 1, the most frequent first. Only those below `num_words` are used.

    Any other word becomes `oov_token`, which is number 1, or is left out if there is no such token.
    """

    def __init__(
        self,
        num_words: int | None = None,
        filters: str = _PUNCTUATION,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: Any = None,
        document_count: int = 0,
        **kwargs: Any,
    ) -> None:
        self.num_words = kwargs.pop("nb_words", num_words)
        if kwargs:
            raise TypeError(f"Unrecognized keyword arguments: {kwargs}")
        self.filters, self.lower, self.split, self.char_level = filters, lower, split, char_level
        self.oov_token = oov_token
        self.document_count = document_count
        self.word_counts: dict[Any, int] = OrderedDict()
        self.word_docs: dict[Any, int] = defaultdict(int)
        self.index_docs: dict[int, int] = defaultdict(int)
        self.word_index: dict[Any, int] = {}
        self.index_word: dict[int, Any] = {}

    def _words(self, text: Any) -> Any:
        """A list counts as already split."""
        if isinstance(text, list):
            return [word.lower() for word in text] if self.lower else text
        if self.char_level:
            return text.lower() if self.lower else text
        return text_to_word_sequence(text, self.filters, self.lower, self.split)

    def _is_used(self, index: int) -> bool:
        return not self.num_words or index < self.num_words

    def fit_on_texts(self, texts: Iterable[Any]) -> None:
        for text in texts:
            for word, count in Counter(self._words(text)).items():
                self.word_counts[word] = self.word_counts.get(word, 0) + count
                self.word_docs[word] += 1
            self.document_count += 1
        ranked = sorted(self.word_counts, key=self.word_counts.__getitem__, reverse=True)
        words = ranked if self.oov_token is None else [self.oov_token, *ranked]
        self.word_index = {word: index for index, word in enumerate(words, 1)}
        self.index_word = {index: word for word, index in self.word_index.items()}
        self.index_docs.update({self.word_index[word]: count for word, count in self.word_docs.items()})

    def fit_on_sequences(self, sequences: Iterable[Iterable[int]]) -> None:
        for sequence in sequences:
            for index in set(sequence):
                self.index_docs[index] += 1
            self.document_count += 1

    def texts_to_sequences_generator(self, texts: Iterable[Any]) -> Iterator[list[int]]:
        unknown = self.word_index.get(self.oov_token)
        for text in texts:
            found = map(self.word_index.get, self._words(text))
            indices = (index if index is not None and self._is_used(index) else unknown for index in found)
            yield [index for index in indices if index is not None]

    def texts_to_sequences(self, texts: Iterable[Any]) -> list[list[int]]:
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Iterable[int]]) -> Iterator[str]:
        for sequence in sequences:
            words = (self.index_word.get(i, self.oov_token) if self._is_used(i) else self.oov_token for i in sequence)
            yield " ".join(word for word in words if word is not None)

    def sequences_to_texts(self, sequences: Iterable[Iterable[int]]) -> list[str]:
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Iterable[Any], mode: str = "binary") -> NDArray[np.float64]:
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def _tfidf(self, index: int, count: int, length: int) -> float:
        return (1 + log(count)) * log(1 + self.document_count / (1 + self.index_docs.get(index, 0)))

    def sequences_to_matrix(self, sequences: Any, mode: str = "binary") -> NDArray[np.float64]:
        """A row for each sequence and a column for each word, by "binary", "count", "freq" or "tfidf"."""
        weights: dict[str, Callable[[int, int, int], float]] = {
            "binary": lambda index, count, length: 1,
            "count": lambda index, count, length: count,
            "freq": lambda index, count, length: count / length,
            "tfidf": self._tfidf,
        }
        if mode not in weights:
            raise ValueError(f"Unknown vectorization mode: {mode}")
        if not self.num_words and not self.word_index:
            raise ValueError("Specify a dimension (`num_words` argument), or fit on some text data first.")
        if mode == "tfidf" and not self.document_count:
            raise ValueError("Fit the Tokenizer on some data before using tfidf mode.")
        matrix = np.zeros((len(sequences), self.num_words or len(self.word_index) + 1))
        for row, sequence in zip(matrix, sequences, strict=True):
            for index, count in Counter(sequence).items():
                if index < len(row):
                    row[index] = weights[mode](index, count, len(sequence))
        return matrix

    def get_config(self) -> dict[str, Any]:
        tables = {name: json.dumps(getattr(self, name)) for name in (*_TABLES_BY_WORD, *_TABLES_BY_INDEX)}
        return {**super().get_config(), **tables}

    def to_json(self, **kwargs: Any) -> str:
        return json.dumps({"class_name": type(self).__name__, "config": self.get_config()}, **kwargs)


def tokenizer_from_json(json_string: str) -> Tokenizer:
    config = json.loads(json_string)["config"]
    tables = {name: json.loads(config.pop(name)) for name in (*_TABLES_BY_WORD, *_TABLES_BY_INDEX)}
    tokenizer = Tokenizer(**config)
    for name, table in tables.items():
        getattr(tokenizer, name).update({int(key) if name in _TABLES_BY_INDEX else key: table[key] for key in table})
    return tokenizer
