"""How often a classifier is right."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras import state
from tensormill.keras.metrics.base import Metric
from tensormill.keras.metrics.means import MeanMetricWrapper
from tensormill.keras.serialization import register
from tensormill.metrics.classes import flattened, mean_overlap
from tensormill.ops import array, math
from tensormill.ops.losses import in_top_k
from tensormill.ops.reductions import argmax, reduce_mean
from tensormill.ops.weighting import confusion_matrix, squeezed_to


@register("metric")
def accuracy(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = convert_to_tensor(y_true), convert_to_tensor(y_pred)
    y_pred.shape.assert_is_compatible_with(y_true.shape)
    return math.cast(math.equal(y_true, math.cast(y_pred, y_true.dtype)), state.floatx())


@register("metric")
def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    return reduce_mean(accuracy(y_true, convert_to_tensor(y_pred) > threshold), -1)


@register("metric")
def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    return accuracy(argmax(y_true, -1), argmax(y_pred, -1))


@register("metric")
def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    classes = argmax(y_pred, -1)
    return accuracy(squeezed_to(convert_to_tensor(y_true), classes), classes)


@register("metric")
def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    return sparse_top_k_categorical_accuracy(argmax(y_true, -1), y_pred, k)


@register("metric")
def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    extents = array.shape(y_pred)
    scores = array.reshape(math.cast(y_pred, dtypes.float32), [-1, extents[-1]])
    is_among = in_top_k(scores, array.reshape(math.cast(y_true, dtypes.int64), [-1]), k)
    return math.cast(array.reshape(is_among, extents[:-1]), state.floatx())


class Accuracy(MeanMetricWrapper):
    def __init__(self, name: str | None = "accuracy", dtype: Any = None) -> None:
        super().__init__(accuracy, name, dtype)


class BinaryAccuracy(MeanMetricWrapper):
    def __init__(self, name: str | None = "binary_accuracy", dtype: Any = None, threshold: float = 0.5) -> None:
        super().__init__(binary_accuracy, name, dtype, threshold=threshold)


class CategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, name: str | None = "categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(categorical_accuracy, name, dtype)


class SparseCategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, name: str | None = "sparse_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(sparse_categorical_accuracy, name, dtype)


class TopKCategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, k: int = 5, name: str | None = "top_k_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(top_k_categorical_accuracy, name, dtype, k=k)


class SparseTopKCategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, k: int = 5, name: str | None = "sparse_top_k_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(sparse_top_k_categorical_accuracy, name, dtype, k=k)


class MeanIoU(Metric):
    """Intersection over union, for the classes that have been seen. Both arguments are numbers of classes."""

    def __init__(self, num_classes: int, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight("total_confusion_matrix", (num_classes, num_classes), dtype=dtypes.float64)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        labels, classes, weights = flattened(y_true, y_pred, sample_weight, dtypes.float64)
        self.total_cm.assign_add(confusion_matrix(labels, classes, self.num_classes, dtypes.float64, weights=weights))

    def result(self) -> Tensor:
        return math.cast(mean_overlap(self.total_cm.value()), self.dtype)
