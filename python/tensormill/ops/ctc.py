"""`tf.nn`: connectionist temporal classification, and the edit distance that its results are judged by."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.framework.sparse_tensor import SparseTensor, as_sparse, is_sparse
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops import array, math
from tensormill.ops.reductions import cumsum, reduce_max, reduce_sum


@export("nn.ctc_loss")
def ctc_loss(
    labels: SparseTensor,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """The negative log probability of each sequence of labels. The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError("Expected labels (first argument) to be a SparseTensor")
    logits = either(inputs=inputs, logits=logits)
    if not time_major:
        logits = array.transpose(logits, [1, 0, 2])
    options = preprocess_collapse_repeated, ctc_merge_repeated, ignore_longer_outputs_than_inputs
    return raw_ops.CTCLoss(logits, labels.indices, labels.values, sequence_length, *options).loss


@export("nn.ctc_loss_v2")
def ctc_loss_v2(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Takes dense labels too, for which the blank is class 0 by default. `unique` is only a hint."""
    if isinstance(labels, SparseTensor) and blank_index is None:
        raise ValueError("blank_index must be given when using SparseTensor labels.")
    with name_scope(name, "ctc_loss_dense", [logits]):
        logits = convert_to_tensor(logits, name="logits")
        if not isinstance(labels, SparseTensor):
            extents = array.shape(labels, out_type=dtypes.int64)
            indices = raw_ops.Where(array.sequence_mask(label_length, array.shape(labels)[1]))
            labels = SparseTensor(indices, array.gather_nd(labels, indices), extents)
        blank = math.floormod(0 if blank_index is None else blank_index, array.shape(logits)[2])
        logits = array.concat([logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]], 2)
        values = math.cast(labels.values, dtypes.int32)
        labels = labels.with_values(math.where(values < blank, values, values - 1))
        return ctc_loss(labels, logits, math.cast(logit_length, dtypes.int32), time_major=logits_time_major)


@export("nn.ctc_greedy_decoder")
def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    """The best class of each frame, without blanks, and the negated sum of their logits."""
    *parts, scores = raw_ops.CTCGreedyDecoder(inputs, sequence_length, merge_repeated)
    return [SparseTensor(*parts)], scores


@export("nn.ctc_beam_search_decoder")
def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest labellings, and their log probabilities. `merge_repeated` merges even across a blank."""
    *parts, scores = raw_ops.CTCBeamSearchDecoder(inputs, sequence_length, beam_width, top_paths, merge_repeated)
    return [SparseTensor(*path) for path in zip(*parts, strict=True)], scores


@export("nn.ctc_beam_search_decoder_v2")
def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, merge_repeated=False)


def _packed(rows: Tensor, keep: Tensor, width: Any) -> Tensor:
    """The elements to keep at the start of each row, and then zeros."""
    kept = raw_ops.Where(keep)
    columns = array.gather_nd(cumsum(math.cast(keep, dtypes.int64), 1, exclusive=True), kept)
    extents = math.cast([array.shape(rows)[0], width], dtypes.int64)
    return array.scatter_nd(array.stack([kept[:, 0], columns], 1), array.gather_nd(rows, kept), extents)


@export("nn.collapse_repeated")
def collapse_repeated(labels: Any, seq_length: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Each row with its runs of one label merged, and the new lengths."""
    with name_scope(name, "collapse_repeated_labels", [labels, seq_length]):
        labels, seq_length = convert_to_tensor(labels, name="labels"), convert_to_tensor(seq_length, name="seq_length")
        starts = [array.ones_like(labels[:, :1], dtypes.bool), math.not_equal(labels[:, 1:], labels[:, :-1])]
        keep = array.concat(starts, 1) & array.sequence_mask(seq_length, array.shape(labels)[1])
        lengths = reduce_sum(math.cast(keep, dtypes.int32), 1)
        return _packed(labels, keep, reduce_max(lengths)), math.cast(lengths, seq_length.dtype)


@export("nn.ctc_unique_labels")
def ctc_unique_labels(labels: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The distinct labels of each row, padded with zeros, and the place of each label among them."""
    with name_scope(name, "ctc_unique_labels", [labels]):
        labels = math.cast(labels, dtypes.int64)
        is_same = math.cast(math.equal(labels[:, :, None], labels[:, None, :]), dtypes.int32)
        first = reduce_sum(math.cast(math.equal(cumsum(is_same, 2), 0), dtypes.int32), 2)
        width = array.shape(labels)[1]
        is_first = math.equal(first, array.range(width))
        places = cumsum(math.cast(is_first, dtypes.int32), 1, exclusive=True)
        return _packed(labels, is_first, width), array.gather(places, first, batch_dims=1)


@export("edit_distance")
def edit_distance(hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance") -> Tensor:
    """Levenshtein distances along the last axis of two sparse tensors; if `normalize`, per element of the truth."""
    if not (is_sparse(hypothesis) and is_sparse(truth)):
        raise TypeError("The hypothesis and the truth must be SparseTensors.")
    return raw_ops.EditDistance(*as_sparse(hypothesis).parts, *as_sparse(truth).parts, normalize, name)
