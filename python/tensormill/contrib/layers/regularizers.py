"""Regularizers: functions from weights to a scalar penalty, or to None if there is none."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import GraphKeys, add_to_collection, get_collection, name_scope
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.ops import math
from tensormill.ops.reductions import reduce_sum

Regularizer = Callable[[Any], Tensor | None]


def _scaled(penalty: Callable[[Any], Tensor], scale: Any, scope: str | None, default_name: str) -> Regularizer:
    if isinstance(scale, numbers.Integral):
        raise ValueError(f"scale cannot be an integer: {scale}")
    if isinstance(scale, numbers.Real) and scale < 0:
        raise ValueError(f"Setting a scale less than 0 on a regularizer: {scale}")

    def regularizer(weights: Any, name: str | None = None) -> Tensor | None:
        if isinstance(scale, numbers.Real) and scale == 0:
            return None
        with name_scope(scope, default_name, [weights]) as opened:
            return math.multiply(convert_to_tensor(scale, weights.dtype, "scale"), penalty(weights), name=opened)

    return regularizer


def l1_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    return _scaled(lambda weights: reduce_sum(math.abs(weights)), scale, scope, "l1_regularizer")


def l2_regularizer(scale: Any, scope: str | None = None) -> Regularizer:
    """`scale` times half the sum of squares."""
    return _scaled(raw_ops.L2Loss, scale, scope, "l2_regularizer")


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Regularizer:
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Iterable[Regularizer | None], scope: str | None = None) -> Any:
    regularizers = [each for each in regularizer_list if each is not None]

    def regularizer(weights: Any) -> Tensor | None:
        with name_scope(scope, "sum_regularizer", [weights]) as opened:
            penalties = [penalty for each in regularizers if (penalty := each(weights)) is not None]
            return math.add_n(penalties, name=opened) if penalties else None

    return regularizer if regularizers else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Tensor:
    """The total penalty, by default of the collection WEIGHTS, which is also added to the regularization losses."""
    weights_list = weights_list or get_collection(GraphKeys.WEIGHTS)
    if not weights_list:
        raise ValueError("No weights to regularize.")
    with name_scope("get_regularization_penalty", values=weights_list) as scope:
        penalties = [constant(0.0) if (penalty := regularizer(w)) is None else penalty for w in weights_list]
        if any(penalty.shape.rank != 0 for penalty in penalties):
            raise ValueError("regularizer must return a scalar Tensor")
        total = math.add_n(penalties, name=scope)
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
        return total
