"""What is known of a tensor's shape before a step runs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tensormill import protos
from tensormill.framework.exports import export


def _arithmetic(function: Callable[[int, int], int], reflected: bool = False) -> Callable[[Dimension, Any], Dimension]:
    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, Dimension(other).value
        except (TypeError, ValueError):
            return NotImplemented
        if a is None or b is None:
            return Dimension(None)
        return Dimension(function(b, a) if reflected else function(a, b))

    return method


def _comparison(function: Callable[[int, int], bool]) -> Callable[[Dimension, Any], Any]:
    def method(self: Dimension, other: Any) -> Any:
        try:
            a, b = self.value, Dimension(other).value
        except (TypeError, ValueError):
            return NotImplemented
        return None if a is None or b is None else function(a, b)

    return method


def _extent(value: Any) -> int | None:
    if isinstance(value, Dimension):
        return value.value
    if value is None:
        return None
    extent = int(value)
    if extent != value and not isinstance(value, (str, bytes)):
        raise ValueError(f"Ambiguous dimension: {value}")
    if extent < 0:
        raise ValueError(f"Dimension {extent} must be >= 0")
    return extent


@export("Dimension")
class Dimension:
    """One extent, which may be unknown. Arithmetic on an unknown one is unknown, and comparing it gives None."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = _extent(value)

    def is_compatible_with(self, other: Any) -> bool:
        return (self == Dimension(other)) is not False

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {Dimension(other)} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("An unknown dimension has no integer value")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)


@export("dimension_value", "compat.dimension_value")
def dimension_value(dimension: Dimension | int | None) -> int | None:
    return dimension.value if isinstance(dimension, Dimension) else dimension


@export("dimension_at_index", "compat.dimension_at_index")
def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    return Dimension(shape[index])


@export("TensorShape")
class TensorShape:
    """A sequence of Dimensions. `TensorShape(None)` has an unknown rank."""

    __slots__ = ("extents",)

    extents: tuple[int | None, ...] | None

    def __init__(self, dims: Any) -> None:
        if dims is None:
            self.extents = None
        elif isinstance(dims, TensorShape):
            self.extents = dims.extents
        elif hasattr(dims, "unknown_rank"):  # A TensorShapeProto.
            self.extents = None if dims.unknown_rank else tuple(None if d.size < 0 else d.size for d in dims.dim)
        else:
            is_sequence = hasattr(dims, "__iter__") and getattr(dims, "ndim", 1) > 0
            self.extents = tuple(map(_extent, dims if is_sequence else [dims]))

    @property
    def rank(self) -> int | None:
        return None if self.extents is None else len(self.extents)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        return None if self.extents is None else list(self)

    def as_list(self) -> list[Any]:
        if self.extents is None:
            raise ValueError("as_list() is not defined on an unknown TensorShape.")
        return list(self.extents)

    def as_proto(self) -> Any:
        if self.extents is None:
            return protos.TensorShapeProto(unknown_rank=True)
        return protos.TensorShapeProto(dim=[{"size": -1 if extent is None else extent} for extent in self.extents])

    def is_fully_defined(self) -> bool:
        return self.extents is not None and None not in self.extents

    def num_elements(self) -> int | None:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        ours, theirs = self.extents, TensorShape(other).extents
        if ours is None or theirs is None:
            return True
        return len(ours) == len(theirs) and all(a == b or None in (a, b) for a, b in zip(ours, theirs, strict=True))

    def merge_with(self, other: Any) -> TensorShape:
        """All that either shape knows."""
        other = TensorShape(other)
        self.assert_is_compatible_with(other)
        if self.extents is None or other.extents is None:
            return other if self.extents is None else self
        return TensorShape([a.merge_with(b) for a, b in zip(self, other, strict=True)])

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Only what both shapes know."""
        ours, theirs = self.extents, TensorShape(other).extents
        if ours is None or theirs is None or len(ours) != len(theirs):
            return TensorShape(None)
        return TensorShape([a if a == b else None for a, b in zip(ours, theirs, strict=True)])

    def concatenate(self, other: Any) -> TensorShape:
        theirs = TensorShape(other).extents
        return TensorShape(None if self.extents is None or theirs is None else self.extents + theirs)

    def with_rank(self, rank: int) -> TensorShape:
        self.assert_has_rank(rank)
        return unknown_shape(rank) if self.extents is None else self

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.extents is not None and len(self) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.extents is not None and len(self) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        other = TensorShape(other)
        if None not in (self.rank, other.rank) and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {TensorShape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return Dimension(None if self.extents is None else self.extents[key])
        if self.extents is not None:
            return TensorShape(self.extents[key])
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step")
        start = key.start or 0
        return unknown_shape(None if key.stop is None or min(start, key.stop) < 0 else key.stop - start)

    def __iter__(self) -> Iterator[Dimension]:
        if self.extents is None:
            raise ValueError("Cannot iterate over a shape with unknown rank.")
        return map(Dimension, self.extents)

    def __len__(self) -> int:
        if self.extents is None:
            raise ValueError("Cannot take the length of shape with unknown rank.")
        return len(self.extents)

    def __bool__(self) -> bool:
        return self.extents is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self.extents == TensorShape(other).extents
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.extents)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.extents,)

    def __repr__(self) -> str:
        return f"TensorShape({self.dims})"

    def __str__(self) -> str:
        if self.extents is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' if len(self) == 1 else ''})"


def unknown_shape(rank: int | None = None) -> TensorShape:
    return TensorShape(None if rank is None else [None] * rank)


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])
