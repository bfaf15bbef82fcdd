"""A SparseTensor as one dense tensor, in which form queues and datasets can hold and batch it."""

from __future__ import annotations

from tensormill import raw_ops
from tensormill.framework.dtypes import DType, variant
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor


def pack_sparse(value: SparseTensor, by_row: bool = False) -> Tensor:
    """Of shape [3], or [rows, 3]."""
    return (raw_ops.SerializeManySparse if by_row else raw_ops.SerializeSparse)(*value.parts, out_type=variant)


def unpack_sparse(packed: Tensor, dtype: DType, rank: int | None) -> SparseTensor:
    """The leading axes of `packed` become those of the result, which has `rank` in all."""
    indices, values, dense_shape = raw_ops.DeserializeSparse(packed, dtype)
    indices.set_shape([None, rank])
    dense_shape.set_shape([rank])
    return SparseTensor(indices, values, dense_shape)
