"""Arithmetic on two arrays, comparisons, selection, and Tensor's operators."""

import itertools
import operator

import numpy as np

from op_table.case import Case, booleans, call, extremes, in_float64, integers, normal, raw, uniform

ARITHMETIC = ["add", "subtract", "multiply", "realdiv", "maximum", "minimum", "floor_div", "floormod", "truncatediv"]
OF_FLOATS = ["div_no_nan", "math.multiply_no_nan", "squared_difference", "pow"]
COMPARISONS = ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
DIVISIONS = ["floor_div", "floormod", "truncatediv", "truncatemod"]
BROADCASTS = [
    ((), ()),
    ((), (5,)),
    ((3, 5), (5,)),
    ((3, 1), (1, 5)),
    ((1, 1), (1,)),
    ((2, 1, 3), (4, 1)),
    ((0, 3), (3,)),
]


def every_pair(xs, ys):
    return xs[:, np.newaxis], ys


def nonzero(values):
    return values[values != 0]


CASES = []

for name in ARITHMETIC + OF_FLOATS + COMPARISONS:
    f = call(name)
    order = 0 if name == "truncatediv" else 2
    CASES += [
        Case(name, f, uniform(5, 19), uniform(5, 19, seed=1), order=order),
        Case(f"{name} float64", f, uniform(3, 1, dtype=float), uniform(5, dtype=float), order=order),
        Case(f"{name} float16", f, uniform(21, dtype=np.float16), np.float16(1.25), order=min(order, 1)),
        Case(f"{name} mismatch", f, uniform(2, 3), uniform(3, 2), fails=True),
    ]

for name in ["add", "subtract", "multiply", "realdiv", "floor_div", "truncatediv", "pow", *COMPARISONS]:
    CASES.append(Case(f"{name} extremes", call(name), *every_pair(extremes(), extremes()), order=0, atol=2e-38))

for name, (a, b) in itertools.product(["subtract", "multiply", "maximum"], BROADCASTS):
    CASES.append(Case(f"{name} {a} {b}", call(name), normal(*a), normal(*b, seed=1)))

for name, dtype in itertools.product(
    ["add", "subtract", "multiply", "maximum", "minimum", "less", "equal"], [np.int8, np.uint8, np.int32, np.uint64]
):
    CASES.append(Case(f"{name} {dtype.__name__} extremes", call(name), *every_pair(extremes(dtype), extremes(dtype))))

for name, dtype in itertools.product(DIVISIONS, [np.int32, np.int64]):
    CASES += [
        Case(f"{name} {dtype.__name__}", call(name), *every_pair(extremes(dtype)[1:], nonzero(extremes(dtype)))),
        Case(
            f"{name} {dtype.__name__} by zero",
            call(name),
            extremes(dtype),
            extremes(dtype),
            fails="InvalidArgumentError",
        ),
    ]

SIGNED = np.array([-7.5, -3, -0.25, 0, 0.25, 3, 7.5], np.float32)
PAIRS = every_pair(extremes(), extremes())
POWERS = [0, 1, 2, 3, 4, 5, -1, -2, 0.5, -0.5, 1.5]
LOWEST = np.iinfo(np.int32).min

with np.errstate(all="ignore"):
    CASES += [
        Case("maximum keeps NaN", call("maximum"), *PAIRS, expected=np.maximum(*PAIRS)),
        Case("minimum keeps NaN", call("minimum"), *PAIRS, expected=np.minimum(*PAIRS)),
    ]

CASES += [
    Case("maximum ties", lambda tf, x, y: (tf.maximum(x, y), 3 * tf.minimum(x, y)), *every_pair(SIGNED, SIGNED)),
    Case("floormod signs", call("floormod"), *every_pair(SIGNED, SIGNED), order=0),
    Case("floormod extremes", call("floormod"), *PAIRS, order=0, reference=in_float64(call("floormod")), atol=2e-38),
    Case("truncatemod signs", call("truncatemod"), *every_pair(SIGNED, SIGNED), order=0),
    Case("floor_div uint8", call("floor_div"), *every_pair(extremes(np.uint8), nonzero(extremes(np.uint8)))),
    Case("floor_div wraps", call("floor_div"), np.int32([LOWEST]), np.int32([-1]), expected=np.int32([LOWEST])),
    Case("nothing divided by zero", call("floor_div"), integers(0), np.int32(0)),
    Case("by a constant zero", lambda tf, x: x // 0, integers(3), fails=True),
    Case("Div", raw("Div", "x", "y"), normal(3, 5), uniform(5)),
    Case("Div integers", raw("Div", "x", "y"), integers(3, 5), np.int32([-3, -1, 1, 2, 4])),
    Case("div_no_nan zeros", call("div_no_nan"), *every_pair(SIGNED, SIGNED)),
    Case("multiply_no_nan zeros", call("math.multiply_no_nan"), *every_pair(extremes(), SIGNED), order=0),
    Case("pow of any sign", call("pow"), *every_pair(SIGNED, np.float32([2, 3])), order=1),
    Case("pow by constants", lambda tf, x: [x**power for power in POWERS], uniform(11)),
    Case("pow extremes by constants", lambda tf, x: [x**n for n in POWERS], extremes(), order=0, atol=2e-38),
    Case("pow integers", call("pow"), *every_pair(integers(6), np.int32([0, 1, 2, 5, 31]))),
    Case("pow by a negative integer", call("pow"), integers(3), np.int32([1, -1, 2]), fails=True),
    Case(
        "complex", lambda tf, x, y: (x + y, x - y, x * y, x / y, tf.equal(x, y)), normal(3) * 1j + 1, np.complex64(2j)
    ),
    Case("strings", lambda tf, x, y: (x + y, tf.equal(x, y)), np.array([b"a", b"bc"], object), np.array(b"a", object)),
    Case("two dtypes", call("add"), normal(3), normal(3, dtype=float), fails=True),
    Case("scalar_mul", lambda tf, x: tf.scalar_mul(2.5, x), normal(3)),
    Case("add_n", lambda tf, *xs: tf.add_n(xs), *(normal(3, 5, seed=seed) for seed in range(4))),
    Case("add_n of one", lambda tf, x: tf.add_n([x], name="one"), normal(3)),
    Case("add_n integers", lambda tf, x: tf.add_n([x, x, x]), extremes(np.int32)),
    Case("add_n does not broadcast", lambda tf, *xs: tf.add_n(xs), normal(3, 5), normal(3, 1), fails=True),
]

CLIP = raw("ClipByValue", "t", "clip_value_min", "clip_value_max")
CASES += [
    Case("ClipByValue scalars", CLIP, normal(3, 5), np.float32(-0.5), np.float32(0.25), order=0),
    Case("ClipByValue arrays", CLIP, normal(3, 5), -uniform(3, 5), uniform(3, 5) / 2, reference=call("clip_by_value")),
    Case("ClipByValue does not broadcast", CLIP, normal(3, 5), -uniform(5), uniform(5), fails=True),
]

GRADIENT_ARGS = raw("BroadcastGradientArgs", "s0", "s1")
for a, b in [*BROADCASTS, ((2, 1), (2, 1)), ((1, 2, 1), (2, 1))]:
    CASES.append(Case(f"BroadcastGradientArgs {a} {b}", GRADIENT_ARGS, np.int32(a), np.int32(b)))
CASES.append(Case("BroadcastGradientArgs mismatch", GRADIENT_ARGS, np.int64([2, 3]), np.int64([2]), fails=True))

for op in "Equal", "NotEqual":
    lenient = raw(op, "x", "y", incompatible_shape_error=False)
    CASES += [
        Case(f"{op} leniently", lenient, integers(2, 3, high=-7), integers(3, high=-7)),
        Case(f"{op} of incompatible shapes", lenient, integers(2, 3), integers(2)),
    ]

for name in "logical_and", "logical_or", "logical_xor", "equal":
    CASES.append(Case(f"{name} bool", call(name), booleans(5, 1), booleans(19)))

CASES += [
    Case("where", call("where"), booleans(3, 5), normal(3, 5), normal(3, 5, seed=1)),
    Case("where by rows", call("where"), booleans(5), normal(5, 2, 3), normal(5, 2, 3, seed=1)),
    Case("where by a scalar", call("where"), True, normal(3, 5), normal(3, 5, seed=1)),
    Case("where empty", call("where"), booleans(0), normal(0, 5), normal(0, 5)),
    Case("where strings", call("where"), [True, False], np.array([b"a", b"b"], object), np.array([b"c", b"d"], object)),
    Case("where keeps NaN apart", call("where"), booleans(25), extremes(), extremes()[::-1], order=1),
    Case("where by columns", call("where"), booleans(5), normal(3, 5), normal(3, 5), fails=True),
    Case("where does not broadcast", call("where"), booleans(3, 5), normal(3, 5), normal(5), fails=True),
    Case("where on scalars by a vector", call("where"), booleans(3), normal(), normal(), fails=True),
    Case("where_v2", call("where_v2"), booleans(3, 1), normal(5), normal(2, 1, 1)),
    Case("where_v2 mismatch", call("where_v2"), booleans(3), normal(5), normal(5), fails=True),
]

for name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge":

    def each_way(tf, x, y, name=name):
        apply = getattr(operator, name)
        return apply(x, y), apply(x, 3), apply(3, y), apply(np.arange(1, 4).astype(y.dtype.name), y)

    CASES += [
        Case(f"operator {name}", each_way, uniform(2, 3), uniform(3), order=1),
        Case(f"operator {name} integers", each_way, integers(2, 3), integers(3, low=1)),
    ]

CASES += [
    Case("operators on one tensor", lambda tf, x: (-x, abs(x), x * x, x @ x), normal(3, 3)),
    Case("operators on bool", lambda tf, x, y: (x & y, x | y, x ^ y, ~x, True & x), booleans(9), booleans(9, seed=1)),
    Case("operators on a variable", lambda tf, x: 2 - tf.Variable([1.0, 2.0]) / x * tf.Variable(3.0), uniform(2)),
    Case("a float with an integer tensor", lambda tf, x: x * 1.5, integers(3), fails=True),
    Case("truediv int8", call("truediv"), integers(5, dtype=np.int8), integers(5, low=1, dtype=np.int8)),
    Case("div", lambda tf, x: (tf.div(x, 2), tf.div(tf.to_float(x), 2), tf.divide(x, 2), tf.div(-7, 2)), integers(9)),
]
