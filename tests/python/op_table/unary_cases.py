"""Functions of one element, and casts."""

import itertools

import numpy as np
from ml_dtypes import bfloat16

from op_table.case import Case, booleans, call, extremes, in_float64, integers, normal, raw, uniform

ANYWHERE = ["negative", "abs", "sign", "square", "exp", "expm1", "tanh", "sigmoid", "erf", "sin", "cos", "log_sigmoid"]
POSITIVE = ["sqrt", "rsqrt", "reciprocal", "log", "log1p", "tan"]
STEPS = ["floor", "ceil", "round", "rint", "is_nan", "is_inf", "is_finite"]

CASES = []

for name in ANYWHERE + POSITIVE + STEPS:
    f = call(name)
    # TensorFlow's float64 erf is NaN for huge arguments.
    exact = (lambda tf, x: tf.erf(tf.clip_by_value(x, -9, 9))) if name == "erf" else f
    precise = f if name.startswith("is_") else in_float64(exact)

    def sample(*shape, dtype=np.float32, name=name):
        return uniform(*shape, low=0.1, high=1.4, dtype=dtype) if name in POSITIVE else normal(*shape, dtype=dtype)

    CASES += [
        Case(name, f, sample(7, 19)),
        Case(f"{name} float64 scalar", f, sample(dtype=np.float64), order=1),
        Case(f"{name} float16", f, sample(37, dtype=np.float16), order=1, reference=precise),
        Case(f"{name} empty", f, sample(0, 3), order=0),
        Case(f"{name} extremes", f, extremes(), order=0, reference=precise, atol=2e-38),
        Case(f"{name} float64 extremes", f, extremes(np.float64), order=0, reference=exact, atol=1e-307),
    ]

for name, dtype in itertools.product(["negative", "abs", "sign", "square"], [np.int8, np.int32, np.int64]):
    CASES.append(Case(f"{name} {dtype.__name__} extremes", call(name), extremes(dtype)))

COMPLEX = (normal(5) + 1j * normal(5, seed=1)).astype(np.complex64)
for name in "negative", "square", "sqrt", "rsqrt", "reciprocal", "exp", "log", "tanh", "sin":
    CASES.append(Case(f"{name} complex64", call(name), COMPLEX))

for op in "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "TanhGrad", "SigmoidGrad":
    CASES += [
        Case(op, raw(op, "y", "dy"), uniform(3, 5), normal(3, 5), order=1),
        Case(f"{op} of two shapes", raw(op, "y", "dy"), uniform(3, 5), normal(3, 4), fails="InvalidArgumentError"),
    ]

CAST_TYPES = [np.bool_, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float16, bfloat16, np.float32, np.float64]


def cast_to_each(tf, x):
    return [tf.cast(x, np.dtype(dtype).name) for dtype in CAST_TYPES]


for dtype in CAST_TYPES:
    values = np.concatenate([[0], uniform(20, low=0, high=120)]).astype(dtype)
    CASES.append(Case(f"cast {np.dtype(dtype).name}", cast_to_each, values, order=0))

CASES += [
    Case("cast gradient", lambda tf, x: tf.cast(x, tf.float64) ** 2, normal(2, 3)),
    Case("cast through integers", lambda tf, x: tf.to_float(tf.to_int32(x)), normal(9) * 5),
    Case("cast int64 extremes", cast_to_each, extremes(np.int64)),
    Case("cast extremes to floats", lambda tf, x: (tf.cast(x, tf.float16), tf.to_double(x)), extremes(), order=0),
    Case("cast extremes to bool", call("cast", "bool"), extremes()),
    Case("cast complex", lambda tf, x: tf.cast(tf.cast(x, tf.complex128), tf.float32), COMPLEX),
    Case("cast truncating", raw("Cast", "x", DstT="bfloat16", Truncate=True), normal(40), order=0, rtol=0),
    Case("cast truncating float64", raw("Cast", "x", DstT="float32", Truncate=True), normal(9, dtype=float), rtol=0),
    Case(
        "round integers", lambda tf, x: (tf.round(x), tf.raw_ops.Round(x=x)), integers(4), expected=(integers(4),) * 2
    ),
    Case("logical_not", call("logical_not"), booleans(3, 11)),
    Case("complex gradient", lambda tf, x: tf.gradients(tf.exp(x), x, x), COMPLEX),
    Case("sqrt of integers", call("sqrt"), integers(3), fails=True),
    Case("negative of bool", call("negative"), booleans(3), fails=True),
]
