"""Accumulators, which average the gradients of one global step and drop those of earlier ones."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape


def _int64(value: Any) -> Tensor:
    return raw_ops.Cast(convert_to_tensor(value, preferred_dtype=dtypes.int64), DstT=dtypes.int64)


@export("ConditionalAccumulatorBase")
class ConditionalAccumulatorBase:
    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Tensor) -> None:
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self._shape = TensorShape(shape)
        self.accumulator_ref = accumulator_ref

    @property
    def name(self) -> str:
        return self.accumulator_ref.op.name.rpartition("/")[2]

    def num_accumulated(self, name: str | None = None) -> Tensor:
        name = name or f"{self.name}_NumAccumulated"
        return raw_ops.ResourceAccumulatorNumAccumulated(self.accumulator_ref, name=name)

    def set_global_step(self, new_global_step: Any, name: str | None = None) -> Operation:
        return raw_ops.ResourceAccumulatorSetGlobalStep(self.accumulator_ref, _int64(new_global_step), name=name)


@export("ConditionalAccumulator")
class ConditionalAccumulator(ConditionalAccumulatorBase):
    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = raw_ops.ResourceConditionalAccumulator(
            dtype, shape, shared_name=shared_name, reduction_type=reduction_type, name=name
        )
        super().__init__(dtype, shape, handle)

    def apply_grad(self, grad: Any, local_step: Any = 0, name: str | None = None) -> Operation:
        """Adds `grad`, unless `local_step` is before the accumulator's global step."""
        grad = convert_to_tensor(grad, self.dtype)
        grad.shape.assert_is_compatible_with(self._shape)
        return raw_ops.ResourceAccumulatorApplyGradient(self.accumulator_ref, _int64(local_step), grad, name=name)

    def take_grad(self, num_required: Any, name: str | None = None) -> Tensor:
        """Waits for that many gradients, gives their mean or sum, and begins the next global step."""
        average = raw_ops.ResourceAccumulatorTakeGradient(self.accumulator_ref, num_required, self.dtype, name=name)
        average.set_shape(self._shape)
        return average


class SparseGradient(NamedTuple):
    indices: Tensor
    values: Tensor
    shape: Tensor


@export("sparse.SparseConditionalAccumulator", "SparseConditionalAccumulator")
class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """The mean of each row is over the gradients that have that row."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = raw_ops.SparseConditionalAccumulator(
            dtype, shape, shared_name=shared_name, reduction_type=reduction_type, name=name
        )
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self, grad_indices: Any, grad_values: Any, grad_shape: Any = None, local_step: Any = 0, name: str | None = None
    ) -> Operation:
        """Both `grad_shape` and the accumulator's own shape bound the indices. The latter is that of the result."""
        values = convert_to_tensor(grad_values, self.dtype)
        return raw_ops.SparseAccumulatorApplyGradient(
            self.accumulator_ref,
            _int64(local_step),
            _int64(grad_indices),
            values,
            _int64([] if grad_shape is None else grad_shape),
            has_known_shape=grad_shape is not None,
            name=name or f"{self.name}_Apply",
        )

    def apply_indexed_slices_grad(self, grad: IndexedSlices, local_step: Any = 0, name: str | None = None) -> Operation:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: Any, name: str | None = None) -> SparseGradient:
        name = name or f"{self.name}_Take"
        return SparseGradient(
            *raw_ops.SparseAccumulatorTakeGradient(self.accumulator_ref, num_required, self.dtype, name=name)
        )

    def take_indexed_slices_grad(self, num_required: Any, name: str | None = None) -> IndexedSlices:
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)
