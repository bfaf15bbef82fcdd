"""Tables between the words of a vocabulary and their indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.lookup import (
    FastHashSpec,
    HasherSpec,
    HashTable,
    IdTableWithHashBuckets,
    KeyValueTensorInitializer,
    LookupInterface,
    TextFileIndex,
    TextFileInitializer,
)


def StrongHashSpec(key: Sequence[int]) -> HasherSpec:
    if len(key) != 2:
        raise ValueError(f"key must have size 2, got {len(key)}.")
    return HasherSpec("stronghash", key)


def TextFileIdTableInitializer(
    filename: Any,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    vocab_size: int | None = None,
    delimiter: str = "\t",
    name: str = "text_file_id_table_init",
    key_dtype: Any = dtypes.string,
) -> TextFileInitializer:
    return TextFileInitializer(
        filename, key_dtype, key_column_index, dtypes.int64, value_column_index, vocab_size, delimiter, name
    )


def TextFileStringTableInitializer(
    filename: Any,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    vocab_size: int | None = None,
    delimiter: str = "\t",
    name: str = "text_file_string_table_init",
) -> TextFileInitializer:
    return TextFileInitializer(
        filename, dtypes.int64, key_column_index, dtypes.string, value_column_index, vocab_size, delimiter, name
    )


def _id_table(
    initializer: Any, default_value: Any, num_oov_buckets: int, hasher_spec: HasherSpec, key_dtype: Any
) -> LookupInterface:
    # With buckets the default only marks a missing word, so it must not be the index of a real one.
    table = HashTable(initializer, -1 if num_oov_buckets else default_value)
    return (
        IdTableWithHashBuckets(table, num_oov_buckets, hasher_spec, key_dtype=key_dtype) if num_oov_buckets else table
    )


def _stored_dtype(key_dtype: Any) -> Any:
    if key_dtype != dtypes.string and not key_dtype.is_integer:
        raise TypeError("Only integer and string keys are supported.")
    return dtypes.int64 if key_dtype.is_integer else dtypes.string


def _indices(words: Tensor) -> Tensor:
    return math.cast(array.range(array.size(words)), dtypes.int64)


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> LookupInterface:
    with name_scope(name, "string_to_index"):
        layout = key_column_index, value_column_index, vocab_size, delimiter
        initializer = TextFileIdTableInitializer(vocabulary_file, *layout, "table_init", _stored_dtype(key_dtype))
        return _id_table(initializer, default_value, num_oov_buckets, hasher_spec, key_dtype)


def index_table_from_tensor(
    mapping: Any = None,
    num_oov_buckets: int = 0,
    default_value: Any = -1,
    hasher_spec: HasherSpec = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
    vocabulary_list: Any = None,
) -> LookupInterface:
    with name_scope(name, "string_to_index"):
        words = convert_to_tensor(either(mapping=mapping, vocabulary_list=vocabulary_list), preferred_dtype=dtype)
        if _stored_dtype(words.dtype) is not _stored_dtype(dtype):
            raise ValueError(f"Expected {dtype.name}, got {words.dtype.name}.")
        keys = math.cast(words, _stored_dtype(dtype))
        initializer = KeyValueTensorInitializer(keys, _indices(words), name="table_init")
        return _id_table(initializer, default_value, num_oov_buckets, hasher_spec, dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> HashTable:
    with name_scope(name, "index_to_string"):
        layout = key_column_index, value_column_index, vocab_size, delimiter
        return HashTable(TextFileStringTableInitializer(vocabulary_file, *layout, "table_init"), default_value)


def index_to_string_table_from_tensor(
    mapping: Any = None, default_value: Any = "UNK", name: str | None = None, vocabulary_list: Any = None
) -> HashTable:
    with name_scope(name, "index_to_string"):
        words = convert_to_tensor(either(mapping=mapping, vocabulary_list=vocabulary_list), dtypes.string)
        return HashTable(KeyValueTensorInitializer(_indices(words), words, name="table_init"), default_value)


def string_to_index(tensor: Any, mapping: Any, default_value: Any = -1, name: str | None = None) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: Any = "UNK", name: str | None = None) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
