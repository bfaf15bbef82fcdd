"""Linear operators that are made from others."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.linear_operators.base import Hint, LinearOperator
from tensormill.ops import array, linalg, math
from tensormill.ops.fourier import extent

_HINTS = "is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square"


class _Combined(LinearOperator):
    _inherited: tuple[str, ...] = _HINTS  # The hints that hold of the whole if they hold of every part.

    def __init__(
        self,
        operators: Iterable[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operators = list(operators)
        if not self.operators:
            raise ValueError("Expected a non-empty list of operators.")
        if any(part.dtype != self.operators[0].dtype for part in self.operators):
            raise TypeError("Expected all operators to have the same dtype.")
        hints: dict[str, Any] = dict(
            zip(_HINTS, (is_non_singular, is_self_adjoint, is_positive_definite, is_square), strict=True)
        )
        for hint in self._inherited:
            if all(getattr(part, hint) for part in self.operators):
                if hints[hint] is False:
                    raise ValueError(f"{hint} follows from the hints of the operators.")
                hints[hint] = True
        parents = [parent for part in self.operators for parent in part.graph_parents]
        super().__init__(self.operators[0].dtype, parents, **hints, name=name)


class LinearOperatorAdjoint(_Combined):
    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self.operator = operator
        super().__init__([operator], is_non_singular, is_self_adjoint, is_positive_definite, is_square, name)

    def _to_dense(self) -> Tensor:
        return linalg.adjoint(self.operator.to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(x, not adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(rhs, not adjoint)


class LinearOperatorInversion(_Combined):
    def __init__(
        self,
        operator: LinearOperator,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        if False in (is_non_singular, operator.is_non_singular, operator.is_square):
            raise ValueError("Only a square, non-singular operator has an inverse.")
        self.operator = operator
        super().__init__([operator], True, is_self_adjoint, is_positive_definite, is_square, name)

    def _to_dense(self) -> Tensor:
        return linalg.inv(self.operator.to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(x, adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.matmul(rhs, adjoint)


class LinearOperatorComposition(_Combined):
    """The product of the operators, so the last acts first."""

    _inherited = "is_non_singular", "is_square"

    def _to_dense(self) -> Tensor:
        return reduce(lambda x, part: part.matmul(x), self.operators[-2::-1], self.operators[-1].to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return reduce(lambda x, part: part.matmul(x, adjoint), self.operators[:: 1 if adjoint else -1], x)


class LinearOperatorBlockDiag(_Combined):
    def _to_dense(self) -> Tensor:
        blocks = [part.to_dense() for part in self.operators]
        batch_zeros = reduce(math.add, (array.zeros_like(block[..., :1, :1]) for block in blocks))
        rows = []
        for own, block in enumerate(blocks):
            zeros = (array.zeros([extent(block, -2), extent(other, -1)], self.dtype) for other in blocks)
            rows.append(array.concat([batch_zeros + (block if i == own else x) for i, x in enumerate(zeros)], -1))
        return array.concat(rows, -2)


class LinearOperatorKronecker(_Combined):
    _inherited = "is_non_singular", "is_self_adjoint", "is_square"

    def _to_dense(self) -> Tensor:
        def product(a: Tensor, b: Tensor) -> Tensor:
            blocks = a[..., :, None, :, None] * b[..., None, :, None, :]
            sides = [extent(a, axis) * extent(b, axis) for axis in (-2, -1)]
            return array.reshape(blocks, array.concat([array.shape(blocks)[:-4], sides], 0))

        return reduce(product, (part.to_dense() for part in self.operators))


class LinearOperatorLowRankUpdate(LinearOperator):
    """`base_operator + u @ diag(diag_update) @ adjoint(v)`, where by default `v` is `u` and the diagonal is ones."""

    def __init__(
        self,
        base_operator: LinearOperator,
        u: Any,
        diag_update: Any = None,
        v: Any = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        dtype = base_operator.dtype
        self.base_operator = base_operator
        self.u = convert_to_tensor(u, dtype)
        self.v = self.u if v is None else convert_to_tensor(v, dtype)
        self.diag_update = None if diag_update is None else convert_to_tensor(diag_update, dtype)
        self.is_diag_update_positive = diag_update is None or is_diag_update_positive
        super().__init__(
            dtype,
            [*base_operator.graph_parents, self.u, self.v],
            is_non_singular,
            is_self_adjoint,
            is_positive_definite,
            is_square,
            name,
        )

    def _scaled_u(self) -> Tensor:
        return self.u if self.diag_update is None else self.u * self.diag_update[..., None, :]

    def _to_dense(self) -> Tensor:
        return self.base_operator.add_to_tensor(math.matmul(self._scaled_u(), self.v, adjoint_b=True))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        left, right = (self.v, self._scaled_u()) if adjoint else (self._scaled_u(), self.v)
        return self.base_operator.matmul(x, adjoint) + math.matmul(left, math.matmul(right, x, adjoint_a=True))
