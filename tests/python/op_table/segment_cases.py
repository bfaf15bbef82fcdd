"""Combining and dealing out rows by id."""

import numpy as np

from op_table.case import Case, call, integers, normal, strings

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"
SORTED = i32([1, 1, 1, 2, 4, 4])
UNSORTED = i64([[3, 0, -1], [3, 3, 1]])
ROWS = i32([3, 0, 3, 1, 2, 0])

CASES = [
    Case("segment_max ties", call("segment_max"), f32([2, 1, 2, 5, 3, 3]), SORTED, order=1),
    Case("segment_mean of integers", call("segment_mean"), integers(6, 2), SORTED),
    Case("segment_sum of nothing", call("segment_sum"), normal(0, 2), i32([]), order=0),
    Case("segment_sum complex", call("segment_sum"), normal(6) + 1j, SORTED, order=0),
    Case("segment_sum is accurate", call("segment_sum"), f32([2**24, 1, 1]), i32([0] * 3), expected=f32([2**24 + 2])),
    Case("segment_sum out of order", call("segment_sum"), normal(3), i32([0, 2, 1]), fails=BAD),
    Case("segment_sum negative", call("segment_sum"), normal(2), i32([-1, 0]), fails=True),
    Case("segment_sum mismatched", call("segment_sum"), normal(5), SORTED, fails=BAD),
    Case(
        "unsorted product of zeros",
        call("unsorted_segment_prod", 3),
        f32([0, 2, 0, 0, 3]),
        i32([0, 0, 1, 1, 1]),
        order=1,
    ),
    Case("unsorted max of integers", call("unsorted_segment_max", 5), integers(2, 3), UNSORTED),
    Case("unsorted min half", call("unsorted_segment_min", 5), normal(2, 3, dtype=np.float16), UNSORTED, order=0),
    Case("sparse segment past the end", call("sparse_segment_sum"), normal(3), ROWS, SORTED, fails=True),
    Case("sparse segment too few", call("sparse_segment_sum", num_segments=4), normal(4), ROWS, SORTED, fails=True),
    Case("partition", call("dynamic_partition", 5), normal(2, 3, 2), ROWS.reshape(2, 3), order=1),
    Case("partition into one", call("dynamic_partition", 1), normal(2), i32([0, 0]), order=1),
    Case("partition by a scalar", call("dynamic_partition", 2), strings(3), i32(1)),
    Case("partition out of range", call("dynamic_partition", 3), normal(6), ROWS, fails=True),
]

for kind in "sum", "mean", "prod", "min", "max":
    CASES.append(Case(f"segment_{kind}", call(f"math.segment_{kind}"), normal(6, 2, 3), SORTED, order=1))

for kind in "mean", "sqrt_n", "prod", "min", "max":
    function = call(f"math.unsorted_segment_{kind}", 5)
    CASES.append(Case(f"unsorted_segment_{kind}", function, normal(2, 3, 4), UNSORTED, order=1))

for kind in "sum", "mean", "sqrt_n":
    for count in None, 7:
        function = call(f"sparse.segment_{kind}", num_segments=count)
        CASES.append(Case(f"sparse.segment_{kind} {count}", function, normal(5, 3), ROWS, SORTED, order=1))
