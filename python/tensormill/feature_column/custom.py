"""The classes that a program's own columns derive from, in TensorFlow's two generations.

They hold only TensorFlow's names, since a subclass is usually a namedtuple too, whose fields any other would hide.
`adapters` makes a Column of such an object.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensormill.feature_column import column as built_in
from tensormill.feature_column.column import Column, Ids, Inputs, StateManager
from tensormill.framework.tensor import Tensor

__all__ = [
    "CategoricalColumn",
    "DenseColumn",
    "FeatureColumn",
    "FeatureTransformationCache",
    "SequenceDenseColumn",
    "StateManager",
]


class FeatureTransformationCache:
    """Gives a feature by its name, or what a column makes of the features, which is built only once."""

    def __init__(self, features: Mapping[Any, Any] | Inputs) -> None:
        self.inputs = features if isinstance(features, Inputs) else Inputs(features, None, True)

    def get(self, key: Any, state_manager: StateManager | None = None) -> Any:
        if isinstance(key, str):
            return self.inputs.feature(key)
        if isinstance(key, Column):
            return self.inputs.once("transformed", key, lambda: key.transformed(self.inputs))
        if is_second_generation(key):
            states = state_manager or self.inputs.states
            return self.inputs.once("transformed", key, lambda: key.transform_feature(self, states))
        if isinstance(key, _FeatureColumn):
            return self.inputs.once("transformed", key, lambda: key._transform_feature(self))
        raise TypeError(f"The key must be the name of a feature, or a column. Given: {key!r}")


class Sequences(NamedTuple):
    dense_tensor: Tensor
    sequence_length: Tensor


class FeatureColumn(ABC):
    _is_v2_column = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parse_example_spec(self) -> dict[str, Any]: ...

    @abstractmethod
    def transform_feature(self, transformation_cache: Any, state_manager: Any) -> Any: ...

    def create_state(self, state_manager: StateManager) -> None:  # noqa: B027
        """Called once for each layer, before the column is used."""


class DenseColumn(FeatureColumn):
    @property
    @abstractmethod
    def variable_shape(self) -> Any: ...

    @abstractmethod
    def get_dense_tensor(self, transformation_cache: Any, state_manager: Any) -> Tensor: ...


class CategoricalColumn(FeatureColumn):
    IdWeightPair = Ids

    @property
    @abstractmethod
    def num_buckets(self) -> int: ...

    @abstractmethod
    def get_sparse_tensors(self, transformation_cache: Any, state_manager: Any) -> Ids: ...


class SequenceDenseColumn(FeatureColumn):
    TensorSequenceLengthPair = Sequences

    @abstractmethod
    def get_sequence_dense_tensor(self, transformation_cache: Any, state_manager: Any) -> Sequences: ...


# The first generation, which makes its variables with `get_variable`.


class _FeatureColumn(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def _var_scope_name(self) -> str:
        return self.name

    @property
    @abstractmethod
    def _parse_example_spec(self) -> dict[str, Any]: ...

    @abstractmethod
    def _transform_feature(self, inputs: Any) -> Any: ...


class _DenseColumn(_FeatureColumn):
    @property
    @abstractmethod
    def _variable_shape(self) -> Any: ...

    @abstractmethod
    def _get_dense_tensor(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Tensor: ...


class _CategoricalColumn(_FeatureColumn):
    IdWeightPair = Ids

    @property
    @abstractmethod
    def _num_buckets(self) -> int: ...

    @abstractmethod
    def _get_sparse_tensors(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Ids: ...


class _SequenceDenseColumn(_FeatureColumn):
    TensorSequenceLengthPair = Sequences

    @abstractmethod
    def _get_sequence_dense_tensor(
        self, inputs: Any, weight_collections: Any = None, trainable: Any = None
    ) -> Sequences: ...


def is_second_generation(column: Any) -> bool:
    """A column of both says itself whether its newer methods work."""
    return isinstance(column, FeatureColumn) and (not isinstance(column, _FeatureColumn) or bool(column._is_v2_column))


# Programs check the kinds of the columns that theirs wrap.
for _base in FeatureColumn, _FeatureColumn:
    _base.register(Column)
for _base in DenseColumn, _DenseColumn:
    _base.register(built_in.DenseColumn)
for _base in CategoricalColumn, _CategoricalColumn:
    _base.register(built_in.CategoricalColumn)
