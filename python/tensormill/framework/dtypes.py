"""Element types. There is one `DType` object for each."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from tensormill.framework.exports import export

_REF_OFFSET = 100  # Between a type's number in tensorflow.DataType and that of a reference to it.

_by_number: dict[int, DType] = {}
_by_name: dict[str, DType] = {}


@export("DType", "dtypes.DType")
class DType:
    """The type of a tensor's elements. A variable that can be assigned has a `_ref` type, such as `float32_ref`."""

    name: str
    as_datatype_enum: int
    base_dtype: DType

    def __new__(cls, type_enum: int) -> DType:
        return as_dtype(type_enum)

    @property
    def _is_ref_dtype(self) -> builtins.bool:
        return self.base_dtype is not self

    @property
    def _as_ref(self) -> DType:
        return _by_number[self.base_dtype.as_datatype_enum + _REF_OFFSET]

    @property
    def real_dtype(self) -> DType:
        return {complex64: float32, complex128: float64}.get(self.base_dtype, self)

    @property
    def is_numpy_compatible(self) -> builtins.bool:
        return self.base_dtype not in (resource, variant)

    @property
    def as_numpy_dtype(self) -> Any:
        if self.base_dtype is bfloat16:
            import ml_dtypes

            return ml_dtypes.bfloat16
        if self.base_dtype is string or not self.is_numpy_compatible:
            return object
        return np.dtype(self.base_dtype.name).type

    @property
    def is_bool(self) -> builtins.bool:
        return self.base_dtype is bool

    @property
    def is_integer(self) -> builtins.bool:
        return "int" in self.name

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.name.startswith("uint")

    @property
    def is_floating(self) -> builtins.bool:
        return "float" in self.name

    @property
    def is_complex(self) -> builtins.bool:
        return self.name.startswith("complex")

    @property
    def is_quantized(self) -> builtins.bool:
        return False

    @property
    def size(self) -> int:
        return int(np.dtype(self.as_numpy_dtype).itemsize)

    @property
    def min(self) -> Any:
        return self._range().min

    @property
    def max(self) -> Any:
        return self._range().max

    @property
    def limits(self) -> tuple[int, int]:
        """The range of an image's intensities."""
        return 0, self.max if self.is_integer else 1

    def _range(self) -> Any:
        if self.is_integer:
            return np.iinfo(self.as_numpy_dtype)
        if self.base_dtype is bfloat16:
            import ml_dtypes

            return ml_dtypes.finfo(self.as_numpy_dtype)
        if self.is_floating:
            return np.finfo(self.as_numpy_dtype)
        raise TypeError(f"{self.name} has no least or greatest value")

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether a tensor of type `other` may stand where this type is wanted."""
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is other or (other is not None and self is as_dtype(other))
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"


def _define(number: int, name: str, *aliases: str) -> DType:
    base, ref = object.__new__(DType), object.__new__(DType)
    for dtype, offset, suffix in (base, 0, ""), (ref, _REF_OFFSET, "_ref"):
        dtype.name, dtype.as_datatype_enum, dtype.base_dtype = name + suffix, number + offset, base
        _by_number[number + offset] = dtype
        _by_name.update((spelling + suffix, dtype) for spelling in (name, *aliases))
    for spelling in name, *aliases:
        export(spelling, f"dtypes.{spelling}")(base)
    return base


float32 = _define(1, "float32")
float64 = double = _define(2, "float64", "double")
int32 = _define(3, "int32")
uint8 = _define(4, "uint8")
int16 = _define(5, "int16")
int8 = _define(6, "int8")
string = _define(7, "string")
complex64 = _define(8, "complex64")
int64 = _define(9, "int64")
bool = _define(10, "bool")
bfloat16 = _define(14, "bfloat16")
uint16 = _define(17, "uint16")
complex128 = _define(18, "complex128")
float16 = half = _define(19, "float16", "half")
resource = _define(20, "resource")
variant = _define(21, "variant")
uint32 = _define(22, "uint32")
uint64 = _define(23, "uint64")

_by_name["float"] = float32


@export("as_dtype", "dtypes.as_dtype")
def as_dtype(type_value: Any) -> DType:
    """The DType for a name, a number of tensorflow.DataType, or a NumPy or Python type."""
    if type(type_value) is DType:
        return type_value
    found = None
    if isinstance(type_value, int):
        found = _by_number.get(type_value)
    elif isinstance(type_value, str):
        found = _by_name.get(type_value)
    elif type_value is float:
        found = float32
    elif isinstance(type_value, (type, np.dtype)):
        numpy_type = np.dtype(type_value)
        is_text = numpy_type.kind in "SU" or type_value in (object, np.object_)
        found = string if is_text else _by_name.get(numpy_type.name)
    if found is None:
        raise TypeError(f"Cannot convert value {type_value!r} to a Tensormill DType.")
    return found
