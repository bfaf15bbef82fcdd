"""Feature columns as layers, and as parts of a config."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, ClassVar

from tensormill.feature_column import categorical, custom, dense, sequences
from tensormill.feature_column.adapters import as_kind
from tensormill.feature_column.column import Column, DenseColumn, Inputs, StateManager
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


def _config_method(owner: Any, name: str) -> Any:
    """A program's own column spells it with an underscore for TensorFlow 1, and without for TensorFlow 2."""
    if method := getattr(owner, f"_{name}", None) or getattr(owner, name, None):
        return method
    raise NotImplementedError(f"The feature column {owner} needs the method `_{name}`")


def serialize_feature_column(column: Any) -> Any:
    """Anything else that a column holds is taken too."""
    value = column.given if isinstance(column, Column) else column
    if isinstance(value, custom.FeatureColumn) and not isinstance(value, Column):
        return {"class_name": serialization.name_of(type(value)), "config": _config_method(value, "get_config")()}
    if isinstance(value, tuple):
        return [*map(serialize_feature_column, value)]
    if not isinstance(value, Column):
        return serialization.serialize(value)
    column = value
    config = {field.name: serialize_feature_column(getattr(column, field.name)) for field in fields(column)}
    config |= {key: _OwnPath(os.fsdecode(config[key])) for key in _PATHS if config.get(key)}
    if isinstance(column, categorical.IdentityCategoricalColumn):
        del config["dtype"]
    if isinstance(column, dense.EmbeddingColumn) and not column.shared_embedding_collection_name:
        del config["shared_embedding_collection_name"]
    return {"class_name": type(column).__name__, "config": config}


def deserialize_feature_column(config: Any, custom_objects: Any = None, columns_by_name: Any = None) -> Any:
    with serialization.CustomObjectScope(custom_objects):
        return getattr(column := _restored(config), "given", column)


def _restored(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(map(_restored, value))
    if not isinstance(value, Mapping):
        return value
    cls, config = serialization.look_up("feature column", value["class_name"], _COLUMNS), value["config"]
    if not issubclass(cls, Column):
        return as_kind(_config_method(cls, "from_config")(config, serialization.custom_objects_in_scope(), {}), Column)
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
        self._used: set[tuple[str, str]] = set()
        self.states = layer._states = layer._states or self.states
        self.states.inputs = self

    def scope(self, name: str) -> Any:
        self._column_name = name
        return name_scope(name)

    def variable(
        self, name: str, shape: Any, initializer: Any, trainable: bool = True, dtype: Any = dtypes.float32
    ) -> Any:
        layer, key = self._layer, (self._column_name, name)
        if key in self._used:
            raise ValueError(f"Column {self._column_name} makes two variables named {name}")
        self._used.add(key)
        if key not in layer._tables:
            options = {"initializer": initializer, "trainable": trainable, "partitioner": layer._partitioner}
            layer._tables[key] = layer.add_weight(name, shape, dtype, **options)
        return layer._tables[key]


class _Features(Layer):
    _has_sequences: ClassVar[bool]

    def __init__(self, feature_columns: Any, trainable: bool = True, name: str | None = None, **kwargs: Any) -> None:
        self._partitioner = kwargs.pop("partitioner", None)
        super().__init__(trainable, name, **{"dtype": "float32", **kwargs})
        self._feature_columns = sorted_columns(feature_columns, DenseColumn, self._has_sequences)
        for column in self._feature_columns:
            if not isinstance(column.given, custom.FeatureColumn) or not column.given._is_v2_column:
                raise ValueError(f"Column {column.name} must be a DenseColumn, since a _DenseColumn is for input_layer")
        self._tables: dict[tuple[str, str], Any] = {}
        self._states: StateManager | None = None

    def _inputs(self, features: Any) -> _LayerInputs:
        if not isinstance(features, Mapping):
            raise ValueError(f"Layer {self.name} takes a dictionary of features, not a {type(features).__name__}")
        return _LayerInputs(features, self)

    def _config_value(self, key: str) -> Any:
        return (
            [*map(serialize_feature_column, self._feature_columns)]
            if key == "feature_columns"
            else super()._config_value(key)
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"partitioner": None}  # Current TensorFlow requires the key.

    @classmethod
    def from_config(cls, config: Any) -> Any:
        if "feature_columns" not in config:
            raise ValueError(f"Layer {config.get('name')} was stored without its columns. Build it, and load weights.")
        return cls(**{**config, "feature_columns": [*map(deserialize_feature_column, config["feature_columns"])]})


class DenseFeatures(_Features):
    """The values of dense columns side by side, in the order of their names."""

    _has_sequences = False

    def call(self, features: Any, cols_to_output_tensors: dict[Any, Tensor] | None = None) -> Tensor:
        inputs, outputs = self._inputs(features), {}
        for column in self._feature_columns:
            with inputs.scope(column.scope_name):
                outputs[column.given] = matrix_of(column, inputs)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return array.concat(list(outputs.values()), 1)


class SequenceFeatures(_Features):
    """The values of sequence columns as [examples, steps, width], and the length of each example."""

    _has_sequences = True

    def call(self, features: Any) -> tuple[Tensor, Tensor]:
        inputs = self._inputs(features)
        return joined_sequences(self._feature_columns, inputs, inputs.scope)
