"""Attribute values, between what programs write and the plain values that the engine takes and gives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill.compat import as_bytes
from tensormill.framework.dtypes import as_dtype
from tensormill.framework.tensor_shape import TensorShape


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)


def _real(value: Any) -> float:
    if isinstance(value, (str, bytes)):
        raise TypeError
    return float(value)


def _boolean(value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError
    return bool(value)


_TO_ENGINE: dict[str, Callable[[Any], Any]] = {
    "int": _integer,
    "float": _real,
    "bool": _boolean,
    "string": as_bytes,
    "type": lambda value: as_dtype(value).base_dtype.as_datatype_enum,
    "shape": lambda value: TensorShape(value).extents,
    "tensor": np.asarray,
}
_FROM_ENGINE: dict[str, Callable[[Any], Any]] = {"type": as_dtype, "shape": TensorShape}


def _convert(converters: dict[str, Callable[[Any], Any]], kind: str, value: Any) -> Any:
    if not kind.startswith("list("):
        return converters[kind](value) if kind in converters else value
    if isinstance(value, (str, bytes)):
        raise TypeError
    return [_convert(converters, kind[len("list(") : -1], item) for item in value]


def to_engine(name: str, kind: str, value: Any) -> Any:
    """`kind` is spelt as TensorFlow does: "list(int)"."""
    try:
        return _convert(_TO_ENGINE, kind, value)
    except TypeError:
        raise TypeError(f"Expected {kind} for argument {name!r}, not {value!r}.") from None


def from_engine(kind: str, value: Any) -> Any:
    return _convert(_FROM_ENGINE, kind, value)
