"""Measuring, reshaping and making arrays."""

import numpy as np

from op_table.case import Case, booleans, call, extremes, integers, normal, raw, strings

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"
FILLED = [([], "float32"), ([2, 0], "int64"), (3, "bool"), ([40, 30], "float16"), ([2], "complex64")]


def measures(tf, x):
    wide = tf.shape(x, out_type=tf.int64), tf.size(x, out_type=tf.int64)
    return tf.shape(x), tf.size(x), tf.rank(x), *wide, *tf.shape_n([x, tf.expand_dims(x, 0)])


def filled_like(tf, x):
    return tf.zeros_like(x), tf.ones_like(x), tf.zeros_like(x, tf.int8), tf.raw_ops.OnesLike(x=x)


def reshapes_by_own_shape(tf, x):
    first, second, third = tf.unstack(tf.shape(x), 3)
    return (
        tf.reshape(x, [third, first, second]),
        tf.reshape(x, [tf.shape(x)[0], -1]),
        tf.reshape(x, tf.concat([tf.shape(x)[1:], tf.shape(x)[:1]], 0)),
        tf.reshape(x, tf.cast(tf.shape(x), tf.int64)),
        tf.zeros([first, 7]),
    )


CASES = []

for x in normal(), normal(0, 3), normal(3, 1, 5), booleans(4), integers(2, 3, dtype=np.uint8):
    CASES += [
        Case(f"measures {x.dtype}{x.shape}", measures, x),
        Case(f"filled like {x.dtype}{x.shape}", filled_like, x),
        Case(f"flatten {x.dtype}{x.shape}", call("reshape", [-1]), x),
        Case(f"expand_dims {x.dtype}{x.shape}", lambda tf, x: [tf.expand_dims(x, axis) for axis in (0, -1, [0])], x),
        Case(f"squeeze {x.dtype}{x.shape}", call("squeeze"), x),
    ]

CASES += [
    Case("measures strings", measures, strings(2, 3)),
    Case("zeros of strings", lambda tf, x: (tf.zeros_like(x), tf.zeros([2000], tf.string)), strings(2, 3)),
    Case("reshape", call("reshape", [5, -1, 2]), normal(3, 10)),
    Case("reshape strings", call("reshape", [3, 2]), strings(2, 3)),
    Case("reshape to a scalar", call("reshape", []), normal(1, 1)),
    Case("reshape to a fed shape", call("reshape"), normal(3, 10), i64([-1, 15])),
    Case("reshape an empty batch", call("reshape", [0, -1]), normal(0, 3, 4)),
    Case("reshape by its own shape", reshapes_by_own_shape, normal(2, 3, 5)),
    Case("reshape to too many", call("reshape", [4, 2]), normal(2, 3), fails=True),
    Case("reshape unevenly", call("reshape", [4, -1]), normal(2, 3), fails=True),
    Case("reshape with two wildcards", call("reshape"), normal(2, 3), i32([-1, -1]), fails=True),
    Case("reshape to a negative size", call("reshape"), normal(2, 3), i32([-2, -3]), fails=True),
    Case("reshape to a matrix of extents", call("reshape"), normal(2, 3), i32([[2, 3]]), fails=True),
    Case("reshape with overflow", call("reshape"), normal(0), i64([2**32, 2**32]), fails=True),
    Case("expand_dims at a fed axis", call("expand_dims"), normal(2, 3), i32(-2)),
    Case("expand_dims out of range", call("expand_dims", 3), normal(2, 3), fails=True),
    Case("expand_dims at two axes", call("expand_dims"), normal(2, 3), i32([0, 1]), fails=True),
    Case("squeeze some axes", call("squeeze", [0, -1]), normal(1, 3, 1, 1)),
    Case("squeeze a long axis", call("squeeze", 1), normal(1, 3), fails=True),
    Case("squeeze out of range", call("squeeze", 2), normal(1, 3), fails=True),
    Case("zeros and ones", lambda tf: [f(s, d) for f in (tf.zeros, tf.ones) for s, d in FILLED]),
    Case("zeros of a fed shape", call("zeros"), i32([3, 0])),
    Case("ones of a fed extent", lambda tf, n: (tf.ones([2, n]), tf.ones(n)), i32(4), static=True),
    Case("zeros of a negative size", lambda tf: tf.zeros([2, -1]), fails=True),
    Case("fill", lambda tf, v: (tf.fill([3, 5], v), tf.fill([], v), tf.fill([0, 2], v)), normal()),
    Case("fill a fed shape", call("fill"), i64([2, 7]), normal(dtype=np.float64)),
    Case("fill strings", call("fill"), i32([2, 3]), strings()),
    Case("fill a negative size", call("fill"), i32([2, -1]), normal(), fails=True),
    Case("fill with a vector", call("fill"), i32([2]), normal(2), fails=True),
    Case("range of constants", lambda tf: (tf.range(5), tf.range(2, 4.5), tf.range(3, dtype=tf.float64))),
    Case("range of mixed dtypes", call("range"), i32(1), i64(7)),
    Case("range by zero", call("range"), i32(0), i32(3), i32(0), fails=True),
    Case("range the wrong way", call("range"), i32(3), i32(0), i32(1), fails=True),
    Case("range of a vector", call("range"), i32([0, 1]), i32(3), fails=True),
    Case("range to infinity", call("range"), f32(0), f32(np.inf), fails=BAD),
    Case("range to NaN", call("range"), f32(0), f32(np.nan), fails=BAD),
    Case("range of all int32", call("range"), *i32([-(2**31), 2**31 - 1, 2**30]), expected=i32([-2, -1, 0, 1]) << 30),
    Case("range from the lowest but one", call("range"), *i32([1 - 2**31, 3 - 2**31, 1])),
    Case("linspace of none", raw("LinSpace", "start", "stop", num=0), f32(0), f32(1), fails=True),
    Case("linspace of vectors", raw("LinSpace", "start", "stop", num=2), normal(2), normal(2), fails=True),
    Case("one_hot", call("one_hot", 7), integers(5, 3, low=-2, high=9)),
    Case("one_hot scalar", call("one_hot"), i64(2), i32(4)),
    Case("one_hot empty", lambda tf, x: (tf.one_hot(x[:0], 3), tf.one_hot(x, 0)), i32([1, 2])),
    Case("one_hot past uint8", call("one_hot", 300, axis=0), np.uint8([0, 3, 255])),
    Case("one_hot values", call("one_hot", axis=1), integers(2, 3, low=0, high=4), i32(4), normal(), f32(-1), order=0),
    Case("one_hot strings", call("one_hot", 3, "on", "off"), i32([2, 0])),
    Case("one_hot negative depth", call("one_hot"), i32([1]), i32(-1), fails=True),
    Case("one_hot axis out of range", call("one_hot", 3, axis=2), i32([1]), fails=True),
    Case("one_hot mixed values", call("one_hot", 3, 1, 0.5), i32([1]), fails=True),
    Case("bitcast to as wide", call("bitcast", "int32"), extremes()),
    Case("bitcast to narrower", lambda tf, x: [tf.bitcast(x, d) for d in ("int8", "uint16", "int32")], extremes(i64)),
    Case("bitcast to wider", call("bitcast", "int64"), integers(3, 4, low=-999, high=999, dtype=np.int16)),
    Case("bitcast complex", call("bitcast", "float32"), np.complex64([1 + 2j, -3j])),
    Case("bitcast halves", lambda tf, x: tf.bitcast(tf.bitcast(x, "uint8"), "half"), normal(5, dtype="half"), order=0),
    Case("bitcast empty", call("bitcast", "int32"), integers(0, 4, dtype=np.int8)),
    Case("bitcast the wrong count", call("bitcast", "int64"), integers(2, 3), fails=True),
    Case("check_numerics", call("check_numerics", "x"), normal(3, 5)),
    Case("check_numerics NaN", call("check_numerics", "{} and {0}"), f32([1, np.nan]), fails=True),
    Case("check_numerics infinity", call("check_numerics", "x"), np.float16([1, -np.inf]), fails=True),
]

for bounds in i32([0, 0, 1]), i32([3, 18, 4]), i64([2**40, -5, -(2**38)]), f32([0, 1, 0.1]), np.float64([1, -2, -0.7]):
    CASES.append(Case(f"range {bounds.tolist()}", call("range"), *bounds, order=0))

for count in 1, 2, 37:
    CASES.append(Case(f"linspace {count}", raw("LinSpace", "start", "stop", "num"), *normal(2), i32(count), order=0))
