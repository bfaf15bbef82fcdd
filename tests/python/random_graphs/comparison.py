"""Whether the two engines agree on a program."""

import numpy as np

import tensormill
from guarded_arrays import guarded
from random_graphs.program import Program

# Of an array's largest magnitude, or of 1 if that is more.
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "complex64": 2e-5, "float64": 1e-11, "complex128": 1e-11}
WINOGRAD_TOLERANCE = 1e-4
DISTURBANCES = 6


def _distance(got, want):
    if got.shape != want.shape:
        return np.inf
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    return np.nan_to_num(np.abs(got.astype(wide) - want.astype(wide)), nan=np.inf).max(initial=0)


def _differences(got, want, builder):
    """By position, the distances that are too large."""
    differences = {}
    for i, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        tolerance = TOLERANCES.get(ours.dtype.name, 0)
        if builder.has_convolution and ours.dtype == np.float32:
            tolerance = WINOGRAD_TOLERANCE
        if (distance := _distance(ours, theirs)) > (tolerance and tolerance * float(np.abs(theirs).max(initial=1))):
            differences[i] = distance
    return differences


def agree(tensorflow, config, seed):
    """True, or False if the program is too ill-conditioned to tell. Otherwise it raises an AssertionError.

    TensorFlow's long float32 sums are rough, so a result may agree instead with what it gives in float64. And rounding
    can tip a ReLU or a comparison, so a difference tells nothing if TensorFlow's own result moves as far when the feeds
    are disturbed in their last digits.
    """
    ours, theirs = Program(tensormill, seed), Program(tensorflow, seed)
    builder, got, want = ours.builder, ours.run(guarded), theirs.run(config=config)
    assert [result.dtype for result in got] == [result.dtype for result in want], f"Seed {seed}"
    differences = _differences(got, want, builder)
    if differences and builder.dtype == np.float32:
        finer = _differences(got, Program(tensorflow, seed, widened=True).run(config=config), builder)
        differences = {i: distance for i, distance in differences.items() if i in finer}
    if not differences:
        return True

    numbers = np.random.default_rng(seed)
    noise = np.finfo(builder.dtype).eps * (300 if builder.has_convolution else 30)

    def disturbed(x):
        return (x * (1 + noise * numbers.standard_normal(x.shape))).astype(x.dtype) if x.dtype.kind == "f" else x

    for _ in range(DISTURBANCES):
        moved = theirs.run(disturbed, config)
        differences = {
            i: distance for i, distance in differences.items() if distance > 3 * _distance(moved[i], want[i])
        }
        if not differences:
            return False
    i, distance = min(differences.items())
    raise AssertionError(f"Seed {seed}: result {i} differs by {distance:.3g}\n{got[i]!r}\nagainst\n{want[i]!r}")
