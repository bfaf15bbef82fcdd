"""RaggedTensor: values, and the places at which they are split into rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, math
from tensormill.ops.checks import is_non_decreasing
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.sources import identity


class RaggedTensorValue:
    """What a step gives for a RaggedTensor."""

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values, self.row_splits = values, row_splits

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return len(self.row_splits) - 1, None, *self.values.shape[1:]

    def to_list(self) -> list[Any]:
        values = self.values.to_list() if isinstance(self.values, RaggedTensorValue) else self.values.tolist()
        return [values[start:limit] for start, limit in itertools.pairwise(self.row_splits)]

    def __repr__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"


def _indices(value: Any) -> Tensor:
    vector = convert_to_tensor(value, preferred_dtype=dtypes.int64)
    if vector.dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"Rows are described by int32 or int64, not {vector.dtype.name}")
    vector.shape.assert_has_rank(1)
    return vector


def _row_count(values: Any, dtype: DType) -> Tensor:
    return values.nrows(dtype) if isinstance(values, RaggedTensor) else array.shape(values, out_type=dtype)[0]


def _checked(vector: Tensor, holds: Tensor, claim: str) -> Tensor:
    return with_dependencies([Assert(holds, [claim, vector])], vector)


def _longest(lengths: Tensor) -> Tensor:
    return math.maximum(raw_ops.Max(lengths, 0), 0)


def as_ragged_or_dense(value: Any) -> Any:
    if isinstance(value, RaggedTensorValue):
        return RaggedTensor.from_nested_row_splits(value.flat_values, value.nested_row_splits)
    return value if isinstance(value, RaggedTensor) else convert_to_tensor(value)


class RaggedTensor:
    """Row i is `values[row_splits[i]:row_splits[i + 1]]`. The values may be ragged too. Use the `from_` methods."""

    __array_ufunc__ = None  # So that `array + ragged` comes here.

    def __init__(self, values: Any, row_splits: Tensor) -> None:
        self.values, self.row_splits = values, row_splits

    @classmethod
    def from_row_splits(cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True) -> Any:
        with name_scope(name, "RaggedFromRowSplits", [row_splits]):
            values, splits = as_ragged_or_dense(values), _indices(row_splits)
            if validate:
                spans = math.equal(splits[0], 0) & math.equal(splits[-1], _row_count(values, splits.dtype))
                claim = "Row splits must rise from 0 to the number of values"
                splits = _checked(splits, spans & is_non_decreasing(splits), claim)
            return cls(values, splits)

    @classmethod
    def from_row_lengths(cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True) -> Any:
        return cls.from_row_limits(values, raw_ops.Cumsum(_indices(row_lengths), 0), name, validate)

    @classmethod
    def from_row_limits(cls, values: Any, row_limits: Any, name: str | None = None, validate: bool = True) -> Any:
        return cls.from_row_splits(values, array.pad(_indices(row_limits), [[1, 0]]), name, validate)

    @classmethod
    def from_row_starts(cls, values: Any, row_starts: Any, name: str | None = None, validate: bool = True) -> Any:
        values, starts = as_ragged_or_dense(values), _indices(row_starts)
        return cls.from_row_splits(
            values, array.concat([starts, [_row_count(values, starts.dtype)]], 0), name, validate
        )

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: Any = None, name: str | None = None, validate: bool = True
    ) -> Any:
        rows = _indices(value_rowids)
        if validate:
            rows = _checked(rows, is_non_decreasing(rows), "The rows of the values must be in order")
        count = _longest(rows + 1) if nrows is None else nrows
        return cls.from_row_lengths(
            values, raw_ops.UnsortedSegmentSum(array.ones_like(rows), rows, count), name, validate
        )

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, name, validate)
        return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[Any], name: str | None = None, validate: bool = True
    ) -> Any:
        for lengths in reversed(nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, name, validate)
        return flat_values

    @classmethod
    def from_tensor(cls, tensor: Any, lengths: Any = None, padding: Any = None, *, name: str | None = None) -> Any:
        """Each row ends at its length, or before the run of `padding` that ends it."""
        if lengths is not None and padding is not None:
            raise ValueError("Specify lengths or padding, but not both")
        with name_scope(name, "RaggedFromTensor", [tensor]):
            tensor = convert_to_tensor(tensor)
            shape = array.shape(tensor, out_type=dtypes.int64)
            places = array.range(shape[1])
            if padding is not None:
                inner = array.range(2, array.rank(tensor))
                is_value = raw_ops.Any(math.not_equal(tensor, padding), inner)
                lengths = raw_ops.Max(math.cast(is_value, dtypes.int64) * (places + 1), 1)
            lengths = array.fill(shape[:1], shape[1]) if lengths is None else math.cast(lengths, dtypes.int64)
            lengths = math.minimum(math.maximum(lengths, 0), shape[1])
            values = array.gather_nd(tensor, math.where(places < lengths[:, None]))
            return cls.from_row_lengths(values, lengths, validate=False)

    @classmethod
    def from_sparse(cls, st_input: SparseTensor, name: str | None = None) -> Any:
        """For a matrix whose rows have no gaps, in order."""
        indices = st_input.indices
        st_input.dense_shape.shape.assert_is_compatible_with([2])
        ragged = cls.from_value_rowids(st_input.values, indices[:, 0], st_input.dense_shape[0], name)
        columns = array.range(_row_count(indices, dtypes.int64)) - array.gather(ragged.row_splits, indices[:, 0])
        is_packed = raw_ops.All(math.equal(indices[:, 1], columns), 0)
        return cls(ragged.values, _checked(ragged.row_splits, is_packed, "The rows of the SparseTensor have gaps"))

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def flat_values(self) -> Tensor:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def shape(self) -> TensorShape:
        return TensorShape([self.row_splits.shape[0] - 1, None]).concatenate(self.values.shape[1:])

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        return math.subtract(array.size(self.row_splits, out_type=out_type or self.row_splits.dtype), 1, name=name)

    def row_starts(self, name: str | None = None) -> Tensor:
        return identity(self.row_splits[:-1], name)

    def row_limits(self, name: str | None = None) -> Tensor:
        return identity(self.row_splits[1:], name)

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        if not 1 <= axis <= self.ragged_rank:
            raise ValueError(f"axis must be a ragged one, from 1 to {self.ragged_rank}, not {axis}")
        if axis > 1:
            return self.with_values(self.values.row_lengths(axis - 1, name))
        return math.subtract(self.row_limits(), self.row_starts(), name=name)

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def value_rowids(self, name: str | None = None) -> Tensor:
        return rows_of_values(self.row_splits, name)

    def bounding_shape(self, axis: Any = None, name: str | None = None, out_type: Any = None) -> Tensor:
        dtype = out_type or self.row_splits.dtype
        ragged = [self.nrows(dtype), *(math.cast(_longest(lengths), dtype) for lengths in self.nested_row_lengths())]
        shape = array.concat([ragged, array.shape(self.flat_values, out_type=dtype)[1:]], 0, name=name or "concat")
        return shape if axis is None else array.gather(shape, axis)

    def with_values(self, new_values: Any) -> RaggedTensor:
        return RaggedTensor(as_ragged_or_dense(new_values), self.row_splits)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        is_innermost = self.ragged_rank == 1
        return self.with_values(new_values if is_innermost else self.values.with_flat_values(new_values))

    def _wide_splits(self) -> list[Tensor]:
        return [math.cast(splits, dtypes.int64) for splits in self.nested_row_splits]

    def to_tensor(self, default_value: Any = None, name: str | None = None) -> Tensor:
        filler = array.zeros([], self.dtype) if default_value is None else convert_to_tensor(default_value, self.dtype)
        kinds = ["ROW_SPLITS"] * self.ragged_rank
        dense = raw_ops.RaggedTensorToTensor(np.int64(-1), self.flat_values, filler, self._wide_splits(), kinds, name)
        dense.set_shape(self.shape)
        return dense

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        return SparseTensor(*raw_ops.RaggedTensorToSparse(self._wide_splits(), self.flat_values, name))

    def _rows(self, indices: Tensor) -> RaggedTensor:
        splits, values = raw_ops.RaggedGather(self._wide_splits(), self.flat_values, indices, self.ragged_rank)
        return RaggedTensor.from_nested_row_splits(values, splits, validate=False)

    def __getitem__(self, key: Any) -> Any:
        """A row or a slice of rows. Further indices apply to a row, and a further slice to each row."""
        first, *rest = key if isinstance(key, tuple) else (key,)
        chosen = array.range(self.nrows())[first]
        if not isinstance(first, slice):
            row = self._rows(chosen[None]).values
            return row[tuple(rest)] if rest else row
        rows = self._rows(chosen)
        if not rest:
            return rows
        if len(rest) > 1 or not isinstance(part := rest[0], slice) or part.step is not None:
            raise ValueError("After a slice of rows, a RaggedTensor takes only one slice, without a step")
        starts, lengths = rows.row_starts(), rows.row_lengths()

        def place(index: Any) -> Tensor:
            index = math.cast(index, dtypes.int64)
            return starts + math.minimum(math.maximum(index + lengths * math.cast(index < 0, dtypes.int64), 0), lengths)

        begin = starts if part.start is None else place(part.start)
        end = rows.row_limits() if part.stop is None else place(part.stop)
        [splits, indices] = raw_ops.RaggedRange(begin, math.maximum(begin, end), np.int64(1))
        values = rows.values._rows(indices) if rows.ragged_rank > 1 else array.gather(rows.values, indices)
        return RaggedTensor(values, splits)

    def __iter__(self) -> Any:
        raise TypeError("A RaggedTensor cannot be iterated over. Run it, and use to_list()")

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor cannot be used as a Python bool")

    def __repr__(self) -> str:
        return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    def _as_fetch(self) -> tuple[list[Any], Callable[[Any], RaggedTensorValue]]:
        return [self.values, self.row_splits], lambda parts: RaggedTensorValue(*parts)


def rows_of_values(splits: Tensor, name: str | None = None) -> Tensor:
    places = array.range(splits[-1])
    return identity(raw_ops.UpperBound(splits[None, 1:], places[None], splits.dtype)[0], name)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` of the innermost values of the ragged arguments, which must have the same rows, in those rows."""
    ragged = [each for each in (*args, *kwargs.values()) if isinstance(each, RaggedTensor)]
    if not ragged:
        return op(*args, **kwargs)
    first = ragged[0]
    if any(other.ragged_rank != first.ragged_rank for other in ragged):
        raise ValueError("The RaggedTensors must have the same ragged_rank")
    checks = [
        Assert(raw_ops.All(math.equal(a, b), 0), ["The RaggedTensors must have the same rows", a, b])
        for other in ragged[1:]
        for a, b in zip(first._wide_splits(), other._wide_splits(), strict=True)
    ]

    def flat(value: Any) -> Any:
        return with_dependencies(checks, value.flat_values) if isinstance(value, RaggedTensor) else value

    return first.with_flat_values(op(*map(flat, args), **{name: flat(value) for name, value in kwargs.items()}))


def _elementwise(operator: str) -> Callable[..., RaggedTensor]:
    def method(self: RaggedTensor, *others: Any) -> RaggedTensor:
        inner = self.flat_values.shape.rank or 1
        for other in (each for each in others if not isinstance(each, RaggedTensor)):
            if (rank := convert_to_tensor(other).shape.rank) is None or rank >= inner:
                raise ValueError("A dense operand of a RaggedTensor must be a scalar, or fit its dense inner axes")
        return map_flat_values(getattr(Tensor, operator), self, *others)

    return method


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor":
    for _operator in f"__{_name}__", f"__r{_name}__":
        setattr(RaggedTensor, _operator, _elementwise(_operator))
for _operator in "__abs__", "__neg__", "__invert__", "__lt__", "__le__", "__gt__", "__ge__":
    setattr(RaggedTensor, _operator, _elementwise(_operator))
