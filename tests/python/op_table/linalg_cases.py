"""Contractions, linear systems and factorisations."""

import numpy as np

from op_table.case import Case, call, integers, normal
from op_table.special_cases import each, on_parts, parts


def matrices(*shape, seed=0):
    return normal(*shape, dtype=np.float64, seed=seed)


def case(name, function, *inputs, order=1, **options):
    return Case(name, function, *inputs, order=order, rtol=1e-9, **options)


def einsum(equation):
    return lambda tf, *tensors: tf.einsum(equation, *tensors)


def gram(tf, a):
    return tf.matmul(a, a, adjoint_b=True) + np.eye(3)


def singular_pairs(**options):
    """The sign of a pair of vectors is arbitrary, so only their product is compared."""

    def function(tf, a):
        s, u, v = tf.svd(a, **options)
        return s, u[..., :, None, :] * tf.conj(v)[..., None, :, :]

    return function


def eigenpairs(tf, a):
    values, v = tf.self_adjoint_eig(a)
    return values, v[..., :, None, :] * tf.conj(v)[..., None, :, :]


def positive_definite(tf, a, b):
    factor = tf.cholesky(gram(tf, a))
    return factor, tf.cholesky_solve(factor, b), tf.linalg.logdet(gram(tf, a))


def tridiagonal(tf, rows, b):
    return tf.linalg.tridiagonal_solve(rows, b), tf.linalg.tridiagonal_matmul(rows, b)


def tridiagonal_forms(tf, a, b):
    rows = a[0, :-1], a[1], a[2, :-1]
    return tf.linalg.tridiagonal_solve(a, b, "matrix"), tf.linalg.tridiagonal_solve(rows, b, "sequence")


SQUARE, TALL, WIDE, RHS = matrices(2, 3, 3), matrices(2, 5, 3), matrices(2, 3, 5), matrices(2, 3, 2)
EQUATIONS = {
    "ij,jk->ik": [(2, 3), (3, 4)],
    "ibnd,jbnd->ijbn": [(2, 3, 2, 4), (5, 3, 2, 4)],
    "abc,cde->abde": [(2, 3, 4), (4, 2, 3)],
    "i,j": [(2,), (3,)],
    "ij,ij->": [(2, 3), (2, 3)],
    "...ij,...j->...i": [(2, 4, 2, 3), (4, 3)],
    "ab,bc,cd->d": [(2, 3), (3, 4), (4, 2)],
    "iij->ji": [(3, 3, 2)],
}

CASES = [
    *(
        case(
            f"einsum {equation}",
            einsum(equation),
            *(matrices(*shape, seed=i) for i, shape in enumerate(shapes)),
            static=True,
        )
        for equation, shapes in EQUATIONS.items()
    ),
    Case("einsum of unequal axes", einsum("ij,jk->ik"), normal(2, 3), normal(4, 2), fails="InvalidArgumentError"),
    Case("einsum of an unknown axis", einsum("ij->k"), normal(2, 3), fails="ValueError"),
    *(
        case(f"tensordot {axes}", call("tensordot", axes), TALL, matrices(3, 5))
        for axes in (0, 1, [[1, -1], [1, 0]], [2, 0])
    ),
    Case("tensordot of integers", call("tensordot", 1), integers(2, 3), integers(3)),
    case("transposes and trace", each("matrix_transpose", "linalg.adjoint", "trace"), TALL),
    case("matvec", call("linalg.matvec"), TALL, matrices(2, 3)),
    case("inverse and determinant", each("matrix_inverse", "matrix_determinant"), SQUARE, order=2),
    case("inverse adjoint complex", on_parts(call("matrix_inverse", adjoint=True)), *parts(3, 3)),
    case("slogdet", call("linalg.slogdet"), SQUARE),
    case(
        "determinants of singular matrices",
        lambda tf, a: [tf.linalg.det(a), *tf.linalg.slogdet(a)],
        np.zeros([2, 2]),
        expected=(0.0, 0.0, -np.inf),
    ),
    case("empty matrices", each("matrix_inverse", "matrix_determinant", "cholesky"), matrices(2, 0, 0), order=0),
    Case("inverse float32", call("matrix_inverse"), normal(4, 4) + 3 * np.eye(4, dtype=np.float32), order=1),
    Case("inverse of a singular matrix", call("matrix_inverse"), np.ones([2, 2]), fails=True),
    Case("inverse of a tall matrix", call("matrix_inverse"), TALL, fails="InvalidArgumentError"),
    case("lu", call("linalg.lu"), SQUARE, order=0),
    case("solve", each("matrix_solve", "matrix_triangular_solve"), SQUARE, RHS, order=2, static=True),
    case("solve adjoint complex", on_parts(call("matrix_solve", adjoint=True)), *parts(3, 3), *parts(3, 2)),
    case("solve upper adjoint", call("matrix_triangular_solve", lower=False, adjoint=True), SQUARE, RHS),
    Case("solve with too many rows", call("matrix_solve"), SQUARE, TALL, fails="InvalidArgumentError"),
    case("cholesky", positive_definite, SQUARE, RHS),
    case("cholesky complex", on_parts(lambda *args: positive_definite(*args)[:2]), *parts(3, 3), *parts(3, 2)),
    Case("cholesky of an indefinite matrix", call("cholesky"), -np.eye(2), fails="InvalidArgumentError"),
    case("qr tall", call("qr"), TALL, static=True),
    case("qr wide", call("qr"), WIDE, static=True),
    case("qr full", call("qr", full_matrices=True), TALL, order=0),
    case("svd tall", singular_pairs(), TALL, static=True),
    case("svd wide", singular_pairs(), WIDE, static=True),
    case("svd full", singular_pairs(full_matrices=True), SQUARE, static=True),
    case("svd complex", on_parts(singular_pairs()), *parts(4, 3), order=0),
    case("singular values of tiny matrices", call("svd", compute_uv=False), normal(20, 5, 5, dtype=np.float64)),
    case(
        "singular values far from one",
        lambda tf, a: tf.svd(a * 1e-90)[0] * 1e90 + tf.svd(a * 1e90)[0] / 1e90,
        normal(3, 3, dtype=np.float64),
        order=0,
    ),
    case(
        "svd of rank one",
        lambda tf, a: [m @ tf.transpose(m) for m in tf.svd(a)[1:]],
        np.outer([1.0, 2, 3], [4, 5, 6]),
        order=0,
    ),
    case("singular values", call("svd", compute_uv=False), TALL),
    case("singular values of NaN", call("svd", compute_uv=False), np.full([2, 2], np.nan), expected=np.full(2, np.nan)),
    case("spectral norm", call("norm", 2, (0, -1), True), TALL, static=True),
    case("eigenpairs", eigenpairs, SQUARE),
    case("eigenpairs complex", on_parts(lambda tf, a: eigenpairs(tf, gram(tf, a))), *parts(3, 3), order=0),
    case("eigenvalues", call("self_adjoint_eigvals"), SQUARE),
    case("least squares", call("matrix_solve_ls", 0.1), TALL, matrices(2, 5, 2), static=True),
    case("least norm", call("matrix_solve_ls"), WIDE, RHS, static=True),
    case("least squares of low rank", call("matrix_solve_ls", fast=False), np.ones([3, 2]), RHS[0], order=0),
    case("sqrtm", lambda tf, a: tf.linalg.sqrtm(a + 4 * np.eye(3)), SQUARE, static=True),
    case("logm", on_parts(call("linalg.logm")), *parts(2, 3, 3), order=0),
    case("expm", call("linalg.expm"), SQUARE * [[[0.1]], [[4]]], static=True),
    case("tridiagonal", tridiagonal, WIDE, matrices(2, 5, 2), static=True),
    case("tridiagonal forms", tridiagonal_forms, matrices(4, 4), matrices(4), order=0, static=True),
]

for equation, shapes in EQUATIONS.items():
    if "..." not in equation:
        operands = [matrices(*shape, seed=i) for i, shape in enumerate(shapes)]
        CASES.append(
            case(
                f"einsum {equation} of any shapes", einsum(equation), *operands, expected=np.einsum(equation, *operands)
            )
        )
