"""Samplers of classes, and the losses that score only a sample.

A sampler gives the candidates, and how often each true class and each candidate was expected among them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.embeddings import embedding_lookup
from tensormill.ops.losses import sigmoid_cross_entropy_with_logits, softmax_cross_entropy_with_logits_v2
from tensormill.ops.random import get_seed
from tensormill.ops.reductions import reduce_any, reduce_sum


def _sampler(kind: str, op: str) -> Callable[..., Any]:
    def sampler(
        true_classes: Any,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Any:
        return getattr(raw_ops, op)(true_classes, num_true, num_sampled, unique, range_max, *get_seed(seed), name)

    sampler.__name__ = sampler.__qualname__ = public_name = f"{kind}_candidate_sampler"
    return export(f"nn.{public_name}", f"random.{public_name}")(sampler)


learned_unigram_candidate_sampler = _sampler("learned_unigram", "LearnedUnigramCandidateSampler")
log_uniform_candidate_sampler = _sampler("log_uniform", "LogUniformCandidateSampler")
uniform_candidate_sampler = _sampler("uniform", "UniformCandidateSampler")


@export("nn.all_candidate_sampler", "random.all_candidate_sampler")
def all_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, seed: int | None = None, name: str | None = None
) -> Any:
    return raw_ops.AllCandidateSampler(true_classes, num_true, num_sampled, unique, *get_seed(seed), name)


@export("nn.fixed_unigram_candidate_sampler", "random.fixed_unigram_candidate_sampler")
def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Any:
    """Weighs each class by its count to the power `distortion`. In a file, a count ends each line."""
    weighting = vocab_file, distortion, num_reserved_ids, num_shards, shard, unigrams
    return raw_ops.FixedUnigramCandidateSampler(
        true_classes, num_true, num_sampled, unique, range_max, *get_seed(seed), *weighting, name
    )


@export("nn.compute_accidental_hits")
def compute_accidental_hits(
    true_classes: Any, sampled_candidates: Any, num_true: int, seed: int | None = None, name: str | None = None
) -> Any:
    """For each true class among the candidates: its row, the candidate's place, and a number that rules out a logit."""
    return raw_ops.ComputeAccidentalHits(true_classes, sampled_candidates, num_true, *get_seed(seed), name)


def _sampled_logits(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    partition_strategy: str,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The labels and the logits of each row's true classes, followed by those of the candidates."""
    inputs, labels = convert_to_tensor(inputs, name="inputs"), math.cast(labels, dtypes.int64)
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
    sampled, true_counts, sampled_counts = (raw_ops.StopGradient(value) for value in sampled_values)
    labels, sampled = array.reshape(labels, [-1, num_true]), math.cast(sampled, dtypes.int64)

    def rows(table: Any, ids: Tensor) -> Tensor:
        return math.cast(embedding_lookup(table, ids, partition_strategy), inputs.dtype)

    def offsets(ids: Tensor, counts: Tensor) -> Tensor:
        corrections = math.cast(math.log(counts), inputs.dtype)
        return array.reshape(rows(biases, ids), array.shape(ids)) - corrections

    true_logits = reduce_sum(array.expand_dims(inputs, 1) * rows(weights, labels), 2) + offsets(labels, true_counts)
    other_logits = math.matmul(inputs, rows(weights, sampled), transpose_b=True) + offsets(sampled, sampled_counts)
    if remove_accidental_hits:
        is_hit = reduce_any(math.equal(array.expand_dims(labels, 2), sampled), 1)
        other_logits = math.where_v2(is_hit, convert_to_tensor(inputs.dtype.min, inputs.dtype.base_dtype), other_logits)
    targets = [array.ones_like(true_logits) / num_true, array.zeros_like(other_logits)]
    return array.concat(targets, 1), array.concat([true_logits, other_logits], 1)


@export("nn.nce_loss")
def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """Noise-contrastive estimation: the logistic loss of telling each row's true classes from the candidates."""
    with name_scope(name, "nce_loss", [inputs, labels]):
        sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, partition_strategy
        targets, logits = _sampled_logits(weights, biases, labels, inputs, *sampling)
        return reduce_sum(sigmoid_cross_entropy_with_logits(labels=targets, logits=logits), 1)


@export("nn.sampled_softmax_loss")
def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    with name_scope(name, "sampled_softmax_loss", [inputs, labels]):
        sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, partition_strategy
        targets, logits = _sampled_logits(weights, biases, labels, inputs, *sampling, seed)
        return softmax_cross_entropy_with_logits_v2(targets, logits)
