"""Python and NumPy values as arrays of a given dtype, for constants and feeds. Nothing wraps around silently."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.compat import as_bytes
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType


def _strings(value: Any) -> NDArray[Any]:
    objects = np.asarray(value, dtype=object)
    return np.array([as_bytes(item) for item in objects.flat], dtype=object).reshape(objects.shape)


def _exact_array(value: Any, dtype: DType | None) -> NDArray[Any]:
    array = np.asarray(value)
    is_rounded = dtype is dtypes.uint64 and array.dtype.kind == "f" and isinstance(value, (list, tuple))
    return np.asarray(value, dtype=object) if is_rounded else array  # NumPy makes floats of [1, 2**63].


def _require_in_range(array: NDArray[Any], dtype: DType) -> None:
    for extreme in array.min(), array.max():
        # Python's integers compare exactly, which floats near the ends of int64 do not.
        if extreme != extreme or abs(float(extreme)) == np.inf or not dtype.min <= int(extreme) <= dtype.max:
            raise ValueError(f"{extreme} does not fit in {dtype.name}")


def cast_array(value: Any, dtype: DType) -> NDArray[Any]:
    """`value` as `dtype`. Fractions are dropped for an integer type; a value outside its range is an error."""
    if dtype is dtypes.string:
        return _strings(value)
    if not dtype.is_numpy_compatible:
        raise TypeError(f"A {dtype.name} tensor cannot be made from a Python value")
    array = _exact_array(value, dtype)
    target = np.dtype(dtype.as_numpy_dtype)
    if array.dtype == target:
        return array
    if array.dtype.kind == "c" and not dtype.is_complex:
        raise TypeError(f"Complex values cannot be converted to {dtype.name}")
    if array.dtype.kind in "SU":
        array = array.astype(np.int64 if dtype.is_integer else np.float64)
    elif array.dtype.kind == "O" and any(item is None for item in array.flat):
        raise TypeError(f"None cannot be converted to {dtype.name}")
    if dtype.is_integer and array.size and not np.can_cast(array.dtype, target):
        _require_in_range(array, dtype)
    return array.astype(target)


def _python_numbers(value: Any, dtype: DType | None) -> NDArray[Any]:
    """An array whose dtype says what kind of values a Python scalar or nested sequence holds."""
    array = _exact_array(value, dtype)
    if array.dtype.kind != "O":
        return array
    items = list(array.flat)
    if any(item is None for item in items):
        raise ValueError("None values not supported.")
    if any(isinstance(item, (bytes, str)) for item in items):
        return array
    for item in items:
        if not hasattr(item, "__index__") and not isinstance(item, (float, np.floating)):
            raise TypeError(
                f"Failed to convert object of type {type(item).__name__} to a tensor: {reprlib.repr(value)}"
            )
    if not all(hasattr(item, "__index__") for item in items) or (dtype and not dtype.is_integer):
        return array.astype(np.float64)
    integers = np.array([item.__index__() for item in items], dtype=object).reshape(array.shape)
    return cast_array(integers, dtype or dtypes.int64)


def _default_dtype(array: NDArray[Any]) -> DType:
    if array.dtype == np.float64:
        return dtypes.float32
    if array.dtype == np.int64 and np.array_equal(array, array.astype(np.int32)):
        return dtypes.int32
    return dtypes.as_dtype(array.dtype)


def _can_hold(dtype: DType, kind: DType) -> bool:
    if kind is dtypes.string or dtype is dtypes.string or dtype.is_bool:
        return kind is dtype
    return dtype.is_complex or not (kind.is_complex or (kind.is_floating and dtype.is_integer))


def constant_array(value: Any, dtype: DType | None) -> NDArray[Any]:
    """The elements of a constant.

    NumPy values keep their dtype, or are cast. Python values default to float32 and int32, and must be of a kind that
    `dtype` holds: 1 may become a float, but 1.0 may not become an integer.
    """
    is_typed = hasattr(value, "__array__")
    array = np.asarray(value) if is_typed else _python_numbers(value, dtype)
    kind = dtypes.as_dtype(array.dtype)
    if dtype is None:
        dtype = kind if is_typed else _default_dtype(array)
    elif array.size and (not is_typed or array.dtype.kind in "SU") and not _can_hold(dtype, kind):
        raise TypeError(f"Expected {dtype.name}, got {reprlib.repr(value)} of type '{type(value).__name__}' instead.")
    # NumPy's own strings drop trailing zero bytes, so strings are taken from the original.
    return cast_array(value if dtype is dtypes.string else array, dtype)
