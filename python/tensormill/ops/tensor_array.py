"""An array of tensors that a loop can fill. It is a TensorList: each write gives a new array, and leaves the old."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape


@dataclass
class _Elements:
    """What is known of the elements. All versions of an array share it, so a write in a loop informs them all."""

    shape: TensorShape


def _encoded(shape: TensorShape) -> Any:
    return np.int32(-1) if shape.rank is None else np.array([-1 if n is None else n for n in shape.as_list()], np.int32)


@export("TensorArray")
class TensorArray:
    """Unlike TensorFlow 1's, an element may be written or read any number of times."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None:
            raise ValueError("A TensorArray has no handle: its flow holds the elements.")
        if (size is None) == (flow is None):
            raise ValueError("Provide either a size or a flow.")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        self._elements = _Elements(TensorShape(element_shape))
        self._known_size = None
        if flow is None:
            with name_scope(name, "TensorArray", [size]) as scope:
                size = convert_to_tensor(size, dtypes.int32, "size")
                flow = raw_ops.TensorListReserve(_encoded(self.element_shape), size, self.dtype, name=scope)
            self._known_size = None if self.dynamic_size else constant_value(size)
        self.flow: Tensor = flow

    @property
    def element_shape(self) -> TensorShape:
        return self._elements.shape

    def with_flow(self, flow: Tensor) -> TensorArray:
        """A version of this array whose elements are those of `flow`."""
        version = copy.copy(self)
        version.flow = flow
        return version

    def identity(self) -> TensorArray:
        return self.with_flow(raw_ops.Identity(self.flow))

    def size(self, name: str | None = None) -> Tensor:
        return raw_ops.TensorListLength(self.flow, name=name)

    def close(self, name: str | None = None) -> Operation:
        return raw_ops.NoOp(name=name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        return raw_ops.TensorListGetItem(self.flow, index, _encoded(self.element_shape), self.dtype, name=name)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        return raw_ops.TensorListGather(self.flow, indices, _encoded(self.element_shape), self.dtype, name=name)

    def stack(self, name: str | None = None) -> Tensor:
        count = -1 if self._known_size is None else int(self._known_size)
        return raw_ops.TensorListStack(self.flow, _encoded(self.element_shape), self.dtype, count, name=name)

    def concat(self, name: str | None = None) -> Tensor:
        shape, lengths = _encoded(self.element_shape), np.zeros(0, np.int64)
        whole = raw_ops.TensorListConcatV2(self.flow, shape, lengths, self.dtype, name=name).tensor
        if self._known_size is not None and self.element_shape.rank:
            whole.set_shape([self.element_shape[0] * int(self._known_size), *self.element_shape[1:]])
        return whole

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayWrite", [self.flow]):
            index = convert_to_tensor(index, dtypes.int32, "index")
            value = convert_to_tensor(value, self.dtype, "value")
            self._learn(value.shape)
            return self.with_flow(raw_ops.TensorListSetItem(self._with_room_for(index), index, value))

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayScatter", [self.flow]):
            indices = convert_to_tensor(indices, dtypes.int32, "indices")
            value = convert_to_tensor(value, self.dtype, "value")
            self._learn(value.shape.with_rank_at_least(1)[1:])
            flow = self._with_room_for(indices)
            # The op would make the list longer, so this checks the indices.
            indices = raw_ops.GatherV2(raw_ops.Range(0, raw_ops.TensorListLength(flow), 1), indices, 0)
            return self.with_flow(raw_ops.TensorListScatterIntoExistingList(flow, value, indices))

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayUnstack", [self.flow]):
            value = convert_to_tensor(value, self.dtype, "value")
            return self.scatter(raw_ops.Range(0, raw_ops.Shape(value)[0], 1), value)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArraySplit", [self.flow]):
            value = convert_to_tensor(value, self.dtype, "value")
            self._learn(TensorShape([None]).concatenate(value.shape.with_rank_at_least(1)[1:]))
            lengths = raw_ops.Cast(lengths, DstT=dtypes.int64)
            return self.with_flow(raw_ops.TensorListSplit(value, _encoded(self.element_shape), lengths))

    def _learn(self, shape: TensorShape) -> None:
        if not self.element_shape.is_compatible_with(shape):
            raise ValueError(f"Inconsistent shapes: saw {shape} but expected {self.element_shape}")
        if self._infer_shape:
            self._elements.shape = self.element_shape.merge_with(shape)

    def _with_room_for(self, indices: Tensor) -> Tensor:
        if not self.dynamic_size:
            return self.flow
        last = raw_ops.Max(raw_ops.Reshape(indices, [-1]), 0)
        return raw_ops.TensorListResize(self.flow, raw_ops.Maximum(self.size(), last + 1))
