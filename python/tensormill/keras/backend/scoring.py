"""Cross-entropies, ranks and connectionist temporal classification, all on probabilities unless told otherwise."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras.backend.arithmetic import clip
from tensormill.keras.state import epsilon
from tensormill.layers.core import extents
from tensormill.ops import array, ctc, losses, math, nn, sparse
from tensormill.ops.reductions import reduce_sum


def _logits(output: Tensor, activation: str) -> Tensor | None:
    """The input of the op that made `output`, if that is `activation`: a loss of logits never saturates."""
    while output.op.type == "Identity":
        output = output.op.inputs[0]
    return output.op.inputs[0] if output.op.type == activation else None


def _clipped(probabilities: Tensor) -> Tensor:
    return clip(probabilities, epsilon(), 1 - epsilon())


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    output = convert_to_tensor(output)
    target = math.cast(target, output.dtype)
    logits = output if from_logits else _logits(output, "Sigmoid")
    if logits is not None:
        return losses.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    output = _clipped(output)
    return -(target * math.log(output + epsilon()) + (1 - target) * math.log(1 - output + epsilon()))


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    output = convert_to_tensor(output)
    target = math.cast(target, output.dtype)
    logits = output if from_logits else _logits(output, "Softmax") if nn.is_last_axis(axis, output) else None
    if logits is not None:
        return losses.softmax_cross_entropy_with_logits_v2(target, logits, axis)
    return -reduce_sum(target * math.log(_clipped(output / reduce_sum(output, axis, keepdims=True))), axis)


def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    """The target has a class, of any dtype, for each distribution. Axes of extent 1 make no difference to it."""
    output = convert_to_tensor(output)
    is_last = nn.is_last_axis(axis, output)
    logits = output if from_logits else _logits(output, "Softmax") if is_last else None
    if logits is None:
        logits = math.log(_clipped(output))
    if not is_last:
        order = list(range(len(logits.shape)))
        order.append(order.pop(axis))
        logits = array.transpose(logits, order)
    places = array.shape(logits)[:-1] if logits.shape.rank is None else extents(logits)[:-1]
    labels = array.reshape(math.cast(target, dtypes.int64), places)
    return losses.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def in_top_k(predictions: Any, targets: Any, k: int) -> Tensor:
    return losses.in_top_k(predictions, targets, k)


def ctc_label_dense_to_sparse(labels: Any, label_lengths: Any) -> SparseTensor:
    indices = raw_ops.Where(array.sequence_mask(label_lengths, array.shape(labels)[1]))
    return SparseTensor(indices, array.gather_nd(labels, indices), array.shape(labels, out_type=dtypes.int64))


def _time_major_logits(y_pred: Any) -> Tensor:
    return math.log(array.transpose(y_pred, [1, 0, 2]) + epsilon())


def _lengths(lengths: Any) -> Tensor:
    return math.cast(array.reshape(lengths, [-1]), dtypes.int32)


def ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Tensor:
    labels = ctc_label_dense_to_sparse(math.cast(y_true, dtypes.int32), _lengths(label_length))
    return array.expand_dims(ctc.ctc_loss(labels, _time_major_logits(y_pred), _lengths(input_length)), 1)


def ctc_decode(
    y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Tensor], Tensor]:
    """The best paths, padded with -1, and their scores."""
    logits, lengths = _time_major_logits(y_pred), _lengths(input_length)
    if greedy:
        paths, scores = ctc.ctc_greedy_decoder(logits, lengths)
    else:
        paths, scores = ctc.ctc_beam_search_decoder(logits, lengths, beam_width, top_paths)
    return [sparse.to_dense(path, -1) for path in paths], scores
