"""Contractions of any axes, as transposes and reshapes around a matrix product."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_prod, reduce_sum

Labels = Sequence[Any]


class _Term(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: list[Any]

    def arranged(self, labels: Labels) -> Tensor:
        order = [self.labels.index(label) for label in labels]
        return self.tensor if order == sorted(order) else array.transpose(self.tensor, order)

    def extents(self, labels: Labels) -> list[Any]:
        """Integers where they are known, and scalar tensors elsewhere."""
        known = self.tensor.shape.with_rank(len(self.labels)).as_list()
        axes = [self.labels.index(label) for label in labels]
        return [array.shape(self.tensor)[axis] if known[axis] is None else known[axis] for axis in axes]

    def as_matrices(self, batch: Labels, rows: Labels, columns: Labels) -> Tensor:
        x = self.arranged([*batch, *rows, *columns])
        if len(rows) == len(columns) == 1:
            return x
        return array.reshape(x, [*self.extents(batch), _product(self.extents(rows)), _product(self.extents(columns))])

    def reduced(self, needed: Labels) -> _Term:
        """With the diagonal of repeated labels taken, and the labels that are not needed summed over."""
        for label in self.labels:
            if self.labels.count(label) > 1:
                pair = [axis for axis, other in enumerate(self.labels) if other == label][:2]
                rest = [axis for axis in range(len(self.labels)) if axis not in pair]
                diagonal = raw_ops.MatrixDiagPart(array.transpose(self.tensor, rest + pair))
                return _Term(diagonal, [*(self.labels[axis] for axis in rest), label]).reduced(needed)
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return _Term(reduce_sum(self.tensor, axes), kept) if axes else self


def _product(extents: Sequence[Any]) -> Any:
    total = 1
    for extent in extents:
        total = total * extent
    return total


def _contract(a: _Term, b: _Term, needed: Labels) -> _Term:
    a, b = a.reduced([*needed, *b.labels]), b.reduced([*needed, *a.labels])
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    for label, *extents in zip(inner, a.extents(inner), b.extents(inner), strict=True):
        if all(isinstance(extent, int) for extent in extents) and extents[0] != extents[1]:
            raise ValueError(f"Dimensions must be equal, but axis {label!r} has {extents[0]} and {extents[1]}")
    left, right = a.as_matrices(batch, rows, inner), b.as_matrices(batch, inner, columns)
    result = _Term(math.matmul(left, right) if inner else left * right, [*batch, "row", "column"])
    labels = [*batch, *rows, *columns]
    if len(rows) == len(columns) == 1:
        return _Term(result.tensor, labels)
    return _Term(array.reshape(result.tensor, [*result.extents(batch), *a.extents(rows), *b.extents(columns)]), labels)


def _label(subscript: str, x: Tensor) -> _Term:
    """The axes under an ellipsis are numbered from the back, so that they line up as in broadcasting."""
    before, ellipsis, after = subscript.partition("...")
    if not ellipsis:
        x.set_shape([None] * len(subscript))
        return _Term(x, list(subscript))
    if x.shape.rank is None or x.shape.rank < len(before + after):
        raise ValueError(f"The subscripts {subscript!r} do not suit shape {x.shape}")
    return _Term(x, [*before, *range(len(before + after) - x.shape.rank, 0), *after])


@export("linalg.einsum", "einsum")
def einsum(equation: str, *inputs: Any, name: str | None = None) -> Tensor:
    """As NumPy's. The inputs are contracted from left to right."""
    subscript = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
    match = re.fullmatch(rf"({subscript}(?:,{subscript})*)(?:->({subscript}))?", "".join(equation.split()))
    if match is None:
        raise ValueError(f"Indices have incorrect format: {equation}")
    subscripts, output = match[1].split(","), match[2]
    if len(subscripts) != len(inputs):
        raise ValueError(f"Got {len(inputs)} arguments for equation {equation!r}, expecting {len(subscripts)}")
    if output is None:
        output = "..." + "".join(sorted(letter for letter in string.ascii_letters if match[1].count(letter) == 1))
    before, ellipsis, after = output.partition("...")
    if any(letter not in match[1] or output.count(letter) > 1 for letter in before + after):
        raise ValueError(f"Each output axis must be in the inputs, and appear once: {equation}")

    with name_scope(name, "einsum", inputs):
        terms = [_label(subscript, convert_to_tensor(x)) for subscript, x in zip(subscripts, inputs, strict=True)]
        numbered = {label for term in terms for label in term.labels if isinstance(label, int)}
        wanted = [*before, *(sorted(numbered) if ellipsis else ()), *after]
        result = terms.pop(0)
        while terms:
            term = terms.pop(0)
            result = _contract(result, term, [*wanted, *(label for later in terms for label in later.labels)])
        return result.reduced(wanted).arranged(wanted)


def _as_matrix(x: Tensor, axes: Any) -> tuple[Tensor, Tensor]:
    """With the given axes as its columns; and the extents of the others. Nothing need be known of either."""
    shape, rank = array.shape(x), array.rank(x)
    axes = math.floormod(array.reshape(math.cast(axes, "int32"), [-1]), rank)
    free = raw_ops.ListDiff(array.range(rank), axes).out
    extents = array.gather(shape, free)
    arranged = array.transpose(x, array.concat([free, axes], 0))
    return array.reshape(arranged, [reduce_prod(extents), reduce_prod(array.gather(shape, axes))]), extents


def _contracted_axes(axes: Any) -> tuple[Any, Any]:
    if isinstance(axes, Tensor) and (value := constant_value(axes)) is not None:
        axes = value.tolist()
    if isinstance(axes, (int, np.integer)):
        if axes < 0:
            raise ValueError("'axes' must be at least 0.")
        return list(range(-axes, 0)), list(range(axes))
    if not isinstance(axes, Tensor) and len(axes) != 2:
        raise ValueError("'axes' must be an integer or have length 2.")
    return axes[0], axes[1]


@export("linalg.tensordot", "tensordot")
def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """As NumPy's."""
    with name_scope(name, "Tensordot", [a, b, axes]) as scope:
        a, b = math.operands(a, b, "ab")
        a_axes, b_axes = _contracted_axes(axes)
        if a.shape.rank is None or b.shape.rank is None or isinstance(a_axes, Tensor) or isinstance(b_axes, Tensor):
            (left, rows), (right, columns) = _as_matrix(a, a_axes), _as_matrix(b, b_axes)
            product = math.matmul(left, right, transpose_b=True)
            return array.reshape(product, array.concat([rows, columns], 0), scope)
        a_axes, b_axes = np.ravel(a_axes).tolist(), np.ravel(b_axes).tolist()
        for x, own in (a, a_axes), (b, b_axes):
            rank = len(x.shape)
            if len(own) != len(a_axes) or len({axis % rank for axis in own if -rank <= axis < rank}) != len(own):
                raise ValueError(f"The axes {a_axes} and {b_axes} do not suit shapes {a.shape} and {b.shape}")
        first = _Term(a, list(range(len(a.shape))))
        second = _Term(b, list(range(-len(b.shape), 0)))
        for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
            second.labels[b_axis] = first.labels[a_axis]
        free = set(first.labels) ^ set(second.labels)
        return raw_ops.Identity(_contract(first, second, list(free)).tensor, name=scope)
