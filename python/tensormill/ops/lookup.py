"""Lookup tables. A session holds their contents; `tables_initializer` fills the static ones."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType, as_dtype
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, get_default_graph, name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import math, strings
from tensormill.ops.sources import group
from tensormill.training.saveables import SaveableObject, SaveSpec


@export("tables_initializer", "initializers.tables_initializer", "initialize_all_tables")
def tables_initializer(name: str = "init_all_tables") -> Operation:
    return group(*get_default_graph().get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


class TableInitializerBase:
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype = as_dtype(key_dtype).base_dtype
        self.value_dtype = as_dtype(value_dtype).base_dtype

    def _fill(self, handle: Tensor) -> Operation:
        raise NotImplementedError

    def initialize(self, table: LookupInterface) -> Operation:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(f"A table from {table.key_dtype.name} to {table.value_dtype.name} needs other contents")
        op = self._fill(table.resource_handle)
        op.graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
        return op


@export("lookup.KeyValueTensorInitializer")
class KeyValueTensorInitializer(TableInitializerBase):
    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        self._name = name or "key_value_init"
        self._keys = convert_to_tensor(keys, key_dtype, "keys")
        self._values = convert_to_tensor(values, value_dtype, "values")
        super().__init__(self._keys.dtype, self._values.dtype)

    def _fill(self, handle: Tensor) -> Operation:
        with name_scope(self._name, values=[handle]):
            return raw_ops.LookupTableImportV2(handle, self._keys, self._values)


@export("lookup.TextFileIndex")
class TextFileIndex:
    WHOLE_LINE = -2
    LINE_NUMBER = -1


@export("lookup.TextFileInitializer")
class TextFileInitializer(TableInitializerBase):
    """An entry for each line of a file. Each index is a column counted from 0, or a TextFileIndex."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if not is_tensor(filename) and not filename:
            raise ValueError("Filename required.")
        for index, dtype in (key_index, self.key_dtype), (value_index, self.value_dtype):
            if index < TextFileIndex.WHOLE_LINE or (index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64):
                raise ValueError(f"Index {index} cannot give {dtype.name} from a text file")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"Invalid vocab_size {vocab_size}.")
        self._filename = filename if is_tensor(filename) else os.fsencode(filename)
        self._layout = key_index, value_index, vocab_size, delimiter
        self._name = name or "text_file_init"

    def _fill(self, handle: Tensor) -> Operation:
        with name_scope(self._name, values=[handle]):
            filename = convert_to_tensor(self._filename, dtypes.string, "asset_filepath")
            if not is_tensor(self._filename):
                handle.graph.add_to_collection(GraphKeys.ASSET_FILEPATHS, filename)
            return raw_ops.InitializeTableFromTextFileV2(handle, filename, *self._layout)


class LookupInterface:
    key_dtype: DType
    value_dtype: DType
    name: str
    resource_handle: Any

    def size(self, name: str | None = None) -> Tensor:
        raise NotImplementedError

    def _find(self, keys: Tensor) -> Tensor:
        raise NotImplementedError

    def _as_keys(self, keys: Any) -> Tensor:
        if is_tensor(keys) and keys.dtype.base_dtype is not self.key_dtype:
            raise TypeError(f"Signature mismatch. Keys must be dtype {self.key_dtype.name}, got {keys.dtype.name}.")
        return convert_to_tensor(keys, self.key_dtype, "keys")

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key of a tensor or a SparseTensor."""
        with name_scope(name, f"{self.name}_Lookup", [keys]):
            if isinstance(keys, SparseTensor):
                return keys.with_values(self._find(self._as_keys(keys.values)))
            return self._find(self._as_keys(keys))


class _Table(LookupInterface):
    def __init__(self, handle: Tensor, default_value: Tensor) -> None:
        self.resource_handle = handle
        self.default_value = default_value
        self.name = handle.op.name.rpartition("/")[2]
        self.key_dtype = handle.op.get_attr("key_dtype")
        self.value_dtype = default_value.dtype.base_dtype

    def _shaped(self, values: Tensor, keys: Tensor) -> Tensor:
        values.set_shape(keys.shape.concatenate(self.default_value.shape))
        return values

    def _find(self, keys: Tensor) -> Tensor:
        return self._shaped(raw_ops.LookupTableFindV2(self.resource_handle, keys, self.default_value), keys)

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size", [self.resource_handle]):
            return raw_ops.LookupTableSizeV2(self.resource_handle)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        with name_scope(name, f"{self.name}_Export", [self.resource_handle]):
            keys, values = raw_ops.LookupTableExportV2(self.resource_handle, self.key_dtype, self.value_dtype)
            keys.set_shape([None])
            return keys, self._shaped(values, keys)


class HashTable(_Table):
    """A table that cannot change once it is initialized."""

    def __init__(
        self, initializer: Any, default_value: Any, shared_name: str | None = None, name: str | None = None
    ) -> None:
        with name_scope(name, "hash_table") as scope:
            default = convert_to_tensor(default_value, initializer.value_dtype)
            default.set_shape(TensorShape([]))
            handle = raw_ops.HashTableV2(initializer.key_dtype, default.dtype, shared_name=shared_name, name=scope)
            super().__init__(handle, default)
        self.initializer = self.init = initializer.initialize(self)


@export("lookup.StaticHashTable")
class StaticHashTable(HashTable):
    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        super().__init__(initializer, default_value, name=name)


class MutableHashTable(_Table):
    """Each value has the shape of `default_value`. A Saver saves the contents, unless `checkpoint` is False."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
    ) -> None:
        default = convert_to_tensor(default_value, value_dtype)
        if default.shape.rank == 0:
            handle = raw_ops.MutableHashTableV2(key_dtype, value_dtype, name=name)
        else:
            handle = raw_ops.MutableHashTableOfTensorsV2(key_dtype, value_dtype, value_shape=default.shape, name=name)
        self._open(handle, default, checkpoint)

    def _open(self, handle: Tensor, default_value: Tensor, checkpoint: bool) -> None:
        super().__init__(handle, default_value)
        if checkpoint:
            handle.graph.add_to_collection(GraphKeys.SAVEABLE_OBJECTS, _SaveableTable(self))

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_insert", [self.resource_handle]):
            values = convert_to_tensor(values, self.value_dtype, "values")
            return raw_ops.LookupTableInsertV2(self.resource_handle, self._as_keys(keys), values)

    def remove(self, keys: Any, name: str | None = None) -> Operation:
        with name_scope(name, f"{self.name}_lookup_table_remove", [self.resource_handle]):
            return raw_ops.LookupTableRemoveV2(self.resource_handle, self._as_keys(keys))


@export("lookup.experimental.DenseHashTable")
class DenseHashTable(MutableHashTable):
    """A mutable table that is exported as an array of buckets, in which `empty_key` and `deleted_key` are marks."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str | None = "MutableDenseHashTable",
        checkpoint: bool = True,
    ) -> None:
        default = convert_to_tensor(default_value, value_dtype)
        marks = [convert_to_tensor(key, key_dtype) for key in (empty_key, deleted_key)]
        handle = raw_ops.MutableDenseHashTableV2(
            *marks, value_dtype, value_shape=default.shape, initial_num_buckets=initial_num_buckets, name=name
        )
        self._open(handle, default, checkpoint)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        with name_scope(name, f"{self.name}_lookup_table_export_values", [self.resource_handle]):
            keys, values = raw_ops.LookupTableExportV2(self.resource_handle, self.key_dtype, self.value_dtype)
            return keys, values

    insert_or_assign = MutableHashTable.insert
    erase = MutableHashTable.remove


class _SaveableTable(SaveableObject):
    def __init__(self, table: MutableHashTable) -> None:
        name = table.resource_handle.op.name
        keys, values = table.export()
        specs = [SaveSpec(keys, "", f"{name}-keys"), SaveSpec(values, "", f"{name}-values")]
        super().__init__(table.resource_handle, specs, name)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Operation:
        return raw_ops.LookupTableImportV2(self.op, *restored_tensors)


class HasherSpec(NamedTuple):
    """`hasher` is "fasthash", "stronghash" with a key of two integers, or "legacy"."""

    hasher: str
    key: Any

    def buckets(self, texts: Tensor, count: int) -> Tensor:
        if self.hasher == "stronghash":
            return strings.to_hash_bucket_strong(texts, count, self.key)
        if self.hasher not in ("fasthash", "legacy"):
            raise ValueError(f"Unknown hasher {self.hasher}")
        return (strings.to_hash_bucket if self.hasher == "legacy" else strings.to_hash_bucket_fast)(texts, count)


FastHashSpec = HasherSpec("fasthash", None)


class IdTableWithHashBuckets(LookupInterface):
    """Gives a key that `table` lacks one of `num_oov_buckets` further ids, by its hash. `table` may be None."""

    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: HasherSpec = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        if num_oov_buckets < (1 if table is None else 0):
            raise ValueError(f"There cannot be {num_oov_buckets} out-of-vocabulary buckets")
        self.key_dtype = as_dtype(key_dtype or (dtypes.string if table is None else table.key_dtype))
        if self.key_dtype is not dtypes.string and not self.key_dtype.is_integer:
            raise TypeError(f"Keys must be integers or strings, not {self.key_dtype.name}")
        if table is not None and (
            table.value_dtype is not dtypes.int64 or table.key_dtype.is_integer != self.key_dtype.is_integer
        ):
            raise TypeError(f"The table must map {self.key_dtype.name} to int64")
        self.value_dtype = dtypes.int64
        self.name = name or ("hash_bucket" if table is None else table.name)
        self.resource_handle = None if table is None else table.resource_handle
        self.initializer = self.init = group() if table is None else table.initializer
        self._table, self._bucket_count, self._hasher = table, num_oov_buckets, hasher_spec

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size"):
            known = convert_to_tensor(0, dtypes.int64) if self._table is None else self._table.size()
            return known + self._bucket_count

    def _find(self, keys: Tensor) -> Tensor:
        table = self._table
        ids = None if table is None else table.lookup(math.cast(keys, table.key_dtype))
        if ids is not None and self._bucket_count == 0:
            return ids
        buckets = self._hasher.buckets(strings.as_string(keys) if keys.dtype.is_integer else keys, self._bucket_count)
        if ids is None:
            return buckets
        return math.where(raw_ops.NotEqual(ids, table.default_value), ids, buckets + table.size())


@export("lookup.StaticVocabularyTable")
class StaticVocabularyTable(IdTableWithHashBuckets):
    def __init__(
        self, initializer: Any, num_oov_buckets: int, lookup_key_dtype: Any = None, name: str | None = None
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError("oov_buckets must be > 0.")
        table = None if initializer is None else HashTable(initializer, -1)
        super().__init__(table, num_oov_buckets, name=name, key_dtype=lookup_key_dtype)
