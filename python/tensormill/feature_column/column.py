"""The kinds of column, and the inputs that they draw on. Columns are immutable, and equal if their fields are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import GraphKeys
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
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


class DenseColumn(Column):
    @property
    def variable_shape(self) -> tuple[int, ...]:
        """The shape of one example's values, or of one step's."""
        raise NotImplementedError

    def values(self, inputs: Inputs) -> Tensor:
        raise NotImplementedError


class CategoricalColumn(Column):
    @property
    def num_buckets(self) -> int:
        raise NotImplementedError

    def ids(self, inputs: Inputs) -> Ids:
        raise NotImplementedError

    def single_ids(self, inputs: Inputs) -> SingleIds | None:
        """The same ids in a faster form, if the features' shapes allow it."""
        return None


class Inputs:
    """What one layer is built from: the features, each transformed only once, and the settings of its variables."""

    def __init__(self, features: Mapping[Any, Any], collections: Iterable[str] | None, trainable: bool) -> None:
        self._features = features
        self._collections = list(
            dict.fromkeys([*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES])
        )
        self._trainable = trainable
        self._ids: dict[CategoricalColumn, Ids] = {}
        self._single_ids: dict[CategoricalColumn, SingleIds | None] = {}
        self.variables: list[Any] = []

    def variable(self, name: str, shape: list[int], initializer: Any, trainable: bool = True) -> Any:
        trains = trainable and self._trainable
        made = get_variable(name, shape, dtypes.float32, initializer, trainable=trains, collections=self._collections)
        self.variables.append(made)
        return made

    def ids(self, column: CategoricalColumn) -> Ids:
        if column not in self._ids:
            self._ids[column] = column.ids(self)
        return self._ids[column]

    def single_ids(self, column: CategoricalColumn) -> SingleIds | None:
        if column not in self._single_ids:
            self._single_ids[column] = column.single_ids(self)
        return self._single_ids[column]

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

    def sparse_feature(self, key: str) -> SparseTensor:
        x = self.feature(key)
        if isinstance(x, SparseTensor):
            return x
        indices = raw_ops.Where(is_a_value(x))
        values = array.reshape(array.gather_nd(x, indices), [-1])
        return SparseTensor(indices, values, array.shape(x, out_type=dtypes.int64))


def is_a_value(x: Tensor) -> Tensor:
    """In a dense feature, "", -1 and 0.0 stand for no value."""
    nothing = "" if x.dtype == dtypes.string else -1 if x.dtype.is_integer else 0
    return raw_ops.NotEqual(x, convert_to_tensor(nothing, x.dtype))


def require_positive(name: str, value: Any) -> None:
    if value is None or value < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")


def require_kind(column: Any, kind: type) -> None:
    if not isinstance(column, kind):
        hint = (
            " Wrap it in an embedding_column or an indicator_column." if isinstance(column, CategoricalColumn) else ""
        )
        raise ValueError(f"Expected a {kind.__name__}, not {column!r}.{hint}")
