"""The contrib spellings of variance scaling."""

from __future__ import annotations

import math
from typing import Any

from tensormill.framework.dtypes import DType, as_dtype, float32
from tensormill.framework.tensor import Tensor
from tensormill.ops.initializers import Initializer, VarianceScaling, fan
from tensormill.ops.random import truncated_normal


class _ContribScaling(VarianceScaling):
    """It makes up for truncation by a rounder factor, and looks only at the part of a partitioned variable."""

    def _make(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        if not dtype.is_floating:
            raise TypeError("Cannot create initializer for non-floating point type.")
        if self.distribution == "uniform":
            return super()._make(shape, dtype, shape)
        return truncated_normal(shape, 0.0, math.sqrt(1.3 * self.scale / fan(shape, self.mode)), dtype, self.seed)


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: int | None = None, dtype: Any = float32
) -> Initializer:
    if not as_dtype(dtype).is_floating:
        raise TypeError("Cannot create initializer for non-floating point type.")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"Unknown mode {mode} [FAN_IN, FAN_OUT, FAN_AVG]")
    return _ContribScaling(factor, mode.lower(), "uniform" if uniform else "truncated_normal", seed, dtype)


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = float32) -> Initializer:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer
