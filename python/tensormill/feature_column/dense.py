"""Columns that give each example an array of floats."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.feature_column.adapters import as_kind
from tensormill.feature_column.column import (
    CategoricalColumn,
    DenseColumn,
    Ids,
    Inputs,
    SingleIds,
    require_positive,
)
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.graph import get_default_graph
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, constant
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, math
from tensormill.ops.embeddings import check_combiner, embedding_lookup, safe_embedding_lookup_sparse
from tensormill.ops.initializers import TruncatedNormal
from tensormill.ops.parsing import FixedLenFeature
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.reductions import reduce_sum
from tensormill.training.warm_start import init_from_checkpoint


@dataclass(frozen=True)
class NumericColumn(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: DType
    normalizer_fn: Callable[[Any], Any] | None

    def __post_init__(self) -> None:
        for extent in self.shape:
            require_positive(f"Each dimension of column {self.key}", extent)
        if not (self.dtype.is_integer or self.dtype.is_floating):
            raise ValueError(f"dtype must be convertible to float. dtype: {self.dtype.name}, key: {self.key}")
        if self.normalizer_fn is not None and not callable(self.normalizer_fn):
            raise TypeError(f"normalizer_fn must be a callable. Given: {self.normalizer_fn}")

    @property
    def name(self) -> str:
        return self.key

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: FixedLenFeature(self.shape, self.dtype, self.default_value)}

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape(self.shape)

    def _normalized(self, x: Any) -> Any:
        return x if self.normalizer_fn is None else self.normalizer_fn(x)

    def values(self, inputs: Inputs) -> Tensor:
        x = inputs.feature(self.key)
        if isinstance(x, SparseTensor):
            raise ValueError(f"The feature of numeric column {self.key} must be a Tensor, not a SparseTensor")
        return math.cast(self._normalized(x), dtypes.float32)


@dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    """A bucket includes its lower boundary."""

    source_column: NumericColumn
    boundaries: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    @property
    def num_buckets(self) -> int:
        return self.width

    def _buckets(self, inputs: Inputs) -> Tensor:
        x = array.reshape(self.source_column.values(inputs), [-1, *self.source_column.shape, 1])
        above = math.cast(x < constant(self.boundaries, dtypes.float32), dtypes.int64)
        return len(self.boundaries) - reduce_sum(above, -1)

    def transformed(self, inputs: Inputs) -> Any:
        return math.cast(self._buckets(inputs), dtypes.int32)

    def values(self, inputs: Inputs) -> Tensor:
        return array.one_hot(self._buckets(inputs), len(self.boundaries) + 1)

    def ids(self, inputs: Inputs) -> Ids:
        ids = self._buckets(inputs) + np.arange(0, self.num_buckets, len(self.boundaries) + 1, dtype=np.int64)
        shape = array.shape(ids, out_type=dtypes.int64)
        return Ids(SparseTensor(raw_ops.Where(ids >= 0), array.reshape(ids, [-1]), shape))

    def single_ids(self, inputs: Inputs) -> SingleIds | None:
        if self.source_column.shape != (1,):
            return None
        ids = array.reshape(self._buckets(inputs), [-1])
        return SingleIds(ids, ids >= 0)


@dataclass(frozen=True)
class _EncodedColumn(DenseColumn):
    """A vector for each bag of ids."""

    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        object.__setattr__(self, "categorical_column", as_kind(self.categorical_column, CategoricalColumn))

    @property
    def is_sequence(self) -> bool:
        return self.categorical_column.is_sequence

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def lengths(self, inputs: Inputs) -> Tensor:
        return self.categorical_column.lengths(inputs)


@dataclass(frozen=True)
class IndicatorColumn(_EncodedColumn):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([self.categorical_column.num_buckets])

    def values(self, inputs: Inputs) -> Tensor:
        if single := inputs.single_ids(self.categorical_column):
            return array.one_hot(math.where_v2(single.is_there, single.ids, -1), self.width)
        ids, weights = inputs.ids(self.categorical_column)
        amounts = array.ones_like(ids.values, dtypes.float32) if weights is None else weights.values
        places = array.concat([ids.indices[:, :-1], ids.values[:, None]], 1)
        known = raw_ops.Where(ids.values >= 0)[:, 0]
        shape = array.concat([ids.dense_shape[:-1], constant([self.width], dtypes.int64)], 0)
        return array.scatter_nd(array.gather(places, known), array.gather(amounts, known), shape)


@dataclass(frozen=True)
class EmbeddingColumn(_EncodedColumn):
    dimension: int
    combiner: str
    initializer: Any
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None
    max_norm: float | None
    trainable: bool
    shared_embedding_collection_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("dimension", self.dimension)
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("Must specify both `ckpt_to_load_from` and `tensor_name_in_ckpt` or none of them.")
        if self.initializer is not None and not callable(self.initializer):
            raise ValueError(f"initializer must be callable if specified. Embedding of column_name: {self.name}")

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}{'_shared' if self.shared_embedding_collection_name else ''}_embedding"

    @property
    def scope_name(self) -> str:
        return self.shared_embedding_collection_name or self.name

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([self.dimension])

    def transformed(self, inputs: Inputs) -> Any:
        return self.categorical_column.transformed(inputs)

    def _table(self, inputs: Inputs) -> Any:
        shape = [self.categorical_column.num_buckets, self.dimension]
        collection = self.shared_embedding_collection_name
        shared = get_default_graph().get_collection_ref(collection) if collection else []
        if not shared:
            initializer = self.initializer or TruncatedNormal(stddev=self.dimension**-0.5)
            shared.append(inputs.variable("embedding_weights", shape, initializer, self.trainable))
            if self.ckpt_to_load_from and self.tensor_name_in_ckpt:
                target = list(shared[0]) if isinstance(shared[0], PartitionedVariable) else shared[0]
                init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: target})
        if shared[0].get_shape() != shape:
            raise ValueError(f"Shared embedding collection {collection} has a table of another shape than {shape}")
        return shared[0]

    def values(self, inputs: Inputs) -> Tensor:
        if single := inputs.single_ids(self.categorical_column):
            return rows_of(self._table(inputs), single, self.combiner, self.max_norm)
        ids, weights = inputs.ids(self.categorical_column)
        return safe_embedding_lookup_sparse(self._table(inputs), ids, weights, self.combiner, max_norm=self.max_norm)


def rows_of(table: Any, single: SingleIds, combiner: str | None, max_norm: float | None = None) -> Tensor:
    """Zeros where no id is known. Every combiner gives a single row as it is."""
    check_combiner(combiner or "mean")
    is_known = single.is_known
    rows = embedding_lookup(table, single.ids * math.cast(is_known, single.ids.dtype), "div", max_norm=max_norm)
    return math.where_v2(array.expand_dims(is_known, 1), rows, 0.0)


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, Iterable) else (shape,)


def _nested_tuples(value: Any) -> Any:
    return tuple(map(_nested_tuples, value)) if isinstance(value, list) else value


def numeric_column(
    key: str, shape: Any = (1,), default_value: Any = None, dtype: Any = dtypes.float32, normalizer_fn: Any = None
) -> NumericColumn:
    """A scalar `default_value` fills the shape."""
    shape = as_shape(shape)
    if default_value is not None:
        if np.shape(default_value) not in ((), shape):
            raise ValueError(f"The default_value of column {key} does not have the shape {shape}")
        default_value = _nested_tuples(np.broadcast_to(default_value, shape).tolist())
    return NumericColumn(key, shape, default_value, dtype, normalizer_fn)


def bucketized_column(source_column: NumericColumn, boundaries: Sequence[float]) -> BucketizedColumn:
    if type(source_column) is not NumericColumn or len(source_column.shape) != 1:
        raise ValueError(f"source_column must be a one-dimensional numeric_column. Given: {source_column}")
    if len(boundaries) == 0 or any(low >= high for low, high in pairwise(boundaries)):
        raise ValueError("boundaries must be a sorted list, and not empty.")
    return BucketizedColumn(source_column, tuple(boundaries))


def indicator_column(categorical_column: CategoricalColumn) -> IndicatorColumn:
    """The count, or the total weight, of each id."""
    return IndicatorColumn(categorical_column)


def embedding_column(
    categorical_column: CategoricalColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    return EmbeddingColumn(
        categorical_column,
        dimension,
        combiner,
        initializer,
        ckpt_to_load_from,
        tensor_name_in_ckpt,
        max_norm,
        trainable,
    )


def shared_embedding_columns(
    categorical_columns: Sequence[CategoricalColumn],
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> list[EmbeddingColumn]:
    """Embeddings with one table for the whole graph."""
    settings = dimension, combiner, initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    columns = [embedding_column(column, *settings) for column in categorical_columns]
    if len({column.categorical_column.num_buckets for column in columns}) != 1:
        raise ValueError("To share an embedding, all categorical_columns must have the same number of buckets.")
    names = sorted(column.name for column in categorical_columns)
    rest = f"_plus_{len(names) - 3}_others" if len(names) > 3 else ""
    collection = shared_embedding_collection_name or f"{'_'.join(names[:3])}{rest}_shared_embedding"
    return [replace(column, shared_embedding_collection_name=collection) for column in columns]
