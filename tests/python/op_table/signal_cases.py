"""Fourier transforms, and the signal processing built on them."""

import numpy as np

from op_table.case import Case, call, normal, raw, uniform
from op_table.special_cases import each, on_parts, parts


def case(name, function, *inputs, order=1, **options):
    return Case(name, function, *inputs, order=order, rtol=1e-4, atol=1e-4, **options)


def windows(tf):
    functions = tf.signal.hann_window, tf.signal.hamming_window
    return [window(length, periodic) for window in functions for length in (1, 6, 7) for periodic in (True, False)]


def there_and_back(tf, x):
    spectra = tf.signal.stft(x, 12, 3, pad_end=True)
    return tf.abs(spectra), tf.signal.inverse_stft(spectra, 12, 3, window_fn=tf.signal.inverse_stft_window_fn(3))


def speech_features(tf, audio):
    powers = tf.raw_ops.AudioSpectrogram(input=audio, window_size=480, stride=160, magnitude_squared=True)
    return powers, tf.raw_ops.Mfcc(spectrogram=powers, sample_rate=16000, dct_coefficient_count=10)


CASES = [
    Case(
        "fft",
        on_parts(each("fft", "ifft", "fft2d", "ifft2d", "fft3d", "ifft3d")),
        *parts(2, 3, 1, 10),
        order=1,
        rtol=1e-6,
    ),
    Case("fft of a prime length", on_parts(each("fft", "ifft")), *parts(2, 101), order=0, rtol=1e-9),
    Case("fft of many lines", on_parts(each("fft", "ifft", "fft2d")), *parts(34, 77), order=0, rtol=1e-9),
    Case("fft of each radix", on_parts(each("fft", "ifft2d")), *parts(39, 40), order=0, rtol=1e-9),
    case(
        "rfft of many lines",
        lambda tf, x: tf.signal.irfft(tf.signal.rfft(x) * 2j),
        normal(17, 70),
        order=0,
        static=True,
    ),
    Case(
        "rfft cropped and padded",
        lambda tf, x: [part(tf.signal.rfft(x, [n])) for n in (2, 6, 106) for part in (tf.real, tf.imag)],
        normal(17, 10),
        order=0,
    ),
    Case("fft of a scalar", call("fft"), np.complex64(1), fails="InvalidArgumentError"),
    case(
        "rfft of an odd length",
        on_parts(lambda tf, z: tf.signal.rfft(tf.real(z) + tf.imag(z))),
        *parts(2, 9, dtype=np.float32),
    ),
    Case("rfft of a negative length", call("signal.rfft", [-2]), normal(4), fails="InvalidArgumentError"),
    case("windows", windows),
    case("frame", call("signal.frame", 4, 3), normal(2, 11)),
    case("frame padded", call("signal.frame", 4, 3, True, 7, axis=0), normal(11, 2)),
    Case("frames without a step", call("signal.frame", 4, 0), normal(9), fails="ValueError"),
    case("no frames", call("signal.frame", 9, 3), normal(2, 4), order=0),
    case("overlap_and_add", call("signal.overlap_and_add", 2), normal(2, 3, 4, 5)),
    case("stft", there_and_back, normal(2, 40), static=True),
    case("mel weights", lambda tf: tf.signal.linear_to_mel_weight_matrix(8, 33, 16000, 0.0, 7000.0)),
    case("mfccs", call("signal.mfccs_from_log_mel_spectrograms"), normal(2, 9), static=True),
    case("speech features", speech_features, uniform(1000, 2, low=-1, high=1), order=0),
    case("spectrogram", raw("AudioSpectrogram", "input", window_size=8, stride=3), normal(20, 1), order=0),
    Case(
        "spectrogram without a stride",
        raw("AudioSpectrogram", "input", window_size=8, stride=0),
        normal(9, 1),
        fails="InvalidArgumentError",
    ),
    Case(
        "mfcc past the highest frequency",
        raw("Mfcc", "spectrogram", sample_rate=100),
        uniform(1, 2, 9),
        fails="InvalidArgumentError",
    ),
]

for suffix, lengths in ("", [8]), ("2d", [6, 6]), ("3d", [2, 5, 6]):

    def forward(tf, x, suffix=suffix, lengths=lengths):
        spectrum = call(f"signal.rfft{suffix}", lengths)(tf, x)
        return tf.real(spectrum), tf.imag(spectrum)

    order = int(suffix != "3d")  # TensorFlow has no gradient in three dimensions.
    CASES += [
        case(f"rfft{suffix}", forward, normal(3, 5, 6), order=order, static=True),
        case(
            f"irfft{suffix}",
            on_parts(call(f"signal.irfft{suffix}")),
            *parts(2, 3, 4, dtype=np.float32),
            order=order,
            static=True,
        ),
    ]

for kind, norm, n in (1, None, None), (2, None, 9), (2, "ortho", None), (3, None, 4), (3, "ortho", None):
    CASES.append(case(f"dct {kind} {norm}", call("signal.dct", kind, n, norm=norm), normal(2, 6), static=True))
CASES.append(case("idct", call("signal.idct"), normal(2, 5)))
