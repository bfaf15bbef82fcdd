"""Each linear operator has TensorFlow's matrix, and does what NumPy does with that matrix."""

import numpy as np
import pytest

import tensormill as tf
from op_table.case import normal

A = normal(2, 4, 4, dtype=float) + 3 * np.eye(4)
V = A[:, 0]
SPECTRUM = V + 1j * A[:, 1]


def full(la, a=A):
    return la.LinearOperatorFullMatrix(a)


OPERATORS = {
    "full": full,
    "diag": lambda la: la.LinearOperatorDiag(SPECTRUM),
    "identity": lambda la: la.LinearOperatorIdentity(4, [2], "float64"),
    "scaled identity": lambda la: la.LinearOperatorScaledIdentity(4, V[:, 0]),
    "triangular": lambda la: la.LinearOperatorLowerTriangular(A),
    "householder": lambda la: la.LinearOperatorHouseholder(V),
    "toeplitz": lambda la: la.LinearOperatorToeplitz(V, A[:, 1]),
    "circulant": lambda la: la.LinearOperatorCirculant(SPECTRUM, "complex128"),
    "circulant 2d": lambda la: la.LinearOperatorCirculant2D(SPECTRUM, "complex128"),
    "circulant 3d": lambda la: la.LinearOperatorCirculant3D(SPECTRUM.reshape(2, 2, 2), "complex128"),
    "adjoint": lambda la: la.LinearOperatorAdjoint(full(la)),
    "inversion": lambda la: la.LinearOperatorInversion(full(la)),
    "composition": lambda la: la.LinearOperatorComposition([full(la), la.LinearOperatorDiag(V)]),
    "solved": lambda la: full(la).solve(la.LinearOperatorLowerTriangular(A), adjoint=True),
    "block diag": lambda la: la.LinearOperatorBlockDiag([full(la), full(la, A[0, :2, :2])]),
    "kronecker": lambda la: la.LinearOperatorKronecker([full(la), full(la, A[0, :2, :2])]),
    "low rank": lambda la: la.LinearOperatorLowRankUpdate(full(la), A[..., :2], V[:, :2], A[..., 2:]),
    "cholesky": lambda la: la.LinearOperatorFullMatrix(A[0] @ A[0].T, True, True, True).cholesky(),
}


@pytest.mark.parametrize("make", OPERATORS.values(), ids=OPERATORS)
def test_operator(make, on_both, session):
    a, theirs = on_both(lambda tf: tf.Session().run(make(tf.linalg).to_dense()))
    np.testing.assert_allclose(a, theirs, atol=1e-10)

    operator, x = make(tf.linalg), normal(a.shape[-1], 3, dtype=a.dtype)
    adjoint = a.conj().swapaxes(-1, -2)
    assert (operator.shape.as_list(), operator.tensor_rank, operator.is_square) == (list(a.shape), a.ndim, True)
    tensors, expected = zip(
        (operator.matmul(x.T, adjoint_arg=True), a @ x),
        (operator.H.matvec(x[:, 0]), adjoint @ x[:, 0]),
        (operator.solve(x, adjoint=True), np.linalg.inv(adjoint) @ x),
        (operator.solvevec(x[:, 0]), np.linalg.inv(a) @ x[:, 0]),
        (operator.determinant(), np.linalg.det(a)),
        (operator.log_abs_determinant(), np.linalg.slogdet(a)[1]),
        (operator.trace(), np.trace(a, 0, -2, -1)),
        (operator.add_to_tensor(1), a + 1),
        (operator.shape_tensor(), a.shape),
        strict=True,
    )
    for got, want in zip(session.run(tensors), expected, strict=True):
        np.testing.assert_allclose(got, want, 1e-8, 1e-9)


def test_assertions(session):
    zeros, identity = tf.linalg.LinearOperatorZeros(2), tf.linalg.LinearOperatorIdentity(2)
    session.run([identity.assert_non_singular(), identity.assert_positive_definite(), zeros.assert_self_adjoint()])
    for check in zeros.assert_non_singular(), zeros.assert_positive_definite(), full(tf.linalg).assert_self_adjoint():
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(check)
    with pytest.raises(ValueError):
        identity.matmul(np.ones([1, 2], np.float32))


def test_a_subclass_needs_only_to_multiply(session):
    class Reversal(tf.linalg.LinearOperator):
        def _shape(self):
            return tf.TensorShape([2, 2])

        def _shape_tensor(self):
            return tf.constant([2, 2])

        def _matmul(self, x, adjoint=False, adjoint_arg=False):
            return x[..., ::-1, :]

    assert session.run(Reversal(tf.float32).determinant()) == -1
