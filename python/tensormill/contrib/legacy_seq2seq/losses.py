"""Weighted cross-entropy over lists of logits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops.array import reshape
from tensormill.ops.losses import sparse_softmax_cross_entropy_with_logits
from tensormill.ops.math import add_n
from tensormill.ops.reductions import reduce_mean, reduce_sum
from tensormill.ops.variable_scope import get_variable_scope, variable_scope


def _cross_entropy(labels: Any, logits: Any) -> Tensor:
    return sparse_softmax_cross_entropy_with_logits(labels=reshape(labels, [-1]), logits=logits)


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Tensor:
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            f"Lengths of logits, weights, and targets must be the same {len(logits)}, {len(weights)}, {len(targets)}."
        )
    loss = softmax_loss_function or _cross_entropy
    with name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        total = add_n([loss(labels=y, logits=x) * w for x, y, w in zip(logits, targets, weights, strict=True)])
        return total / (add_n(weights) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        losses = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
        return reduce_mean(losses) if average_across_batch else reduce_sum(losses)


def model_with_buckets(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Any, Any], Any],
    softmax_loss_function: Callable[..., Any] | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Tensor]]:
    """The outputs and loss of one model, for each pair of input and output lengths."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(f"The inputs, targets and weights must be at least as long as the last bucket {buckets[-1]}.")
    loss: Callable[..., Tensor] = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with name_scope(name, "model_with_buckets", [*encoder_inputs, *decoder_inputs]):
        for source, target in buckets:
            with variable_scope(get_variable_scope(), reuse=bool(outputs)):
                outputs.append(seq2seq(encoder_inputs[:source], decoder_inputs[:target])[0])
                losses.append(
                    loss(outputs[-1], targets[:target], weights[:target], softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses
