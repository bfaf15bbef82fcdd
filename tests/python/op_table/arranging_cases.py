"""Blocks, diagonals, grids, sequences, and scatters by coordinates."""

import numpy as np

from op_table.case import Case, booleans, call, integers, normal, strings, uniform

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"
BORDER = [[1, 0], [1, 2]]
POINTS = i32([[0, 1], [2, 0], [0, 1]])


def on_variable(name, start):
    return lambda tf, *tensors: getattr(tf, name)(tf.Variable(start, use_resource=False), *tensors)


def through_depth(name):
    """TensorFlow has no NCHW kernel for the CPU."""
    return lambda tf, x: tf.transpose(getattr(tf, name)(tf.transpose(x, [0, 2, 3, 1]), 2), [0, 3, 1, 2])


CASES = [
    Case("space_to_batch_nd", call("space_to_batch_nd", [2, 3], BORDER), normal(2, 5, 6, 2)),
    Case("space_to_batch_nd fed", call("manip.space_to_batch_nd"), normal(2, 5), i64([3]), i32([[0, 1]]), static=True),
    Case("space_to_batch_nd uneven", call("space_to_batch_nd", [2, 2], BORDER), normal(2, 5, 6, 2), fails=BAD),
    Case("space_to_batch_nd no block", call("space_to_batch_nd"), normal(2, 4), i32([0]), i32([[0, 0]]), fails=BAD),
    Case("batch_to_space_nd", call("batch_to_space_nd", [2, 3], BORDER), normal(12, 3, 2, 2)),
    Case("batch_to_space_nd uneven", call("batch_to_space_nd", [2, 3], BORDER), normal(5, 3, 2), fails=BAD),
    Case("batch_to_space_nd overcropped", call("batch_to_space_nd", [2], [[2, 1]]), normal(2, 1), fails=BAD),
    Case("space_to_batch", call("space_to_batch", BORDER, 2), normal(1, 3, 3, 2), order=0),
    Case("batch_to_space", call("batch_to_space", BORDER, 2), normal(4, 3, 3, 2), order=0),
    Case("required paddings", call("required_space_to_batch_paddings", [2, 3], BORDER), i32([4, 7])),
    Case("required paddings from none", call("required_space_to_batch_paddings", [2, 3]), i32([4, 7])),
    Case("space_to_depth", call("space_to_depth", 2), normal(2, 4, 6, 3)),
    Case("space_to_depth uneven", call("space_to_depth", 2), normal(2, 4, 5, 3), fails=True),
    Case("depth_to_space", call("depth_to_space", 3), normal(2, 1, 2, 18)),
    Case("depth_to_space uneven", call("depth_to_space", 3), normal(2, 1, 2, 6), fails=True),
    Case("diag", call("diag"), normal(2, 3)),
    Case("diag_part", call("diag_part"), normal(2, 3, 2, 3)),
    Case("diag_part oblong", call("diag_part"), normal(2, 3), fails=True),
    Case("matrix_diag", call("matrix_diag"), normal(2, 3)),
    Case("matrix_diag of nothing", call("matrix_diag"), normal(2, 0), expected=normal(2, 0, 0)),
    Case("matrix_diag_part wide", call("matrix_diag_part"), normal(2, 3, 5)),
    Case("matrix_diag_part tall", call("linalg.diag_part"), normal(4, 2)),
    Case("matrix_set_diag", call("matrix_set_diag"), normal(2, 5, 3), normal(2, 3)),
    Case("matrix_set_diag mismatched", call("matrix_set_diag"), normal(3, 3), normal(2), fails=BAD),
    Case("band_part", call("matrix_band_part", 1, 2), normal(2, 4, 5)),
    Case("band_part fed", call("linalg.band_part"), booleans(4, 3), i32(-1), i32(0)),
    Case("band_part too wide", call("matrix_band_part", 5, 0), normal(4, 4), fails=True),
    Case("eye", lambda tf: tf.eye(3)),
    Case("eye fed", lambda tf, n: tf.eye(n, 4, [2, 1], tf.int64), i32(3), static=True),
    Case("meshgrid", call("meshgrid"), normal(2), normal(3), normal(4), order=1),
    Case("meshgrid ij", call("meshgrid", indexing="ij"), integers(2), integers(3)),
    Case("unravel_index", call("unravel_index"), i32([0, 7, 23]), i32([2, 3, 4])),
    Case("unravel_index scalar", call("unravel_index"), i64(7), i64([4, 2])),
    Case("unravel_index out of range", call("unravel_index"), i32([8]), i32([4, 2]), fails=True),
    Case("broadcast_dynamic_shape", call("broadcast_dynamic_shape"), i32([2, 1, 3]), i32([4, 1])),
    Case("broadcast_dynamic_shape mismatched", call("broadcast_dynamic_shape"), i32([3]), i32([4]), fails=True),
    Case("sequence_mask", call("sequence_mask"), integers(2, 3, low=0)),
    Case("sequence_mask cut", call("sequence_mask", 4, f32), i64([0, 9, 2])),
    Case("sequence_mask of nothing", call("sequence_mask"), i32([])),
    Case("reverse_sequence", call("reverse_sequence", 1), normal(3, 4, 2), i32([4, 0, 3])),
    Case("reverse_sequence time first", call("reverse_sequence", seq_dim=0, batch_dim=2), normal(4, 3, 2), i64([2, 3])),
    Case("reverse_sequence too long", call("reverse_sequence", 1), normal(2, 4), i32([1, 5]), fails=True),
    Case("roll", call("roll", -7, 1), normal(2, 5, 3)),
    Case("roll several axes", call("manip.roll"), normal(4, 5), i64([1, 2, 9]), i32([0, -1, 0])),
    Case("roll nothing", call("roll", 1, 0), normal(0, 2), order=0),
    Case("roll on no axis", call("roll", 1, 2), normal(3, 2), fails=True),
    Case(
        "parallel_stack", lambda tf, *xs: tf.parallel_stack(xs), strings(2), strings(2), expected=strings(1, 2)[[0, 0]]
    ),
    Case("identity_n", lambda tf, *xs: tf.identity_n(xs), normal(2), strings(3), normal(1), order=1),
    Case("guarantee_const", call("guarantee_const"), normal(2), order=0),
    Case("ensure_shape", call("ensure_shape", [None, 3]), normal(2, 3)),
    Case("ensure_shape wrongly", call("ensure_shape", [None, 4]), normal(2, 3), fails=True),
    Case("moving index", lambda tf, x, i: x[i], normal(4, 3), i32(-4), order=1),
    Case("moving indices", lambda tf, x, i: x[1, None, i, 1:, i], normal(2, 3, 4, 5), i32(2), order=1),
    Case("moving indices at the back", lambda tf, x, i: x[i, ..., i, 0, i], normal(3, 2, 3, 2, 4), i32(-2), order=1),
    Case("moving index past the end", lambda tf, x, i: x[:, i], normal(4, 3), i32(3), fails=True),
    Case("moving index before the start", lambda tf, x, i: x[:, i], normal(4, 3), i32(-4), fails=True),
    Case("moving index too many", lambda tf, x, i: x[:, i], normal(4), i32(0), fails=True),
    Case("moving slice", lambda tf, x, i: tf.slice(x, [i, 1, i], [2, -1, 1]), normal(4, 3, 3), i64(2), order=1),
    Case("moving slice of the rest", lambda tf, x, i: tf.slice(x, [i], [-1]), normal(4), i32(2), order=1),
    Case("moving slice past the end", lambda tf, x, i: tf.slice(x, [i], [2]), normal(4), i32(3), fails=True),
    Case(
        "moving slice before the start", lambda tf, x, i: tf.slice(x, [i, -1], [1, 1]), normal(4, 2), i32(0), fails=BAD
    ),
    Case("batch_gather", call("batch_gather"), normal(2, 3, 2), i32([[2, 0], [1, 1]]), static=True, order=0),
    Case("tensor_scatter_update", call("tensor_scatter_update"), normal(3, 2, 4), POINTS[:2], normal(2, 4)),
    Case("tensor_scatter_add", call("tensor_scatter_add"), normal(3, 2), POINTS, normal(3)),
    Case("tensor_scatter_sub", call("tensor_scatter_nd_sub"), normal(3, 2), POINTS, normal(3)),
    Case("tensor_scatter out of range", call("tensor_scatter_nd_add"), normal(2, 2), POINTS, normal(3), fails=True),
    Case("scatter_div", on_variable("scatter_div", normal(4, 3)), i32([2, 0, 2]), uniform(3, 3), order=0),
    Case("scatter_div integers", on_variable("scatter_div", i32([99, -99])), i32([1, 0, 1]), i32([2, 7, 5])),
    Case("scatter_div by zero", on_variable("scatter_div", i32([9])), i32([0]), i32([0]), fails=BAD),
    Case(
        "batch_scatter_update",
        on_variable("batch_scatter_update", integers(2, 3)),
        i32([[2, 0], [1, 2]]),
        POINTS[:2],
        static=True,
    ),
]

for name, x in ("space_to_depth", normal(2, 3, 4, 6)), ("depth_to_space", normal(2, 12, 3, 2)):
    CASES.append(Case(f"{name} NCHW", call(name, 2, data_format="NCHW"), x, reference=through_depth(name), order=1))

for name in "scatter_nd_update", "scatter_nd_add", "scatter_nd_sub":
    CASES.append(Case(name, on_variable(name, integers(3, 2, 2)), POINTS, integers(3, 2)))
