"""`tf.estimator.inputs`: input functions for data in memory. The data stays out of the graph."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.data.dataset import Dataset
from tensormill.framework import dtypes, nest
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.random import get_seed


def _row_batches(count: int, size: int, epochs: int | None, shuffle: bool, seed: Any) -> Iterator[NDArray[Any]]:
    """A batch may span epochs, and only the very last can be short."""
    random = np.random.default_rng(seed)
    pending = np.empty(0, np.int64)
    for _ in itertools.islice(itertools.count(), epochs if count else 0):
        pending = np.concatenate([pending, random.permutation(count) if shuffle else np.arange(count)])
        while len(pending) >= size:
            yield pending[:size]
            pending = pending[size:]
    if len(pending):
        yield pending


def _arrays(what: str, data: Any) -> Any:
    named = data if isinstance(data, Mapping) else {what: data}
    if not named:
        raise ValueError(f"{what} cannot be an empty dict.")
    for key, value in named.items():
        if not isinstance(value, np.ndarray) or value.ndim == 0:
            raise TypeError(f"{what} must be an array with a row for each example, or a dict of them: {key!r} is not")
    return dict(data) if isinstance(data, Mapping) else data


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """Each epoch has each row once, and `shuffle` mixes all of them. So the last two arguments change nothing."""
    if not isinstance(shuffle, bool):
        raise ValueError(f"shuffle must be provided and explicitly set as boolean (it is {shuffle!r})")
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")

    def input_fn() -> Any:
        data = _arrays("x", x) if y is None else (_arrays("x", x), _arrays("y", y))
        arrays = nest.flatten(data)
        if len({len(each) for each in arrays}) > 1:
            shapes = nest.map_structure(lambda each: str(each.shape), data)
            raise ValueError(f"Length of tensors in x and y is mismatched: {shapes}")
        seed = [each for each in get_seed(None) if each is not None] if shuffle else []

        def batches() -> Iterator[tuple[NDArray[Any], ...]]:
            for rows in _row_batches(len(arrays[0]), batch_size, num_epochs, shuffle, seed or None):
                yield tuple(each.take(rows, 0) for each in arrays)

        types = tuple(dtypes.as_dtype(each.dtype) for each in arrays)
        extent = batch_size if num_epochs is None else None
        dataset = Dataset.from_generator(batches, types, tuple(TensorShape([extent, *a.shape[1:]]) for a in arrays))
        return nest.pack_sequence_as(data, dataset.make_one_shot_iterator().get_next())

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Any]:
    """`x` is a DataFrame, and `y` a Series or a DataFrame with the same index."""
    if y is not None and not x.index.equals(y.index):
        raise ValueError(f"Index for x and y are mismatched.\nIndex for x: {x.index}\nIndex for y: {y.index}")
    labels = None if y is None else _columns(y) if hasattr(y, "columns") else _values(y)
    return numpy_input_fn(_columns(x), labels, batch_size, num_epochs, shuffle)


def _columns(frame: Any) -> dict[Any, NDArray[Any]]:
    return {name: _values(column) for name, column in frame.items()}


def _values(column: Any) -> NDArray[Any]:
    values = np.asarray(column)
    if values.dtype == object and (missing := column.isna()).any():
        raise ValueError(
            f"Column {column.name!r} has no value at index {missing.idxmax()!r}. Fill it, as with fillna('')"
        )
    return values
