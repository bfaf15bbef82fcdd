"""Variables that are cut along one axis into several, and the partitioners that choose how many."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, register_tensor_conversion_function
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array
from tensormill.ops.variables import SaveSliceInfo, Variable

Partitioner = Callable[..., Sequence[int]]  # Takes `shape` and `dtype`, and gives the number of parts on each axis.


def cut(name: str, shape: list[int], partitions: Sequence[int]) -> list[SaveSliceInfo]:
    """The blocks of a variable. The first ones take what does not divide evenly."""
    if len(partitions) != len(shape) or any(count < 1 for count in partitions):
        raise ValueError(f"Partitioner returned {partitions}, not a positive count for each axis of {shape}")
    if sum(count > 1 for count in partitions) > 1:
        raise ValueError(f"Can only slice a variable along one dimension: shape: {shape}, partitioning: {partitions}")
    axis = _axis(partitions)
    if partitions[axis] > max(shape[axis], 1):
        raise ValueError(f"Cannot cut axis {axis} of {name}, with shape {shape}, into {partitions[axis]} parts")
    size, excess = divmod(shape[axis], partitions[axis])
    blocks = []
    for index in range(partitions[axis]):
        offset, extents = [0] * len(shape), list(shape)
        offset[axis], extents[axis] = index * size + min(index, excess), size + (index < excess)
        blocks.append(SaveSliceInfo(name, shape, offset, extents))
    return blocks


def _axis(partitions: Sequence[int]) -> int:
    return list(partitions).index(max(partitions))


class PartitionedVariable:
    """Iterates over its parts, and converts to their concatenation."""

    is_tensor_like = True

    def __init__(
        self, name: str, shape: Any, dtype: DType, variable_list: Sequence[Variable], partitions: Sequence[int]
    ) -> None:
        self.name, self.shape, self.dtype = name, TensorShape(shape), dtype
        self.graph = variable_list[0].graph
        self._parts = list(variable_list)
        self._partitions = list(partitions)

    def get_shape(self) -> TensorShape:
        return self.shape

    def as_tensor(self) -> Tensor:
        with name_scope(f"{self.name}/ConcatPartitions/", values=self._parts):
            whole = array.concat(self._parts, _axis(self._partitions))
        with self.graph.name_scope(None):
            return raw_ops.Identity(whole, name=self.name)

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        return [part.assign(block, use_locking, name, read_value) for part, block in self._paired(value)]

    def assign_add(
        self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return [part.assign_add(block, use_locking, name, read_value) for part, block in self._paired(value)]

    def assign_sub(
        self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return [part.assign_sub(block, use_locking, name, read_value) for part, block in self._paired(value)]

    def _paired(self, value: Any) -> Iterator[tuple[Variable, Any]]:
        """Each part, with its share of a whole value or of a list that has one value for each part."""
        if not isinstance(value, (list, PartitionedVariable)):
            axis = _axis(self._partitions)
            sizes = [part.shape.as_list()[axis] for part in self._parts]
            value = array.split(convert_to_tensor(value, self.dtype), sizes, axis)
        return zip(self._parts, value, strict=True)

    def _get_variable_list(self) -> list[Variable]:
        return self._parts

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


register_tensor_conversion_function(PartitionedVariable, lambda value, dtype, name, as_ref: value.as_tensor())


def _along(axis: int, count: Callable[[list[int], DType], int]) -> Partitioner:
    def partitioner(shape: Any, dtype: Any = dtypes.float32) -> list[int]:
        extents = TensorShape(shape).as_list()
        if axis >= len(extents):
            raise ValueError(f"Can not partition variable along axis {axis} when shape is only {extents}")
        partitions = [1] * len(extents)
        partitions[axis] = max(1, min(extents[axis], count(extents, dtypes.as_dtype(dtype).base_dtype)))
        return partitions

    return partitioner


def _bytes(extents: list[int], dtype: DType, bytes_per_string: int) -> int:
    return math.prod(extents) * (bytes_per_string if dtype is dtypes.string else dtype.size)


@export("fixed_size_partitioner")
def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return _along(axis, lambda extents, dtype: num_shards)


@export("variable_axis_size_partitioner")
def variable_axis_size_partitioner(
    max_shard_bytes: int, axis: int = 0, bytes_per_string_element: int = 16, max_shards: int | None = None
) -> Partitioner:
    """As few parts as keep each within `max_shard_bytes`."""
    if max_shard_bytes < 1 or (max_shards is not None and max_shards < 1):
        raise ValueError("max_shard_bytes and max_shards must be positive.")

    def count(extents: list[int], dtype: DType) -> int:
        row = _bytes(extents, dtype, bytes_per_string_element) // max(extents[axis], 1)
        needed = math.ceil(extents[axis] / max(1, max_shard_bytes // max(row, 1)))
        return min(needed, max_shards or needed)

    return _along(axis, count)


@export("min_max_variable_partitioner")
def min_max_variable_partitioner(
    max_partitions: int = 1, axis: int = 0, min_slice_size: int = 256 << 10, bytes_per_string_element: int = 16
) -> Partitioner:
    """One part for each `min_slice_size` bytes, up to `max_partitions`."""

    def count(extents: list[int], dtype: DType) -> int:
        return min(max_partitions, math.ceil(_bytes(extents, dtype, bytes_per_string_element) / min_slice_size))

    return _along(axis, count)
