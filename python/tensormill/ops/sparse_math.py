"""Arithmetic on sparse tensors. Reductions and softmax see only the stored entries, and not the implicit zeros."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor, as_sparse, is_sparse
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.sparse import with_known_shape


@export("sparse.sparse_dense_matmul", "sparse.matmul", "sparse_tensor_dense_matmul")
def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    a = as_sparse(sp_a)
    with name_scope(name, "SparseTensorDenseMatMul", [a, b]):
        return raw_ops.SparseTensorDenseMatMul(*a.parts, b, adjoint_a, adjoint_b)


@export("sparse_matmul")
def sparse_matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The float32 product of two dense matrices. The hints that they hold many zeros make no difference."""
    with name_scope(name, "SparseMatMul", [a, b]) as scope:
        return raw_ops.MatMul(*(math.cast(x, dtypes.float32) for x in (a, b)), transpose_a, transpose_b, name=scope)


@export("sparse.add", "sparse_add")
def add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """Dense if either operand is. Otherwise a sum of two entries is dropped if it is smaller than `threshold`."""
    if not is_sparse(a):
        a, b = b, a
    a = as_sparse(a)
    if not is_sparse(b):
        return raw_ops.SparseTensorDenseAdd(*a.parts, b)
    least = convert_to_tensor(either(0, threshold=threshold, thresh=thresh), a.dtype.real_dtype, "thresh")
    return with_known_shape(raw_ops.SparseAdd(*a.parts, *as_sparse(b).parts, least), a.dense_shape)


def _extremum(op: Callable[..., Any], a: SparseTensor, b: SparseTensor, name: str | None) -> SparseTensor:
    indices, values = op(*a.parts, *b.parts, name=name)
    return SparseTensor(indices, values, a.dense_shape)


@export("sparse.maximum", "sparse_maximum")
def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    return _extremum(raw_ops.SparseSparseMaximum, as_sparse(sp_a), as_sparse(sp_b), name)


@export("sparse.minimum", "sparse_minimum")
def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    return _extremum(raw_ops.SparseSparseMinimum, as_sparse(sp_a), as_sparse(sp_b), name)


@export("sparse.softmax", "sparse_softmax")
def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    x = as_sparse(sp_input)
    return x.with_values(raw_ops.SparseSoftmax(*x.parts, name=name))


def _reduction(public_name: str, op: str) -> Callable[..., Any]:
    def function(
        sp_input: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        reduction_axes: Any = None,
        keep_dims: bool | None = None,
    ) -> Any:
        x, axis = as_sparse(sp_input), either(axis=axis, reduction_axes=reduction_axes)
        axes = array.range(array.rank(x)) if axis is None else axis
        result = getattr(raw_ops, op)(*x.parts, axes, either(False, keepdims=keepdims, keep_dims=keep_dims))
        return result if isinstance(result, Tensor) else SparseTensor(*result)

    function.__name__ = function.__qualname__ = public_name
    return export(f"sparse.{public_name}", f"sparse_{public_name}")(function)


reduce_max = _reduction("reduce_max", "SparseReduceMax")
reduce_max_sparse = _reduction("reduce_max_sparse", "SparseReduceMaxSparse")
reduce_sum = _reduction("reduce_sum", "SparseReduceSum")
reduce_sum_sparse = _reduction("reduce_sum_sparse", "SparseReduceSumSparse")
