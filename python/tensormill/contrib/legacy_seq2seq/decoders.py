"""Decoders. Given a `loop_function(previous output, step)`, each takes only its first input from the list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.contrib.rnn.projections import linear
from tensormill.framework import nest
from tensormill.framework.tensor import Tensor
from tensormill.ops import nn
from tensormill.ops.embeddings import embedding_lookup
from tensormill.ops.math import matmul, tanh
from tensormill.ops.reductions import argmax, reduce_sum
from tensormill.ops.sources import stop_gradient
from tensormill.ops.variable_scope import get_variable, get_variable_scope, variable_scope
from tensormill.rnn.base import batch_of_zeros, extent

LoopFunction = Callable[[Any, int], Any]


def _decode(
    inputs: Sequence[Any], state: Any, cell: Callable[[Any, Any], Any], loop_function: LoopFunction | None
) -> tuple[list[Any], Any]:
    outputs: list[Any] = []
    for time, x in enumerate(inputs):
        if loop_function and outputs:
            with variable_scope("loop_function", reuse=True):
                x = loop_function(outputs[-1], time)
        output, state = cell(x, state)
        outputs.append(output)
        get_variable_scope().reuse_variables()
    return outputs, state


def rnn_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    cell: Any,
    loop_function: LoopFunction | None = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "rnn_decoder"):
        return _decode(decoder_inputs, initial_state, cell, loop_function)


def attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: LoopFunction | None = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list[Any], Any]:
    """The decoder of arXiv:1412.7449, which reads `attention_states` of shape [batch, length, depth]."""
    depth = attention_states.shape[2].value
    if not decoder_inputs or num_heads < 1 or depth is None:
        raise ValueError("An attention decoder needs an input, a head, and a known depth of attention_states.")

    def attend(state: Any) -> list[Tensor]:
        contexts = []
        for head, (keys, v) in enumerate(heads):
            with variable_scope(f"Attention_{head}"):
                query = linear(nest.flatten(state), depth, bias=True)
            weights = nn.softmax(reduce_sum(v * tanh(keys + query[:, None]), 2))
            contexts.append(reduce_sum(weights[:, :, None] * attention_states, 1))
        return contexts

    def step(x: Any, both: Any) -> Any:
        state, contexts = both
        output, state = cell(linear([x, *contexts], x.shape.with_rank(2)[1].value, bias=True), state)
        with variable_scope(get_variable_scope(), reuse=initial_state_attention):
            contexts = attend(state)
        with variable_scope("AttnOutputProjection"):
            return linear([output, *contexts], output_size or cell.output_size, bias=True), (state, contexts)

    with variable_scope(scope or "attention_decoder", dtype=dtype) as opened:
        heads = [
            (
                matmul(attention_states, get_variable(f"AttnW_{head}", [1, 1, depth, depth])[0, 0]),
                get_variable(f"AttnV_{head}", [depth]),
            )
            for head in range(num_heads)
        ]
        nothing = batch_of_zeros(extent(attention_states, 0), depth, opened.dtype)
        contexts = attend(initial_state) if initial_state_attention else [nothing] * num_heads
        outputs, (state, _) = _decode(decoder_inputs, (initial_state, contexts), step, loop_function)
    return outputs, state


def _embedded(
    symbols: Sequence[Any], shape: list[int], projection: Any, feed_previous: bool, update_embedding: bool
) -> tuple[list[Any], LoopFunction | None]:
    """The embedded inputs, and the function that embeds the likeliest symbol of the output before."""

    def embed_best(output: Any, _: int) -> Any:
        logits = output if projection is None else nn.xw_plus_b(output, *projection)
        x = embedding_lookup(embedding, argmax(logits, 1))
        return x if update_embedding else stop_gradient(x)

    if projection is not None:
        projection[1].shape.assert_is_compatible_with(shape[:1])
    embedding = get_variable("embedding", shape)
    return [embedding_lookup(embedding, ids) for ids in symbols], embed_best if feed_previous else None


def embedding_rnn_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "embedding_rnn_decoder"):
        inputs, loop_function = _embedded(
            decoder_inputs,
            [num_symbols, embedding_size],
            output_projection,
            feed_previous,
            update_embedding_for_previous,
        )
        return rnn_decoder(inputs, initial_state, cell, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        inputs, loop_function = _embedded(
            decoder_inputs,
            [num_symbols, embedding_size],
            output_projection,
            feed_previous,
            update_embedding_for_previous,
        )
        return attention_decoder(
            inputs,
            initial_state,
            attention_states,
            cell,
            output_size,
            num_heads,
            loop_function,
            initial_state_attention=initial_state_attention,
        )
