"""`tf.compat`: text conversions, version numbers, and the switches by which TensorFlow 2 programs ask for 1.x."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensormill.framework.exports import export, namespace

v1 = namespace("")
namespace("compat")

# Programs choose between APIs by comparing this, so it is the version of the API.
export("__version__", "VERSION", "version.VERSION")("1.15.5")

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: bytes | bytearray | str, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if isinstance(bytes_or_text, (bytes, bytearray)):
        return bytes(bytes_or_text)
    raise TypeError(f"Expected binary or unicode string, got {bytes_or_text!r}")


def as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else as_bytes(bytes_or_text).decode(encoding)


as_str = as_text


def as_str_any(value: Any) -> str:
    return as_text(value) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path


_horizon = (2019, 10, 16)  # Libraries ask before they use an op of a given date, so it is a date of the API.


def forward_compatible(year: int, month: int, day: int) -> bool:
    return _horizon > (year, month, day)


@contextmanager
def forward_compatibility_horizon(year: int, month: int, day: int) -> Iterator[None]:
    global _horizon
    outer, _horizon = _horizon, (year, month, day)
    try:
        yield
    finally:
        _horizon = outer


@export("disable_v2_behavior", "disable_eager_execution", "disable_v2_tensorshape")
def keep_v1_behavior() -> None:
    """Does nothing: graphs, reference variables and `Dimension` are the only behaviour there is."""


@export("executing_eagerly")
def executing_eagerly() -> bool:
    return False
