"""Gathering and scattering by indices that are data."""

import numpy as np

from op_table.case import Case, booleans, call, extremes, integers, normal, strings

i32, i64 = np.int32, np.int64
BAD = "InvalidArgumentError"


def below(limit, *shape, dtype=i32):
    return integers(*shape, low=0, high=limit, dtype=dtype)


def stitch(tf, *tensors):
    half = len(tensors) // 2
    return tf.dynamic_stitch(list(tensors[:half]), list(tensors[half:]))


def gather_v1(tf, params, indices):
    return tf.raw_ops.Gather(params=params, indices=indices)


def gather_on_fed_axis(tf, params, indices, axis):
    return tf.gather(params, indices, axis=axis)


CASES = [
    Case("gather rows", call("gather"), normal(7, 19), below(7, 4, 3)),
    Case("gather one row", call("gather"), normal(7, 3), i64(6)),
    Case("gather elements", call("gather"), normal(7), below(7, 37)),
    Case("gather nothing", call("gather"), normal(7, 3), below(7, 0)),
    Case("gather empty rows", call("gather"), normal(7, 0), below(7, 2)),
    Case("gather strings", call("gather", axis=1), strings(2, 5), below(5, 3)),
    Case("gather bool", call("gather"), booleans(5, 2), below(5, 3)),
    Case("gather on an inner axis", call("gather", axis=1), normal(2, 5, 3), below(5, 4, 2), static=True),
    Case("gather on the last axis", call("gather", axis=-1), normal(2, 3, 5), below(5, 7, dtype=i64), static=True),
    Case("gather on a fed axis", gather_on_fed_axis, normal(2, 5), below(5, 3), i32(1), order=0),
    Case("gather in batches", call("gather", batch_dims=1), normal(3, 5, 2), below(5, 3, 4), static=True),
    Case(
        "gather in batches further in", call("gather", axis=2, batch_dims=1), normal(3, 2, 5), below(5, 3, 4), order=0
    ),
    Case("gather in mismatched batches", call("gather", batch_dims=1), normal(3, 5), below(5, 2, 4), fails=BAD),
    Case("gather past the end", call("gather"), normal(3, 2), i32([0, 3]), fails=True),
    Case("gather before the start", call("gather"), normal(3, 2), i64([-1]), fails=True),
    Case("gather far away", call("gather"), normal(3, 2), i64([2**62]), fails=True),
    Case("gather from nothing", call("gather"), normal(0, 2), i32([0]), fails=True),
    Case("gather from a scalar", call("gather"), normal(), i32([0]), fails=True),
    Case("gather on no axis", call("gather", axis=2), normal(3, 2), i32([0]), fails=True),
    Case("Gather", gather_v1, normal(7, 3), below(7, 2, 5)),
    Case("embedding_lookup", call("nn.embedding_lookup"), normal(11, 5), below(11, 3, 4, dtype=i64)),
    Case("embedding_lookup max_norm", call("nn.embedding_lookup", max_norm=2.0), normal(11, 5), below(11, 9), order=1),
    Case("gather_nd elements", call("gather_nd"), normal(4, 5), below(4, 3, 7, 2)),
    Case("gather_nd slices", call("gather_nd"), normal(4, 5, 3), below(4, 6, 2, dtype=i64)),
    Case("gather_nd rows", call("gather_nd"), normal(4, 5), below(4, 6, 1)),
    Case("gather_nd one", call("gather_nd"), normal(4, 5), i32([3, 4]), order=0),
    Case("gather_nd everything", call("gather_nd"), normal(4, 5), below(4, 2, 0), order=0),
    Case("gather_nd nothing", call("gather_nd"), normal(4, 5), below(4, 0, 2)),
    Case("gather_nd strings", call("gather_nd"), strings(4, 5), below(4, 3, 2)),
    Case(
        "gather_nd in batches", call("gather_nd", batch_dims=2), normal(2, 3, 4, 5), below(4, 2, 3, 6, 1), static=True
    ),
    Case("gather_nd past the end of a row", call("gather_nd"), normal(4, 5), i32([[0, 5]]), fails=True),
    Case("gather_nd too deep", call("gather_nd"), normal(4), i32([[0, 0]]), fails=True),
    Case("scatter_nd elements", call("scatter_nd", [4, 5]), below(4, 23, 2), normal(23)),
    Case("scatter_nd slices", call("scatter_nd"), below(4, 2, 3, 1, dtype=i64), normal(2, 3, 5), i64([4, 5])),
    Case("scatter_nd nothing", call("scatter_nd", [4]), below(4, 0, 1), normal(0)),
    Case("scatter_nd bool", call("scatter_nd", [4]), below(4, 9, 1), booleans(9)),
    Case("scatter_nd out of range", call("scatter_nd", [4]), i32([[4]]), normal(1), fails=True),
    Case("scatter_nd mismatched", call("scatter_nd", [4, 5]), i32([[1]]), normal(1, 4), fails=True),
    Case("segment sum", call("unsorted_segment_sum", 5), normal(17, 3), below(4, 17)),
    Case("segment sum drops", call("unsorted_segment_sum"), normal(3, 4, 2), below(6, 3, 4, dtype=i64) - 2, i64(4)),
    Case("segment sum scalar", call("unsorted_segment_sum", 3), normal(2), i32(1), order=0),
    Case("segment sum of nothing", call("unsorted_segment_sum", 3), normal(0, 2), below(3, 0)),
    Case("segment sum integers", call("unsorted_segment_sum", 3), integers(9), below(3, 9)),
    Case("segment sum into none", call("unsorted_segment_sum", 0), normal(2), i32([-1, -1]), order=0),
    Case("segment sum drops NaN", call("unsorted_segment_sum", 1), np.float32([np.nan, 2]), i32([-1, 0])),
    Case("segment sum out of range", call("unsorted_segment_sum", 3), normal(2), i32([0, 3]), fails=True),
    Case("segment sum mismatched", call("unsorted_segment_sum", 3), normal(2), i32([0, 1, 2]), fails=True),
    Case("segment sum negative count", call("unsorted_segment_sum"), normal(1), i32([0]), i32(-1), fails=BAD),
    Case("stitch", stitch, i32(4), i32([3, 0]), i32([[1], [2]]), normal(3), normal(2, 3), normal(2, 1, 3)),
    Case("stitch keeps the last", stitch, i32([0, 1, 2]), i32([1, 1]), integers(3), integers(2)),
    Case("stitch constant places", lambda tf, x, y: tf.dynamic_stitch([[0, 2], [1]], [x, y]), strings(2), strings(1)),
    Case("stitch nothing", stitch, i32([]), normal(0, 2)),
    Case("stitch leaves zeros", stitch, i32([2]), i32([7]), expected=i32([0, 0, 7])),
    Case("stitch before the start", stitch, i32([0, -1]), normal(2), fails=True),
    Case("stitch mismatched rows", stitch, i32([0]), i32([1]), normal(1, 2), normal(1, 3), fails=True),
    Case("boolean_mask", call("boolean_mask"), normal(7, 3), booleans(7), static=True),
    Case("boolean_mask inner axes", call("boolean_mask", axis=1), normal(2, 3, 5, 2), booleans(3, 5), static=True),
    Case("boolean_mask as a subscript", lambda tf, x: x[x > 0], normal(4, 5), static=True),
    Case("boolean_mask of a batch", lambda tf, x: tf.boolean_mask(x, np.array([True, False, True])), normal(3, 2)),
    Case("boolean_mask of nothing", call("boolean_mask"), normal(3, 0), np.zeros(3, bool), static=True),
    Case("boolean_mask too short", call("boolean_mask", [True, False]), normal(3), fails=BAD),
    Case("where scalar", call("where"), True, expected=np.zeros((1, 0), i64)),
    Case("unique of a matrix", call("unique"), integers(2, 2), fails=True),
]

for x in booleans(0, 3), booleans(37), booleans(3, 1, 5), extremes(), integers(4, 5, low=-1, high=2):
    CASES.append(Case(f"where {x.dtype}{x.shape}", call("where"), x, order=0))

for x in integers(0), integers(99), booleans(5), np.tile(extremes(), 2), np.tile(strings(4), 3):
    CASES.append(Case(f"unique {x.dtype}{x.shape}", lambda tf, x: (*tf.unique(x), *tf.unique(x, tf.int64)), x, order=0))
