"""The kinds of column, and the inputs that they draw on. Columns are immutable, and equal if their fields are."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from math import prod
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import GraphKeys
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, sparse
from tensormill.ops.variable_scope import get_variable


class Ids(NamedTuple):
    id_tensor: SparseTensor
    weight_tensor: SparseTensor | None = None


class SingleIds(NamedTuple):
    """At most one id for each example, as a CSV file gives. These are vectors, so no size depends on the data."""

    ids: Tensor
    is_there: Tensor

    @property
    def is_known(self) -> Tensor:
        """A word that is not in its vocabulary is there, and its id may be negative."""
        return self.is_there & (self.ids >= 0)


class Column:
    """Each kind ends with TensorFlow's names for its methods, which a program's own columns call on those they wrap."""

    @property
    def given(self) -> Any:
        """The object that the program knows it as."""
        return self

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def scope_name(self) -> str:
        """The variable scope of its weights."""
        return self.name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def is_sequence(self) -> bool:
        return False

    def lengths(self, inputs: Inputs) -> Tensor:
        """The number of steps in each example of a sequence column."""
        raise NotImplementedError

    def transformed(self, inputs: Inputs) -> Any:
        """What it makes of the features without any weights."""
        raise NotImplementedError

    def __lt__(self, other: Any) -> bool:
        """Columns are keys of dictionaries, which `nest` sorts."""
        return repr(self) < repr(other)

    def __gt__(self, other: Any) -> bool:
        return repr(self) > repr(other)

    _is_v2_column = True
    _parse_example_spec = property(lambda self: self.parse_example_spec)

    def transform_feature(self, cache: Any, state_manager: Any = None) -> Any:
        return cache.get(self)

    _transform_feature = transform_feature

    def create_state(self, state_manager: Any) -> None:
        """Its weights are made when they are first used."""


class DenseColumn(Column):
    @property
    def variable_shape(self) -> TensorShape:
        """The shape of one example's values, or of one step's."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        return prod(self.variable_shape.as_list())

    def values(self, inputs: Inputs) -> Tensor:
        raise NotImplementedError

    def transformed(self, inputs: Inputs) -> Any:
        return self.values(inputs)

    _variable_shape = property(lambda self: self.variable_shape)

    def get_dense_tensor(self, cache: Any, state_manager: Any) -> Tensor:
        return cache.inputs.once("values", self, lambda: self.values(cache.inputs))

    def _get_dense_tensor(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Tensor:
        return self.values(inputs.inputs.with_settings(weight_collections, trainable is not False))


class CategoricalColumn(Column):
    @property
    def num_buckets(self) -> int:
        raise NotImplementedError

    def ids(self, inputs: Inputs) -> Ids:
        raise NotImplementedError

    def single_ids(self, inputs: Inputs) -> SingleIds | None:
        """The same ids in a faster form, if the features' shapes allow it."""
        return None

    def transformed(self, inputs: Inputs) -> Any:
        ids = inputs.ids(self)
        return ids.id_tensor if ids.weight_tensor is None else ids

    _num_buckets = property(lambda self: self.num_buckets)

    def get_sparse_tensors(self, cache: Any, state_manager: Any) -> Ids:
        return cache.inputs.ids(self)

    def _get_sparse_tensors(self, inputs: Any, weight_collections: Any = None, trainable: Any = None) -> Ids:
        return inputs.inputs.ids(self)


class StateManager:
    """What a program's own columns keep in one layer. `inputs` are those of the layer's latest call."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._prepared: set[Any] = set()
        self._held: dict[tuple[str, Any, str], Any] = {}

    def prepared_for(self, column: Any) -> StateManager:
        if column not in self._prepared:
            self._prepared.add(column)
            column.create_state(self)
        return self

    def create_variable(
        self,
        feature_column: Any,
        name: str,
        shape: Any,
        dtype: Any = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Any = None,
    ) -> Any:
        made = self.inputs.variable(name, shape, initializer, trainable, dtype or dtypes.float32)
        self._held["variable", feature_column, name] = made
        return made

    def get_variable(self, feature_column: Any, name: str) -> Any:
        return self._find("variable", feature_column, name)

    def add_resource(self, feature_column: Any, name: str, resource: Any) -> None:
        self._held["resource", feature_column, name] = resource

    def has_resource(self, feature_column: Any, name: str) -> bool:
        return ("resource", feature_column, name) in self._held

    def get_resource(self, feature_column: Any, name: str) -> Any:
        return self._find("resource", feature_column, name)

    def _find(self, kind: str, column: Any, name: str) -> Any:
        if (kind, column, name) not in self._held:
            raise ValueError(f"The {kind} {name!r} of column {column.name} does not exist.")
        return self._held[kind, column, name]


class Inputs:
    """What one layer is built from: the features, each transformed only once, and the settings of its variables."""

    def __init__(self, features: Mapping[Any, Any], collections: Iterable[str] | None, trainable: bool) -> None:
        self._features = features
        self._configure(collections, trainable)
        self._built: dict[tuple[str, Any], Any] = {}
        self.variables: list[Any] = []
        self.states = StateManager(self)

    def _configure(self, collections: Iterable[str] | None, trainable: bool) -> None:
        always = GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES
        self.collections, self.trainable = list(dict.fromkeys([*(collections or ()), *always])), trainable

    def with_settings(self, collections: Iterable[str] | None, trainable: bool) -> Inputs:
        """It shares all that is built."""
        other = copy.copy(self)
        other._configure(collections, trainable)
        return other

    def variable(
        self, name: str, shape: Any, initializer: Any, trainable: bool = True, dtype: Any = dtypes.float32
    ) -> Any:
        trains = trainable and self.trainable
        made = get_variable(name, shape, dtype, initializer, trainable=trains, collections=self.collections)
        self.variables.append(made)
        return made

    def once(self, purpose: str, column: Any, build: Callable[[], Any]) -> Any:
        if (purpose, column) not in self._built:
            self._built[purpose, column] = build()
        return self._built[purpose, column]

    def ids(self, column: CategoricalColumn) -> Ids:
        return self.once("ids", column, lambda: column.ids(self))

    def single_ids(self, column: CategoricalColumn) -> SingleIds | None:
        return self.once("single ids", column, lambda: column.single_ids(self))

    def single_feature(self, key: str) -> Tensor | None:
        """The feature as a vector, if it is dense and has one value for each example."""
        x = self.feature(key)
        return (
            array.reshape(x, [-1])
            if isinstance(x, Tensor) and x.shape.extents and x.shape.extents[1:] == (1,)
            else None
        )

    def feature(self, key: str) -> Any:
        """A tensor or a SparseTensor, in which a vector has become a column."""
        if key not in self._features:
            raise ValueError(f"Feature {key} is not in features dictionary.")
        x = convert_to_tensor_or_sparse_tensor(self._features[key])
        if x.shape.rank == 0:
            raise ValueError(f"Feature (key: {key}) cannot have rank 0.")
        if (x.shape.rank or 1) > 1:
            return x
        is_sparse = isinstance(x, SparseTensor)
        if x.shape.rank == 1:
            return sparse.expand_dims(x, -1) if is_sparse else array.expand_dims(x, -1)
        shape = x.dense_shape if is_sparse else array.shape(x)
        shape = array.concat([shape, [1]], 0)[: raw_ops.Maximum(array.size(shape), 2)]
        return sparse.reshape(x, shape) if is_sparse else array.reshape(x, shape)


def as_sparse(input_tensor: Any, ignore_value: Any = None) -> SparseTensor:
    x = convert_to_tensor_or_sparse_tensor(input_tensor)
    if isinstance(x, SparseTensor):
        return x
    indices = raw_ops.Where(is_a_value(x, ignore_value))
    values = array.reshape(array.gather_nd(x, indices), [-1])
    return SparseTensor(indices, values, array.shape(x, out_type=dtypes.int64))


def is_a_value(x: Tensor, nothing: Any = None) -> Tensor:
    """In a dense feature, "", -1 and 0.0 stand for no value."""
    if nothing is None:
        nothing = "" if x.dtype == dtypes.string else -1 if x.dtype.is_integer else 0
    return raw_ops.NotEqual(x, convert_to_tensor(nothing, x.dtype))


def require_positive(name: str, value: Any) -> None:
    if value is None or value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
