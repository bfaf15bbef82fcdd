"""Columns whose features have a second axis, for the steps of a sequence."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

from tensormill import raw_ops
from tensormill.feature_column import categorical
from tensormill.feature_column.column import CategoricalColumn, Ids, Inputs
from tensormill.feature_column.dense import NumericColumn, as_shape
from tensormill.framework import dtypes
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor
from tensormill.ops import math, sparse
from tensormill.ops.parsing import VarLenFeature
from tensormill.ops.reductions import reduce_prod

__all__ = [
    "sequence_categorical_column_with_hash_bucket",
    "sequence_categorical_column_with_identity",
    "sequence_categorical_column_with_vocabulary_file",
    "sequence_categorical_column_with_vocabulary_list",
    "sequence_numeric_column",
]


def _row_lengths(x: SparseTensor) -> Tensor:
    return math.maximum(raw_ops.UnsortedSegmentMax(x.indices[:, 1] + 1, x.indices[:, 0], x.dense_shape[0]), 0)


@dataclass(frozen=True)
class SequenceCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn

    @property
    def is_sequence(self) -> bool:
        return True

    @property
    def name(self) -> str:
        return self.categorical_column.name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    def ids(self, inputs: Inputs) -> Ids:
        ids = inputs.ids(self.categorical_column).id_tensor
        shape = ids.dense_shape
        return Ids(sparse.reshape(ids, [shape[0], shape[1], reduce_prod(shape[2:])]))

    def lengths(self, inputs: Inputs) -> Tensor:
        return _row_lengths(inputs.ids(self).id_tensor)


@dataclass(frozen=True)
class SequenceNumericColumn(NumericColumn):
    """`default_value` pads the shorter sequences."""

    @property
    def is_sequence(self) -> bool:
        return True

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def values(self, inputs: Inputs) -> Tensor:
        x = self._normalized(inputs.feature(self.key))
        return sparse.to_dense(x.with_values(math.cast(x.values, dtypes.float32)), float(self.default_value))

    def lengths(self, inputs: Inputs) -> Tensor:
        x = inputs.feature(self.key)
        # A matrix holds all of a step's values side by side.
        width = prod(self.shape) if x.shape.rank == 2 else 1
        return (_row_lengths(x) + (width - 1)) // width


def sequence_numeric_column(
    key: str, shape: Any = (1,), default_value: float = 0.0, dtype: Any = dtypes.float32, normalizer_fn: Any = None
) -> SequenceNumericColumn:
    return SequenceNumericColumn(key, as_shape(shape), default_value, dtype, normalizer_fn)


def _for_sequences(make: Callable[..., CategoricalColumn]) -> Callable[..., SequenceCategoricalColumn]:
    return functools.wraps(make)(lambda *args, **kwargs: SequenceCategoricalColumn(make(*args, **kwargs)))


sequence_categorical_column_with_hash_bucket = _for_sequences(categorical.categorical_column_with_hash_bucket)
sequence_categorical_column_with_identity = _for_sequences(categorical.categorical_column_with_identity)
sequence_categorical_column_with_vocabulary_file = _for_sequences(categorical.categorical_column_with_vocabulary_file)
sequence_categorical_column_with_vocabulary_list = _for_sequences(categorical.categorical_column_with_vocabulary_list)
