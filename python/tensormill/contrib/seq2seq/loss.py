"""Weighted cross-entropy over a batch of sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.array import reshape
from tensormill.ops.losses import sparse_softmax_cross_entropy_with_logits
from tensormill.ops.math import divide_no_nan
from tensormill.ops.reductions import count_nonzero, reduce_sum
from tensormill.rnn.base import extent


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Tensor:
    """An average divides by the sum of the weights, and a "sum" by the number of them that are not zero."""
    averaged = [axis for axis, chosen in enumerate([average_across_batch, average_across_timesteps]) if chosen]
    summed = [axis for axis, chosen in enumerate([sum_over_batch, sum_over_timesteps]) if chosen]
    if averaged and summed:
        raise ValueError("The average_across_* and sum_over_* arguments cannot be set to True at the same time.")
    with name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits, targets, weights = map(convert_to_tensor, (logits, targets, weights))
        if (logits.shape.rank, targets.shape.rank, weights.shape.rank) != (3, 2, 2):
            raise ValueError("Logits must be [batch_size, sequence_length, logits], and targets and weights matrices")
        loss = softmax_loss_function or sparse_softmax_cross_entropy_with_logits
        flat = loss(labels=reshape(targets, [-1]), logits=reshape(logits, [-1, extent(logits, 2)]))
        losses = reshape(flat * reshape(weights, [-1]), [extent(logits, 0), extent(logits, 1)])
        if summed:
            return divide_no_nan(reduce_sum(losses, summed), count_nonzero(weights, summed, dtype=losses.dtype))
        return divide_no_nan(reduce_sum(losses, averaged), reduce_sum(weights, averaged)) if averaged else losses
