"""Linear operators that are made from tensors."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.linear_operators.base import Hint, LinearOperator
from tensormill.ops import array, fourier, linalg, math
from tensormill.ops.reductions import reduce_prod, reduce_sum


def _of_rank_at_least(value: Any, rank: int) -> Tensor:
    tensor = convert_to_tensor(value)
    tensor.shape.with_rank_at_least(rank)
    return tensor


def _batched(batch_shape: Any, *extents: Any) -> Tensor:
    batch = convert_to_tensor([] if batch_shape is None else batch_shape, preferred_dtype=dtypes.int32)
    return array.concat([math.cast(batch, dtypes.int32), [math.cast(x, dtypes.int32) for x in extents]], 0)


class LinearOperatorFullMatrix(LinearOperator):
    def __init__(
        self,
        matrix: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self._matrix = _of_rank_at_least(matrix, 2)
        super().__init__(
            self._matrix.dtype, [self._matrix], is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    def _to_dense(self) -> Tensor:
        return self._matrix


class LinearOperatorZeros(LinearOperatorFullMatrix):
    def __init__(
        self,
        num_rows: Any,
        num_columns: Any = None,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = False,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = False,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorZeros",
    ) -> None:
        if is_non_singular or is_positive_definite:
            raise ValueError("A zero operator is always singular.")
        shape = _batched(batch_shape, num_rows, num_rows if num_columns is None else num_columns)
        super().__init__(
            array.zeros(shape, dtype or dtypes.float32),
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )


class _Triangular(LinearOperator):
    def _determinant(self) -> Tensor:
        return reduce_prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Tensor:
        return reduce_sum(math.log(math.abs(self._diag_part())), -1)


class LinearOperatorLowerTriangular(_Triangular):
    """What is above the diagonal of `tril` is ignored."""

    def __init__(
        self,
        tril: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        self._tril = _of_rank_at_least(tril, 2)
        super().__init__(
            self._tril.dtype, [self._tril], is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    def _to_dense(self) -> Tensor:
        return raw_ops.MatrixBandPart(self._tril, -1, 0)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return linalg.triangular_solve(self._tril, rhs, adjoint=adjoint)


class LinearOperatorDiag(_Triangular):
    def __init__(
        self,
        diag: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self.diag = _of_rank_at_least(diag, 1)
        is_self_adjoint = is_self_adjoint if self.diag.dtype.is_complex else True
        super().__init__(
            self.diag.dtype, [self.diag], is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    def _to_dense(self) -> Tensor:
        return raw_ops.MatrixDiag(self.diag)

    def _diag_part(self) -> Tensor:
        return self.diag

    def _column(self, adjoint: bool) -> Tensor:
        return (math.conj(self.diag) if adjoint else self.diag)[..., None]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._column(adjoint) * x

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return rhs / self._column(adjoint)


class LinearOperatorScaledIdentity(LinearOperatorDiag):
    def __init__(
        self,
        num_rows: Any,
        multiplier: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self.multiplier = convert_to_tensor(multiplier)
        diag = self.multiplier[..., None] * array.ones([num_rows], self.multiplier.dtype)
        super().__init__(diag, is_non_singular, is_self_adjoint, is_positive_definite, is_square, name)


class LinearOperatorIdentity(LinearOperatorDiag):
    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        if not (is_non_singular and is_self_adjoint and is_positive_definite and is_square):
            raise ValueError("An identity operator is always square, self-adjoint and positive definite.")
        super().__init__(
            array.ones(_batched(batch_shape, num_rows), dtype or dtypes.float32), True, True, True, True, name
        )


class LinearOperatorHouseholder(LinearOperator):
    """The reflection in the hyperplane that is normal to a vector."""

    def __init__(
        self,
        reflection_axis: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorHouseholder",
    ) -> None:
        if is_positive_definite or False in (is_non_singular, is_self_adjoint, is_square):
            raise ValueError("A Householder operator is always non-singular, self-adjoint and not positive definite.")
        self.reflection_axis = _of_rank_at_least(reflection_axis, 1)
        super().__init__(self.reflection_axis.dtype, [self.reflection_axis], True, True, False, True, name)

    def _to_dense(self) -> Tensor:
        return self._matmul(array.eye(fourier.extent(self.reflection_axis, -1), dtype=self.dtype))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        v = self.reflection_axis[..., None]
        return x - 2 * v * math.matmul(v, x, adjoint_a=True) / math.matmul(v, v, adjoint_a=True)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self._matmul(rhs)


class LinearOperatorToeplitz(LinearOperator):
    """Constant along each diagonal. The first element of `row` is ignored."""

    def __init__(
        self,
        col: Any,
        row: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorToeplitz",
    ) -> None:
        self.col, self.row = _of_rank_at_least(col, 1), _of_rank_at_least(row, 1)
        self.col.shape[-1].assert_is_compatible_with(self.row.shape[-1])
        super().__init__(
            self.col.dtype,
            [self.col, self.row],
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    def _to_dense(self) -> Tensor:
        places = array.range(fourier.extent(self.col, -1))
        below = places[:, None] - places
        lower, upper = (array.gather(x, math.abs(below), axis=-1) for x in (self.col, self.row))
        return math.where_v2(below >= 0, lower, upper)


class _Circulant(LinearOperator):
    """A cyclic convolution over `block_depth` axes. A real `input_output_dtype` keeps the real part."""

    block_depth: int

    def __init__(
        self,
        spectrum: Any,
        input_output_dtype: Any = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        spectrum = _of_rank_at_least(spectrum, self.block_depth)
        self.spectrum = math.cast(
            spectrum, dtypes.complex128 if spectrum.dtype.real_dtype.size == 8 else dtypes.complex64
        )
        is_self_adjoint = is_self_adjoint if spectrum.dtype.is_complex else True
        super().__init__(
            input_output_dtype, [self.spectrum], is_non_singular, is_self_adjoint, is_positive_definite, is_square, name
        )

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        inverse = (fourier.ifft, fourier.ifft2d, fourier.ifft3d)[self.block_depth - 1]
        return math.cast(inverse(self.spectrum, name), self.dtype)

    def _to_dense(self) -> Tensor:
        extents = [fourier.extent(self.spectrum, axis) for axis in range(-self.block_depth, 0)]
        count = reduce_prod(extents)
        places, positions, stride = array.range(count), 0, 1
        for extent in reversed(extents):
            coordinates = places // stride
            positions += (coordinates[:, None] - coordinates) % extent * stride
            stride *= extent
        kernel = array.reshape(
            self.convolution_kernel(), _batched(array.shape(self.spectrum)[: -self.block_depth], count)
        )
        return array.gather(kernel, positions, axis=-1)


class LinearOperatorCirculant(_Circulant):
    block_depth = 1


class LinearOperatorCirculant2D(_Circulant):
    block_depth = 2


class LinearOperatorCirculant3D(_Circulant):
    block_depth = 3
