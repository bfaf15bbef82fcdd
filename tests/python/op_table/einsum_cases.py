"""The Einsum op, and the other products that only stored graphs hold."""

import numpy as np

from op_table.case import Case, integers, normal, raw

BAD = "InvalidArgumentError"


def einsum(equation):
    return lambda tf, *inputs: tf.raw_ops.Einsum(inputs=inputs, equation=equation)


def contraction(equation, *shapes, order=1):
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    return Case(f"{equation} {shapes}", einsum(equation), *inputs, order=order, rtol=3e-5)


def by_numpy(seed):
    """Two inputs and an output, each with a random choice of axes in a random order."""
    generator = np.random.default_rng(seed)
    extents = dict(zip("abcdef", generator.integers(1, 5, 6), strict=True))
    a, b = ("".join(generator.choice(list(extents), generator.integers(2, 6))) for _ in range(2))
    output = "".join(generator.permutation(sorted(set(a + b)))[: generator.integers(5)])
    inputs = [np.float32(integers(*(extents[axis] for axis in axes), seed=seed)) for axes in (a, b)]
    equation = f"{a},{b}->{output}"
    return Case(f"{equation} {seed}", einsum(equation), *inputs, expected=np.einsum(equation, *inputs), static=True)


COMPLEX = np.complex64(normal(2, 3) + 1j * normal(2, 3, seed=1))
CASES = [
    contraction("abc,cde->abde", (2, 3, 4), (4, 5, 6), order=2),
    contraction("aecd,abcd->acbe", (2, 3, 4, 5), (2, 6, 4, 5)),
    contraction("acbe,aecd->abcd", (2, 4, 6, 3), (2, 3, 4, 5)),
    contraction("...a,ab->...b", (2, 3, 4), (4, 5)),
    contraction("a...b,...bc->c...a", (2, 3, 1, 4), (5, 4, 6)),
    contraction("ab,cd->ad", (2, 3), (4, 5)),
    contraction("ab,bc->ac", (2, 0), (0, 3)),
    contraction(",a->a", (), (3,)),
    contraction("iij->i", (3, 3, 2)),
    contraction("...i->...ii", (2, 3)),
    *map(by_numpy, range(24)),
    Case("complex", einsum("ab,cb->ca"), COMPLEX, COMPLEX),
    Case("of other extents", einsum("ab,bc->ac"), normal(2, 3), normal(1, 2), fails=True),
    Case("of another rank", einsum("ab->a"), normal(2, 3, 4), fails=True),
    Case("with a new axis", einsum("ab->c"), normal(2, 3), fails=BAD),
    Case("without the ellipsis", einsum("...b->b"), normal(2, 3), fails=BAD),
    Case("without an arrow", einsum("ab"), normal(2, 3), fails=BAD),
    Case("of three", einsum("a,a,a->a"), normal(2), normal(2), normal(2), fails=BAD),
    Case("BatchMatMulV3", raw("BatchMatMulV3", "x", "y", Tout=np.float32, adj_y=True), normal(2, 3, 4), normal(5, 4)),
    Case(
        "BatchMatMulV3 of bytes",
        raw("BatchMatMulV3", "x", "y", Tout=np.int32),
        np.full((1, 2, 3), 100, np.int8),
        np.full((3, 1), 100, np.int8),
        expected=np.full((1, 2, 1), 30000, np.int32),
    ),
    Case("SparseMatMul", raw("SparseMatMul", "a", "b", transpose_a=True, a_is_sparse=True), normal(3, 2), normal(3, 4)),
    Case("ConjugateTranspose", raw("ConjugateTranspose", "x", perm=[1, 0]), COMPLEX),
    Case("ConjugateTranspose of reals", raw("ConjugateTranspose", "x", perm=[1, 2, 0]), normal(2, 3, 4)),
]
