"""Trigonometric, special and bitwise functions, and complex numbers."""

import numpy as np

from op_table.case import Case, call, extremes, in_float64, integers, normal, uniform

f64 = np.float64


def on_parts(function):
    """Takes and gives complex tensors as pairs of real ones, so that the table differentiates them."""

    def wrapped(tf, *parts):
        results = function(tf, *(tf.complex(x, y) for x, y in zip(parts[::2], parts[1::2], strict=True)))
        results = results if isinstance(results, (list, tuple)) else [results]
        return [part for z in results for part in ((tf.real(z), tf.imag(z)) if z.dtype.is_complex else (z,))]

    return wrapped


def parts(*shape, seed=0, dtype=f64):
    return normal(*shape, dtype=dtype, seed=(seed, 0)), normal(*shape, dtype=dtype, seed=(seed, 1))


def each(*names):
    return lambda tf, *tensors: [call(name)(tf, *tensors) for name in names]


TRIGONOMETRIC = each("asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh")
BESSEL = each("math.bessel_i0e", "math.bessel_i1e", "math.bessel_i0", "math.bessel_i1")
BITWISE = each(
    *(f"bitwise.{name}" for name in ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"])
)
ANALYTIC = each(
    "square", "sqrt", "rsqrt", "reciprocal", "exp", "log", "log1p", "tanh", "sigmoid", "sin", "sinh", "atan"
)
A, X = uniform(3, 1, high=6, dtype=f64), uniform(5, high=6, dtype=f64)


def numpy_extremes(dtype):
    names = ["arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arctanh", "arccosh"]
    with np.errstate(all="ignore"):
        return tuple(getattr(np, name)(extremes(dtype).astype(f64)).astype(dtype) for name in names)


CASES = [
    Case("trigonometric", TRIGONOMETRIC, uniform(37, low=-0.9, high=0.9)),
    *(
        Case(
            f"trigonometric {t.__name__} extremes",
            lambda tf, x: [*TRIGONOMETRIC(tf, x), tf.acosh(x)],
            extremes(t),
            expected=numpy_extremes(t),
            atol=0,
        )
        for t in (np.float32, f64)
    ),
    Case("erfc and lgamma extremes", each("erfc", "lgamma"), extremes(f64), order=0, atol=1e-307),
    Case("atan2 extremes", call("atan2"), extremes()[:, None], extremes(), order=0, atol=1e-36),
    Case("acosh", call("acosh"), uniform(9, low=1.1, high=9)),
    Case("atan2", call("atan2"), normal(3, 1), normal(19)),
    Case("gamma functions", each("erfc", "lgamma", "digamma", "lbeta"), uniform(3, 7, low=0.01, high=30, dtype=f64)),
    Case("gamma functions float32", each("erfc", "lgamma", "digamma"), uniform(21, high=4), order=1),
    Case("gamma functions below zero", each("erfc", "lgamma", "digamma"), f64([-7.3, -2, -0.5, 0.25]), order=0),
    Case(
        "digamma float16", call("digamma"), uniform(9, dtype=np.float16), order=0, reference=in_float64(call("digamma"))
    ),
    Case("incomplete gamma", each("igamma", "igammac"), A, X, order=1, rtol=1e-9),
    Case(
        "betainc",
        lambda tf, x: tf.betainc(X, X[::-1], x),
        uniform(5, low=0.1, high=0.9, dtype=f64),
        order=1,
        static=True,
    ),
    Case("zeta and polygamma", lambda tf, x: [tf.zeta(A + 1, x), tf.polygamma(f64([[1], [3]]), x)], X),
    Case("zeta far below zero", call("zeta"), f64(2), f64(-1e12 - 0.5), fails="InvalidArgumentError"),
    Case("bessel", BESSEL, f64([-9, -1, 0, 0.5, 20]), order=1),
    Case("xlogy and xdivy", each("math.xlogy", "math.xdivy"), f64([[-1], [2]]), X),
    Case("xlogy and xdivy of zeros", each("math.xlogy", "math.xdivy"), f64([0, 1, 0]), f64([0, 0, 2]), order=0),
    Case(
        "nextafter",
        call("math.nextafter"),
        np.float32([[1], [-2], [np.inf], [np.nan]]),
        np.float32([1, 0, -3]),
        order=1,
        rtol=0,
    ),
    Case("polyval", lambda tf, c, x: [tf.math.polyval([c, 2.0, c], x), tf.math.polyval([], x)], normal(), normal(4)),
    Case(
        "accumulate_n", lambda tf, x, y: tf.accumulate_n([x, y], [3], tf.float32), normal(3), normal(3, seed=1), order=0
    ),
    Case(
        "saturate_cast",
        lambda tf, x: [tf.saturate_cast(x, t) for t in (tf.uint8, tf.int8, tf.float64)],
        normal(30) * 200,
        order=0,
    ),
    Case(
        "saturate_cast at a rounded limit",
        call("saturate_cast", "int32"),
        np.float32([3e9, -3e9]),
        expected=np.int32([2**31 - 1, -(2**31)]),
    ),
    Case("bitwise", lambda tf, x, y: [*BITWISE(tf, x, y), tf.bitwise.invert(x)], integers(3, 1), integers(9, low=0)),
    Case("cross", call("cross"), normal(2, 4, 3), normal(2, 4, 3, seed=1)),
    Case("cross of pairs", call("cross"), normal(2), normal(2), fails="InvalidArgumentError"),
    Case("complex parts", on_parts(each("real", "imag", "abs", "angle", "conj")), normal(3, 1), normal(4), order=1),
    Case("parts of real numbers", each("real", "imag", "conj", "to_complex64", "to_complex128"), normal(3), order=0),
    Case("complex functions", on_parts(ANALYTIC), *parts(5), order=1),
    Case("complex arithmetic", on_parts(each("add", "multiply", "divide", "pow")), *parts(2, 1), *parts(3), order=1),
    Case("conjugate transpose", on_parts(call("transpose", conjugate=True)), *parts(2, 3), order=1),
    Case("complex norm", on_parts(call("norm")), *parts(2, 3), order=1),
]

for flag in "transpose_a", "adjoint_a", "adjoint_b":
    for batch in (), (2,):
        product = on_parts(call("matmul", **{flag: True}))
        CASES.append(
            Case(
                f"complex matmul {flag} {batch}",
                product,
                *parts(*batch, 3, 3),
                *parts(*batch, 3, 3, seed=1),
                order=1,
                static=True,
            )
        )
