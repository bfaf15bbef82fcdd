"""A tensor of which only some elements are stored, each with its coordinates."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import defaults, dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, Operation, name_scope
from tensormill.framework.tensor import Tensor, constant_value_as_shape, convert_to_tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape


@export("SparseTensorValue")
class SparseTensorValue(NamedTuple):
    """What fetching a SparseTensor gives, and what feeding one takes."""

    indices: Any
    values: Any
    dense_shape: Any


@export("sparse.SparseTensor", "SparseTensor")
class SparseTensor:
    """An array of `dense_shape` that has `values[i]` at the coordinates `indices[i]`."""

    is_tensor_like = True
    __array_priority__ = 100

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        lengths = self.values.shape.with_rank(1).concatenate(self.dense_shape.shape.with_rank(1))
        self.indices.shape.assert_is_compatible_with(lengths)

    @classmethod
    def from_value(cls, sparse_tensor_value: SparseTensor | SparseTensorValue) -> SparseTensor:
        if not is_sparse(sparse_tensor_value):
            raise TypeError(f"Input must be a SparseTensor or a SparseTensorValue, not {sparse_tensor_value!r}")
        return cls(sparse_tensor_value.indices, sparse_tensor_value.values, sparse_tensor_value.dense_shape)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """The three tensors, in the order that ops take them."""
        return self.indices, self.values, self.dense_shape

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def shape(self) -> TensorShape:
        return constant_value_as_shape(self.dense_shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        return defaults.session_for(self.graph, session).run(self, feed_dict)

    def __mul__(self, dense: Any) -> SparseTensor:
        with name_scope("mul", values=[self, dense]) as scope:
            return self.with_values(raw_ops.SparseDenseCwiseMul(*self.parts, dense, name=scope))

    def __truediv__(self, dense: Any) -> SparseTensor:
        with name_scope("truediv", values=[self, dense]) as scope:
            values, dense = self.values, convert_to_tensor(dense, self.dtype, "y")
            if self.dtype.is_integer:
                dtype = dtypes.float32 if self.dtype.size <= 2 else dtypes.float64
                values, dense = raw_ops.Cast(values, DstT=dtype), raw_ops.Cast(dense, DstT=dtype)
            quotients = raw_ops.SparseDenseCwiseDiv(self.indices, values, self.dense_shape, dense, name=scope)
            return self.with_values(quotients)

    def __repr__(self) -> str:
        return f"SparseTensor(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"


def is_sparse(x: Any) -> bool:
    return isinstance(x, (SparseTensor, SparseTensorValue))


def as_sparse(value: Any) -> SparseTensor:
    return value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)


@export("convert_to_tensor_or_sparse_tensor")
def convert_to_tensor_or_sparse_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    if not is_sparse(value):
        return convert_to_tensor(value, dtype, name)
    sparse = as_sparse(value)
    if dtype is not None and not sparse.dtype.is_compatible_with(dtypes.as_dtype(dtype)):
        raise RuntimeError(f"Sparse dtype: requested = {dtypes.as_dtype(dtype).name}, actual = {sparse.dtype.name}")
    return sparse


@export("sparse.placeholder", "sparse_placeholder")
def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    def part(dtype: Any, extents: list[int | None], leaf: str) -> Tensor:
        return raw_ops.Placeholder(dtype=dtype, shape=extents, name=name and f"{name}/{leaf}")

    if not is_tensor(shape):
        shape = TensorShape(shape)
    if is_tensor(shape) or shape.is_fully_defined():
        dense_shape = convert_to_tensor(shape, dtypes.int64, name and f"{name}/shape")
    else:
        dense_shape = part(dtypes.int64, [shape.rank], "shape")
    values = part(dtype, [None], "values")
    return SparseTensor(part(dtypes.int64, [None, dense_shape.shape[0].value], "indices"), values, dense_shape)
