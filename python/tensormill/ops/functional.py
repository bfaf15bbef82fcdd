"""Maps, scans and folds over the first axis of nested tensors, each as one while loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.control_flow import while_loop
from tensormill.ops.tensor_array import TensorArray


def _with_dense_gradient(value: Any) -> Tensor:
    """Every row is read, so the sparse gradient of those reads would help nobody."""
    tensor = convert_to_tensor(value, name="elem")
    return raw_ops.Reshape(tensor, raw_ops.Shape(tensor))


class Rows:
    """The rows of nested tensors, in either order."""

    def __init__(self, elems: Any, reverse: bool = False) -> None:
        self.tensors = nest.map_structure(_with_dense_gradient, elems)
        self._reverse = reverse
        self._static_count = TensorShape([None])
        for tensor in nest.flatten(self.tensors):
            if tensor.shape.rank == 0:
                raise ValueError("elems must have at least one dimension, and cannot be a scalar")
            self._static_count = self._static_count.merge_with(tensor.shape[:1])
        self.count = raw_ops.Shape(nest.flatten(self.tensors)[0])[0]

    def index(self, step: Any) -> Any:
        return self.count - 1 - step if self._reverse else step

    def __getitem__(self, step: Any) -> Any:
        index = self.index(step)
        return nest.map_structure(lambda tensor: raw_ops.GatherV2(tensor, index, 0), self.tensors)

    def start(self, initializer: Any) -> tuple[int, Any]:
        """The first step of a fold, and the accumulator before it."""
        return (1, self[0]) if initializer is None else (0, nest.map_structure(convert_to_tensor, initializer))

    def new_arrays(self, dtypes: Any, infer_shape: bool) -> Any:
        return nest.map_structure(lambda dtype: TensorArray(dtype, self.count, infer_shape=infer_shape), dtypes)

    def write(self, arrays: Any, step: Any, values: Any) -> Any:
        index = self.index(step)
        return nest.map_structure(lambda array, value: array.write(index, value), arrays, values, check_types=False)

    def stack(self, arrays: Any) -> Any:
        stacked = nest.map_structure(TensorArray.stack, arrays)
        for tensor in nest.flatten(stacked):
            tensor.set_shape(self._static_count.concatenate(tensor.shape[1:]))
        return stacked

    def loop(self, first: int, state: Any, update: Callable[[Any, Any], Any], back_prop: bool) -> Any:
        """`state` after `update(step, state)` for each step from `first`."""
        return while_loop(
            lambda step, _: step < self.count,
            lambda step, state: (step + 1, update(step, state)),
            (first, state),
            back_prop=back_prop,
        )[1]


def _dtypes_of(tensors: Any) -> Any:
    return nest.map_structure(lambda tensor: tensor.dtype, tensors)


@export("map_fn")
def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """`fn` of each row, stacked. `dtype` gives the structure and types of its result, if not those of `elems`."""
    with name_scope(name, "map", nest.flatten(elems)):
        rows = Rows(elems)
        arrays = rows.new_arrays(_dtypes_of(rows.tensors) if dtype is None else dtype, infer_shape)
        return rows.stack(rows.loop(0, arrays, lambda step, done: rows.write(done, step, fn(rows[step])), back_prop))


@export("scan")
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """The accumulator after each row, stacked, where `fn(accumulator, row)` gives the next."""

    def update(step: Any, state: Any) -> Any:
        value = fn(state[0], rows[step])
        return value, rows.write(state[1], step, value)

    with name_scope(name, "scan", nest.flatten(elems)):
        rows = Rows(elems, reverse)
        first, accumulator = rows.start(initializer)
        arrays = rows.new_arrays(_dtypes_of(accumulator), infer_shape)
        if initializer is None:
            arrays = rows.write(arrays, 0, accumulator)
        return rows.stack(rows.loop(first, (accumulator, arrays), update, back_prop)[1])


def _fold(name: str, reverse: bool) -> Callable[..., Any]:
    default_name = name

    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last accumulator, where `fn(accumulator, row)` gives the next."""
        with name_scope(name, default_name, nest.flatten(elems)):
            rows = Rows(elems, reverse)
            first, accumulator = rows.start(initializer)
            return rows.loop(first, accumulator, lambda step, value: fn(value, rows[step]), back_prop)

    fold.__name__ = fold.__qualname__ = name
    return export(name)(fold)


foldl = _fold("foldl", reverse=False)
foldr = _fold("foldr", reverse=True)


@export("vectorized_map")
def vectorized_map(fn: Callable[[Any], Any], elems: Any) -> Any:
    """`map_fn` that finds the dtypes of the results for itself, by calling `fn` once more."""
    with name_scope(None, "vectorized_map", nest.flatten(elems)):
        sample = nest.map_structure(convert_to_tensor, fn(Rows(elems)[0]))
        return map_fn(fn, elems, _dtypes_of(sample))
