"""Layers that make one tensor of a list, and a function for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, ClassVar

from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor
from tensormill.keras import backend
from tensormill.keras.layer import Layer
from tensormill.ops import array, math


class _Merge(Layer):
    """Subclasses give `_merge_function`. By default it gets inputs that broadcast, with their batch axes aligned."""

    supports_masking = True
    _takes_a_pair: ClassVar[bool] = False

    def call(self, inputs: Any) -> Tensor:
        if not isinstance(inputs, Sequence) or len(inputs) < 2 or (self._takes_a_pair and len(inputs) > 2):
            count = "exactly" if self._takes_a_pair else "at least"
            raise ValueError(f"Layer {self.name} should be called on a list of {count} 2 inputs.")
        return self._merge_function(self._prepared(list(inputs)))

    def _merge_function(self, inputs: list[Any]) -> Tensor:
        raise NotImplementedError

    def _mismatch(self, inputs: list[Any], need: str) -> ValueError:
        return ValueError(
            f"Layer {self.name} needs {need}, but got the shapes {', '.join(str(x.shape) for x in inputs)}"
        )

    def _prepared(self, inputs: list[Any]) -> list[Any]:
        if any(x.shape.rank is None for x in inputs):
            return inputs
        rank = max(x.shape.rank for x in inputs)
        aligned = [x[(slice(None), *[None] * (rank - x.shape.rank))] if 0 < x.shape.rank < rank else x for x in inputs]
        for sizes in zip(*(x.shape.as_list() for x in aligned if x.shape.rank), strict=True):
            if len(set(sizes) - {None, 1}) > 1:
                raise self._mismatch(inputs, "operands that can be broadcast together")
        return aligned

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        masks = [each for each in mask or () if each is not None]
        return reduce(math.logical_and, masks) if masks else None


class Add(_Merge):
    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return reduce(math.add, inputs)


class Subtract(_Merge):
    _takes_a_pair = True

    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return math.subtract(*inputs)


class Multiply(_Merge):
    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return reduce(math.multiply, inputs)


class Average(_Merge):
    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return reduce(math.add, inputs) / len(inputs)


class Maximum(_Merge):
    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return reduce(math.maximum, inputs)


class Minimum(_Merge):
    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return reduce(math.minimum, inputs)


class Concatenate(_Merge):
    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def _prepared(self, inputs: list[Any]) -> list[Any]:
        shapes = [x.shape.as_list() for x in inputs if x.shape.rank is not None]
        if any(len(shape) != len(shapes[0]) or not -len(shape) <= self.axis < len(shape) for shape in shapes):
            raise self._mismatch(inputs, f"inputs of one rank that have the axis {self.axis}")
        for axis, sizes in enumerate(zip(*shapes, strict=True)):
            if axis != self.axis % len(shapes[0]) and len(set(sizes) - {None}) > 1:
                raise self._mismatch(inputs, "inputs with matching shapes except for the concat axis")
        return inputs

    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return backend.concatenate(inputs, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """A step is kept if all its features are."""
        if all(each is None for each in mask or ()):
            return None

        def by_feature(x: Any, kept: Any) -> Tensor:
            if kept is None:
                return array.ones_like(x[..., :1], dtypes.bool)
            return kept[..., None] if kept.shape.rank < x.shape.rank else kept

        return backend.all(array.concat(list(map(by_feature, inputs, mask)), self.axis), -1)


class Dot(_Merge):
    """`backend.batch_dot`. With `normalize`, the results are cosines."""

    _takes_a_pair = True

    def __init__(self, axes: Any, normalize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(axes, int) and not (isinstance(axes, Sequence) and len(axes) == 2):
            raise ValueError(f"The `axes` of layer {self.name} must be one integer or two, not {axes}")
        self.axes, self.normalize = axes, normalize
        self._axes = (axes, axes) if isinstance(axes, int) else tuple(axes)

    def _prepared(self, inputs: list[Any]) -> list[Any]:
        pairs = list(zip(inputs, self._axes, strict=True))
        sizes = [x.shape[axis].value if 0 < abs(axis) < (x.shape.rank or 0) else -1 for x, axis in pairs]
        if -1 in sizes or len(set(sizes) - {None}) > 1:
            raise self._mismatch(inputs, f"equal extents along the axes {self._axes}")
        return [backend.l2_normalize(x, axis) if self.normalize else x for x, axis in pairs]

    def _merge_function(self, inputs: list[Any]) -> Tensor:
        return backend.batch_dot(inputs[0], inputs[1], self._axes)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return None


def _as_function(layer: type[_Merge]) -> Callable[..., Tensor]:
    def merge(inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        return layer(*args, **kwargs)(inputs)

    merge.__name__ = merge.__qualname__ = layer.__name__.lower()
    return merge


add, subtract, multiply, average = map(_as_function, (Add, Subtract, Multiply, Average))
maximum, minimum, concatenate, dot = map(_as_function, (Maximum, Minimum, Concatenate, Dot))
