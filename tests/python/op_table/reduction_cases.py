"""Reductions, scans, norms and clipping."""

import itertools

import numpy as np

from op_table.case import Case, booleans, call, extremes, in_float64, integers, normal, uniform

NUMERIC = ["reduce_sum", "reduce_mean", "reduce_prod", "reduce_min", "reduce_max"]
DERIVED = ["reduce_logsumexp", "math.reduce_variance", "math.reduce_std", "math.reduce_euclidean_norm"]
TIES = np.float32([[1, 3, 3, 0], [2, 2, 2, 2], [0, 0, 5, 1]])
SPECIAL = np.float32([[np.inf, 1], [-np.inf, np.inf], [np.nan, 1], [1, np.nan], [-np.inf, -np.inf], [0, 1e30]])

CASES = []

for name in NUMERIC + DERIVED:
    CASES += [
        Case(name, call(name), uniform(3, 7)),
        Case(f"{name} outer axes", call(name, [2, 0]), uniform(3, 5, 2, dtype=float)),
        Case(f"{name} keepdims", call(name, -1, keepdims=True), uniform(5, 19), order=1),
        Case(f"{name} fed axes", call(name), uniform(2, 3, 4), np.int32([-1, 1]), order=1),
        Case(f"{name} axis out of range", call(name, 2), uniform(3, 7), fails=True),
    ]

for name in NUMERIC:
    CASES += [
        Case(f"{name} scalar", call(name), normal(), order=1),
        Case(f"{name} no axes", call(name, []), normal(3, 2), order=1),
        Case(f"{name} fed int64 axis", call(name, keepdims=True), uniform(2, 3), np.int64(0), order=0),
        Case(f"{name} long columns", call(name, 0), uniform(1031, 3, low=0.99, high=1.01), order=0, rtol=1e-4),
        Case(f"{name} over nothing", call(name, 0), normal(0, 3), order=1),
        Case(f"{name} to nothing", call(name, 1), normal(0, 3), order=1),
        Case(f"{name} float16", call(name, 1), uniform(3, 5, dtype=np.float16), order=1),
        Case(f"{name} int32", call(name, 1), integers(3, 5)),
        Case(f"{name} int64 over nothing", call(name, 0), integers(0, 2, dtype=np.int64)),
    ]
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name.removeprefix("reduce_"))(SPECIAL, 1)
    CASES.append(Case(f"{name} of special values", call(name, 1), SPECIAL, expected=expected))

CASES += [
    Case("old spellings", call("reduce_sum", reduction_indices=[1], keep_dims=True), normal(2, 3)),
    Case("both spellings", call("reduce_sum", 0, reduction_indices=0), normal(2, 3), fails=True),
    Case("an axis twice", call("reduce_sum", [1, -1]), normal(2, 3), reference=call("reduce_sum", 1)),
    Case("a matrix of axes", call("reduce_sum", [[0]]), normal(2, 3), fails=True),
    Case("sum wraps", call("reduce_sum"), np.int8([100, 100, 27])),
    Case(
        "sum complex", lambda tf, x: (tf.reduce_sum(x, 0), tf.reduce_prod(x), tf.reduce_mean(x)), normal(2, 3) * 1j + 1
    ),
    Case("ties share a gradient", lambda tf, x: (tf.reduce_max(x, 1), tf.reduce_min(x)), TIES),
    Case("product with zeros", lambda tf, x: (tf.reduce_prod(x, 1), tf.reduce_prod(x, 0)), TIES, order=1),
    Case("product that underflows", call("reduce_prod"), np.float32([1e-30, 1e-30]), order=1, atol=0),
    Case("logsumexp of special values", call("reduce_logsumexp", 1), SPECIAL, order=0),
    Case("count_nonzero", lambda tf, x: (tf.count_nonzero(x), tf.count_nonzero(x, 1, dtype=tf.int32)), TIES),
    Case("mean of int64", call("reduce_mean", 1), integers(40, 3, dtype=np.int64)),
    Case("mean of uint64", call("reduce_mean", 1), integers(9, 3, low=0, dtype=np.uint64)),
]

for name in "reduce_all", "reduce_any":
    CASES += [
        Case(name, lambda tf, x, f=name: [getattr(tf, f)(x, axis) for axis in (None, 0, 1, [])], booleans(21, 2)),
        Case(f"{name} over nothing", call(name, 0, keepdims=True), booleans(0, 2)),
    ]

for name in "argmax", "argmin":
    CASES += [
        Case(name, call(name), normal(7, 19)),
        Case(f"{name} middle axis", call(name, -2, output_type="int32"), normal(3, 37, 2, dtype=float)),
        Case(f"{name} fed axis", call(name), normal(3, 5), np.int32(1)),
        Case(f"{name} ties", call(name, dimension=1), TIES),
        Case(f"{name} special values", call(name, 1), SPECIAL),
        Case(f"{name} integers", call(name), extremes(np.int64)),
        Case(f"{name} bool", call(name, 1), booleans(5, 3)),
        Case(f"{name} to nothing", call(name, 1), normal(0, 3)),
        Case(f"{name} over nothing", call(name, 0), normal(0, 3), fails=True),
        Case(f"{name} scalar", call(name), normal(), fails="InvalidArgumentError"),
        Case(f"{name} axis out of range", call(name, 2), normal(2, 3), fails=True),
    ]

for name, exclusive, reverse in itertools.product(["cumsum", "cumprod"], [False, True], [False, True]):
    f = call(name, 1, exclusive, reverse)
    CASES.append(Case(f"{name} exclusive={exclusive} reverse={reverse}", f, uniform(2, 11, 3, low=0.8, high=1.2)))

for name in "cumsum", "cumprod":
    CASES += [
        Case(f"{name} fed axis", call(name), integers(3, 4), np.int32(-1)),
        Case(f"{name} empty", call(name, exclusive=True), normal(0, 2)),
        Case(f"{name} axis out of range", call(name, 1), normal(3), fails=True),
    ]

for ord in "euclidean", 1, 2, 3, np.inf:
    CASES.append(Case(f"norm {ord}", lambda tf, x, p=ord: (tf.norm(x, p), tf.norm(x, p, 1, True)), normal(3, 5)))
for ord in "fro", 1, np.inf:
    CASES.append(Case(f"matrix norm {ord}", call("norm", ord, (2, 0)), normal(3, 2, 5)))


def clip_together(limit):
    def function(tf, x, y):
        (x, none, y), norm = tf.clip_by_global_norm([x, None, y], limit)
        assert none is None
        return x, y, norm

    return function


def clip_rows(tf, x):
    rows = tf.IndexedSlices(x, tf.constant([3, 0]), tf.constant([4, 3]))
    return tf.clip_by_norm(rows, 0.5), tf.clip_by_value(rows, 0.0, 1.0), tf.clip_by_global_norm([rows], 0.5)[0][0]


CASES += [
    Case("norm of a bad order", call("norm", "fro"), normal(3), fails=True),
    Case("EuclideanNorm over no axis", call("math.reduce_euclidean_norm", []), normal(3), expected=abs(normal(3))),
    Case("l2_normalize", call("nn.l2_normalize", 1), normal(3, 5)),
    Case("l2_normalize zeros", call("nn.l2_normalize"), np.zeros(3, np.float32), order=1),
    Case("global_norm", lambda tf, x, y: tf.global_norm([x, None, y]), normal(3, 5), normal()),
    Case("clip_by_value", call("clip_by_value", -0.5, 0.25), normal(3, 5)),
    Case(
        "clip_by_value may not grow", call("clip_by_value", [[0.0], [0.0]], 1.0), normal(1, 3), fails=True, static=True
    ),
    Case("clip_by_norm", call("clip_by_norm", 2.0, [1]), normal(9, 5)),
    Case("clip_by_norm zeros", call("clip_by_norm", 2.0), np.zeros(3, np.float32), order=1),
    Case("clip_by_global_norm", clip_together(1.0), normal(3, 5), normal(7)),
    Case("clip_by_global_norm within", clip_together(100.0), normal(3, 5), normal(7)),
    Case("clip_by_global_norm infinite", clip_together(1.0), normal(3), np.float32([np.inf]), order=0),
    Case("clipping IndexedSlices", clip_rows, normal(2, 3), order=0),
]


def gradient_of(function):
    return lambda tf, x: tf.gradients(function(tf, x), x)


def mean_of_many(count, value, dtype):
    return lambda tf, x: tf.reduce_mean(tf.fill([count, 3], tf.constant(value, dtype)) * x, 0)


# Where TensorFlow loses the answer.
CASES += [
    Case("mean of 2**24 rows", mean_of_many(2**24, 100, "float32"), np.ones(3, "f"), expected=np.full(3, 100, "f")),
    Case("mean of 70,000 halves", call("reduce_mean"), np.ones(70_000, np.float16), expected=np.float16(1)),
    Case("its gradient", gradient_of(lambda tf, x: 1000 * tf.reduce_mean(x)), np.ones(70_000, np.float16),
         expected=np.full(70_000, 1 / 70, np.float16)),
    Case("mean of huge floats", call("reduce_mean"), np.float32([3e38, 3e38]), expected=np.float32(3e38)),
    Case("mean of huge int64", call("reduce_mean", 1), np.int64([[2**62, 2**62], [-(2**63), 1 - 2**63]]),
         expected=np.int64([2**62, 1 - 2**63])),
    Case("mean of huge int8", call("reduce_mean"), np.full(300, 127, np.int8), expected=np.int8(127)),
    Case("cumsum of many", call("cumsum"), np.full(50_000, 0.1, "f"), reference=in_float64(call("cumsum")), order=0),
    Case("cumprod's gradient at zeros", gradient_of(call("cumprod")), np.float32([2, 0, 3, 0, 5]),
         expected=np.float32([1, 8, 0, 0, 0])),
    Case("clip_by_norm huge", call("clip_by_norm", 5.0), np.float32([3e20, 4e20]), expected=np.float32([3, 4])),
    Case("l2_normalize huge", call("nn.l2_normalize"), np.float32([3e20, 4e20]), expected=np.float32([0.6, 0.8])),
    Case("global_norm huge", lambda tf, x: tf.global_norm([3 * x, 4 * x]), np.float32(1e20), expected=np.float32(5e20)),
]  # fmt: skip

for scale in np.float32(1e20), np.float32(1e-30), np.float64(1e200), np.float64(1e-200):
    sides = np.array([3, 4], scale.dtype) * scale
    CASES.append(Case(f"norm of {scale:.0e}", call("norm"), sides, expected=scale.dtype.type(5) * scale))
for ord in 2, 3:
    zeros = np.zeros(2, np.float32)
    CASES.append(Case(f"gradient of norm {ord} at zero", gradient_of(call("norm", ord)), zeros, expected=zeros))
