"""TensorSpec: the dtype and shape that a tensor must have."""

from __future__ import annotations

from typing import Any

from tensormill.framework.dtypes import as_dtype, float32
from tensormill.framework.exports import export
from tensormill.framework.tensor_shape import TensorShape


@export("TensorSpec")
class TensorSpec:
    def __init__(self, shape: Any, dtype: Any = float32, name: str | None = None) -> None:
        self.shape, self.dtype, self.name = TensorShape(shape), as_dtype(dtype), name

    @classmethod
    def from_spec(cls, spec: TensorSpec, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        return self.dtype.is_compatible_with(spec_or_tensor.dtype) and self.shape.is_compatible_with(
            spec_or_tensor.shape
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and (self.shape.extents, self.dtype) == (other.shape.extents, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape.extents, self.dtype))

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
