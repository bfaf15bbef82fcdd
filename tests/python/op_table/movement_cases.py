"""Transposing, tiling, joining, slicing and padding."""

import numpy as np

from op_table.case import Case, booleans, call, integers, normal, raw, strings

i32, i64 = np.int32, np.int64
BAD = "InvalidArgumentError"


def joined(name, axis):
    return lambda tf, *parts: getattr(tf, name)(list(parts), axis)


def subscript(index):
    return lambda tf, x: x[index]


CASES = []

MOVES = {
    "transpose": call("transpose"),
    "transpose by a permutation": call("transpose", [1, 2, 0]),
    "broadcast_to": lambda tf, x: tf.broadcast_to(x[:, :1], [2, 3, 4, 5]),
    "tile": call("tile", [2, 1, 3]),
    "reverse": call("reverse", [0, -1]),
    "concat": lambda tf, x: tf.concat([x, x[:, 1:], x[:, :0], x], 1),
    "split": call("split", 3),
    "split by sizes": call("split", [1, -1, 0, 2], -1),
    "stack": lambda tf, x: tf.stack([x, x[::-1]], -2),
    "unstack": call("unstack", 5, -1),
    "slice": call("slice", [1, 0, 2], [2, -1, 3]),
    "subscript": subscript(np.s_[-1, ::-2, None, 1:4]),
    "pad": call("pad", [[1, 0], [0, 0], [2, 3]]),
    "mirror pad": call("pad", [[2, 1], [0, 0], [3, 4]], "REFLECT"),
}
for name, move in MOVES.items():
    CASES += [
        Case(name, move, normal(3, 7, 5)),
        Case(f"{name} float16", move, normal(3, 2, 5, dtype=np.float16), order=0),
        Case(f"{name} int64", move, integers(3, 2, 5, dtype=i64)),
        Case(f"{name} strings", move, strings(3, 2, 5)),
    ]
    if name not in ("broadcast_to", "concat", "mirror pad"):
        CASES.append(Case(f"{name} empty", move, normal(3, 0, 5)))

SUBSCRIPTS = np.s_[
    0, -4, :, ..., None, (), 2:2, 3:1, -99:99, 99:-99:-1, ::3, ::-3, :: 2**40,
    (..., 1), (None, ..., None), (1, ..., 2), (1, 2, 3), (slice(1, None), None, -1, slice(None, None, -1)),
]  # fmt: skip
CASES += [Case(f"subscript {index}", subscript(index), normal(4, 3, 5), order=1) for index in SUBSCRIPTS]

CASES += [
    Case("transpose scalar", call("transpose"), normal()),
    Case("transpose large", call("transpose"), normal(131, 67)),
    Case("transpose bool", call("transpose"), booleans(19, 3), i64([1, 0])),
    Case("transpose by a fed permutation", call("transpose"), normal(2, 3, 4), i32([2, 0, 1])),
    Case("transpose an axis twice", call("transpose"), normal(2, 3), i32([1, 1]), fails=True),
    Case("transpose out of range", call("transpose", [0, 2]), normal(2, 3), fails=True),
    Case("transpose too few axes", call("transpose"), normal(2, 3), i32([0]), fails=True),
    Case("invert_permutation", call("invert_permutation"), i64([3, 4, 0, 2, 1])),
    Case("invert_permutation empty", call("invert_permutation"), i32([])),
    Case("invert_permutation with a repeat", call("invert_permutation"), i32([1, 1, 0]), fails=True),
    Case("invert_permutation out of range", call("invert_permutation"), i32([0, 2]), fails=True),
    Case("broadcast_to a fed shape", call("broadcast_to"), normal(3, 1), i64([2, 3, 7])),
    Case("broadcast_to from a scalar", call("broadcast_to", [2, 0]), normal()),
    Case("broadcast_to smaller", call("broadcast_to", [1]), normal(3), fails=True),
    Case("broadcast_to a lower rank", call("broadcast_to", [3]), normal(1, 3), fails=True),
    Case("tile by fed multiples", call("tile"), normal(2, 3), i64([3, 2])),
    Case("tile by zero", call("tile", [0, 2]), normal(2, 3)),
    Case("tile scalar", call("tile"), normal(), i32([]), order=0),
    Case("tile negatively", call("tile"), normal(2), i32([-1]), fails=True),
    Case("tile too few axes", call("tile", [2]), normal(2, 3), fails=True),
    Case("tile with overflow", call("tile"), normal(4), i64([2**62]), fails=BAD),
    Case("reverse fed axes", call("reverse"), normal(2, 3), i64([1])),
    Case("reverse no axes", call("reverse"), normal(), i32([])),
    Case("reverse an axis twice", call("reverse", [1, -1]), normal(2, 3), fails=True),
    Case("concat on the last axis", joined("concat", -1), normal(5, 3), normal(5, 1), normal(5, 17)),
    Case("concat empty", joined("concat", 1), normal(0, 3), normal(0, 2)),
    Case("concat one", joined("concat", 0), normal(2)),
    Case("concat on a fed axis", lambda tf, x, y, axis: tf.concat([x, y], axis), normal(2, 3), normal(4, 3), i32(-2)),
    Case("concat mismatched", joined("concat", 0), normal(2, 3), normal(2, 4), fails=BAD),
    Case("concat two ranks", joined("concat", 0), normal(2, 3), normal(3), fails=True),
    Case("concat scalars", joined("concat", 0), normal(), normal(), fails=True),
    Case("concat out of range", joined("concat", 1), normal(2), normal(3), fails=True),
    Case("split in one", call("split", 1), normal(3)),
    Case("split with unused parts", lambda tf, x: tf.split(x, 4, 1)[2], normal(3, 8)),
    Case("split by fed sizes", call("split", num=2), normal(2, 7), i64([3, 4]), i32(1)),
    Case("split unevenly", call("split", 2), normal(3), fails=True),
    Case("split in none", call("split", 0), normal(3), fails="ValueError"),
    Case("split by too little", call("split", num=2), normal(7), i32([3, 3]), fails=True),
    Case("split by too much", call("split", num=2), normal(7), i32([8, -1]), fails=True),
    Case("split with two wildcards", call("split", num=2), normal(7), i32([-1, -1]), fails=True),
    Case("stack scalars", joined("stack", 0), normal(), normal(seed=1), normal(seed=2)),
    Case("stack nested lists", lambda tf, x: tf.stack([[x, 1.0], [2.0, x * x]]), normal()),
    Case("stack mismatched", joined("stack", 0), normal(2), normal(3), fails=True),
    Case("stack out of range", joined("stack", 2), normal(2), normal(2), fails=True),
    Case("unstack with unused parts", lambda tf, x: tf.unstack(x, 3)[1], normal(3, 2)),
    Case("unstack the wrong number", call("unstack", 2), normal(3), fails=True),
    Case("unstack scalar", call("unstack", 1), normal(), fails=True),
    Case("slice at a fed place", call("slice", [2, 3]), normal(4, 5), i32([1, 2])),
    Case("slice of a fed size", call("slice"), normal(4, 5), i64([4, 1]), i64([-1, 2])),
    Case("slice scalar", call("slice"), normal(), i32([]), i32([]), order=0),
    Case("slice past the end", call("slice"), normal(4), i32([2]), i32([3]), fails=True),
    Case("slice before the start", call("slice"), normal(4), i32([-1]), i32([1]), fails=True),
    Case("slice with overflow", call("slice"), normal(4), i64([2]), i64([2**63 - 1]), fails=BAD),
    Case("slice too few axes", call("slice", [0], [1]), normal(4, 5), fails=True),
    Case("subscript scalar", lambda tf, x: (x[...], x[None]), normal()),
    Case("subscript by tensors", lambda tf, x, i: (x[i], x[:, i:], x[::i, -i]), normal(5, 4), i32(2)),
    Case("subscript from the lowest but one", lambda tf, x, i: x[i:], normal(5), i32(1 - 2**31)),
    Case("subscript by int64", lambda tf, x, i: x[1, i], normal(5, 4), i64(-1)),
    Case("subscript out of range", subscript(4), normal(4), fails=True),
    Case("subscript out of range by a tensor", lambda tf, x, i: x[i], normal(4), i32(-5), fails=True),
    Case("subscript too many", subscript((0, 0)), normal(4), fails=True),
    Case("subscript two ellipses", subscript((..., ...)), normal(4), fails=True),
    Case("subscript by zero steps", subscript(np.s_[::0]), normal(4), fails=True),
    Case("subscript by a float", subscript(1.0), normal(4), fails=True),
    Case("strided_slice", call("strided_slice", end_mask=2), normal(6, 7), i32([5, 1]), i32([0, 0]), i32([-2, 3])),
    Case("strided_slice by ones", call("strided_slice", [1], [3]), normal(6, 7)),
    Case("strided_slice mismatched", call("strided_slice"), normal(6, 7), i32([0]), i32([1, 1]), fails=True),
    Case(
        "StridedSliceGrad of the wrong shape",
        raw("StridedSliceGrad", "dy", shape=[5], begin=[0], end=[2], strides=[1]),
        normal(3),
        fails=BAD,
    ),
    Case("pad by fed widths", call("pad"), normal(2, 3), i64([[0, 1], [4, 0]])),
    Case("pad by one fed width", lambda tf, x, n: tf.pad(x, [[0, n], [1, 1]]), normal(2, 3), i32(2)),
    Case("pad with a value", call("pad", [[1, 2]], constant_values=-1.5), normal(3)),
    Case("pad with a string", call("pad", [[1, 2]], constant_values="pad"), strings(3)),
    Case("pad scalar", call("pad"), normal(), np.zeros((0, 2), i32), order=0),
    Case("pad negatively", call("pad"), normal(3), i32([[-1, 0]]), fails=True),
    Case("pad too few axes", call("pad", [[1, 1]]), normal(2, 3), fails=True),
    Case("pad by a vector", call("pad"), normal(3), i32([1, 1]), fails=True),
    Case("mirror pad symmetric", call("pad", mode="symmetric"), normal(2, 3), i32([[2, 2], [1, 3]])),
    Case("mirror pad empty", call("pad", [[0, 0], [1, 2]], "SYMMETRIC"), normal(0, 2), expected=normal(0, 5)),
    Case("mirror pad too wide", call("pad", mode="REFLECT"), normal(3), i32([[3, 0]]), fails=True),
    Case(
        "MirrorPadGrad too wide", raw("MirrorPadGrad", "input", paddings=[[2, 2]], mode="REFLECT"), normal(5), fails=BAD
    ),
]
