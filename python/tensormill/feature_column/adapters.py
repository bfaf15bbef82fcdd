"""A program's own columns, made to look like the built-in ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tensormill.feature_column import custom
from tensormill.feature_column.column import CategoricalColumn, Column, DenseColumn, Ids, Inputs
from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import math
from tensormill.ops.variables import global_variables


@dataclass(frozen=True)
class _Adapter(Column):
    column: Any

    def __getattr__(self, name: str) -> Any:
        """So `embedding.categorical_column` still has the program's own fields."""
        return getattr(object.__getattribute__(self, "column"), name)

    @property
    def given(self) -> Any:
        return self.column

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def scope_name(self) -> str:
        return self.name if custom.is_second_generation(self.column) else self.column._var_scope_name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self._member("parse_example_spec")

    def transformed(self, inputs: Inputs) -> Any:
        return custom.FeatureTransformationCache(inputs).get(self.column)

    def _member(self, name: str) -> Any:
        """The first generation has the same names, after an underscore."""
        return getattr(self.column, name if custom.is_second_generation(self.column) else f"_{name}")

    def _call(self, name: str, inputs: Inputs) -> Any:
        method, cache = self._member(name), custom.FeatureTransformationCache(inputs)
        if custom.is_second_generation(self.column):
            return method(cache, inputs.states.prepared_for(self.column))
        known, first = len(global_variables()), len(inputs.variables)
        result = method(cache, weight_collections=list(inputs.collections), trainable=inputs.trainable)
        inputs.variables[first:] = global_variables()[known:]
        return result


class _Dense(_Adapter, DenseColumn):
    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape(self._member("variable_shape"))

    def values(self, inputs: Inputs) -> Tensor:
        return self._call("get_dense_tensor", inputs)


class _Sequence(_Dense):
    @property
    def is_sequence(self) -> bool:
        return True

    def _pair(self, inputs: Inputs) -> custom.Sequences:
        return inputs.once("sequences", self, lambda: self._call("get_sequence_dense_tensor", inputs))

    def values(self, inputs: Inputs) -> Tensor:
        return self._pair(inputs)[0]

    def lengths(self, inputs: Inputs) -> Tensor:
        return self._pair(inputs)[1]


class _Categorical(_Adapter, CategoricalColumn):
    @property
    def num_buckets(self) -> int:
        return self._member("num_buckets")

    def ids(self, inputs: Inputs) -> Ids:
        ids, weights = self._call("get_sparse_tensors", inputs)
        return Ids(ids.with_values(math.cast(ids.values, dtypes.int64)), weights)


_ADAPTERS: dict[type[_Adapter], tuple[type, type]] = {
    _Categorical: (custom.CategoricalColumn, custom._CategoricalColumn),
    _Dense: (custom.DenseColumn, custom._DenseColumn),
    _Sequence: (custom.SequenceDenseColumn, custom._SequenceDenseColumn),
    _Adapter: (custom.FeatureColumn, custom._FeatureColumn),
}


def as_kind(column: Any, kind: type, is_sequence: bool = False) -> Any:
    """A Column of that kind. A program's own may be of several, and is then taken as the one that is asked for."""
    adapted = (adapter(column) for adapter, bases in _ADAPTERS.items() if isinstance(column, bases))
    forms: list[Column] = [column] if isinstance(column, Column) else [*adapted]
    for form in sorted(forms, key=lambda form: form.is_sequence != is_sequence):
        if isinstance(form, kind):
            return form
    is_categorical = any(isinstance(form, CategoricalColumn) for form in forms)
    hint = " Wrap it in an embedding_column or an indicator_column." if is_categorical else ""
    raise ValueError(f"Expected a {kind.__name__}, not {column!r}.{hint}")
