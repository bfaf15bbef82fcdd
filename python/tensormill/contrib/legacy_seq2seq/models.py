"""An encoder and a decoder together. Unless they are tied, the encoder has a copy of the cell."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensormill.contrib.legacy_seq2seq.decoders import (
    LoopFunction,
    embedding_attention_decoder,
    embedding_rnn_decoder,
    rnn_decoder,
)
from tensormill.contrib.rnn.projections import EmbeddingWrapper, OutputProjectionWrapper
from tensormill.framework.dtypes import float32
from tensormill.ops.array import stack
from tensormill.ops.control_flow import cond
from tensormill.ops.variable_scope import get_variable_scope, variable_scope
from tensormill.rnn.static import static_rnn


def basic_rnn_seq2seq(
    encoder_inputs: Sequence[Any], decoder_inputs: Sequence[Any], cell: Any, dtype: Any = float32, scope: Any = None
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    loop_function: LoopFunction | None = None,
    dtype: Any = float32,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    scope = scope or "tied_rnn_seq2seq"
    with variable_scope("combined_tied_rnn_seq2seq") as both:
        _, state = static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        both.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def _encode(inputs: Sequence[Any], cell: Any, num_symbols: int, embedding_size: int) -> tuple[list[Any], Any]:
    embedding_cell = EmbeddingWrapper(copy.deepcopy(cell), num_symbols, embedding_size)
    return static_rnn(embedding_cell, inputs, dtype=get_variable_scope().dtype)


def _either_way(feed_previous: Any, decode: Callable[..., Any]) -> Any:
    """`feed_previous` may be a tensor."""

    def branch(feed: bool) -> Any:
        with variable_scope(get_variable_scope(), reuse=not feed):
            return decode(feed_previous=feed, update_embedding_for_previous=False)

    if isinstance(feed_previous, bool):
        return decode(feed_previous=feed_previous)
    return cond(feed_previous, lambda: branch(True), lambda: branch(False))


def embedding_rnn_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        arguments = decoder_inputs, state, cell, num_decoder_symbols, embedding_size, output_projection
        return _either_way(feed_previous, partial(embedding_rnn_decoder, *arguments))


def embedding_attention_seq2seq(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list[Any], Any]:
    with variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        encoded, state = _encode(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        arguments = decoder_inputs, state, stack(encoded, 1), cell, num_decoder_symbols, embedding_size, num_heads
        options = {"output_projection": output_projection, "initial_state_attention": initial_state_attention}
        return _either_way(feed_previous, partial(embedding_attention_decoder, *arguments, **options))
