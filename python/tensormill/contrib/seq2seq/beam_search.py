"""Beam search. The decoder's tensors lead with [batch, beam], and the cell sees those two axes as one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tensormill.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from tensormill.contrib.seq2seq.decoder import CellDecoder
from tensormill.contrib.seq2seq.helpers import as_embedding, as_tokens
from tensormill.framework import nest
from tensormill.framework.dtypes import int32, int64
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import Layer
from tensormill.ops import array, nn
from tensormill.ops.functional import scan
from tensormill.ops.math import add_n, cast, equal, log, minimum, where_v2
from tensormill.ops.reductions import cumsum, reduce_max, reduce_sum
from tensormill.ops.sorting import top_k
from tensormill.ops.tensor_array import TensorArray
from tensormill.rnn.base import extent


class BeamSearchDecoderState(NamedTuple):
    cell_state: Any
    log_probs: Any
    finished: Any
    lengths: Any
    accumulated_attention_probs: Any


class BeamSearchDecoderOutput(NamedTuple):
    scores: Any
    predicted_ids: Any
    parent_ids: Any


class FinalBeamSearchDecoderOutput(NamedTuple):
    predicted_ids: Any
    beam_search_decoder_output: Any


def _regrouped(x: Tensor, axes: int, leading: list[Any]) -> Tensor:
    """`x` with other extents in place of its first so many."""
    return array.reshape(x, [*leading, *(extent(x, axis) for axis in range(axes, len(x.shape)))])


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Each row of each tensor, `multiplier` times in a row."""

    def tiled(value: Any) -> Tensor:
        x = convert_to_tensor(value, name="t")
        if not x.shape.rank:
            raise ValueError("t must have statically known rank")
        copies = array.tile(x[:, None], [1, multiplier] + [1] * (x.shape.rank - 1))
        return _regrouped(copies, 2, [extent(x, 0) * multiplier])

    with name_scope(name, "tile_batch", nest.flatten(t)):
        return nest.map_structure(tiled, t)


def _of_beams(x: Any, beams: Any) -> Tensor:
    return array.gather(x, beams, axis=1, batch_dims=1)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: str | None = None
) -> Tensor:
    """Follows each beam back through its parents, in [time, batch, beam]. Only end tokens follow its first."""

    def back(later: Any, row: Any) -> Any:
        (beams, _), (ids, parents, active) = later, row
        return where_v2(active, _of_beams(parents, beams), beams), where_v2(active, _of_beams(ids, beams), end)

    with name_scope(name, "GatherTree", [step_ids, parent_ids]):
        ids, parents, end = (convert_to_tensor(x, int32) for x in (step_ids, parent_ids, end_token))
        times = array.range(extent(ids, 0))[:, None, None]
        active = times < convert_to_tensor(max_sequence_lengths, int32)[:, None]
        blank = reduce_sum(array.zeros_like(ids), 0)
        last = blank + array.range(extent(ids, 2)), blank
        _, paths = scan(back, (ids, parents, active), last, reverse=True)
        paths = where_v2(cumsum(cast(equal(paths, end), int32)) > 0, end, paths)
        paths.set_shape(ids.shape)
        return paths


def _map_batched(function: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """Leaves scalars and arrays as they are."""
    return nest.map_structure(lambda x: function(x) if is_tensor(x) and x.shape.rank != 0 else x, structure)


def _attention_probs(cell_state: Any) -> Tensor:
    """The mean of all alignments in a state."""
    layers = (cell_state,) if isinstance(cell_state, AttentionWrapperState) else cell_state
    states = [s for s in layers if isinstance(s, AttentionWrapperState)] if isinstance(layers, tuple) else []
    if not states:
        raise ValueError("coverage_penalty_weight must be 0.0 if no cell is attentional.")
    alignments = nest.flatten([state.alignments for state in states])
    return add_n(alignments) / len(alignments)


class BeamSearchDecoder(CellDecoder):
    """Beams are ranked by log probability, with the length and coverage penalties of arXiv:1609.08144."""

    tracks_own_finished = True  # Beams change places at each step.

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: Any,
        output_layer: Layer | None = None,
        length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        super().__init__(cell, initial_state, output_layer)
        self._start_tokens, self._end_token = as_tokens(start_tokens, end_token)
        self._embedding_fn, self._beam_width = as_embedding(embedding), beam_width
        self._length_penalty_weight, self._coverage_penalty_weight = length_penalty_weight, coverage_penalty_weight
        self._covers = is_tensor(coverage_penalty_weight) or coverage_penalty_weight != 0
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._batch_size = extent(self._start_tokens, 0)

    @property
    def batch_size(self) -> Any:
        return self._batch_size

    @property
    def output_size(self) -> BeamSearchDecoderOutput:
        width = constant_value(self._beam_width)
        return BeamSearchDecoderOutput(*[TensorShape([width])] * 3)

    @property
    def output_dtype(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(self._float_dtype(), int32, int32)

    def _split(self, structure: Any) -> Any:
        return _map_batched(lambda x: _regrouped(x, 1, [self.batch_size, self._beam_width]), structure)

    def _merged(self, structure: Any) -> Any:
        return _map_batched(lambda x: _regrouped(x, 2, [self.batch_size * self._beam_width]), structure)

    def initialize(self, name: str | None = None) -> Any:
        tokens = array.tile(self._start_tokens[:, None], [1, self._beam_width])
        # The beams start alike, so all but the first are impossible.
        finished = array.zeros_like(tokens) + array.range(self._beam_width) > 0
        log_probs = log(cast(~finished, self._float_dtype()))
        cell_state = self._split(self._initial_state)
        covered = array.zeros_like(_attention_probs(cell_state)) if self._covers else ()
        state = BeamSearchDecoderState(cell_state, log_probs, finished, array.zeros_like(tokens, int64), covered)
        return finished, self._embedding_fn(tokens), state

    def _scores(self, log_probs: Tensor, lengths: Tensor, finished: Tensor, covered: Any) -> Tensor:
        scores = log_probs / ((5 + cast(lengths, log_probs.dtype)) / 6) ** self._length_penalty_weight
        if not self._covers:
            return scores
        penalty = reduce_sum(log(where_v2(covered > 0, minimum(covered, 1), array.ones_like(covered))), 2)
        return scores + (self._coverage_penalty_weight * penalty * cast(finished, scores.dtype))[:, :, None]

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with name_scope(name, "BeamSearchDecoderStep", [time]):
            logits, cell_state = self._split(self._run_cell(*self._merged((inputs, state.cell_state))))
            vocabulary, dtype, ended = extent(logits, 2), logits.dtype, state.finished[:, :, None]
            is_end = equal(array.range(vocabulary), self._end_token)
            only_end = cast(~is_end, dtype) * dtype.min  # What can follow the end, at no cost.
            log_probs = state.log_probs[:, :, None] + where_v2(ended, only_end, nn.log_softmax(logits))
            lengths = state.lengths[:, :, None] + cast(~ended & ~is_end, int64)
            covered = state.accumulated_attention_probs
            if self._covers:
                covered += _attention_probs(cell_state) * cast(~ended, dtype)

            flat = [self.batch_size, self._beam_width * vocabulary]
            scores = self._scores(log_probs, lengths, state.finished, covered)
            scores, best = top_k(array.reshape(scores, flat), self._beam_width)
            parents, words = best // vocabulary, best % vocabulary
            cell_state, finished, lengths, covered = _map_batched(
                lambda x: _of_beams(x, parents), (cell_state, state.finished, state.lengths, covered)
            )
            state = BeamSearchDecoderState(
                cell_state,
                _of_beams(array.reshape(log_probs, flat), best),
                finished | equal(words, self._end_token),
                lengths + cast(~finished, int64),
                covered,
            )
            return BeamSearchDecoderOutput(scores, words, parents), state, self._embedding_fn(words), state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        longest = cast(reduce_max(final_state.lengths, 1), int32)

        def reordered(leaf: Any) -> Any:
            """An array becomes a tensor [time, batch * beam, ...] that follows each beam."""
            if not isinstance(leaf, TensorArray):
                return leaf
            beams = array.zeros_like(outputs.parent_ids) + array.range(self._beam_width)
            paths = gather_tree(beams, outputs.parent_ids, longest, -1)
            times = array.range(extent(beams, 0))[:, None, None]
            paths = where_v2(times < cast(final_state.lengths, int32), paths, beams)
            stacked = _regrouped(leaf.stack(), 2, [extent(beams, 0), self.batch_size, self._beam_width])
            followed = array.gather(stacked, paths, axis=2, batch_dims=2)
            return _regrouped(followed, 3, [extent(beams, 0), self.batch_size * self._beam_width])

        if self._reorder_tensor_arrays:
            final_state = final_state._replace(cell_state=nest.map_structure(reordered, final_state.cell_state))
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state
