"""Attention mechanisms. Called with a query and its own state, each gives weights over its memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensormill.framework.dtypes import float32
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.layers.core import Dense
from tensormill.ops import array, nn
from tensormill.ops.checks import assert_positive
from tensormill.ops.control_flow import with_dependencies
from tensormill.ops.initializers import Constant, Ones, Zeros
from tensormill.ops.math import cast, matmul, rsqrt, square, tanh, where_v2
from tensormill.ops.reductions import argmax, reduce_sum
from tensormill.ops.variable_scope import get_variable, variable_scope
from tensormill.rnn.base import batch_of_zeros, extent


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Hardmax", [logits]):
        logits = convert_to_tensor(logits, name="logits")
        return array.one_hot(argmax(logits, -1), extent(logits, -1), dtype=logits.dtype)


class AttentionMechanism:
    """An AttentionWrapper also reads `values`, `alignments_size`, `state_size` and the two `initial_*` methods."""


class _MemoryAttention(AttentionMechanism):
    """Scores a query against keys, which are a linear map of a memory of shape [batch, length, depth]."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        lengths: Any,
        probability_fn: Callable[[Any], Any] | None,
        score_mask_value: Any,
        dtype: Any,
        custom_key_value_fn: Callable[[Any, Any], Any] | None,
        name: str,
    ) -> None:
        self._num_units, self._probability_fn, self.dtype = num_units, probability_fn or nn.softmax, dtype or float32
        self._score_mask_value = -math.inf if score_mask_value is None else score_mask_value
        self.memory_layer = Dense(num_units, use_bias=False, name="memory_layer", dtype=self.dtype)
        self.query_layer: Dense | None = None
        self._mask = None
        with name_scope(name, "BaseAttentionMechanismInit", [memory]):
            memory = convert_to_tensor(memory, name="memory")
            if not memory.shape.with_rank(3)[2:].is_fully_defined():
                raise ValueError(f"Expected memory to have fully defined inner dimensions, but saw {memory.shape}")
            if lengths is not None:
                check = assert_positive(lengths, message="All values in memory_sequence_length must greater than zero.")
                self._mask = array.sequence_mask(with_dependencies([check], lengths), extent(memory, 1))
                memory = memory * cast(self._mask, memory.dtype)[:, :, None]
            self.keys, self.values = self.memory_layer(memory), memory
            if custom_key_value_fn:
                self.keys, self.values = custom_key_value_fn(self.keys, self.values)
            self.batch_size, self.alignments_size = extent(self.keys, 0), extent(self.keys, 1)
        self.state_size = self.alignments_size

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return batch_of_zeros(batch_size, self.alignments_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Tensor:
        return self.initial_alignments(batch_size, dtype)

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        score = self._score(query)
        if self._mask is not None:
            score = where_v2(self._mask, score, convert_to_tensor(self._score_mask_value, score.dtype))
        alignments = self._probability_fn(score)
        return alignments, alignments

    def _score(self, query: Any) -> Tensor:
        raise NotImplementedError


class LuongAttention(_MemoryAttention):
    """The score is the product of query and key (arXiv:1508.04025)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            num_units,
            memory,
            memory_sequence_length,
            probability_fn,
            score_mask_value,
            dtype,
            custom_key_value_fn,
            name,
        )
        self._scale = scale

    def _score(self, query: Any) -> Tensor:
        if not query.shape[-1:].is_compatible_with(self.keys.shape[-1:]):
            raise ValueError(f"Incompatible inner dimensions between query {query.shape} and keys {self.keys.shape}.")
        with variable_scope(None, "luong_attention", [query]):
            score = matmul(query[:, None], self.keys, transpose_b=True)[:, 0]
            return get_variable("attention_g", [], query.dtype, Ones()) * score if self._scale else score


class BahdanauAttention(_MemoryAttention):
    """The score is `v . tanh(key + query)` (arXiv:1409.0473). `normalize` adds a length for `v`, and a bias."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            num_units,
            memory,
            memory_sequence_length,
            probability_fn,
            score_mask_value,
            dtype,
            custom_key_value_fn,
            name,
        )
        self.query_layer = Dense(num_units, use_bias=False, name="query_layer", dtype=self.dtype)
        self._normalize = normalize

    def _score(self, query: Any) -> Tensor:
        assert self.query_layer
        with variable_scope(None, "bahdanau_attention", [query]):
            query = self.query_layer(query)
            v = get_variable("attention_v", [self._num_units], query.dtype)
            if self._normalize:
                length = get_variable("attention_g", [], query.dtype, Constant(math.sqrt(1 / self._num_units)))
                query += get_variable("attention_b", [self._num_units], query.dtype, Zeros())
                v = length * v * rsqrt(reduce_sum(square(v)))
            return reduce_sum(v * tanh(self.keys + query[:, None]), 2)
