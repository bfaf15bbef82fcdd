"""Tensors out of records: CSV lines, raw bytes, Examples and SequenceExamples."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensormill import protos, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.py_func import py_func

Features = Mapping[str, Any]


def _examples_from_json(texts: Any) -> Any:
    from google.protobuf import json_format

    texts = np.asarray(texts, object)
    try:
        examples = [json_format.Parse(text, protos.Example()).SerializeToString() for text in texts.flat]
    except json_format.ParseError as error:
        raise ValueError(f"A string is not an Example in JSON: {error}") from None
    return np.array(examples, object).reshape(texts.shape)


@export("io.decode_json_example", "decode_json_example")
def decode_json_example(json_examples: Any, name: str | None = None) -> Tensor:
    """Serialized Examples. It runs in Python, since the engine's messages have no JSON form."""
    texts = convert_to_tensor(json_examples, dtypes.string)
    examples = py_func(_examples_from_json, [texts], dtypes.string, False, name or "DecodeJSONExample")
    examples.set_shape(texts.shape)
    return examples


@export("io.decode_csv", "decode_csv")
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """A tensor for each column. A column whose default is empty is required."""
    selected = None if select_cols is None else list(select_cols)
    return raw_ops.DecodeCSV(records, list(record_defaults), field_delim, use_quote_delim, na_value, selected, name)


@export("io.decode_raw", "decode_raw")
def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
) -> Tensor:
    if out_type is None:
        raise ValueError("decode_raw needs an out_type")
    return raw_ops.DecodeRaw(either(input_bytes=input_bytes, bytes=bytes), out_type, little_endian, name)


@export("io.FixedLenFeature", "FixedLenFeature")
class FixedLenFeature(NamedTuple):
    """A dense feature, which is required unless it has a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


@export("io.FixedLenSequenceFeature", "FixedLenSequenceFeature")
class FixedLenSequenceFeature(NamedTuple):
    """Any number of blocks of `shape`. In a batch of Examples, `default_value` is the padding."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


@export("io.VarLenFeature", "VarLenFeature")
class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


@export("io.SparseFeature", "SparseFeature")
class SparseFeature(NamedTuple):
    """A SparseTensor whose values, and whose coordinates on each axis, are stored as separate features."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


class _Request:
    """Feature specifications as the lists that the ops take."""

    def __init__(self, features: Features | None, *kinds: type) -> None:
        self._features = dict(sorted((features or {}).items()))
        self._sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        for key, feature in self._features.items():
            if not isinstance(feature, kinds):
                raise ValueError(f"Feature {key!r} must be a {' or '.join(k.__name__ for k in kinds)}: {feature!r}")
            spec: Any = feature
            if spec.dtype is None:
                raise ValueError(f"Missing type for feature {key}.")
            if isinstance(spec, VarLenFeature):
                self._want_sparse(key, spec.dtype)
            elif isinstance(spec, SparseFeature):
                for index_key in _listed(spec.index_key):
                    self._want_sparse(index_key, dtypes.int64)
                self._want_sparse(spec.value_key, spec.dtype)
            elif TensorShape(spec.shape).is_fully_defined():
                self.dense[key] = spec
            else:
                raise ValueError(f"All dimensions of shape for feature {key} need to be known but got {spec.shape}.")
        self.sparse_keys, self.sparse_types = list(self._sparse), list(self._sparse.values())
        self.dense_keys, self.dense_types = list(self.dense), [spec.dtype for spec in self.dense.values()]
        self.shapes = [TensorShape(spec.shape) for spec in self.dense.values()]

    def _want_sparse(self, key: str, dtype: Any) -> None:
        if self._sparse.setdefault(key, dtype) != dtype:
            raise ValueError(f"Conflicting type {dtype} vs {self._sparse[key]} for feature {key}.")

    def defaults(self) -> list[Tensor]:
        return [_default(key, spec) for key, spec in self.dense.items()]

    def padded_shapes(self) -> list[TensorShape]:
        return [
            TensorShape([None]).concatenate(shape) if isinstance(spec, FixedLenSequenceFeature) else shape
            for spec, shape in zip(self.dense.values(), self.shapes, strict=True)
        ]

    def results(self, indices: list[Tensor], values: list[Tensor], shapes: list[Tensor], dense: list[Tensor]) -> Any:
        sparse = dict(zip(self.sparse_keys, map(SparseTensor, indices, values, shapes), strict=True))
        found = sparse | dict(zip(self.dense_keys, dense, strict=True))
        return {
            key: _assemble(spec, sparse) if isinstance(spec, SparseFeature) else found[key]
            for key, spec in self._features.items()
        }


def _default(key: str, spec: FixedLenFeature | FixedLenSequenceFeature) -> Tensor:
    value, shape = spec.default_value, spec.shape
    if isinstance(spec, FixedLenSequenceFeature):
        if not spec.allow_missing:
            raise ValueError(f"FixedLenSequenceFeature {key!r} requires allow_missing to be True.")
        shape = []
        if value is None:
            value = "" if spec.dtype == dtypes.string else 0
    if value is None:
        return constant([], spec.dtype)
    tensor = convert_to_tensor(value, spec.dtype, "key_" + re.sub(r"[^A-Za-z0-9_.\-/]", "_", key))
    if is_tensor(value) or tensor.shape == shape:
        return tensor
    return raw_ops.Reshape(tensor, constant(TensorShape(shape)))


def _assemble(spec: SparseFeature, parsed: dict[str, SparseTensor]) -> SparseTensor:
    from tensormill.ops.sparse import merge

    ids = [parsed[key] for key in _listed(spec.index_key)]
    return merge(ids, parsed[spec.value_key], _listed(spec.size), already_sorted=spec.already_sorted)


def _example_request(features: Features) -> _Request:
    if not features:
        raise ValueError(f"Missing: features was {features}")
    return _Request(features, FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, SparseFeature)


def _labels(names: Any) -> Any:
    return [] if names is None else names


@export("io.parse_example", "parse_example")
def parse_example(serialized: Any, features: Features, name: str | None = None, example_names: Any = None) -> Any:
    """A tensor or SparseTensor for each feature of a vector of Examples."""
    wanted = _example_request(features)
    with name_scope(name, "ParseExample", [serialized, example_names]):
        outputs = raw_ops.ParseExample(
            serialized,
            _labels(example_names),
            wanted.sparse_keys,
            wanted.dense_keys,
            wanted.defaults(),
            sparse_types=wanted.sparse_types,
            dense_shapes=wanted.padded_shapes(),
            name=name,
        )
        return wanted.results(*outputs)


@export("io.parse_single_example", "parse_single_example")
def parse_single_example(
    serialized: Any, features: Features, name: str | None = None, example_names: Any = None
) -> Any:
    wanted = _example_request(features)
    with name_scope(name, "ParseSingleExample", [serialized, example_names]):
        outputs = raw_ops.ParseSingleExample(
            serialized,
            wanted.defaults(),
            num_sparse=len(wanted.sparse_keys),
            sparse_keys=wanted.sparse_keys,
            dense_keys=wanted.dense_keys,
            sparse_types=wanted.sparse_types,
            dense_shapes=wanted.padded_shapes(),
            name=name,
        )
        return wanted.results(*outputs)


def _sequence_request(context_features: Features | None, sequence_features: Features | None) -> Any:
    """The two requests, and the arguments that both ops take."""
    if not context_features and not sequence_features:
        raise ValueError("Missing features.")
    context = _Request(context_features, FixedLenFeature, VarLenFeature)
    lists = _Request(sequence_features, FixedLenSequenceFeature, VarLenFeature)
    if any(spec.default_value is not None for spec in lists.dense.values()):
        raise ValueError("A feature list cannot have a default_value")
    arguments: dict[str, Any] = {
        "context_dense_defaults": context.defaults(),
        "feature_list_dense_types": lists.dense_types,
        "feature_list_dense_missing_assumed_empty": [key for key, spec in lists.dense.items() if spec.allow_missing],
    }
    for group, wanted in ("context", context), ("feature_list", lists):
        arguments |= {
            f"N{group}_sparse": len(wanted.sparse_keys),
            f"N{group}_dense": len(wanted.dense_keys),
            f"{group}_sparse_keys": wanted.sparse_keys,
            f"{group}_dense_keys": wanted.dense_keys,
            f"{group}_sparse_types": wanted.sparse_types,
            f"{group}_dense_shapes": wanted.shapes,
        }
    return context, lists, arguments


@export("io.parse_single_sequence_example", "parse_single_sequence_example")
def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The context's features, and the feature lists."""
    with name_scope(name, "ParseSingleSequenceExample", [serialized]):
        context, lists, arguments = _sequence_request(context_features, sequence_features)
        label = "" if example_name is None else example_name
        outputs = raw_ops.ParseSingleSequenceExample(serialized, debug_name=label, name=name, **arguments)
        return context.results(*outputs[:4]), lists.results(*outputs[4:])


@export("io.parse_sequence_example")
def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[Any, Any, dict[str, Tensor]]:
    """For a batch: the context's features, the feature lists, and the lengths of the dense lists before padding."""
    with name_scope(name, "ParseSequenceExample", [serialized]):
        context, lists, arguments = _sequence_request(context_features, sequence_features)
        outputs = raw_ops.ParseSequenceExample(serialized, _labels(example_names), name=name, **arguments)
        lengths = dict(zip(lists.dense_keys, outputs[8], strict=True))
        return context.results(*outputs[:4]), lists.results(*outputs[4:8]), lengths
