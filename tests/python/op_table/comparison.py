"""When two runs of a case agree."""

import numpy as np

TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "float64": 1e-12,
    "complex64": 1e-5,
    "complex128": 1e-12,
}


def assert_close(case, got, want, what):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{got.dtype}{got.shape} as {what}"
    if want.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(got, want, what)
        return
    rtol = TOLERANCES[want.dtype.name] if case.rtol is None else case.rtol
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    atol = rtol * min(1, np.abs(want[np.isfinite(want)]).max(initial=0)) if case.atol is None else case.atol
    np.testing.assert_allclose(got, want, rtol, atol, err_msg=what)


def assert_same_values(case, got, want, knowledge):
    for order, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            what = f"result {index} of order {order}, with {knowledge} shapes"
            if a is not None and b is not None:
                assert_close(case, a, b, what)
            elif order < 2:
                assert a is None and b is None, what
            else:  # A second derivative that is zero may be left out: that depends on how the first is written.
                assert not any(np.any(value) for value in (a, b)), what


def assert_true_shapes(trial, results, knowledge):
    for stage, values in zip(trial.stages, results, strict=True):
        for tensor, value in zip(stage.tensors, values, strict=True):
            assert tensor is None or tensor.shape.is_compatible_with(value.shape), f"{tensor}, with {knowledge} shapes"


def expected_values(case):
    return [[np.asarray(value) for value in (case.expected if isinstance(case.expected, tuple) else [case.expected])]]
