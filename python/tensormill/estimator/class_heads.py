"""Heads that choose among classes. Labels are their numbers, or else strings of a `label_vocabulary`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill.estimator.export import DEFAULT_KEY, ClassificationOutput, ExportOutput, RegressionOutput
from tensormill.estimator.head import Head, Predictions, one_for_each_example
from tensormill.framework import dtypes
from tensormill.framework.exports import namespace
from tensormill.framework.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor, constant
from tensormill.metrics.means import accuracy, mean
from tensormill.metrics.outcomes import auc
from tensormill.ops import array, math, sparse, strings
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.losses import sigmoid_cross_entropy_with_logits, sparse_softmax_cross_entropy_with_logits
from tensormill.ops.nn import softmax
from tensormill.ops.reductions import argmax, reduce_all, reduce_mean
from tensormill.ops.vocabularies import index_table_from_tensor
from tensormill.ops.weighted_losses import Reduction

_BY_BATCH = Reduction.SUM_OVER_BATCH_SIZE


def _for_each_row(values: Tensor, rows: Tensor) -> Tensor:
    return array.tile(values[None], [array.shape(rows)[0], 1])


def _up_to(labels: Tensor, most: int, complaint: str) -> Tensor:
    return with_dependencies([Assert(reduce_all((labels >= 0) & (labels <= most)), [complaint, labels])], labels)


class _ClassHead(Head):
    def _set_classes(self, n_classes: int, vocabulary: Any, thresholds: Sequence[float] | None = None) -> None:
        if vocabulary is not None and (not isinstance(vocabulary, (list, tuple)) or len(vocabulary) != n_classes):
            raise ValueError(f"label_vocabulary should be a list or tuple of {n_classes} names, not {vocabulary!r}")
        if not all(0 < threshold < 1 for threshold in thresholds or ()):
            raise ValueError(f"thresholds not in (0, 1): {thresholds}")
        self._n_classes, self._vocabulary, self._thresholds = n_classes, vocabulary, tuple(thresholds or ())

    def _names(self) -> Tensor:
        return constant(list(self._vocabulary or map(str, range(self._n_classes))))

    def _ids(self, labels: Tensor) -> Tensor:
        if (labels.dtype == dtypes.string) != (self._vocabulary is not None):
            raise ValueError(f"Labels must be strings if and only if there is a label_vocabulary: {labels.dtype.name}")
        if self._vocabulary is None:
            most = self._n_classes - 1
            return _up_to(labels, most, f"Labels must be from 0 to n_classes - 1, which is {most}:")
        ids = index_table_from_tensor(tuple(self._vocabulary)).lookup(labels)
        return with_dependencies([Assert(reduce_all(ids >= 0), ["Labels must be in label_vocabulary:", labels])], ids)

    def _choices(self, scores: Tensor) -> Predictions:
        ids = array.expand_dims(argmax(scores, -1), -1, name="class_ids")
        return {
            "probabilities": softmax(scores, name="probabilities"),
            "class_ids": ids,
            "classes": array.gather(self._names(), ids) if self._vocabulary else strings.as_string(ids),
            "all_class_ids": _for_each_row(array.range(self._n_classes), scores),
            "all_classes": _for_each_row(self._names(), scores),
        }

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        scores = predictions["probabilities"]
        output = ClassificationOutput(scores, _for_each_row(self._names(), scores))
        return {DEFAULT_KEY: output, "classification": output}

    def _curve_metrics(self, labels: Tensor, chances: Tensor, weights: Any) -> dict[str, Any]:
        metrics = {
            "auc": auc(labels, chances, weights),
            "auc_precision_recall": auc(labels, chances, weights, curve="PR"),
        }
        for threshold in self._thresholds:
            verdicts = math.cast(chances > threshold, labels.dtype)
            for key, metric in _verdict_metrics(labels, verdicts, weights).items():
                metrics[f"{key}/positive_threshold_{threshold:g}"] = metric
        return metrics


def _verdict_metrics(labels: Tensor, verdicts: Tensor, weights: Any) -> dict[str, Any]:
    metrics = namespace("metrics")
    return {key: getattr(metrics, key)(labels, verdicts, weights) for key in ("accuracy", "precision", "recall")}


class MultiClassHead(_ClassHead):
    """One of three or more classes, by softmax."""

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: Any = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes <= 2:
            raise ValueError(f"n_classes must be > 2: {n_classes}.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary)

    def _predictions(self, logits: Tensor) -> Predictions:
        return {"logits": logits, **self._choices(logits)}

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        labels = one_for_each_example("labels", labels, logits, 1)
        if labels.dtype.is_floating:
            raise ValueError(f"Labels dtype should be integer. Instead got {labels.dtype.name}.")
        return self._ids(math.cast(labels, dtypes.int64) if labels.dtype.is_integer else labels)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return sparse_softmax_cross_entropy_with_logits(labels=array.squeeze(labels, -1), logits=logits)[..., None]

    def _metrics(self, labels: Tensor, predictions: Predictions, weights: Any) -> dict[str, Any]:
        return {"accuracy": accuracy(labels, predictions["class_ids"], weights)}


class BinaryClassHead(_ClassHead):
    """One of two classes, from one logit. A label may also be a chance."""

    def __init__(
        self,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Any = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(2, label_vocabulary, thresholds)

    def _predictions(self, logits: Tensor) -> Predictions:
        both = array.concat([array.zeros_like(logits), logits], -1)
        return {"logits": logits, "logistic": math.sigmoid(logits, name="logistic"), **self._choices(both)}

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        return super()._outputs(predictions) | {"regression": RegressionOutput(predictions["logistic"])}

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        labels = one_for_each_example("labels", labels, logits, 1)
        ids = self._ids(labels if labels.dtype == dtypes.string else math.cast(labels, dtypes.float32))
        return math.cast(ids, dtypes.float32)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)

    def _metrics(self, labels: Tensor, predictions: Predictions, weights: Any) -> dict[str, Any]:
        share = mean(labels, weights)
        return {
            "label/mean": share,
            "prediction/mean": mean(predictions["logistic"], weights),
            "accuracy_baseline": tuple(math.maximum(each, 1 - each) for each in share),
            **_verdict_metrics(labels, math.cast(predictions["class_ids"], labels.dtype), weights),
            **self._curve_metrics(labels, predictions["logistic"], weights),
        }


class MultiLabelHead(_ClassHead):
    """Any number of the classes. Labels are a row of zeros and ones, or a SparseTensor of classes."""

    def __init__(
        self,
        n_classes: int,
        weight_column: Any = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Any = None,
        loss_reduction: str = _BY_BATCH,
        loss_fn: Any = None,
        *,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise ValueError(f"n_classes must be > 1 for multi-label classification. Given: {n_classes}")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary, thresholds)

    def _predictions(self, logits: Tensor) -> Predictions:
        return {"logits": logits, "probabilities": math.sigmoid(logits, name="probabilities")}

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        labels = convert_to_tensor_or_sparse_tensor(labels)
        if isinstance(labels, SparseTensor):
            labels = sparse.to_indicator(labels.with_values(self._ids(labels.values)), self._n_classes)
        marks = math.cast(one_for_each_example("labels", labels, logits, self._n_classes), dtypes.float32)
        return _up_to(marks, 1, "Dense labels must be 0 or 1:")

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return reduce_mean(sigmoid_cross_entropy_with_logits(labels=labels, logits=logits), -1, keepdims=True)

    def _metrics(self, labels: Tensor, predictions: Predictions, weights: Any) -> dict[str, Any]:
        return self._curve_metrics(labels, predictions["probabilities"], weights)


def classifier_head(n_classes: int, weight_column: Any, label_vocabulary: Any, loss_reduction: str) -> Head:
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)
