"""`tf.contrib.crf`: linear-chain conditional random fields.

Potentials are [batch, time, tags]. `transition_params[i, j]` is the score of going from tag i to tag j.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensormill.framework.dtypes import int32
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array
from tensormill.ops.functional import foldl, scan
from tensormill.ops.math import cast, maximum, where, where_v2
from tensormill.ops.reductions import argmax, reduce_logsumexp, reduce_max, reduce_sum
from tensormill.ops.variable_scope import get_variable
from tensormill.rnn.base import extent
from tensormill.rnn.steps import swap_batch_and_time


def _masked_sum(scores: Tensor, lengths: Any) -> Tensor:
    return reduce_sum(where(array.sequence_mask(lengths, extent(scores, 1)), scores, array.zeros_like(scores)), 1)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    tags = convert_to_tensor(tag_indices)[:, :, None]
    return _masked_sum(array.gather(inputs, tags, axis=2, batch_dims=2)[:, :, 0], sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    tags = convert_to_tensor(tag_indices)
    scores = array.gather_nd(transition_params, array.stack([tags[:, :-1], tags[:, 1:]], 2))
    return _masked_sum(scores, convert_to_tensor(sequence_lengths) - 1)


def crf_sequence_score(inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def _steps(potentials: Tensor, lengths: Any) -> tuple[Tensor, Tensor]:
    """By time: the potentials, and whether a transition leads to them."""
    times = array.range(extent(potentials, 1))[:, None]
    return swap_batch_and_time(potentials), (times > 0) & (times < cast(lengths, int32))


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    def forward(alphas: Any, step: Any) -> Tensor:
        potentials, moves = step
        return where(moves, potentials + reduce_logsumexp(alphas[:, :, None] + transition_params, 1), alphas)

    inputs = convert_to_tensor(inputs)
    norm = reduce_logsumexp(foldl(forward, _steps(inputs, sequence_lengths), inputs[:, 0]), 1)
    return where(convert_to_tensor(sequence_lengths) > 0, norm, array.zeros_like(norm))


def crf_multitag_sequence_score(inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    """The log of the summed exponentials of the scores of all sequences that the bitmap allows."""
    inputs = convert_to_tensor(inputs)
    allowed = where_v2(tag_bitmap, inputs, convert_to_tensor(-math.inf, inputs.dtype))
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    inputs = convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [inputs.shape[2].value] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Tensor, Tensor]:
    """The best tags of each sequence, with zeros after its end, and their score."""

    def forward(before: Any, step: Any) -> Any:
        (scores, _), (unary, moves) = before, step
        paths = scores[:, :, None] + transition_params
        best = unary + reduce_max(paths, 1)
        return where(moves, best, scores), where(moves, argmax(paths, 1, output_type=int32), staying)

    def backward(after: Any, pointers: Any) -> Any:
        _, tags = after
        return tags, array.gather(pointers, tags[:, None], axis=1, batch_dims=1)[:, 0]

    potentials = convert_to_tensor(potentials)
    first = potentials[:, 0]
    staying = array.zeros_like(first, int32) + array.range(extent(first, 1))
    scores, pointers = scan(forward, _steps(potentials, sequence_length), (first, staying))
    last = argmax(scores[-1], 1, output_type=int32)
    tags = swap_batch_and_time(scan(backward, pointers, (last, last), reverse=True)[0])
    within = array.sequence_mask(maximum(sequence_length, 1), extent(tags, 1), int32)
    return tags * within, reduce_max(scores[-1], 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """As `crf_decode`, for one sequence in NumPy arrays."""
    best, pointers = score[0], []
    for unary in score[1:]:
        paths = best[:, None] + transition_params
        pointers.append(paths.argmax(0))
        best = unary + paths.max(0)
    tags = [np.argmax(best)]
    for row in reversed(pointers):
        tags.append(row[tags[-1]])
    return tags[::-1], best.max()
