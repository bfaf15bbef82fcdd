"""Sets, which lie along the last axis of a dense or sparse tensor. The results are sparse, with each set in order."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.sparse_tensor import SparseTensor, as_sparse, is_sparse
from tensormill.framework.tensor import Tensor


def _combine(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    if is_sparse(a) and not is_sparse(b):
        return _combine(b, a, {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation), validate_indices)
    kinds = "To".join("Sparse" if is_sparse(x) else "Dense" for x in (a, b))
    inputs = [part for x in (a, b) for part in (as_sparse(x).parts if is_sparse(x) else [x])]
    return SparseTensor(*getattr(raw_ops, f"{kinds}SetOperation")(*inputs, operation, validate_indices))


@export("sets.size", "sets.set_size")
def set_size(a: Any, validate_indices: bool = True) -> Tensor:
    return raw_ops.SetSize(*as_sparse(a).parts, validate_indices)


@export("sets.intersection", "sets.set_intersection")
def set_intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine(a, b, "intersection", validate_indices)


@export("sets.union", "sets.set_union")
def set_union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine(a, b, "union", validate_indices)


@export("sets.difference", "sets.set_difference")
def set_difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    return _combine(a, b, "a-b" if aminusb else "b-a", validate_indices)
