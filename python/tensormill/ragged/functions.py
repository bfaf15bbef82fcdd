"""Makers of ragged tensors."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import math
from tensormill.ragged.tensor import RaggedTensor, rows_of_values


def _is_row(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim > 0)


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    *,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """By default every axis but the first is ragged."""
    with name_scope(name, "RaggedConstant"):
        values = pylist
        nested: list[Tensor] = []
        while _is_row(values) and (any(map(_is_row, values)) if ragged_rank is None else len(nested) < ragged_rank):
            if not all(map(_is_row, values)):
                raise ValueError("All the scalars of pylist must be at one depth, which is more than ragged_rank")
            nested.append(convert_to_tensor([0, *itertools.accumulate(map(len, values))], row_splits_dtype))
            values = [item for row in values for item in row]
        return RaggedTensor.from_nested_row_splits(convert_to_tensor(values, dtype), nested, validate=False)


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """A row for each start, limit and delta."""
    bounds = [convert_to_tensor(each) for each in ((0, starts, deltas) if limits is None else (starts, limits, deltas))]
    widths = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]
    dtype = dtype or max((each.dtype for each in bounds), key=widths.index)
    splits, values = raw_ops.RaggedRange(*(math.cast(each, dtype) for each in bounds), row_splits_dtype, name)
    return RaggedTensor(values, splits)


def row_splits_to_segment_ids(splits: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    rows = rows_of_values(convert_to_tensor(splits, preferred_dtype=dtypes.int64), name)
    return math.cast(rows, out_type or rows.dtype)
