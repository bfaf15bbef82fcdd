"""Datasets: sequences of elements that are made from other datasets, one op for each transformation."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn

from tensormill import raw_ops
from tensormill.data import iterators, structure
from tensormill.data.generators import generator_variant
from tensormill.data.options import Options
from tensormill.data.structure import DatasetHandle, Function, Spec, flat_attrs
from tensormill.framework import dtypes, nest
from tensormill.framework.exports import export
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import (
    Tensor,
    constant,
    constant_value,
    constant_value_as_shape,
    convert_to_tensor,
    first_tensor,
    is_tensor,
)
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.random import get_seed

AUTOTUNE = -1

INT64_SCALAR = Spec(Tensor, dtypes.int64, TensorShape([]))


def _batch_extent(batch_size: Any, drop_remainder: Any) -> int | None:
    size = constant_value(batch_size) if constant_value(drop_remainder) else None
    return None if size is None or size < 1 else int(size)


def _padded_shape(given: Any, spec: Spec) -> tuple[Tensor, TensorShape]:
    """Its extents for the engine, with -1 for the longest in the batch, and what is known of them."""
    if first_tensor(given) is None:
        listed = given if isinstance(given, (list, tuple)) else TensorShape(given).as_list()
        given = constant([-1 if (n := getattr(x, "value", x)) is None else n for x in listed], dtypes.int64)
    extents = convert_to_tensor(given, dtypes.int64)
    extents.shape.assert_has_rank(1)
    shape = constant_value_as_shape(extents)
    if None not in (shape.ndims, spec.shape.ndims) and (
        shape.ndims != spec.shape.ndims
        or any(
            None not in pair and pair[0] < pair[1] for pair in zip(shape.as_list(), spec.shape.as_list(), strict=True)
        )
    ):
        raise ValueError(f"The padded shape {shape} is not compatible with the component's shape {spec.shape}.")
    return extents, shape


@export("data.Dataset")
class Dataset(DatasetHandle):
    """Its elements are alike nests of tuples and dicts, whose leaves are tensors, sparse tensors or datasets."""

    _options: Options | None = None

    def _then(self, op: Callable[..., Tensor], *inputs: Any, result: Any = None, **attrs: Any) -> Dataset:
        """What an op makes of this dataset. `result` is the structure of its elements, if that is another."""
        result = self._structure if result is None else result
        dataset = Dataset(op(self._variant_tensor, *inputs, **attrs, **flat_attrs(result)), result)
        dataset._options = self._options
        return dataset

    def _function(self, function: Callable[..., Any], name: str) -> Function:
        with self._variant_tensor.graph.as_default():
            return Function(function, self._structure, name)

    def __iter__(self) -> NoReturn:
        raise RuntimeError("A dataset can be iterated only in a session: use make_one_shot_iterator().get_next()")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shapes: {self.output_shapes}, types: {self.output_types}>"

    # Sources.

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """A dataset of one element."""
        element = structure.normalize(tensors)
        specs = structure.structure_of(element)
        return Dataset(raw_ops.TensorDataset(structure.encode(element), flat_attrs(specs)["output_shapes"]), specs)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """An element for each row of `tensors`."""
        element = structure.normalize(tensors)
        batches = structure.structure_of(element)
        specs = nest.map_structure(Spec.unbatched, batches)
        if len(counts := {spec.shape[0].value for spec in nest.flatten(batches)} - {None}) > 1:
            raise ValueError(f"The components' numbers of rows are not compatible: {sorted(counts)}")
        rows = structure.encode(element, by_row=True)
        return Dataset(raw_ops.TensorSliceDataset(rows, flat_attrs(specs)["output_shapes"]), specs)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]], output_types: Any, output_shapes: Any = None, args: Any = None
    ) -> Dataset:
        """Each pass calls `generator` anew, with the values of `args`."""
        if not callable(generator):
            raise TypeError("`generator` must be callable.")
        specs = structure.stated_structure(output_types, output_shapes)
        arguments = [convert_to_tensor(arg) for arg in (() if args is None else args)]
        return Dataset(generator_variant(generator, specs, arguments), specs)

    @staticmethod
    def range(*args: Any) -> Dataset:
        """The int64 numbers of Python's `range(*args)`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Invalid arguments to RangeDataset: {args}")
        bounds = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
        return Dataset(raw_ops.RangeDataset(*bounds, **flat_attrs(INT64_SCALAR)), INT64_SCALAR)

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        """The elements of a nest of datasets side by side, until the shortest ends."""
        datasets = tuple(datasets) if isinstance(datasets, list) else datasets
        if not all(isinstance(dataset, Dataset) for dataset in nest.flatten(datasets)):
            raise TypeError("The argument to `Dataset.zip()` must be a nested structure of `Dataset` objects.")
        specs = nest.map_structure(lambda dataset: dataset._structure, datasets)
        variants = [dataset._variant_tensor for dataset in nest.flatten(datasets)]
        return Dataset(raw_ops.ZipDataset(variants, **flat_attrs(specs)), specs)

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None) -> Dataset:
        """The paths that match any of the patterns, shuffled unless `shuffle` is False."""
        patterns = convert_to_tensor(file_pattern, dtypes.string)
        paths = raw_ops.MatchingFiles(patterns)
        count = array.size(paths, out_type=dtypes.int64)
        check = Assert(count > 0, ["No files matched pattern:", patterns])
        dataset = Dataset.from_tensor_slices(with_dependencies([check], paths))
        return dataset if shuffle is not None and not shuffle else dataset.shuffle(raw_ops.Maximum(count, 1), seed)

    # Choosing and ordering elements.

    def repeat(self, count: Any = None) -> Dataset:
        """For ever, if `count` is None or -1."""
        return self._then(raw_ops.RepeatDataset, -1 if count is None else count)

    def take(self, count: Any) -> Dataset:
        return self._then(raw_ops.TakeDataset, count)

    def skip(self, count: Any) -> Dataset:
        return self._then(raw_ops.SkipDataset, count)

    def shard(self, num_shards: Any, index: Any) -> Dataset:
        return self._then(raw_ops.ShardDataset, num_shards, index)

    def concatenate(self, dataset: Dataset) -> Dataset:
        result = structure.either(self._structure, dataset._structure)
        return self._then(raw_ops.ConcatenateDataset, dataset._variant_tensor, result=result)

    def enumerate(self, start: Any = 0) -> Dataset:
        return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    def shuffle(self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None) -> Dataset:
        """Draws each element at random from the next `buffer_size`."""
        if is_tensor(seed):
            seeds = get_seed(1)[0] or 1, raw_ops.Cast(seed, DstT=dtypes.int64)
        else:
            first, second = get_seed(seed)
            seeds = first or 0, second or 0
        return self._then(
            raw_ops.ShuffleDataset, buffer_size, *seeds, reshuffle_each_iteration=reshuffle_each_iteration
        )

    def cache(self, filename: Any = "") -> Dataset:
        """Keeps the elements of the first whole pass for the later ones: in memory, or under `filename`."""
        return self._then(raw_ops.CacheDataset, filename)

    def prefetch(self, buffer_size: Any) -> Dataset:
        """Makes that many elements in advance, on a thread of its own."""
        return self._then(raw_ops.PrefetchDataset, AUTOTUNE if buffer_size is None else buffer_size)

    # Functions of elements.

    def map(self, map_func: Callable[..., Any], num_parallel_calls: Any = None) -> Dataset:
        f = self._function(map_func, "map")
        if num_parallel_calls is None:
            return self._then(raw_ops.MapDataset, f.captured, f=f.handle, result=f.structure)
        return self._then(raw_ops.ParallelMapDataset, f.captured, num_parallel_calls, f=f.handle, result=f.structure)

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        f = self._function(predicate, "filter")
        f.require_scalar(dtypes.bool, "predicate")
        return self._then(raw_ops.FilterDataset, f.captured, predicate=f.handle)

    map_with_legacy_function = map
    filter_with_legacy_function = filter

    def flat_map(self, map_func: Callable[..., Dataset]) -> Dataset:
        f = self._function(map_func, "flat_map")
        return self._then(raw_ops.FlatMapDataset, f.captured, f=f.handle, result=f.dataset_structure("map_func"))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: Any = AUTOTUNE,
        block_length: Any = 1,
        num_parallel_calls: Any = None,
    ) -> Dataset:
        """Takes blocks in turn from the datasets that `map_func` gives, `cycle_length` of which are open at a time."""
        f = self._function(map_func, "interleave")
        inputs, result = [f.captured, cycle_length, block_length], f.dataset_structure("map_func")
        if num_parallel_calls is None:
            return self._then(raw_ops.InterleaveDataset, *inputs, f=f.handle, result=result)
        return self._then(raw_ops.ParallelInterleaveDatasetV2, *inputs, num_parallel_calls, f=f.handle, result=result)

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        """The state after `reduce_func(state, element)` has replaced it for each element."""
        initial = structure.normalize(initial_state)
        f, state = structure.stateful_function(
            reduce_func, structure.structure_of(initial), self._structure, "reduce", lambda result: result
        )
        inputs = self._variant_tensor, structure.encode(initial), f.captured
        return structure.decode(state, raw_ops.ReduceDataset(*inputs, f=f.handle, **flat_attrs(state)))

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        dataset = transformation_func(self)
        if not isinstance(dataset, Dataset):
            raise TypeError("`transformation_func` must return a Dataset.")
        return dataset

    # Batches and windows.

    def batch(self, batch_size: Any, drop_remainder: Any = False) -> Dataset:
        extent = _batch_extent(batch_size, drop_remainder)
        result = nest.map_structure(lambda spec: spec.batched(extent), self._structure)
        return self._then(raw_ops.BatchDatasetV2, batch_size, drop_remainder, result=result)

    def padded_batch(
        self, batch_size: Any, padded_shapes: Any, padding_values: Any = None, drop_remainder: Any = False
    ) -> Dataset:
        """Pads each component to its shape, in which None or -1 is the longest in the batch, and batches them."""
        specs = nest.flatten(self._structure)
        if any(spec.kind is not Tensor for spec in specs):
            raise TypeError("Batching of padded sparse tensors is not currently supported")
        padded = list(map(_padded_shape, structure.flatten_like(self._structure, padded_shapes), specs))
        values = (
            [None] * len(specs) if padding_values is None else structure.flatten_like(self._structure, padding_values)
        )
        paddings = [_padding(value, spec.dtype) for value, spec in zip(values, specs, strict=True)]
        extent = _batch_extent(batch_size, drop_remainder)
        batches = [replace(spec, shape=shape).batched(extent) for spec, (_, shape) in zip(specs, padded, strict=True)]

        def op(*inputs: Any, output_types: Any, output_shapes: Any) -> Tensor:
            return raw_ops.PaddedBatchDatasetV2(*inputs, output_shapes=output_shapes)

        result = nest.pack_sequence_as(self._structure, batches)
        return self._then(op, batch_size, [extents for extents, _ in padded], paddings, drop_remainder, result=result)

    def unbatch(self) -> Dataset:
        if any(spec.kind is SparseTensor for spec in nest.flatten(self._structure)):
            is_tuple = type(self._structure) is tuple
            return self.flat_map(lambda *parts: Dataset.from_tensor_slices(parts if is_tuple else parts[0]))
        return self._then(raw_ops.UnbatchDataset, result=nest.map_structure(Spec.unbatched, self._structure))

    def window(self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False) -> Dataset:
        """Elements that have, for each component, a dataset of `size` of its values."""
        result = nest.map_structure(dataset_spec, self._structure)
        return self._then(
            raw_ops.WindowDataset, size, size if shift is None else shift, stride, drop_remainder, result=result
        )

    # Options and iterators.

    def with_options(self, options: Options) -> Dataset:
        dataset = Dataset(self._variant_tensor, self._structure)
        dataset._options = self.options().merge(options)
        return dataset

    def options(self) -> Options:
        return self._options or Options()

    make_one_shot_iterator = iterators.make_one_shot_iterator
    make_initializable_iterator = iterators.make_initializable_iterator


def dataset_spec(element: Any) -> Spec:
    return Spec(Dataset, dtypes.variant, TensorShape([]), element)


def _padding(value: Any, dtype: dtypes.DType) -> Tensor:
    if value is None:
        return array.zeros([], dtype)
    padding = convert_to_tensor(value, preferred_dtype=dtype)
    if padding.dtype.base_dtype is not dtype:
        raise TypeError(f"Padding value tensor ({padding}) does not match output type: {dtype.name}")
    if not padding.shape.is_compatible_with([]):
        raise ValueError(f"Padding value should be a scalar, but is not: {padding}")
    return padding
