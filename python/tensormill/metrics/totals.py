"""The running totals that metrics are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tensormill.framework.graph import GraphKeys, control_dependencies
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array
from tensormill.ops.assign import assign_add
from tensormill.ops.sources import identity
from tensormill.ops.variables import Variable
from tensormill.ops.weighting import aligned, broadcast_weights, squeezed_to, with_rank_of

Collections = Iterable[str] | None
Metric = tuple[Tensor, Tensor]


class Total(NamedTuple):
    so_far: Tensor
    updated: Tensor


def metric_variable(name: str, shape: Any, dtype: Any, validate_shape: bool = True) -> Variable:
    collections = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    return Variable(lambda: array.zeros(shape, dtype), False, collections, validate_shape, name=name)


def total(name: str, increment: Tensor, shape: Any = ()) -> Total:
    variable = metric_variable(name, shape, increment.dtype.base_dtype)
    return Total(convert_to_tensor(variable), assign_add(variable, increment))


def collected(metric: Metric, metrics_collections: Collections, updates_collections: Collections) -> Metric:
    for tensor, collections in zip(metric, (metrics_collections, updates_collections), strict=True):
        if collections:
            tensor.graph.add_to_collections(collections, tensor)
    return metric


def report(
    formula: Callable[..., Tensor],
    totals: Sequence[Total],
    metrics_collections: Collections,
    updates_collections: Collections,
) -> Metric:
    """A formula of the totals so far, and the same of the updated ones."""
    value = identity(formula(*(each.so_far for each in totals)), "value")
    update = identity(formula(*(each.updated for each in totals)), "update_op")
    return collected((value, update), metrics_collections, updates_collections)


def paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    labels, predictions = aligned(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def weights_for(values: Tensor, weights: Any) -> Tensor:
    """A weight for each value, from none, or from some with a last axis too many or too few.

    They wait for the values, so that the step that meets the end of the input counts nothing.
    """
    if weights is None:
        weights = array.ones_like(values)
    else:
        weights = broadcast_weights(with_rank_of(squeezed_to(convert_to_tensor(weights), values), values), values)
    with control_dependencies([convert_to_tensor(values)]):
        return identity(weights)
