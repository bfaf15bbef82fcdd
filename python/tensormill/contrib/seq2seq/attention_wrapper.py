"""A cell that attends to memories after each step, and reads what it found with its next input."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tensormill.contrib.seq2seq.attention import AttentionMechanism
from tensormill.framework import nest
from tensormill.framework.dtypes import int32
from tensormill.framework.graph import control_dependencies, name_scope
from tensormill.framework.tensor import is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import Layer
from tensormill.layers.core import Dense
from tensormill.ops import array
from tensormill.ops.checks import assert_equal
from tensormill.ops.math import matmul
from tensormill.ops.sources import identity
from tensormill.ops.tensor_array import TensorArray
from tensormill.rnn.base import batch_of_zeros
from tensormill.rnn.wrappers import Wrapper


class AttentionWrapperState(NamedTuple):
    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        """A copy with other fields, whose tensors take what is known of the shapes of those they replace."""
        clone = self._replace(**kwargs)
        for old, new in zip(nest.flatten(self), nest.flatten(clone), strict=True):
            if is_tensor(old) and is_tensor(new):
                new.set_shape(old.shape)
        return clone


def _attend(mechanism: Any, query: Any, state: Any, layer: Layer | None) -> tuple[Any, Any, Any]:
    alignments, state = mechanism(query, state=state)
    context = matmul(alignments[:, None], mechanism.values)[:, 0]
    return context if layer is None else layer(array.concat([query, context], 1)), alignments, state


class AttentionWrapper(Wrapper):
    """Given a list of mechanisms, the state has tuples of alignments, and their attentions are joined."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[Any, Any], Any] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(cell, name=name)
        self._is_multi = nest.is_nested(attention_mechanism)
        mechanisms = self._attention_mechanisms = nest.flatten(attention_mechanism)
        if not all(isinstance(mechanism, AttentionMechanism) for mechanism in mechanisms):
            raise TypeError(f"attention_mechanism must be one or more AttentionMechanisms, saw: {attention_mechanism}")
        if attention_layer_size is not None:
            if attention_layer is not None:
                raise ValueError("Only one of attention_layer_size and attention_layer should be set")
            options = {"use_bias": False, "name": "attention_layer", "dtype": mechanisms[0].dtype}
            attention_layer = [Dense(size, **options) for size in nest.flatten(attention_layer_size)]
        self._attention_layers = [None] * len(mechanisms) if attention_layer is None else nest.flatten(attention_layer)
        if len(self._attention_layers) != len(mechanisms):
            raise ValueError("If provided, there must be exactly one attention layer per attention_mechanism")
        self._attention_layer_size = sum(map(self._attention_size, mechanisms, self._attention_layers))
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: array.concat([inputs, attention], -1))
        self._attention_fn, self._initial_cell_state = attention_fn or _attend, initial_cell_state
        self._alignment_history, self._output_attention = alignment_history, output_attention

    def _attention_size(self, mechanism: Any, layer: Layer | None) -> int:
        depth = mechanism.values.shape[-1].value
        return depth if layer is None else layer.compute_output_shape([None, self._cell.output_size + depth])[-1].value

    def _item_or_tuple(self, items: Iterable[Any]) -> Any:
        return tuple(items) if self._is_multi else next(iter(items))

    def _each(self, function: Callable[[Any], Any]) -> Any:
        return self._item_or_tuple(map(function, self._attention_mechanisms))

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        return AttentionWrapperState(
            cell_state=self._cell.state_size,
            attention=self._attention_layer_size,
            time=TensorShape([]),
            alignments=self._each(lambda m: m.alignments_size),
            alignment_history=self._each(lambda m: m.alignments_size if self._alignment_history else ()),
            attention_state=self._each(lambda m: m.state_size),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        def history(mechanism: Any) -> Any:
            shape = mechanism.initial_alignments(batch_size, dtype).shape
            return TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            given = self._initial_cell_state
            cell_state = self._cell.zero_state(batch_size, dtype) if given is None else given
            message = "Non-matching batch sizes between the memory and the state. For beam search, use tile_batch."
            checks = [assert_equal(batch_size, m.batch_size, message=message) for m in self._attention_mechanisms]
            with control_dependencies(checks):
                time = identity(array.zeros([], int32))
                attention = identity(batch_of_zeros(batch_size, self._attention_layer_size, dtype))
            return AttentionWrapperState(
                cell_state=cell_state,
                attention=attention,
                time=time,
                alignments=self._each(lambda m: m.initial_alignments(batch_size, dtype)),
                alignment_history=self._each(lambda m: history(m) if self._alignment_history else ()),
                attention_state=self._each(lambda m: m.initial_state(batch_size, dtype)),
            )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(f"Expected state to be instance of AttentionWrapperState. Received type {type(state)}.")
        output, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        states = state.attention_state if self._is_multi else [state.attention_state]
        found = zip(self._attention_mechanisms, states, self._attention_layers, strict=True)
        attentions, alignments, states = zip(
            *(self._attention_fn(mechanism, output, own, layer) for mechanism, own, layer in found), strict=True
        )
        attention, aligned, history = (
            array.concat(attentions, 1),
            self._item_or_tuple(alignments),
            state.alignment_history,
        )
        if self._alignment_history:
            history = nest.map_structure(lambda ta, x: ta.write(state.time, x), history, aligned)
        return attention if self._output_attention else output, AttentionWrapperState(
            cell_state, attention, state.time + 1, aligned, history, self._item_or_tuple(states)
        )
