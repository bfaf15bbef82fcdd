"""Helpers, which tell a BasicDecoder what to make of an output, and what to read next."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill.framework import nest
from tensormill.framework.dtypes import int32
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, random
from tensormill.ops.embeddings import embedding_lookup
from tensormill.ops.functional import Rows
from tensormill.ops.math import equal, maximum, where
from tensormill.ops.reductions import argmax, reduce_all
from tensormill.rnn import steps
from tensormill.rnn.base import extent


def as_embedding(embedding: Any) -> Callable[[Any], Any]:
    return embedding if callable(embedding) else partial(embedding_lookup, embedding)


def as_tokens(start_tokens: Any, end_token: Any) -> tuple[Tensor, Tensor]:
    start, end = (
        convert_to_tensor(start_tokens, int32, "start_tokens"),
        convert_to_tensor(end_token, int32, "end_token"),
    )
    if start.shape.rank != 1:
        raise ValueError("start_tokens must be a vector")
    if end.shape.rank != 0:
        raise ValueError("end_token must be a scalar")
    return start, end


def _drawn(logits: Any, seed: int | None) -> Tensor:
    return random.categorical(logits, 1, int32, seed)[:, 0]


class Helper:
    """`initialize` gives `(finished, inputs)`, `sample` gives ids, and `next_inputs` `(finished, inputs, state)`."""

    _batch_size: Any = None
    _sample_ids_shape = TensorShape([])
    _sample_ids_dtype: Any = int32

    @property
    def batch_size(self) -> Any:
        if self._batch_size is None:
            raise ValueError("batch_size accessed before initialize was called")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> TensorShape:
        return self._sample_ids_shape

    @property
    def sample_ids_dtype(self) -> Any:
        return self._sample_ids_dtype

    def initialize(self, name: str | None = None) -> Any:
        raise NotImplementedError

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        raise NotImplementedError

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        raise NotImplementedError


class CustomHelper(Helper):
    def __init__(
        self,
        initialize_fn: Callable[[], Any],
        sample_fn: Callable[..., Any],
        next_inputs_fn: Callable[..., Any],
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize_fn, self._sample_fn, self._next_inputs_fn = initialize_fn, sample_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = TensorShape(sample_ids_shape or []), sample_ids_dtype or int32

    def initialize(self, name: str | None = None) -> Any:
        finished, inputs = self._initialize_fn()
        self._batch_size = array.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Reads the given inputs, whatever the outputs are."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        with name_scope(name, "TrainingHelper", [sequence_length]):
            self.inputs, self.sequence_length = steps.as_tensors(inputs), steps.as_lengths(sequence_length)
            self._batch_size = array.size(self.sequence_length)
            by_time = self.inputs if time_major else steps.swap_batch_and_time(self.inputs)
            # A row of zeros follows the last input, for the step after which all have finished.
            self._rows = Rows(nest.map_structure(lambda x: array.concat([x, array.zeros_like(x[:1])], 0), by_time))

    def initialize(self, name: str | None = None) -> Any:
        return equal(self.sequence_length, 0), self._rows[0]

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return argmax(outputs, -1, output_type=int32)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None) -> Any:
        finished, last = time + 1 >= self.sequence_length, self._rows.count - 1
        # A length beyond the inputs must fail, and so must not read the zeros.
        index = where(reduce_all(finished), last, where(time + 1 < last, time + 1, last + 1))
        return finished, self._rows[index], state


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With some probability, reads a symbol drawn from the output instead. Where it does not, the id is -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn, self._seed, self._scheduling_seed = as_embedding(embedding), seed, scheduling_seed
        self._sampling_probability = convert_to_tensor(sampling_probability, name="sampling_probability")
        if self._sampling_probability.shape.rank not in (0, 1):
            raise ValueError("sampling_probability must be either a scalar or a vector.")

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        ids, probability = _drawn(outputs, self._seed), self._sampling_probability
        noise = random.random_uniform([self.batch_size], dtype=probability.dtype, seed=self._scheduling_seed)
        return where(noise < probability, ids, -array.ones_like(ids))

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: str | None = None) -> Any:
        finished, given, state = super().next_inputs(time, outputs, state)
        return finished, where(sample_ids < 0, given, self._embedding_fn(maximum(sample_ids, 0))), state


class InferenceHelper(Helper):
    """Makes each input of the sample before it."""

    def __init__(
        self,
        sample_fn: Callable[[Any], Any],
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Any,
        end_fn: Callable[[Any], Any],
        next_inputs_fn: Callable[[Any], Any] | None = None,
    ) -> None:
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = TensorShape(sample_shape), sample_dtype
        self._start_inputs = steps.as_tensors(start_inputs)
        self._batch_size = extent(nest.flatten(self._start_inputs)[0], 0)

    def initialize(self, name: str | None = None) -> Any:
        return array.fill([self.batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None) -> Any:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state


class GreedyEmbeddingHelper(InferenceHelper):
    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._start_tokens, self._end_token = as_tokens(start_tokens, end_token)
        embed = self._embedding_fn = as_embedding(embedding)
        best = partial(argmax, axis=-1, output_type=int32)
        super().__init__(best, [], int32, embed(self._start_tokens), partial(equal, self._end_token), embed)


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    def __init__(
        self,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        softmax_temperature: Any = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        temperature = self._softmax_temperature
        return _drawn(outputs if temperature is None else outputs / temperature, self._seed)
