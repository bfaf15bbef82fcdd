"""Initializers: objects that, called with a shape and a dtype, make a variable's first value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.dtypes import DType, as_dtype, float32
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor, constant
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, random

# The standard deviation of a unit normal that is cut off at two standard deviations.
_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2)))


@dataclass
class PartitionInfo:
    """Where the part that is being initialized lies in a partitioned variable."""

    full_shape: Sequence[int]
    var_offset: Sequence[int]


class Initializer:
    """A subclass keeps its constructor's arguments as attributes, which are its configuration."""

    dtype: DType

    def __call__(self, shape: Any, dtype: Any = None, partition_info: PartitionInfo | None = None) -> Tensor:
        whole = shape if partition_info is None else partition_info.full_shape
        return self._make(shape, self.dtype if dtype is None else as_dtype(dtype), whole)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        """`whole` is the shape of the variable that `shape` is a part of."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {key: value.name if isinstance(value, DType) else value for key, value in vars(self).items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        return cls(**config)


def _floating(dtype: Any) -> DType:
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"Expected floating point type, got {dtype}.")
    return as_dtype(dtype)


@export("zeros_initializer", "initializers.zeros")
class Zeros(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return array.zeros(shape, dtype)


@export("ones_initializer", "initializers.ones")
class Ones(Initializer):
    def __init__(self, dtype: Any = float32) -> None:
        self.dtype = as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return array.ones(shape, dtype)


@export("constant_initializer", "initializers.constant")
class Constant(Initializer):
    def __init__(self, value: Any = 0, dtype: Any = float32, verify_shape: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, (list, tuple, np.ndarray))):
            raise TypeError(f"Invalid type for initial value: {type(value)} (expected a number, a list or an array).")
        self.value, self.dtype, self.verify_shape = value, as_dtype(dtype), verify_shape

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self.verify_shape)

    def get_config(self) -> dict[str, Any]:
        return {"value": self.value, "dtype": self.dtype.name}


@export("random_uniform_initializer", "initializers.random_uniform")
class RandomUniform(Initializer):
    def __init__(self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = float32) -> None:
        self.minval, self.maxval, self.seed, self.dtype = minval, maxval, seed, as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return random.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class _Normal(Initializer):
    def __init__(self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.mean, self.stddev, self.seed, self.dtype = mean, stddev, seed, _floating(dtype)


@export("random_normal_initializer", "initializers.random_normal")
class RandomNormal(_Normal):
    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return random.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


@export("truncated_normal_initializer", "initializers.truncated_normal")
class TruncatedNormal(_Normal):
    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


def fan(shape: Any, mode: str) -> float:
    """How many inputs ("fan_in") or outputs ("fan_out") a unit with weights of this shape has, or their mean."""
    extents = TensorShape(shape).as_list() or [1]
    *window, inputs, outputs = extents * 2 if len(extents) == 1 else extents
    units = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[mode]
    return max(1.0, units * math.prod(window))


@export("uniform_unit_scaling_initializer", "initializers.uniform_unit_scaling")
class UniformUnitScaling(Initializer):
    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.factor, self.seed, self.dtype = factor, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        limit = self.factor * math.sqrt(3 / max(1, math.prod(TensorShape(whole).as_list()[:-1])))
        return random.random_uniform(shape, -limit, limit, dtype, self.seed)


@export("variance_scaling_initializer", "initializers.variance_scaling")
class VarianceScaling(Initializer):
    """Random values whose variance is `scale` over the fan."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = float32,
    ) -> None:
        if scale <= 0:
            raise ValueError("`scale` must be positive float.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Invalid `mode` argument: {mode!r}")
        if distribution.lower() not in ("normal", "uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"Invalid `distribution` argument: {distribution!r}")
        self.scale, self.mode, self.distribution = scale, mode, distribution.lower()
        self.seed, self.dtype = seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        variance = self.scale / fan(whole, self.mode)
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return random.random_uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.random_normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        return random.truncated_normal(shape, 0.0, math.sqrt(variance) / _TRUNCATED_STDDEV, dtype, self.seed)


class _Glorot(VarianceScaling):
    def __init__(self, seed: int | None = None, dtype: Any = float32) -> None:
        super().__init__(1.0, "fan_avg", self.distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "dtype": self.dtype.name}


@export("glorot_uniform_initializer", "initializers.glorot_uniform")
class GlorotUniform(_Glorot):
    distribution = "uniform"


@export("glorot_normal_initializer", "initializers.glorot_normal")
class GlorotNormal(_Glorot):
    distribution = "truncated_normal"


@export("initializers.he_normal")
def he_normal(seed: int | None = None) -> Initializer:
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


@export("initializers.he_uniform")
def he_uniform(seed: int | None = None) -> Initializer:
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


@export("initializers.lecun_normal")
def lecun_normal(seed: int | None = None) -> Initializer:
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


@export("initializers.lecun_uniform")
def lecun_uniform(seed: int | None = None) -> Initializer:
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


@export("orthogonal_initializer", "initializers.orthogonal")
class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns. All axes but the last count as rows."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        extents = TensorShape(shape).as_list()
        if len(extents) < 2:
            raise ValueError("The tensor to initialize must be at least two-dimensional")
        rows, columns = math.prod(extents[:-1]), extents[-1]
        q, r = raw_ops.Qr(random.random_normal([max(rows, columns), min(rows, columns)], dtype=dtype, seed=self.seed))
        q *= raw_ops.Sign(raw_ops.DiagPart(r))  # Makes the factorisation unique, and so Q uniformly distributed.
        return self.gain * array.reshape(array.transpose(q) if rows < columns else q, extents)


@export("initializers.identity")
class Identity(Initializer):
    def __init__(self, gain: float = 1.0, dtype: Any = float32) -> None:
        self.gain, self.dtype = gain, _floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: PartitionInfo | None = None) -> Tensor:
        extents = TensorShape(shape).as_list()
        if len(extents) != 2:
            raise ValueError("Identity matrix initializer can only be used for 2D matrices.")
        row, column = (0, 0) if partition_info is None else partition_info.var_offset
        ones = raw_ops.Range(row - column, row - column + extents[0], 1)
        return array.one_hot(ones, extents[1], dtype=self.dtype if dtype is None else dtype) * self.gain


def default_initializer(name: str, dtype: DType) -> Initializer:
    if dtype.is_floating:
        return GlorotUniform()
    if dtype.is_integer or dtype in (dtypes.bool, dtypes.string):
        return Zeros()
    raise ValueError(f"An initializer for variable {name} of {dtype.base_dtype!r} is required")
