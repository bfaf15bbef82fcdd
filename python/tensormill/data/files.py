"""Datasets of the records of files. The engine sizes its own buffers, so `buffer_size` has no effect."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.data.dataset import Dataset
from tensormill.data.structure import Spec
from tensormill.framework import dtypes, nest
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array

_RECORD = Spec(Tensor, dtypes.string, TensorShape([]))
_BUFFER_BYTES = 4 << 20  # TensorFlow's CSVDataset, unlike its other readers, refuses zero.


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


def _paths(filenames: Any) -> Tensor:
    paths = nest.map_structure(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path, filenames)
    return array.reshape(convert_to_tensor(paths, dtypes.string), [-1])


def _records(filenames: Any, read: Callable[[Tensor], Tensor], num_parallel_reads: Any) -> Tensor:
    """`filenames` are a tensor or a dataset. Parallel reads take one record from each file in turn."""
    if not isinstance(filenames, Dataset):
        if num_parallel_reads is None:
            return read(_paths(filenames))
        filenames = Dataset.from_tensor_slices(_paths(filenames))
    if filenames.output_types != dtypes.string:
        raise TypeError("`filenames` must be a `tf.data.Dataset` of `tf.string` elements.")
    records = filenames.interleave(
        lambda path: Dataset(read(path), _RECORD), _or(num_parallel_reads, 1), 1, num_parallel_reads
    )
    return records._variant_tensor


@export("data.TextLineDataset")
class TextLineDataset(Dataset):
    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        def read(paths: Tensor) -> Tensor:
            return raw_ops.TextLineDataset(paths, _or(compression_type, ""), 0)

        super().__init__(_records(filenames, read, num_parallel_reads), _RECORD)


@export("data.TFRecordDataset")
class TFRecordDataset(Dataset):
    def __init__(
        self, filenames: Any, compression_type: Any = None, buffer_size: Any = None, num_parallel_reads: Any = None
    ) -> None:
        def read(paths: Tensor) -> Tensor:
            return raw_ops.TFRecordDataset(paths, _or(compression_type, ""), 0)

        super().__init__(_records(filenames, read, num_parallel_reads), _RECORD)


@export("data.FixedLengthRecordDataset")
class FixedLengthRecordDataset(Dataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
    ) -> None:
        def read(paths: Tensor) -> Tensor:
            layout = _or(header_bytes, 0), record_bytes, _or(footer_bytes, 0)
            return raw_ops.FixedLengthRecordDatasetV2(paths, *layout, 0, _or(compression_type, ""))

        super().__init__(_records(filenames, read, num_parallel_reads), _RECORD)


class CsvDataset(Dataset):
    """A tuple for each record. A dtype in place of a default makes its column required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: Any = None,
        buffer_size: Any = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
    ) -> None:
        defaults = [constant([], x) if isinstance(x, dtypes.DType) else convert_to_tensor(x) for x in record_defaults]
        columns = tuple(Spec(Tensor, default.dtype, TensorShape([])) for default in defaults)
        options = _or(compression_type, ""), _BUFFER_BYTES, header, field_delim, use_quote_delim, na_value
        shapes = [column.shape for column in columns]
        selected = convert_to_tensor(_or(select_cols, []), dtypes.int64)
        super().__init__(raw_ops.CSVDataset(_paths(filenames), *options, selected, defaults, shapes), columns)
