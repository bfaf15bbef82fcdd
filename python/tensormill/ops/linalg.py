"""Linear algebra on the last two axes. The others are a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export, export_from
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.complex_numbers import real
from tensormill.ops.control_flow import smart_cond, while_loop
from tensormill.ops.reductions import reduce_max, reduce_sum


@export("linalg.matrix_transpose", "linalg.transpose", "matrix_transpose")
def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    with name_scope(name, "matrix_transpose", [a]):
        a = convert_to_tensor(a, name="a")
        if (known := a.shape.with_rank_at_least(2).rank) is not None:
            return array.transpose(a, [*range(known - 2), known - 1, known - 2], conjugate=conjugate)
        rank = array.rank(a)
        return array.transpose(a, array.concat([array.range(rank - 2), [rank - 1, rank - 2]], 0), conjugate=conjugate)


@export("linalg.adjoint")
def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


@export("linalg.matvec")
def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "MatVec", [a, b]):
        a, b = math.operands(a, b, "ab")
        return array.squeeze(math.matmul(a, array.expand_dims(b, -1), transpose_a, adjoint_a=adjoint_a), [-1])


@export("linalg.trace", "trace")
def trace(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Trace", [x]) as scope:
        return reduce_sum(raw_ops.MatrixDiagPart(x), [-1], name=scope)


@export("linalg.cross", "cross")
def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    return raw_ops.Cross(a, b, name=name)


@export("linalg.inv", "matrix_inverse")
def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.MatrixInverse(input, adjoint, name=name)


@export("linalg.det", "matrix_determinant")
def det(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixDeterminant(input, name=name)


@export("linalg.slogdet")
def slogdet(input: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    return raw_ops.LogMatrixDeterminant(input, name=name)


@export("linalg.logdet")
def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """For positive definite matrices."""
    with name_scope(name, "logdet", [matrix]):
        return 2 * reduce_sum(math.log(real(raw_ops.MatrixDiagPart(cholesky(matrix)))), [-1])


@export("linalg.lu")
def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> tuple[Tensor, Tensor]:
    return raw_ops.Lu(input, output_idx_type, name=name)


@export("linalg.cholesky", "cholesky")
def cholesky(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.Cholesky(input, name=name)


@export("linalg.qr", "qr")
def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, Tensor]:
    return raw_ops.Qr(input, full_matrices, name=name)


@export("linalg.svd", "svd")
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """`s, u, v`, in that order, where `tensor = u @ diag(s) @ adjoint(v)`."""
    s, u, v = raw_ops.Svd(tensor, compute_uv, full_matrices, name=name)
    return (real(s), u, v) if compute_uv else real(s)


@export("linalg.eigh", "self_adjoint_eig")
def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues in rising order, and the eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = raw_ops.SelfAdjointEigV2(tensor, name=name)
    return values, vectors


@export("linalg.eigvalsh", "self_adjoint_eigvals")
def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    return raw_ops.SelfAdjointEigV2(tensor, compute_v=False, name=name).e


@export("linalg.solve", "matrix_solve")
def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    return raw_ops.MatrixSolve(matrix, rhs, adjoint, name=name)


@export("linalg.triangular_solve", "matrix_triangular_solve")
def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    return raw_ops.MatrixTriangularSolve(matrix, rhs, lower, adjoint, name=name)


@export("linalg.cholesky_solve", "cholesky_solve")
def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def _identity_like(matrices: Tensor) -> Tensor:
    return array.eye(array.shape(matrices)[-1], dtype=matrices.dtype.base_dtype)


@export("linalg.lstsq", "matrix_solve_ls")
def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None) -> Tensor:
    """`fast` solves the normal equations, and has a gradient. Otherwise any rank will do, unregularised."""
    with name_scope(name, "matrix_solve_ls", [matrix, rhs]) as scope:
        a, b = math.operands(matrix, rhs)
        if not fast:
            return raw_ops.MatrixSolveLs(a, b, l2_regularizer, fast=False, name=scope)
        ridge = math.cast(convert_to_tensor(l2_regularizer, preferred_dtype=dtypes.float64), a.dtype)

        def divide(gram: Tensor, x: Tensor) -> Tensor:
            return cholesky_solve(cholesky(gram + ridge * _identity_like(gram)), x)

        return smart_cond(
            array.shape(a)[-2] >= array.shape(a)[-1],
            lambda: divide(math.matmul(a, a, adjoint_a=True), math.matmul(a, b, adjoint_a=True)),
            lambda: math.matmul(a, divide(math.matmul(a, a, adjoint_b=True), b), adjoint_a=True),
        )


@export("linalg.sqrtm", "matrix_square_root")
def sqrtm(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixSquareRoot(input, name=name)


@export("linalg.logm")
def logm(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixLogarithm(input, name=name)


@export("linalg.expm")
def expm(input: Any, name: str | None = None) -> Tensor:
    """Halves each matrix until its norm is at most one, sums Taylor's series, and squares as often."""
    with name_scope(name, "matrix_exponential", [input]):
        a = convert_to_tensor(input, name="input")
        norms = raw_ops.StopGradient(reduce_max(reduce_sum(math.abs(a), -2, keepdims=True), -1, keepdims=True))
        halvings = math.ceil(math.log(math.where_v2(math.is_finite(norms) & (norms > 1), norms, 1)) / np.log(2))
        x = a * math.cast(0.5**halvings, a.dtype)
        total = identity = _identity_like(a)
        for order in range(18 if a.dtype.real_dtype.size == 8 else 10, 0, -1):
            total = identity + math.matmul(x, total) / order
        total = raw_ops.Reshape(total, array.shape(a))
        _, total = while_loop(
            lambda done, _: done < reduce_max(halvings),
            lambda done, y: (done + 1, math.where_v2(done < halvings, math.matmul(y, y), y)),
            (array.zeros([], halvings.dtype), total),
        )
        return total


def _compact(diagonals: Any, form: str, rhs: Tensor) -> Tensor:
    """As three rows: the diagonal above and a spare element, the main one, and a spare element and the one below."""
    if form == "compact":
        return convert_to_tensor(diagonals, rhs.dtype)
    if form == "matrix":
        matrix = convert_to_tensor(diagonals, rhs.dtype)
        diagonals = [raw_ops.MatrixDiagPart(array.roll(matrix, shift, -1)) for shift in (-1, 0, 1)]
    elif form != "sequence":
        raise ValueError(f"Unrecognized diagonals_format: {form}")
    above, main, below = (convert_to_tensor(diagonal, rhs.dtype) for diagonal in diagonals)
    count, spare = array.shape(main)[-1], array.zeros_like(main[..., :1])
    above, below = array.concat([above, spare], -1)[..., :count], array.concat([spare, below], -1)[..., -count:]
    return array.stack([above, main, below], -2)


@export("linalg.tridiagonal_solve")
def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
) -> Tensor:
    with name_scope(name, "tridiagonal_solve", [rhs]):
        rhs = math.conj(rhs) if conjugate_rhs else convert_to_tensor(rhs)
        rows = _compact(diagonals, diagonals_format, rhs)
        if rows.shape.rank is not None and rhs.shape.rank == rows.shape.rank - 1:
            return raw_ops.TridiagonalSolve(rows, rhs[..., None], partial_pivoting)[..., 0]
        return raw_ops.TridiagonalSolve(rows, matrix_transpose(rhs) if transpose_rhs else rhs, partial_pivoting)


@export("linalg.tridiagonal_matmul")
def tridiagonal_matmul(diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None) -> Tensor:
    with name_scope(name, "tridiagonal_matmul", [rhs]):
        x = convert_to_tensor(rhs)
        above, main, below = array.unstack(_compact(diagonals, diagonals_format, x)[..., None], 3, -3)
        zeros = array.zeros_like(x[..., :1, :])
        from_next = array.concat([above[..., :-1, :] * x[..., 1:, :], zeros], -2)
        return main * x + from_next + array.concat([zeros, below[..., 1:, :] * x[..., :-1, :]], -2)


export_from("tensormill.linear_operators.base", "linalg.LinearOperator")
for _module, _kinds in {
    "combined": "Adjoint BlockDiag Composition Inversion Kronecker LowRankUpdate",
    "structured": """Circulant Circulant2D Circulant3D Diag FullMatrix Householder Identity LowerTriangular
        ScaledIdentity Toeplitz Zeros""",
}.items():
    export_from(f"tensormill.linear_operators.{_module}", *(f"linalg.LinearOperator{kind}" for kind in _kinds.split()))
