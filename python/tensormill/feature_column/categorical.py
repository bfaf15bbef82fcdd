"""Columns that give each example a bag of ids."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tensormill import _core, raw_ops
from tensormill.feature_column.adapters import as_kind
from tensormill.feature_column.column import (
    CategoricalColumn,
    Ids,
    Inputs,
    SingleIds,
    as_sparse,
    is_a_value,
    require_positive,
)
from tensormill.files import gfile
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.tensor import Tensor
from tensormill.ops import array, math, strings, vocabularies
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.parsing import VarLenFeature
from tensormill.ops.reductions import reduce_all


@dataclass(frozen=True)
class _KeyedColumn(CategoricalColumn):
    """The ids are a function of one feature's values."""

    key: str
    dtype: DType

    def __post_init__(self) -> None:
        if self.dtype != dtypes.string and not self.dtype.is_integer:
            raise ValueError(f"Column {self.key}: dtype must be string or integer, not {self.dtype.name}")

    @property
    def name(self) -> str:
        return self.key

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def _ids_of(self, values: Tensor) -> Tensor:
        raise NotImplementedError

    def _checked(self, x: Tensor) -> Tensor:
        if not (x.dtype.is_integer if self.dtype.is_integer else x.dtype == dtypes.string):
            raise ValueError(f"Column {self.key} is {self.dtype.name}, but its feature is {x.dtype.name}")
        return math.cast(x, dtypes.int64) if x.dtype.is_integer else x

    def ids(self, inputs: Inputs) -> Ids:
        x = as_sparse(inputs.feature(self.key))
        return Ids(x.with_values(self._ids_of(self._checked(x.values))))

    def single_ids(self, inputs: Inputs) -> SingleIds | None:
        if (x := inputs.single_feature(self.key)) is None:
            return None
        x = self._checked(x)
        is_there = is_a_value(x)
        return SingleIds(self._ids_of(x * math.cast(is_there, x.dtype) if x.dtype.is_integer else x), is_there)


@dataclass(frozen=True)
class HashedCategoricalColumn(_KeyedColumn):
    hash_bucket_size: int

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _ids_of(self, values: Tensor) -> Tensor:
        texts = strings.as_string(values) if values.dtype.is_integer else values
        return strings.to_hash_bucket_fast(texts, self.hash_bucket_size)


@dataclass(frozen=True)
class IdentityCategoricalColumn(_KeyedColumn):
    number_buckets: int
    default_value: int | None

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        fits = (values >= 0) & (values < self.num_buckets)
        if self.default_value is not None:
            return math.where_v2(fits, values, math.cast(self.default_value, dtypes.int64))
        complaint = f"Column {self.key} has values outside [0, {self.num_buckets}), and no default_value:"
        return with_dependencies([Assert(reduce_all(fits), [complaint, values])], values)


@dataclass(frozen=True)
class _VocabularyColumn(_KeyedColumn):
    default_value: int
    num_oov_buckets: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_oov_buckets < 0 or (self.num_oov_buckets and self.default_value != -1):
            raise ValueError(f"Column {self.key} takes either a default_value or a positive num_oov_buckets")


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_VocabularyColumn):
    vocabulary_list: tuple[Any, ...]

    @property
    def num_buckets(self) -> int:
        return len(self.vocabulary_list) + self.num_oov_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        return vocabularies.index_table_from_tensor(
            self.vocabulary_list, self.num_oov_buckets, self.default_value, dtype=values.dtype
        ).lookup(values)


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_VocabularyColumn):
    vocabulary_file: Any
    vocabulary_size: int

    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _ids_of(self, values: Tensor) -> Tensor:
        return vocabularies.index_table_from_file(
            self.vocabulary_file, self.num_oov_buckets, self.vocabulary_size, self.default_value, key_dtype=values.dtype
        ).lookup(values)


@dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: DType

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec | {self.weight_feature_key: VarLenFeature(self.dtype)}

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets

    def ids(self, inputs: Inputs) -> Ids:
        ids, weights = inputs.ids(self.categorical_column).id_tensor, inputs.feature(self.weight_feature_key)
        if weights.dtype.base_dtype != self.dtype:
            raise ValueError(f"Bad dtype, expected {self.dtype.name}, but got {weights.dtype.name}.")
        # Dense weights are read where the ids are, so that a weight of zero keeps its place.
        values = raw_ops.GatherNd(weights, ids.indices) if isinstance(weights, Tensor) else weights.values
        return Ids(ids, ids.with_values(math.cast(values, dtypes.float32)))


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None

    def _leaves(self) -> Iterator[Any]:
        for key in self.keys:
            yield from key._leaves() if isinstance(key, CrossedColumn) else [key]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(leaf if isinstance(leaf, str) else leaf.name for leaf in self._leaves()))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        for leaf in self._leaves():
            spec |= {leaf: VarLenFeature(dtypes.string)} if isinstance(leaf, str) else leaf.parse_example_spec
        return spec

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def ids(self, inputs: Inputs) -> Ids:
        parts = [inputs.feature(key) if isinstance(key, str) else inputs.ids(key).id_tensor for key in self._leaves()]
        return Ids(strings.cross_hashed(parts, self.hash_bucket_size, self.hash_key))

    def single_ids(self, inputs: Inputs) -> SingleIds | None:
        singles = [inputs.single_ids(key) for key in self._leaves() if not isinstance(key, str)]
        features = [inputs.single_feature(key) for key in self._leaves() if isinstance(key, str)]
        columns, values = [each for each in singles if each], [x for x in features if x is not None]
        if len(columns) < len(singles) or len(values) < len(features):
            return None
        # The columns come first in the hash, as they do when they are sparse.
        parts = [array.expand_dims(x, 1) for x in (*(each.ids for each in columns), *values)]
        ids = strings.cross_hashed(parts, self.hash_bucket_size, self.hash_key).values
        ids = array.reshape(ids, array.shape(parts[0])[:1])
        return SingleIds(ids, reduce(math.logical_and, [each.is_there for each in columns], ids >= 0))


def categorical_column_with_hash_bucket(key: str, hash_bucket_size: int, dtype: Any = dtypes.string) -> Any:
    require_positive("hash_bucket_size", hash_bucket_size)
    return HashedCategoricalColumn(key, dtype, hash_bucket_size)


def categorical_column_with_identity(key: str, num_buckets: int, default_value: int | None = None) -> Any:
    require_positive("num_buckets", num_buckets)
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"default_value {default_value} not in range [0, {num_buckets}), column_name {key}")
    return IdentityCategoricalColumn(key, dtypes.int64, num_buckets, default_value)


def categorical_column_with_vocabulary_list(
    key: str, vocabulary_list: Iterable[Any], dtype: Any = None, default_value: int = -1, num_oov_buckets: int = 0
) -> Any:
    words = tuple(() if vocabulary_list is None else vocabulary_list)
    if not words or len(set(words)) < len(words):
        raise ValueError(f"The vocabulary_list of column {key} is empty or has duplicates")
    found = dtypes.as_dtype(np.array(words).dtype)
    if dtype is not None and dtype.is_integer != found.is_integer:
        raise ValueError(f"dtype {dtype.name} and vocabulary dtype {found.name} do not match, column_name: {key}")
    return VocabularyListCategoricalColumn(key, dtype or found, default_value, num_oov_buckets, words)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: Any,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: Any = dtypes.string,
) -> Any:
    if not vocabulary_file or (vocabulary_size is None and not gfile.exists(vocabulary_file)):
        raise ValueError(f"The vocabulary_file {vocabulary_file!r} of column {key} does not exist")
    size = _core.count_lines(os.fsdecode(vocabulary_file)) if vocabulary_size is None else vocabulary_size
    require_positive("vocabulary_size", size)
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(key, dtype, default, num_oov_buckets, vocabulary_file, size)


def weighted_categorical_column(categorical_column: Any, weight_feature_key: str, dtype: Any = dtypes.float32) -> Any:
    categorical_column = as_kind(categorical_column, CategoricalColumn)
    if dtype is None or not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"dtype {dtype} is not convertible to float.")
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, dtype)


def crossed_column(keys: Iterable[Any], hash_bucket_size: int, hash_key: int | None = None) -> Any:
    """Each key is a categorical column, or the name of a string feature."""
    require_positive("hash_bucket_size", hash_bucket_size)
    keys = tuple(keys or ())
    if len(keys) < 2:
        raise ValueError(f"keys must be a list with length > 1. Given: {keys}")
    for key in keys:
        if isinstance(key, (HashedCategoricalColumn, WeightedCategoricalColumn)):
            raise ValueError(
                f"A hashed or weighted column cannot be crossed: give the name of its feature. Given: {key}"
            )
    keys = tuple(key if isinstance(key, str) else as_kind(key, CategoricalColumn) for key in keys)
    return CrossedColumn(keys, hash_bucket_size, hash_key)
