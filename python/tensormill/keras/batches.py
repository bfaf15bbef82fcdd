"""The sources of batches: arrays, generators, Sequences, datasets, iterators and tensors.

Each gives its batches as arrays, with the step that takes them, so that one loop serves them all.
"""

from __future__ import annotations

import itertools
import math
import random
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensormill import keras
from tensormill.errors import OutOfRangeError
from tensormill.framework import nest
from tensormill.framework.graph import Operation
from tensormill.framework.tensor import Tensor, constant_value, is_tensor
from tensormill.keras import feeding, state


class Batch(NamedTuple):
    step: Any
    arrays: list[Any]  # One for each of the step's placeholders.
    size: int


Prepare = Callable[..., Batch]  # From inputs, targets and sample weights as the user has them.


@dataclass(frozen=True)
class Workers:
    count: int = 1
    max_queue_size: int = 10
    use_multiprocessing: bool = False


class Source:
    """Knows how long an epoch is in `samples`, or in `steps`, or in neither until the first has ended."""

    samples: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    counts_samples = False  # Whether a batch's part in the mean loss goes by its size. It does where TensorFlow's does.
    _begun: Iterator[Batch] | None = None

    def _batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def epoch(self) -> Iterator[Batch]:
        begun, self._begun = self._begun, None
        return begun or self._batches()

    def peek(self) -> None:
        """Takes the next epoch's first batch early, since a model that has no `Input` is built from it."""
        batches = self.epoch()
        if (first := next(batches, None)) is None:
            raise ValueError("The data has no batches.")
        self._begun = itertools.chain([first], batches)

    def close(self) -> None:
        """Stops any threads or processes."""


class Arrays(Source):
    def __init__(self, whole: Batch, batch_size: int | None, steps: int | None, shuffle: Any) -> None:
        self.whole, self._shuffle, self.steps = whole, shuffle, steps
        self.batch_size = batch_size or (whole.size if steps else 32)
        self.samples, self.counts_samples = None if steps else whole.size, True
        if not whole.arrays and not steps:
            raise ValueError("A model whose data all comes from tensors needs a number of steps.")
        if whole.size == 0:
            raise ValueError("The data has no samples.")
        self._endless = itertools.chain.from_iterable(self._one_pass() for _ in itertools.count())

    def _batches(self) -> Iterator[Batch]:
        return itertools.islice(self._endless, self.steps) if self.steps else self._one_pass()

    def _one_pass(self) -> Iterator[Batch]:
        step, arrays, count = self.whole
        size = self.batch_size or count
        starts: Any = range(0, count, size)
        if self._shuffle == "batch":
            starts = [*np.random.permutation(count // size) * size, *starts[count // size :]]
        order = np.random.permutation(count) if self._shuffle and self._shuffle != "batch" else None
        is_plain = all(isinstance(array, np.ndarray) for array in arrays)
        for start in starts:
            rows = slice(start, start + size) if order is None else order[start : start + size]
            if is_plain:
                parts = [array[rows] for array in arrays]
            else:
                parts = [_rows_of(array, rows, x) for array, x in zip(arrays, step.placeholders, strict=True)]
            yield Batch(step, parts, min(size, count - start))


def _rows_of(array: Any, rows: Any, tensor: Any) -> Any:
    if hasattr(array, "tocsr"):
        return feeding.sparse_as_needed(array[rows], tensor)
    if isinstance(array, np.ndarray) or isinstance(rows, slice):
        return array[rows]
    ascending, places = np.unique(rows, return_inverse=True)  # HDF5 reads rows only in order.
    return np.asarray(array[ascending.tolist()])[places]


def as_fed(batch: Batch) -> Batch:
    """The whole of some data as one batch."""
    if all(type(array) is np.ndarray or isinstance(array, tuple) for array in batch.arrays):
        return batch
    pairs = zip(batch.arrays, batch.step.placeholders, strict=True)
    return batch._replace(arrays=[a if isinstance(a, tuple) else _rows_of(a, slice(None), x) for a, x in pairs])


class _Stream(Source):
    """Elements that are each a batch. One that `restarts` begins again in each epoch; another goes on."""

    def __init__(self, prepare: Prepare, steps: int | None, restarts: bool) -> None:
        self._prepare, self.steps, self._restarts = prepare, steps, restarts
        self._elements: Iterator[Any] | None = None

    def _open(self) -> Iterator[Any]:
        raise NotImplementedError

    def _batches(self) -> Iterator[Batch]:
        if self._restarts or self._elements is None:
            self.close()
            self._elements = self._open()
        for element in itertools.islice(self._elements, self.steps):
            yield as_fed(self._prepare(element))


class Generated(_Stream):
    """A generator or a Sequence, which workers read ahead."""

    def __init__(
        self, data: Any, prepare: Prepare, steps: int | None, shuffle: bool, workers: Workers, is_training: bool
    ) -> None:
        self._is_sequence = _is_sequence(data)
        if steps is None and not self._is_sequence:
            raise ValueError(f"A generator needs `{'steps_per_epoch' if is_training else 'steps'}`, or it has no end.")
        super().__init__(prepare, steps or len(data), restarts=self._is_sequence and not is_training)
        if self.steps == 0:
            raise ValueError("The Sequence has no batches.")
        self._data, self._shuffle, self._workers = data, shuffle, workers
        self._enqueuer: Any = None
        self.counts_samples = is_training

    def _open(self) -> Iterator[Any]:
        workers = self._workers
        if workers.count == 0:
            return self._passes() if self._is_sequence else self._data
        if self._is_sequence:
            self._enqueuer = keras.utils.OrderedEnqueuer(self._data, workers.use_multiprocessing, self._shuffle)
        else:
            self._enqueuer = keras.utils.GeneratorEnqueuer(self._data, workers.use_multiprocessing)
        self._enqueuer.start(workers.count, workers.max_queue_size)
        return self._enqueuer.get()

    def _passes(self) -> Iterator[Any]:
        while order := list(range(len(self._data))):
            if self._shuffle:
                random.shuffle(order)
            for index in order:
                element = self._data[index]
                if index == order[-1]:
                    self._data.on_epoch_end()
                yield element

    def close(self) -> None:
        enqueuer, self._enqueuer = self._enqueuer, None
        if enqueuer is not None:
            enqueuer.stop()


_iterators: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # So that a graph does not grow.


class Computed(_Stream):
    """What a dataset or an iterator gives, or other tensors, which are computed again for each batch."""

    def __init__(self, data: Any, prepare: Prepare, steps: int | None, is_training: bool) -> None:
        self._initializer: Operation | None = None
        argument = "steps_per_epoch" if is_training else "steps"
        if is_dataset(data) or hasattr(data, "get_next"):
            if steps is None and is_dataset(data) and _is_endless(data._variant_tensor):
                raise ValueError(f"A dataset that repeats for ever needs `{argument}`.")
            if is_training not in (known := _iterators.setdefault(data, {})):
                iterator = data.make_initializable_iterator() if is_dataset(data) else data
                known[is_training] = iterator.initializer if is_dataset(data) else None, iterator.get_next()
            self._initializer, data = known[is_training]
        elif steps is None:
            raise ValueError(f"Data that is given as tensors needs `{argument}`.")
        self._tensors = data
        super().__init__(prepare, steps, restarts=steps is None or not is_training)

    def _open(self) -> Iterator[Any]:
        leaves = nest.flatten(self._tensors)
        computed = [leaf for leaf in leaves if is_tensor(leaf)]
        session = state.get_session(computed)
        if self._initializer is not None:
            session.run(self._initializer)
        try:
            while len(computed) == len(leaves):
                yield session.run(self._tensors)
            while True:
                values = iter(session.run(computed))
                yield nest.pack_sequence_as(self._tensors, [next(values) if is_tensor(x) else x for x in leaves])
        except OutOfRangeError:
            return


def _is_endless(variant: Tensor) -> bool:
    op = variant.op
    while op.inputs and "Dataset" in op.type and "Take" not in op.type:
        if "Repeat" in op.type and constant_value(op.inputs[-1]) == -1:
            return True
        op = op.inputs[0].op
    return False


def _is_sequence(data: Any) -> bool:
    return all(hasattr(data, name) for name in ("__getitem__", "__len__", "on_epoch_end"))


def is_dataset(data: Any) -> bool:
    return hasattr(data, "_variant_tensor")


def is_computed(data: Any) -> bool:
    if type(data) is np.ndarray or not nest.is_nested(data):
        return is_dataset(data) or hasattr(data, "get_next") or is_tensor(data)
    first = next(iter(data.values() if hasattr(data, "values") and callable(data.values) else data), None)
    return is_computed(first)


def is_generated(data: Any) -> bool:
    return hasattr(data, "__next__") or _is_sequence(data)


def split(batch: Batch, fraction: float) -> tuple[Batch, Batch]:
    """The second part has the last `fraction` of the samples."""
    kept = math.floor(batch.size * (1.0 - fraction))
    if not 0 < kept < batch.size:
        raise ValueError(f"A `validation_split` of {fraction} of {batch.size} samples leaves one of the parts empty.")
    first, second = ([array[rows] for array in batch.arrays] for rows in (slice(kept), slice(kept, batch.size)))
    return Batch(batch.step, first, kept), Batch(batch.step, second, batch.size - kept)
