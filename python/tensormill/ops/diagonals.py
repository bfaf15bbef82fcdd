"""The diagonals and bands of matrices."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor


@export("linalg.tensor_diag", "diag")
def diag(diagonal: Any, name: str | None = None) -> Tensor:
    return raw_ops.Diag(diagonal, name=name)


@export("linalg.tensor_diag_part", "diag_part")
def diag_part(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.DiagPart(input, name=name)


@export("linalg.diag", "matrix_diag")
def matrix_diag(diagonal: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixDiag(diagonal, name=name)


@export("linalg.diag_part", "matrix_diag_part")
def matrix_diag_part(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixDiagPart(input, name=name)


@export("linalg.set_diag", "matrix_set_diag")
def matrix_set_diag(input: Any, diagonal: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatrixSetDiag(input, diagonal, name=name)


@export("linalg.band_part", "matrix_band_part")
def matrix_band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Keeps that many diagonals below and above the main one, or all for a negative number."""
    return raw_ops.MatrixBandPart(input, num_lower, num_upper, name=name)
