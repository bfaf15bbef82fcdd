"""Fourier and cosine transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.complex_numbers import complex, real


def _publish(function: Any, op: str, *namespaces: str) -> Any:
    function.__name__ = function.__qualname__ = op.lower()
    return export(*(prefix + op.lower() for prefix in ("signal.", "spectral.", *namespaces)))(function)


def _complex_transform(op: str) -> Callable[..., Tensor]:
    def function(input: Any, name: str | None = None) -> Tensor:
        return getattr(raw_ops, op)(input, name=name)

    return _publish(function, op, "")


def _real_transform(op: str, rank: int) -> Callable[..., Tensor]:
    is_inverse = op.startswith("I")

    def function(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, op.lower(), [input_tensor]) as scope:
            x = convert_to_tensor(input_tensor, dtypes.complex64 if is_inverse else dtypes.float32)
            if fft_length is None:
                fft_length = [extent(x, axis) for axis in range(-rank, 0)]
                if is_inverse:
                    fft_length[-1] = math.maximum(2 * (fft_length[-1] - 1), 0)
            return getattr(raw_ops, op)(x, fft_length, name=scope)

    return _publish(function, op)


def extent(x: Tensor, axis: int) -> Any:
    """An integer if it is known, or else a scalar tensor."""
    known = None if x.shape.rank is None else x.shape.with_rank_at_least(max(-axis, axis + 1)).as_list()[axis]
    return array.shape(x)[axis] if known is None else known


fft, fft2d, fft3d = map(_complex_transform, ["FFT", "FFT2D", "FFT3D"])
ifft, ifft2d, ifft3d = map(_complex_transform, ["IFFT", "IFFT2D", "IFFT3D"])
rfft, rfft2d, rfft3d = map(_real_transform, ["RFFT", "RFFT2D", "RFFT3D"], [1, 2, 3])
irfft, irfft2d, irfft3d = map(_real_transform, ["IRFFT", "IRFFT2D", "IRFFT3D"], [1, 2, 3])


def resized(x: Tensor, length: Any, filler: Any = 0) -> Tensor:
    """Cropped or padded at the end of the last axis."""
    padding = array.concat([array.shape(x)[:-1], [math.maximum(length - extent(x, -1), 0)]], 0)
    result = array.concat([x, array.fill(padding, convert_to_tensor(filler, x.dtype))], -1)[..., :length]
    result.set_shape(x.shape[:-1].concatenate([length if isinstance(length, int) else None]))
    return result


@export("signal.dct", "spectral.dct")
def dct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """As SciPy's, of types 1 to 3, along the last axis."""
    if axis != -1:
        raise NotImplementedError("axis must be -1")
    if type not in (1, 2, 3) or norm not in (None, "ortho") or (type == 1 and norm) or (n is not None and n < 1):
        raise ValueError(f"There is no cosine transform with type={type}, n={n} and norm={norm}")
    with name_scope(name, "dct", [input]):
        x = convert_to_tensor(input, dtypes.float32)
        x = x if n is None else resized(x, n)
        count = extent(x, -1)
        if type == 1:
            return real(rfft(array.concat([x, x[..., -2:0:-1]], -1)))
        length, k = math.cast(count, x.dtype), math.cast(array.range(count), x.dtype)
        weights = math.rsqrt(math.where_v2(k > 0, 2 * length, (4 if type == 2 else 1) * length)) if norm else 1.0
        angles = np.pi / 2 * k / length
        turns = complex(2 * weights * math.cos(angles), 2 * weights * math.sin(angles))
        if type == 2:
            return real(rfft(x, [2 * count])[..., :count] * math.conj(turns))
        return irfft(math.cast(x, turns.dtype) * turns, [2 * count])[..., :count] * length


@export("signal.idct", "spectral.idct")
def idct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """It inverts `dct` only up to a factor, unless `norm` is "ortho"."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
