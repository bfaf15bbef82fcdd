"""`tf.keras.preprocessing.sequence`: lists of numbers into arrays, word pairs, and windows of a time series."""

from __future__ import annotations

import json
import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.keras.serialization import Configurable
from tensormill.keras.utils.batches import Sequence


def pad_sequences(
    sequences: Any,
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> NDArray[Any]:
    """An array with a row for each sequence, filled up or cut at its start ("pre") or its end ("post")."""
    for what, side in ("Padding", padding), ("Truncating", truncating):
        if side not in ("pre", "post"):
            raise ValueError(f'{what} type "{side}" not understood')
    if not hasattr(sequences, "__len__"):
        raise ValueError("`sequences` must be iterable.")
    rows = list(sequences)
    for row in rows:
        if not hasattr(row, "__len__"):
            raise ValueError(f"`sequences` must be a list of iterables. Found non-iterable: {row}")
    if isinstance(value, str) and np.dtype(dtype).kind not in "OSU":
        raise ValueError(f"`dtype` {dtype} cannot hold the string {value!r}: set `dtype=object`")
    length = max(map(len, rows), default=0) if maxlen is None else maxlen
    item_shape = next((np.shape(row[0]) for row in map(list, rows) if row), ())
    result = np.full((len(rows), length, *item_shape), value, dtype)
    for index, row in enumerate(rows):
        if not (count := min(len(row), length)):
            continue
        kept = np.asarray(row[-count:] if truncating == "pre" else row[:count], dtype)
        if kept.shape[1:] != item_shape:
            raise ValueError(f"Sequence {index} has items of shape {kept.shape[1:]}, and those before it {item_shape}")
        result[index, slice(-count, None) if padding == "pre" else slice(count)] = kept
    return result


def make_sampling_table(size: int, sampling_factor: float = 1e-5) -> NDArray[np.float64]:
    """word2vec's chance of keeping the word of each rank, if frequencies follow Zipf's law."""
    rank = np.maximum(np.arange(size), 1)
    inverse_frequency = rank * (np.log(rank) + 0.577) + 0.5 - 1 / (12 * rank)
    return np.minimum(1.0, np.sqrt(sampling_factor * inverse_frequency))


def skipgrams(
    sequence: Any,
    vocabulary_size: int,
    window_size: int = 4,
    negative_samples: float = 1.0,
    shuffle: bool = True,
    categorical: bool = False,
    sampling_table: Any = None,
    seed: int | None = None,
) -> tuple[list[list[int]], list[Any]]:
    """Pairs of a word and a neighbour, labelled 1, and of a word and a random one, labelled 0. Word 0 is no word."""
    draw: Any = random if seed is None else random.Random(seed)
    pairs = [
        [word, sequence[other]]
        for place, word in enumerate(sequence)
        if word and (sampling_table is None or sampling_table[word] >= draw.random())
        for other in range(max(place - window_size, 0), min(place + window_size + 1, len(sequence)))
        if other != place and sequence[other]
    ]
    words = draw.sample([word for word, _ in pairs], len(pairs))
    noise = range(int(len(pairs) * negative_samples))
    examples = [(pair, 1) for pair in pairs]
    examples += [([words[i % len(words)], draw.randint(1, vocabulary_size - 1)], 0) for i in noise]
    if shuffle:
        draw.shuffle(examples)
    return [pair for pair, _ in examples], [[1 - label, label] if categorical else label for _, label in examples]


class TimeseriesGenerator(Sequence, Configurable):
    """Batches of the `length` steps before a step, with that step's target."""

    def __init__(
        self,
        data: Any,
        targets: Any,
        length: int,
        sampling_rate: int = 1,
        stride: int = 1,
        start_index: int = 0,
        end_index: int | None = None,
        shuffle: bool = False,
        reverse: bool = False,
        batch_size: int = 128,
    ) -> None:
        if len(data) != len(targets):
            raise ValueError(f"There are {len(data)} steps of data, but {len(targets)} targets")
        self.data, self.targets = data, targets
        self.length, self.sampling_rate, self.stride = length, sampling_rate, stride
        self.start_index = start_index + length
        self.end_index = len(data) - 1 if end_index is None else end_index
        self.shuffle, self.reverse, self.batch_size = shuffle, reverse, batch_size
        if self.start_index > self.end_index:
            raise ValueError(f"No step is left: start_index + length is {self.start_index}, past {self.end_index}")

    def _steps(self) -> range:
        return range(self.start_index, self.end_index + 1, self.stride)

    def __len__(self) -> int:
        return len(self._steps()[:: self.batch_size])

    def __getitem__(self, index: int) -> tuple[NDArray[Any], NDArray[Any]]:
        first = range(len(self))[index] * self.batch_size
        steps: Any = self._steps()[first : first + self.batch_size]
        if self.shuffle:
            steps = np.random.randint(self.start_index, self.end_index + 1, self.batch_size)
        windows = np.array([self.data[step - self.length : step : self.sampling_rate] for step in steps])
        return windows[:, ::-1] if self.reverse else windows, np.array([self.targets[step] for step in steps])

    def get_config(self) -> dict[str, Any]:
        arrays = {name: json.dumps(np.asarray(getattr(self, name)).tolist()) for name in ("data", "targets")}
        return {**super().get_config(), **arrays, "start_index": self.start_index - self.length}

    def to_json(self, **kwargs: Any) -> str:
        return json.dumps({"class_name": type(self).__name__, "config": self.get_config()}, **kwargs)
