"""`tf.data.experimental`. Most of these give a function for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.data import structure
from tensormill.data.dataset import AUTOTUNE, INT64_SCALAR, Dataset, dataset_spec
from tensormill.data.files import CsvDataset as CsvDataset
from tensormill.data.options import OptimizationOptions as OptimizationOptions
from tensormill.data.options import ThreadingOptions as ThreadingOptions
from tensormill.data.structure import Function, flat_attrs
from tensormill.framework import dtypes, nest
from tensormill.framework.exports import namespace
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import random, reductions
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.parsing import parse_example

namespace("data.experimental")

Transformation = Callable[[Dataset], Dataset]


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    """Without `num_parallel_calls`, it uses a thread for each core."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("The `num_parallel_batches` and `num_parallel_calls` arguments are mutually exclusive.")
    calls = AUTOTUNE if num_parallel_calls is None else raw_ops.Cast(num_parallel_calls, DstT=dtypes.int32)
    return lambda dataset: dataset.map(map_func, calls).batch(batch_size, drop_remainder)


map_and_batch_with_legacy_function = map_and_batch


def parallel_interleave(
    map_func: Callable[..., Dataset],
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    """The order is always that of `interleave`, which `sloppy` allows but does not promise."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, cycle_length)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def ignore_errors() -> Transformation:
    """Skips each element that fails, and reports how many there were on standard error."""
    return lambda dataset: dataset._then(raw_ops.IgnoreErrorsDataset)


def unbatch() -> Transformation:
    return Dataset.unbatch


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def prefetch_to_device(device: str, buffer_size: Any = None) -> Transformation:
    """Prefetches into the host's memory, from which the step takes each element to wherever it is used."""
    return lambda dataset: dataset.prefetch(buffer_size)


def take_while(predicate: Callable[..., Any]) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        f = dataset._function(predicate, "take_while")
        f.require_scalar(dtypes.bool, "predicate")
        return dataset._then(raw_ops.TakeWhileDataset, f.captured, predicate=f.handle)

    return apply


def scan(initial_state: Any, scan_func: Callable[[Any, Any], Any]) -> Transformation:
    """`scan_func(state, element)` gives the next state and an element of the result."""

    def next_state(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("The scan function must return a pair comprising the new state and the output value.")
        return result[0]

    def apply(dataset: Dataset) -> Dataset:
        initial = structure.normalize(initial_state)
        f, _ = structure.stateful_function(
            scan_func, structure.structure_of(initial), dataset._structure, "scan", next_state
        )
        return dataset._then(
            raw_ops.ScanDataset, structure.encode(initial), f.captured, f=f.handle, result=f.structure[1]
        )

    return apply


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    step = convert_to_tensor(step, dtype)
    return Dataset.from_tensors(0).repeat().apply(scan(convert_to_tensor(start, dtype), lambda n, _: (n + step, n)))


def group_by_window(
    key_func: Callable[..., Any],
    reduce_func: Callable[[Tensor, Dataset], Dataset],
    window_size: Any = None,
    window_size_func: Callable[[Tensor], Any] | None = None,
) -> Transformation:
    """Gathers the elements of each key into windows, and joins the datasets that `reduce_func(key, window)` gives."""
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Must pass either window_size or window_size_func.")

    def size_of(key: Tensor) -> Tensor:
        return convert_to_tensor(window_size if window_size_func is None else window_size_func(key), dtypes.int64)

    def apply(dataset: Dataset) -> Dataset:
        key = dataset._function(lambda *args: convert_to_tensor(key_func(*args), dtypes.int64), "key_func")
        key.require_scalar(dtypes.int64, "key_func")
        reduce = Function(reduce_func, (INT64_SCALAR, dataset_spec(dataset._structure)), "reduce_func")
        size = Function(size_of, INT64_SCALAR, "window_size_func")
        size.require_scalar(dtypes.int64, "window_size_func")
        return dataset._then(
            raw_ops.GroupByWindowDataset,
            key.captured,
            reduce.captured,
            size.captured,
            key_func=key.handle,
            reduce_func=reduce.handle,
            window_size_func=size.handle,
            result=reduce.dataset_structure("reduce_func"),
        )

    return apply


def bucket_by_sequence_length(
    element_length_func: Callable[..., Any],
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> Transformation:
    """Batches elements whose lengths lie between the same two boundaries, the lower one included."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("len(bucket_batch_sizes) must equal len(bucket_boundaries) + 1")

    def boundaries() -> Tensor:
        return constant(bucket_boundaries, dtypes.int64)

    def bucket_of(*element: Any) -> Tensor:
        length = raw_ops.Cast(element_length_func(*element), DstT=dtypes.int64)
        return reductions.reduce_sum(raw_ops.Cast(boundaries() <= length, DstT=dtypes.int64))

    def size_of(bucket: Tensor) -> Tensor:
        return constant(bucket_batch_sizes, dtypes.int64)[bucket]

    def batch(bucket: Tensor, window: Dataset) -> Dataset:
        if no_padding:
            return window.batch(size_of(bucket), drop_remainder)
        shapes = window.output_shapes if padded_shapes is None else padded_shapes
        if pad_to_bucket_boundary:
            complaint = "When pad_to_bucket_boundary=True, elements must have length < max(bucket_boundaries)."
            longest = (
                boundaries()[with_dependencies([Assert(bucket < len(bucket_boundaries), [complaint])], bucket)] - 1
            )
            flat = map(TensorShape, structure.flatten_like(window._structure, shapes))
            filled = [[longest if extent is None else extent for extent in shape.as_list()] for shape in flat]
            shapes = nest.pack_sequence_as(window._structure, filled)
        return window.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

    return group_by_window(bucket_of, batch, window_size_func=size_of)


def choose_from_datasets(datasets: Sequence[Dataset], choice_dataset: Dataset) -> Dataset:
    """The next element of the dataset that each int64 of `choice_dataset` names, unless that one has ended."""
    if choice_dataset.output_types != dtypes.int64:
        raise TypeError("`choice_dataset` must be a dataset of scalar `tf.int64` tensors.")
    result = datasets[0]._structure
    for dataset in datasets[1:]:
        result = structure.either(result, dataset._structure)
    variants = [dataset._variant_tensor for dataset in datasets]
    return choice_dataset._then(raw_ops.DirectedInterleaveDataset, variants, result=result)


def sample_from_datasets(datasets: Sequence[Dataset], weights: Any = None, seed: int | None = None) -> Dataset:
    """Draws each element from a dataset chosen at random. `weights` may be a dataset, of a vector for each draw."""
    if not isinstance(weights, Dataset):
        weights = convert_to_tensor(
            [1.0] * len(datasets) if weights is None else weights, preferred_dtype=dtypes.float32
        )
        weights.shape.assert_is_compatible_with([len(datasets)])
        weights = Dataset.from_tensors(weights).repeat()

    def choose(chances: Tensor) -> Tensor:
        bounds = reductions.cumsum(chances)
        draw = random.random_uniform([], dtype=chances.dtype, seed=seed) * bounds[-1]
        return reductions.reduce_sum(raw_ops.Cast(bounds[:-1] <= draw, DstT=dtypes.int64))

    return choose_from_datasets(datasets, weights.map(choose))


def get_single_element(dataset: Dataset) -> Any:
    tensors = raw_ops.DatasetToSingleElement(dataset._variant_tensor, **flat_attrs(dataset._structure))
    return structure.decode(dataset._structure, tensors)


def parse_example_dataset(features: Any, num_parallel_calls: Any = 1) -> Transformation:
    """`parse_example` for each batch of serialized Examples."""
    return lambda dataset: dataset.map(lambda batch: parse_example(batch, features), num_parallel_calls)
