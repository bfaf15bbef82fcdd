"""Between complex numbers and their parts. A real tensor counts as having no imaginary part."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math


@export("dtypes.complex", "complex")
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Complex", [real, imag]) as scope:
        real, imag = math.operands(real, imag)
        dtype = dtypes.complex128 if real.dtype.base_dtype is dtypes.float64 else dtypes.complex64
        return raw_ops.Complex(real, imag, dtype, name=scope)


@export("math.real", "real")
def real(input: Any, name: str | None = None) -> Tensor:
    z = convert_to_tensor(input, name="input")
    return raw_ops.Real(z, z.dtype.real_dtype, name=name) if z.dtype.is_complex else z


@export("math.imag", "imag")
def imag(input: Any, name: str | None = None) -> Tensor:
    z = convert_to_tensor(input, name="input")
    return raw_ops.Imag(z, z.dtype.real_dtype, name=name) if z.dtype.is_complex else array.zeros_like(z, name=name)


@export("math.angle", "angle")
def angle(input: Any, name: str | None = None) -> Tensor:
    z = convert_to_tensor(input, name="input")
    if z.dtype.is_complex:
        return raw_ops.Angle(z, z.dtype.real_dtype, name=name)
    with name_scope(name, "Angle", [z]):
        return math.cast(z < 0, z.dtype) * np.pi
