"""Spark's rows as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]


def _plain(cell: Any, name: str) -> Any:
    if cell is None or (isinstance(cell, list) and None in cell):
        raise ValueError(f"The column {name!r} has a null. Fill or drop such rows first")
    if isinstance(cell, list) and cell and isinstance(cell[0], (list, bytearray)):
        return [_plain(item, name) for item in cell]
    if isinstance(cell, bytearray):
        return bytes(cell)
    return cell.toArray() if hasattr(cell, "toArray") else cell  # One of MLlib's vectors.


def _array(cells: list[Any], name: str) -> np.ndarray:
    first = cells
    while isinstance(first, list) and first:
        first = first[0]
    try:  # NumPy's own strings would lose their trailing zero bytes.
        return np.array(cells, object if isinstance(first, (str, bytes)) else None)
    except ValueError:
        raise ValueError(f"The arrays in the column {name!r} differ in length") from None


def columns_of(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> Columns:
    return {name: _array([_plain(row[i], name) for row in rows], name) for i, name in enumerate(names)}
