"""Ordering, searching and counting."""

import numpy as np

from op_table.case import Case, call, extremes, integers, normal, strings

i32, i64, f32 = np.int32, np.int64, np.float32
BAD = "InvalidArgumentError"
WILD = f32([1, np.nan, -0.0, -np.inf, 0.0, np.inf, -1])
ORDERED = np.sort(integers(2, 3, 11))

CASES = [
    Case("top_k", call("nn.top_k", 3), normal(2, 3, 19)),
    Case("top_k fed", call("math.top_k"), normal(9), i32(9), order=1),
    Case("top_k ties", call("nn.top_k", 5), integers(3, 99)),
    Case("top_k in threads", call("nn.top_k", 7), normal(5, 9000, dtype=np.float64), order=0),
    Case("top_k of most", call("nn.top_k", 200), normal(2, 300), order=0),
    Case("top_k of most, with ties", call("nn.top_k", 300), integers(300)),
    Case("top_k none", call("nn.top_k", 0), normal(2, 3), order=0),
    Case("top_k of no rows", call("nn.top_k", 2), normal(0, 3), order=0),
    Case("top_k half", call("nn.top_k", 2), normal(2, 5, dtype=np.float16), order=0),
    Case("top_k too many", call("nn.top_k", 4), normal(3), fails=True),
    Case("top_k negative", call("nn.top_k"), normal(3), i32(-1), fails=True),
    Case("sort", call("sort"), normal(3, 7), order=1),
    Case("sort columns downwards", call("sort", 0, "DESCENDING"), normal(5, 2, 3), order=1),
    Case("argsort", call("argsort", -2), normal(2, 5, 3)),
    Case("argsort is stable", call("argsort"), WILD, expected=np.argsort(WILD, kind="stable").astype(i32)),
    Case("sort on no axis", call("sort", 2), normal(3, 2), fails=BAD),
    Case("searchsorted", call("searchsorted"), ORDERED, integers(2, 3, 17, low=-11, high=12)),
    Case("searchsorted right", call("searchsorted", "right", i64), f32(ORDERED[0, 0]), f32(range(-11, 12)), order=0),
    Case("searchsorted in nothing", call("searchsorted"), i32([]), i32([1]), expected=i32([0])),
    Case("searchsorted mismatched", call("searchsorted"), ORDERED, integers(5, 2), fails=BAD),
    Case("unique_with_counts", call("unique_with_counts"), integers(40)),
    Case("setdiff1d", call("setdiff1d"), integers(20), integers(9)),
    Case("setdiff1d strings", call("setdiff1d", i64), strings(5), strings(2)),
    Case("bincount", call("bincount"), integers(4, 9, low=0)),
    Case("bincount weighted", call("bincount", 3, 6), integers(19, low=0), normal(19), order=0),
    Case("bincount of nothing", call("bincount", minlength=2, dtype=f32), i32([])),
    Case("bincount negative", call("bincount"), i32([2, -1]), fails=True),
    Case("histogram", call("histogram_fixed_width", 7), normal(9, 11), f32([-1, 1.5]), order=0),
    Case("histogram of integers", call("histogram_fixed_width", [0, 5], 3), integers(99)),
    Case("histogram backwards", call("histogram_fixed_width"), normal(3), f32([1, 0]), fails=True),
    Case("histogram bins", call("histogram_fixed_width_bins", 7), normal(9, 11), f32([-1, 1.5])),
]

for dtype in np.int8, np.uint8, np.int64, np.uint64:
    x = extremes(dtype)[::-1]
    CASES.append(Case(f"sort {x.dtype}", call("sort"), x, expected=np.sort(x)))
