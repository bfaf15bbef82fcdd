"""What every linear operator does, by way of its dense matrix unless a subclass knows better."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import Dimension, TensorShape
from tensormill.ops import array, linalg, math
from tensormill.ops.complex_numbers import real
from tensormill.ops.control_flow import Assert
from tensormill.ops.reductions import reduce_all, reduce_sum

Hint = bool | None


def _kind(name: str) -> Any:
    """A subclass, which cannot be imported before this module."""
    return getattr(import_module("tensormill").linalg, f"LinearOperator{name}")


class LinearOperator:
    """A subclass defines either `_to_dense`, or `_shape`, `_shape_tensor` and `_matmul`. The hints are promises."""

    def __init__(
        self,
        dtype: Any,
        graph_parents: Iterable[Tensor] | None = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        if is_positive_definite and is_non_singular is False:
            raise ValueError("A positive definite matrix is always non-singular.")
        if (is_non_singular or is_self_adjoint or is_positive_definite) and is_square is False:
            raise ValueError("A non-singular or self-adjoint matrix is always square.")
        self.dtype = dtypes.as_dtype(dtype).base_dtype
        self.graph_parents = list(graph_parents or ())
        self.is_non_singular = is_positive_definite or is_non_singular
        self.is_self_adjoint = is_self_adjoint
        self.is_positive_definite = is_positive_definite
        self._is_square = self.is_non_singular or is_self_adjoint or is_square
        self.name = name or type(self).__name__

    def _scope(self, name: str) -> AbstractContextManager[str]:
        return name_scope(f"{self.name}/{name}", values=self.graph_parents)

    def _to_dense(self) -> Tensor:
        if type(self)._matmul is LinearOperator._matmul:
            raise NotImplementedError(f"{type(self).__name__} defines neither _to_dense nor _matmul")
        return self._matmul(array.eye(self.domain_dimension_tensor(), None, self.batch_shape_tensor(), self.dtype))

    def _shape(self) -> TensorShape:
        return self.to_dense().shape

    def _shape_tensor(self) -> Tensor:
        return array.shape(self._to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return math.matmul(self._to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return linalg.solve(self._to_dense(), rhs, adjoint)

    def _determinant(self) -> Tensor:
        return linalg.det(self._to_dense())

    def _log_abs_determinant(self) -> Tensor:
        return real(linalg.slogdet(self._to_dense())[1])

    def _diag_part(self) -> Tensor:
        return raw_ops.MatrixDiagPart(self._to_dense())

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    @property
    def batch_shape(self) -> TensorShape:
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.rank

    @property
    def domain_dimension(self) -> Dimension:
        return self.shape[-1]

    @property
    def range_dimension(self) -> Dimension:
        return self.shape[-2]

    @property
    def is_square(self) -> Hint:
        if self._is_square is None and self.shape[-2:].is_fully_defined():
            return self.domain_dimension == self.range_dimension
        return self._is_square

    def _require_square(self) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"{self.name} is not square")

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        with self._scope(name):
            return convert_to_tensor(self._shape_tensor())

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def tensor_rank_tensor(self, name: str = "tensor_rank_tensor") -> Tensor:
        return array.size(self.shape_tensor(name))

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def to_dense(self, name: str = "to_dense") -> Tensor:
        with self._scope(name):
            return self._to_dense()

    def _operand(self, x: Any, is_adjoint: bool, axis: int) -> Tensor:
        """Matrices with as many rows as one of the operator's axes is long."""
        x = convert_to_tensor(x, self.dtype)
        x = linalg.adjoint(x) if is_adjoint else x
        x.shape[-2].assert_is_compatible_with(self.shape[axis])
        return x

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul") -> Any:
        """The product with another operator is an operator."""
        if isinstance(x, LinearOperator):
            return _kind("Composition")([self.H if adjoint else self, x.H if adjoint_arg else x])
        with self._scope(name):
            return self._matmul(
                self._operand(x, adjoint_arg, -2 if adjoint else -1), adjoint=adjoint, adjoint_arg=False
            )

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve") -> Any:
        self._require_square()
        if self.is_non_singular is False:
            raise NotImplementedError(f"{self.name} is singular")
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        with self._scope(name):
            return self._solve(self._operand(rhs, adjoint_arg, -1), adjoint=adjoint, adjoint_arg=False)

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return self.matmul(convert_to_tensor(x, self.dtype)[..., None], adjoint, name=name)[..., 0]

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        return self.solve(convert_to_tensor(rhs, self.dtype)[..., None], adjoint, name=name)[..., 0]

    def determinant(self, name: str = "det") -> Tensor:
        self._require_square()
        with self._scope(name):
            return self._determinant()

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        self._require_square()
        with self._scope(name):
            return math.cast(self._log_abs_determinant(), self.dtype)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        with self._scope(name):
            return self._diag_part()

    def trace(self, name: str = "trace") -> Tensor:
        return reduce_sum(self.diag_part(name), -1)

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        return self.to_dense(name) + x

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        return self if self.is_self_adjoint else _kind("Adjoint")(self, name=name)

    H = property(adjoint)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return _kind("Inversion")(self, name=name)

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        if not (self.is_self_adjoint and self.is_positive_definite):
            raise ValueError("Cannot take the Cholesky decomposition: not a positive definite self adjoint matrix.")
        return _kind("LowerTriangular")(linalg.cholesky(self.to_dense()), is_non_singular=True, name=name)

    def assert_non_singular(self, name: str = "assert_non_singular") -> Operation:
        values = linalg.svd(self.to_dense(name), compute_uv=False)
        noise = math.cast(self.domain_dimension_tensor(), values.dtype) * np.finfo(values.dtype.as_numpy_dtype).eps
        return Assert(reduce_all(values > noise * values[..., :1]), ["Singular matrix up to precision epsilon."])

    def assert_positive_definite(self, name: str = "assert_positive_definite") -> Operation:
        a = self.to_dense(name)
        return Assert(reduce_all(real(linalg.eigvalsh(a + linalg.adjoint(a))) > 0), ["Not positive definite."])

    def assert_self_adjoint(self, name: str = "assert_self_adjoint") -> Operation:
        a = self.to_dense(name)
        return Assert(reduce_all(math.equal(a, linalg.adjoint(a))), ["Matrix was not equal to its adjoint."])
