"""Matrix products."""

import itertools

import numpy as np

from op_table.case import Case, call, integers, normal, raw

CASES = []

for ta, tb in itertools.product([False, True], repeat=2):
    a, b = (5, 7)[:: -1 if ta else 1], (7, 19)[:: -1 if tb else 1]
    CASES += [
        Case(f"MatMul {ta} {tb}", raw("MatMul", "a", "b", transpose_a=ta, transpose_b=tb), normal(*a), normal(*b)),
        Case(f"batches {ta} {tb}", call("matmul", ta, tb), normal(2, 1, *a), normal(3, *b)),
        Case(f"one shared matrix {ta} {tb}", call("matmul", ta, tb), normal(3, *a), normal(*b), order=1),
        Case(f"integers {ta} {tb}", call("matmul", adjoint_a=ta, adjoint_b=tb), integers(*a), integers(*b)),
    ]

for m, k, n in (1, 1, 1), (1, 33, 1), (9, 1, 9), (0, 3, 2), (3, 0, 2), (3, 2, 0), (67, 131, 45):
    CASES.append(Case(f"{m}x{k}x{n}", call("matmul"), normal(m, k), normal(k, n, seed=1), order=1, rtol=3e-5))

BATCHED = raw("BatchMatMul", "x", "y", adj_y=True)
CASES += [
    Case("float64", call("matmul"), normal(5, 7, dtype=float), normal(7, 3, dtype=float)),
    Case("float16", call("matmul"), normal(5, 7, dtype=np.float16), normal(7, 3, dtype=np.float16), order=1, rtol=1e-2),
    Case("special values", call("matmul"), np.float32([[np.inf, 1], [0, np.nan]]), np.eye(2, dtype="f"), order=0),
    Case("an empty batch", call("matmul"), normal(0, 2, 3), normal(1, 3, 2)),
    Case("BatchMatMul", BATCHED, normal(2, 3, 4, 5), normal(2, 3, 6, 5)),
    Case("BatchMatMul does not broadcast", BATCHED, normal(2, 4, 5), normal(1, 6, 5), fails=True),
    Case("inner mismatch", call("matmul"), normal(2, 3), normal(4, 2), fails=True),
    Case("batch mismatch", call("matmul"), normal(2, 2, 3), normal(3, 3, 2), fails=True),
    Case("a vector", call("matmul"), normal(3), normal(3, 2), fails=True),
    Case("MatMul of batches", raw("MatMul", "a", "b"), normal(2, 2, 2), normal(2, 2), fails=True),
    Case("two dtypes", call("matmul"), normal(2, 2), normal(2, 2, dtype=float), fails=True),
]
