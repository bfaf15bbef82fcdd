"""Slim's input: readers that fill one queue in parallel, and a provider that decodes what comes out of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tensormill.files import gfile
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from tensormill.training.coordinator import Coordinator
from tensormill.training.input_producers import string_input_producer, summarize_fullness
from tensormill.training.queue_runner import QueueRunner, add_queue_runner, start_queue_runners


class Dataset:
    """Where records are, how to read and decode them, and any other facts about them."""

    def __init__(
        self, data_sources: Any, reader: Any, decoder: Any, num_samples: Any, items_to_descriptions: Any, **kwargs: Any
    ) -> None:
        self.data_sources, self.reader, self.decoder = data_sources, reader, decoder
        self.num_samples, self.items_to_descriptions = num_samples, items_to_descriptions
        vars(self).update(kwargs)


class DataDecoder:
    """Subclasses turn a record into the tensors of named items."""

    def decode(self, data: Any, items: Any) -> list[Any]:
        raise NotImplementedError

    def list_items(self) -> list[str]:
        raise NotImplementedError


class DataProvider:
    def __init__(self, items_to_tensors: Mapping[str, Any], num_samples: Any) -> None:
        self._items_to_tensors, self._num_samples = items_to_tensors, num_samples

    def get(self, items: Sequence[str]) -> list[Any]:
        if not isinstance(items, (list, tuple)):
            raise ValueError("items must be a list or tuple")
        if unknown := [item for item in items if item not in self._items_to_tensors]:
            raise ValueError(f"Item {unknown} is invalid. Valid entries include: {self.list_items()}")
        return [self._items_to_tensors[item] for item in items]

    def list_items(self) -> list[str]:
        return list(self._items_to_tensors)

    def num_samples(self) -> Any:
        return self._num_samples


class DatasetDataProvider(DataProvider):
    def __init__(
        self,
        dataset: Dataset,
        num_readers: int = 1,
        reader_kwargs: Any = None,
        shuffle: bool = True,
        num_epochs: int | None = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: int | None = None,
        scope: str | None = None,
    ) -> None:
        items = list(dataset.decoder.list_items())
        if record_key in items:
            raise ValueError(
                f"The item name used for `record_key` cannot also be used for a dataset item: {record_key}"
            )
        readers = dataset.reader, num_epochs, num_readers, reader_kwargs
        key, record = parallel_read(
            dataset.data_sources, *readers, shuffle, None, common_queue_capacity, common_queue_min, seed, scope
        )
        decoded = dict(zip(items, dataset.decoder.decode(record, items), strict=True))
        super().__init__({**decoded, record_key: key}, dataset.num_samples)


def get_data_files(data_sources: Any) -> list[str]:
    """The files that a name, a pattern, or a list of those stands for."""
    if isinstance(data_sources, (list, tuple)):
        files = [file for source in data_sources for file in get_data_files(source)]
    else:
        files = gfile.glob(data_sources) if set("*?[") & set(str(data_sources)) else [str(data_sources)]
    if not files:
        raise ValueError(f"No data files found in {data_sources}")
    return files


def _feed(queue: QueueBase, enqueues: list[Any], capacity: int) -> None:
    add_queue_runner(QueueRunner(queue, enqueues))
    summarize_fullness(f"fraction_of_{capacity}_full", queue, capacity)


_RECORD = dtypes.string, dtypes.string  # A key and a value.


def parallel_read(
    data_sources: Any,
    reader_class: Callable[..., Any],
    num_epochs: int | None = None,
    num_readers: int = 4,
    reader_kwargs: Any = None,
    shuffle: bool = True,
    dtypes: Any = None,
    capacity: int = 256,
    min_after_dequeue: int = 128,
    seed: int | None = None,
    scope: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The key and the value of the next record from any of the readers."""
    files = get_data_files(data_sources)
    with name_scope(scope, "parallel_read"):
        names = string_input_producer(files, num_epochs, shuffle, seed, name="filenames")
        types = list(dtypes or _RECORD)
        options: dict[str, Any] = {"shapes": [[]] * len(types), "name": "common_queue"}
        queue = (
            RandomShuffleQueue(capacity, min_after_dequeue, types, seed=seed, **options)
            if shuffle
            else FIFOQueue(capacity, types, **options)
        )
        readers = [reader_class(**(reader_kwargs or {})) for _ in range(num_readers)]
        _feed(queue, [queue.enqueue(list(reader.read(names))) for reader in readers], capacity)
        key, value = queue.dequeue()
        return key, value


def prefetch_queue(
    tensors: Any,
    capacity: int = 8,
    num_threads: int = 1,
    dynamic_pad: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> QueueBase:
    """A queue that threads keep filled with a list or a dict of tensors."""
    keys = sorted(tensors) if isinstance(tensors, Mapping) else None
    values = list(tensors) if keys is None else [tensors[key] for key in keys]
    with name_scope(name, "prefetch_queue", values) as scope:
        types, shapes = [x.dtype.base_dtype for x in values], [x.shape for x in values]
        queue = (PaddingFIFOQueue if dynamic_pad else FIFOQueue)(capacity, types, shapes, keys, shared_name, scope)
        _feed(queue, [queue.enqueue(tensors)] * num_threads, capacity)
        return queue


@contextmanager
def QueueRunners(session: Any) -> Iterator[None]:
    """Runs the graph's queue runners while it is open."""
    coordinator = Coordinator()
    threads = start_queue_runners(session, coordinator)
    try:
        yield
    finally:
        coordinator.request_stop()
        coordinator.join(threads)
