"""How values become tensors, and how constant tensors become values again."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import _core
from tensormill.framework import dtypes
from tensormill.framework.arrays import constant_array
from tensormill.framework.dtypes import DType
from tensormill.framework.elements import Operation, Tensor
from tensormill.framework.exports import export
from tensormill.framework.graph import get_default_graph, name_scope
from tensormill.framework.tensor_shape import TensorShape

__all__ = ["Tensor", "constant", "constant_value", "constant_value_as_shape", "convert_to_tensor", "is_tensor"]

_converters: dict[type, Callable[..., Any]] = {}


@export("register_tensor_conversion_function")
def register_tensor_conversion_function(base_type: type, conversion_func: Callable[..., Any]) -> None:
    """Has `conversion_func(value, dtype=, name=, as_ref=)` make tensors of `base_type` and its subclasses."""
    _converters[base_type] = conversion_func


@export("is_tensor")
def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor or stands for one, as a variable does."""
    return isinstance(x, Tensor) or getattr(x, "is_tensor_like", False)


def first_tensor(value: Any) -> Any:
    """The first tensor or variable in nested lists and tuples, or None."""
    if not isinstance(value, (list, tuple)):
        return value if is_tensor(value) else None
    if set(map(type, value)) <= {int, float, bool, str, bytes}:
        return None
    return next((found for found in map(first_tensor, value) if found is not None), None)


def _reshaped(array: NDArray[Any], shape: TensorShape) -> NDArray[Any]:
    """Too few elements are made up by repeating the last."""
    shape.assert_is_fully_defined()
    count = math.prod(shape.as_list())
    if array.size == 1:
        return np.broadcast_to(array.reshape(()), shape.as_list())
    if array.size > count:
        raise ValueError(f"Too many elements provided. Needed at most {count}, but received {array.size}")
    if array.size == count:
        return array.reshape(shape.as_list())
    filled = np.empty(count, array.dtype)
    filled[: array.size] = array.ravel()
    filled[array.size :] = array.flat[-1] if array.size else b"" if array.dtype == object else 0
    return filled.reshape(shape.as_list())


@export("constant")
def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    if isinstance(value, TensorShape):
        if not value.is_fully_defined():
            raise ValueError(f"Cannot convert a partially known TensorShape to a Tensor: {value}")
        value = value.as_list() or np.zeros(0, np.int32)
    array = constant_array(value, None if dtype is None else dtypes.as_dtype(dtype).base_dtype)
    if shape is not None:
        if verify_shape and TensorShape(shape) != array.shape:
            raise TypeError(f"Expected Tensor's shape: {TensorShape(shape)}, got {array.shape}.")
        array = _reshaped(array, TensorShape(shape))
    attrs = {"value": array, "dtype": dtypes.as_dtype(array.dtype).as_datatype_enum}
    return get_default_graph().add_operation("Const", [], attrs, name).outputs[0]


def _pack(value: Any, dtype: DType, casts: bool, name: str) -> Tensor:
    """Nested lists as one tensor. Tensors of another dtype among them are an error, unless it `casts` them."""
    first = first_tensor(value)
    if first is None or (first is value and first.dtype.base_dtype is dtype):
        return convert_to_tensor(value, dtype, name)
    with name_scope(name, values=[first]) as scope:
        if first is not value:
            op, inputs, attrs = "Pack", [_pack(item, dtype, casts, str(i)) for i, item in enumerate(value)], {}
        elif casts:
            op, inputs, attrs = "Cast", [convert_to_tensor(value)], {"DstT": dtype.as_datatype_enum}
        else:
            raise TypeError(f"Cannot convert a list containing a tensor of dtype {value.dtype.name} to {dtype.name}")
        return get_default_graph().add_operation(op, inputs, attrs, scope).outputs[0]


def _convert(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
    for cls in type(value).__mro__:
        if cls in _converters:
            converted = _converters[cls](value, dtype=dtype, name=name, as_ref=as_ref)
            if converted is not NotImplemented:
                return converted
    if isinstance(value, Operation):
        raise TypeError(f"Can't convert Operation {value.name!r} to Tensor")
    if isinstance(value, (list, tuple)) and (first := first_tensor(value)) is not None:
        inferred = first.dtype.base_dtype
        return _pack(value, dtype or inferred, dtype not in (None, inferred), name or "packed")
    return constant(value, dtype, name=name)


@export("convert_to_tensor")
def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
    *,
    as_ref: bool = False,
) -> Tensor:
    """`value` as a tensor of `dtype`; or, with none, of `preferred_dtype` if it can be. Only lists are cast."""
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype).base_dtype
    preferred = dtype_hint if preferred_dtype is None else preferred_dtype
    if dtype is None and preferred is not None and first_tensor(value) is None:
        try:
            return convert_to_tensor(value, preferred, name, as_ref=as_ref)
        except (TypeError, ValueError):
            pass
    tensor = value if isinstance(value, Tensor) else _convert(value, dtype, name, as_ref)
    if dtype is not None and tensor.dtype.base_dtype is not dtype:
        raise ValueError(
            f"Tensor conversion requested dtype {dtype.name} for Tensor with dtype {tensor.dtype.name}: {tensor!r}"
        )
    return tensor


@export("get_static_value")
def constant_value(tensor: Any) -> Any:
    """The value of a tensor if the graph alone decides it, or else None. Other values are given back."""
    if isinstance(tensor, Tensor):
        return _core.static_value(tensor)
    return None if is_tensor(tensor) else tensor


def constant_value_as_shape(tensor: Tensor) -> TensorShape:
    """A vector of extents, as far as the graph alone decides them."""
    return TensorShape(_core.static_extents(tensor))
