"""A Python generator as the source of a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.data.structure import Function, Spec, flat_attrs, flatten_like
from tensormill.framework import dtypes, nest
from tensormill.framework.arrays import cast_array
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.py_func import py_func


class _Passes:
    """The generators of the passes in progress, by number."""

    def __init__(self, generator: Callable[..., Iterable[Any]], structure: Any) -> None:
        self._generator = generator
        self._structure = structure
        self._specs: list[Spec] = nest.flatten(structure)
        self._numbers = itertools.count()
        self._running: dict[int, Iterator[Any]] = {}

    def start(self, *args: Any) -> int:
        number = next(self._numbers)
        self._running[number] = iter(self._generator(*args))
        return number

    def step(self, number: int) -> list[Any]:
        values = flatten_like(self._structure, next(self._running[number]))
        arrays = [cast_array(value, spec.dtype) for value, spec in zip(values, self._specs, strict=True)]
        for array, spec in zip(arrays, self._specs, strict=True):
            if array.shape != spec.shape.extents and not spec.shape.is_compatible_with(array.shape):
                raise ValueError(
                    f"`generator` yielded an element of shape {array.shape} where {spec.shape} was expected."
                )
        return arrays

    def finish(self, number: int) -> int:
        del self._running[number]
        return number


def generator_variant(generator: Callable[..., Iterable[Any]], structure: Any, args: Sequence[Tensor]) -> Tensor:
    passes, attrs = _Passes(generator, structure), flat_attrs(structure)
    number = Spec(Tensor, dtypes.int64, TensorShape(None))
    start = Function(lambda: py_func(passes.start, args, dtypes.int64), (), "generator_start")
    step = Function(lambda n: py_func(passes.step, [n], attrs["output_types"]), number, "generator_step")
    finish = Function(lambda n: py_func(passes.finish, [n], dtypes.int64), number, "generator_finish")
    functions = {"init_func": start.handle, "next_func": step.handle, "finalize_func": finish.handle}
    return raw_ops.GeneratorDataset(start.captured, [], [], **functions, **attrs)
