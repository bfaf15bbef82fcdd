"""Frames, windows, short-time spectra and the mel scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.fourier import dct, extent, irfft, resized, rfft
from tensormill.ops.linalg import matrix_transpose
from tensormill.ops.reductions import reduce_sum

Window = Callable[..., Tensor]


def _integer(value: Any) -> Any:
    """A Python integer if the graph alone decides it."""
    scalar = convert_to_tensor(value, dtypes.int32)
    scalar.shape.assert_has_rank(0)
    known = constant_value(scalar)
    return scalar if known is None else int(known)


def _step(frame_step: Any) -> Any:
    step = _integer(frame_step)
    if isinstance(step, int) and step < 1:
        raise ValueError(f"frame_step must be positive, got {step}")
    return step


def _frame_positions(count: Any, length: Any, step: Any) -> Tensor:
    return array.range(count)[:, None] * step + array.range(length)


@export("signal.frame")
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replaces an axis with two: the frames, and the samples of each."""
    with name_scope(name, "frame", [signal]):
        x, length, step = convert_to_tensor(signal), _integer(frame_length), _step(frame_step)
        samples = extent(x, axis)
        if pad_end:
            count = -(-samples // step)
            paddings = array.one_hot(axis % array.rank(x), array.rank(x), dtype=dtypes.int32)[:, None] * [0, length]
            x = array.pad(x, paddings, constant_values=pad_value)
        else:
            count = math.maximum(1 + (samples - length) // step, 0)
        return array.gather(x, _frame_positions(count, length, step), axis=axis)


@export("signal.overlap_and_add")
def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Replaces the last two axes, of frames and their samples, with their sum in place."""
    with name_scope(name, "overlap_and_add", [signal]):
        frames, step = convert_to_tensor(signal), _step(frame_step)
        count, length = extent(frames, -2), extent(frames, -1)
        positions = matrix_transpose(_frame_positions(count, length, step))
        total = _integer(math.maximum((count - 1) * step + length, 0))
        return array.transpose(array.unsorted_segment_sum(array.transpose(frames), positions, total))


def _raised_cosine(name: str, window_length: Any, periodic: Any, dtype: Any, mean: float) -> Tensor:
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"dtype must be a floating point type. Found {dtype}")
    with name_scope(name, values=[window_length]):
        length = convert_to_tensor(_integer(window_length))
        # TensorFlow makes a window of odd length symmetric, whatever `periodic` says.
        period = length - 1 + math.cast(periodic, dtypes.int32) * (1 - length % 2)
        angles = 2 * np.pi * math.cast(array.range(length), dtype) / math.cast(period, dtype)
        return math.where_v2(length > 1, mean - (1 - mean) * math.cos(angles), 1)


@export("signal.hann_window")
def hann_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    return _raised_cosine(name or "hann_window", window_length, periodic, dtype, 0.5)


@export("signal.hamming_window")
def hamming_window(
    window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    return _raised_cosine(name or "hamming_window", window_length, periodic, dtype, 0.54)


def _transform_length(fft_length: Any, frame_length: Any) -> list[Any]:
    """By default, the first power of two that holds a frame."""
    if fft_length is None:
        powers = 2 ** np.arange(30, dtype=np.int32)
        fft_length = 1 + reduce_sum(powers * math.cast(math.less(powers, frame_length), dtypes.int32))
    return [_integer(fft_length)]


@export("signal.stft")
def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stft", [signals]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        if window_fn is not None:
            frames = frames * window_fn(frame_length, dtype=frames.dtype)
        return rfft(frames, _transform_length(fft_length, frame_length))


@export("signal.inverse_stft")
def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "inverse_stft", [stfts]):
        frames = resized(irfft(stfts, _transform_length(fft_length, frame_length)), _integer(frame_length))
        if window_fn is not None:
            frames = frames * window_fn(frame_length, dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


@export("signal.inverse_stft_window_fn")
def inverse_stft_window_fn(frame_step: Any, forward_window_fn: Window = hann_window, name: str | None = None) -> Window:
    """The window with which `inverse_stft` undoes `stft`."""

    def window(frame_length: Any, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn"):
            forward = forward_window_fn(frame_length, dtype=dtype)
            phases = array.range(frame_length) % frame_step
            return forward / array.gather(array.unsorted_segment_sum(forward * forward, phases, frame_step), phases)

    return window


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * math.log1p(hertz / 700)


@export("signal.linear_to_mel_weight_matrix")
def linear_to_mel_weight_matrix(
    num_mel_bins: int = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A triangular filter in each column, at even steps of the mel scale."""
    if num_mel_bins <= 0 or not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"Need a positive num_mel_bins and a floating dtype, got {num_mel_bins} and {dtype}")
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= (np.inf if isinstance(sample_rate, Tensor) else sample_rate / 2):
        raise ValueError("Need 0 <= lower_edge_hertz < upper_edge_hertz <= sample_rate / 2")
    with name_scope(name, "linear_to_mel_weight_matrix") as scope:
        low, high = (_mel(convert_to_tensor(edge, dtypes.float64)) for edge in (lower_edge_hertz, upper_edge_hertz))
        hertz = array.linspace(0.0, math.cast(sample_rate, dtypes.float64) / 2, num_spectrogram_bins)
        places = (_mel(hertz) - low) / (high - low) * (num_mel_bins + 1)
        weights = 1 - math.abs(places[:, None] - np.arange(1.0, num_mel_bins + 1))
        return math.cast(math.maximum(weights, 0), dtype, scope)


@export("signal.mfccs_from_log_mel_spectrograms")
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert_to_tensor(log_mel_spectrograms, dtypes.float32)
        return dct(x) * math.rsqrt(2 * math.cast(extent(x, -1), x.dtype))
