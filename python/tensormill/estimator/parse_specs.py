"""What `parse_example` takes, for Examples that hold features, labels and weights."""

from __future__ import annotations

from typing import Any

from tensormill.feature_column.dense import numeric_column
from tensormill.feature_column.models import make_parse_example_spec
from tensormill.framework import dtypes
from tensormill.ops.parsing import FixedLenFeature


def regressor_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = dtypes.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: Any = None,
) -> dict[str, Any]:
    specs = make_parse_example_spec(feature_columns)
    added = {label_key: FixedLenFeature((label_dimension,), label_dtype, label_default)}
    if weight_column is not None:
        added |= (numeric_column(weight_column) if isinstance(weight_column, str) else weight_column).parse_example_spec
    if taken := sorted(added.keys() & specs.keys()):
        raise ValueError(f"Labels and weights should not be used as features, but {taken[0]!r} is.")
    return specs | added


def classifier_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = dtypes.int64,
    label_default: Any = None,
    weight_column: Any = None,
) -> dict[str, Any]:
    return regressor_parse_example_spec(feature_columns, label_key, label_dtype, label_default, 1, weight_column)
