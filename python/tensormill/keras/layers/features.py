"""Feature columns as layers, and as parts of a config."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, ClassVar

from tensormill.feature_column import categorical, dense, sequences
from tensormill.feature_column.column import Column, DenseColumn, Inputs
from tensormill.feature_column.models import joined_sequences, matrix_of, sorted_columns
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.keras import serialization
from tensormill.keras.layer import Layer
from tensormill.ops import array

_COLUMNS = {
    name: value
    for module in (categorical, dense, sequences)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Column) and not name.startswith("_")
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "dtype": dtypes.as_dtype,
    "initializer": lambda value: serialization.get("initializer", value),
    "normalizer_fn": lambda value: serialization.get("normalizer", value),
}
_PATHS = "vocabulary_file", "ckpt_to_load_from"


class _OwnPath(str):
    """A path that came from a column of this program. One in a stored config could name any of the user's files."""


def _stored(value: Any) -> Any:
    if isinstance(value, tuple):
        return [*map(_stored, value)]
    if not isinstance(value, Column):
        return serialization.serialize(value)
    column: Any = value
    config = {field.name: _stored(getattr(column, field.name)) for field in fields(column)}
    config |= {key: _OwnPath(os.fsdecode(config[key])) for key in _PATHS if config.get(key)}
    if isinstance(column, categorical.IdentityCategoricalColumn):
        del config["dtype"]
    if isinstance(column, dense.EmbeddingColumn) and not column.shared_embedding_collection_name:
        del config["shared_embedding_collection_name"]
    return {"class_name": type(column).__name__, "config": config}


def _restored(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(map(_restored, value))
    if not isinstance(value, Mapping):
        return value
    cls, config = serialization.look_up("feature column", value["class_name"], _COLUMNS), value["config"]
    for path in filter(None, map(config.get, _PATHS)):
        if not (isinstance(path, _OwnPath) or serialization.is_stored_code_allowed()):
            raise ValueError(f"A feature column would read {path}. If you trust it, load with `safe_mode=False`.")
    if cls is categorical.IdentityCategoricalColumn:
        config = {"dtype": "int64", **config}
    names = {field.name for field in fields(cls)} & config.keys()  # Later versions add hints about speed.
    return cls(**{name: _READERS.get(name, _restored)(config[name]) for name in names})


class _LayerInputs(Inputs):
    """Makes each variable once, as a weight of the layer."""

    def __init__(self, features: Mapping[Any, Any], layer: _Features) -> None:
        super().__init__(features, None, True)
        self._layer, self._column_name = layer, ""

    def scope(self, name: str) -> Any:
        self._column_name = name
        return name_scope(name)

    def variable(self, name: str, shape: list[int], initializer: Any, trainable: bool = True) -> Any:
        layer, key = self._layer, (self._column_name, name)
        if key not in layer._tables:
            options = {"initializer": initializer, "trainable": trainable, "partitioner": layer._partitioner}
            layer._tables[key] = layer.add_weight(name, shape, dtypes.float32, **options)
        return layer._tables[key]


class _Features(Layer):
    _has_sequences: ClassVar[bool]

    def __init__(self, feature_columns: Any, trainable: bool = True, name: str | None = None, **kwargs: Any) -> None:
        self._partitioner = kwargs.pop("partitioner", None)
        super().__init__(trainable, name, **{"dtype": "float32", **kwargs})
        self._feature_columns = sorted_columns(feature_columns, DenseColumn, self._has_sequences)
        self._tables: dict[tuple[str, str], Any] = {}

    def _inputs(self, features: Any) -> _LayerInputs:
        if not isinstance(features, Mapping):
            raise ValueError(f"Layer {self.name} takes a dictionary of features, not a {type(features).__name__}")
        return _LayerInputs(features, self)

    def _config_value(self, key: str) -> Any:
        return [*map(_stored, self._feature_columns)] if key == "feature_columns" else super()._config_value(key)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"partitioner": None}  # Current TensorFlow requires the key.

    @classmethod
    def from_config(cls, config: Any) -> Any:
        if "feature_columns" not in config:
            raise ValueError(f"Layer {config.get('name')} was stored without its columns. Build it, and load weights.")
        return cls(**{**config, "feature_columns": _restored(config["feature_columns"])})


class DenseFeatures(_Features):
    """The values of dense columns side by side, in the order of their names."""

    _has_sequences = False

    def call(self, features: Any, cols_to_output_tensors: dict[Any, Tensor] | None = None) -> Tensor:
        inputs, outputs = self._inputs(features), {}
        for column in self._feature_columns:
            with inputs.scope(column.scope_name):
                outputs[column] = matrix_of(column, inputs)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return array.concat(list(outputs.values()), 1)


class SequenceFeatures(_Features):
    """The values of sequence columns as [examples, steps, width], and the length of each example."""

    _has_sequences = True

    def call(self, features: Any) -> tuple[Tensor, Tensor]:
        inputs = self._inputs(features)
        return joined_sequences(self._feature_columns, inputs, inputs.scope)
