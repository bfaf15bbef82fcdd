"""Metrics of a binary classifier, from counts of its true and false positives and negatives at some thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tensormill.framework.tensor import Tensor
from tensormill.keras.metrics.base import Metric
from tensormill.metrics.outcomes import (
    EPSILON,
    FN,
    FP,
    TN,
    TP,
    area_under,
    counts_at,
    even_thresholds,
    interpolated_area,
    nearest,
)
from tensormill.metrics.totals import paired, weights_for
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_sum
from tensormill.ops.sorting import top_k

_MOST_THRESHOLDS = 10**6


def _listed(thresholds: Any, default: float = 0.5) -> list[float]:
    values = np.ravel(default if thresholds is None else thresholds).tolist()
    if thresholds is not None and (wrong := [value for value in values if not 0 <= value <= 1]):
        raise ValueError(f"Threshold values must be in [0, 1]. Invalid values: {wrong}")
    return values


def _inner_thresholds(count: int, least: int) -> list[float]:
    if not least <= count <= _MOST_THRESHOLDS:
        raise ValueError(f"`num_thresholds` must be from {least} to {_MOST_THRESHOLDS}, not {count}")
    return even_thresholds(count)[1:-1]


def _share(part: Any, rest: Any) -> Tensor:
    return math.divide_no_nan(part, part + rest)


class _Counts(Metric):
    """Each of `_outcomes` is an attribute, with a count for each threshold."""

    _outcomes: ClassVar[Sequence[str]] = TP, TN, FP, FN
    true_positives: Any
    true_negatives: Any
    false_positives: Any
    false_negatives: Any
    top_k: int | None = None
    class_id: int | None = None

    def __init__(self, thresholds: list[float], name: str | None, dtype: Any) -> None:
        super().__init__(name, dtype)
        self.thresholds = thresholds
        for outcome in self._outcomes:
            setattr(self, outcome, self.add_weight(outcome if self._outcomes[1:] else "accumulator", [len(thresholds)]))

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        labels, scores = paired(*self._cast(y_true, y_pred))
        weights, thresholds = weights_for(scores, sample_weight), self.thresholds
        if self.top_k is not None:
            best = array.one_hot(top_k(scores, self.top_k).indices, array.shape(scores)[-1], dtype=scores.dtype)
            is_best = reduce_sum(best, -2)
            scores, thresholds = (is_best, [0.5]) if thresholds[0] < 0 else (scores * is_best, thresholds)
        if self.class_id is not None:
            labels, scores, weights = (x[..., self.class_id] for x in (labels, scores, weights))
        counts = counts_at(thresholds, self._outcomes, labels, scores, weights)
        for outcome, count in zip(self._outcomes, self._cast(*counts), strict=True):
            getattr(self, outcome).assign_add(count)


class _AtThresholds(_Counts):
    """One threshold gives a scalar."""

    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(_listed(thresholds, 0.5 if self.top_k is None else -np.inf), name, dtype)
        self.init_thresholds = thresholds

    def result(self) -> Tensor:
        counts = [getattr(self, outcome).value() for outcome in self._outcomes]
        values = _share(*counts) if counts[1:] else counts[0]
        return values if self.thresholds[1:] else values[0]

    def _config_value(self, key: str) -> Any:
        return getattr(self, "init_thresholds" if key == "thresholds" else key)


class _Count(_AtThresholds):
    accumulator = property(lambda self: getattr(self, self._outcomes[0]))


class TruePositives(_Count):
    _outcomes = (TP,)


class TrueNegatives(_Count):
    _outcomes = (TN,)


class FalsePositives(_Count):
    _outcomes = (FP,)


class FalseNegatives(_Count):
    _outcomes = (FN,)


class _Rate(_AtThresholds):
    """With `top_k` only the best classes can be positives, and with `class_id` only that class counts."""

    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        self.top_k, self.class_id = top_k, class_id
        super().__init__(thresholds, name, dtype)


class Precision(_Rate):
    _outcomes = TP, FP


class Recall(_Rate):
    _outcomes = TP, FN


class _Tradeoff(_Counts):
    def __init__(self, value: float, num_thresholds: int, name: str | None, dtype: Any) -> None:
        if not 0 <= value <= 1:
            raise ValueError(f"A sensitivity or specificity must be in the range [0, 1], but is {value}")
        inner = _inner_thresholds(num_thresholds, 1)
        super().__init__([0.0, *inner, 1.0] if num_thresholds > 1 else [0.5], name, dtype)
        self.num_thresholds = num_thresholds

    def _rates(self) -> tuple[Tensor, Tensor]:
        return _share(self.true_positives, self.false_negatives), _share(self.true_negatives, self.false_positives)


class SensitivityAtSpecificity(_Tradeoff):
    def __init__(
        self, specificity: float, num_thresholds: int = 200, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(specificity, num_thresholds, name, dtype)
        self.specificity = specificity

    def result(self) -> Tensor:
        sensitivities, specificities = self._rates()
        return sensitivities[nearest(specificities, self.specificity)]


class SpecificityAtSensitivity(_Tradeoff):
    def __init__(
        self, sensitivity: float, num_thresholds: int = 200, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(sensitivity, num_thresholds, name, dtype)
        self.sensitivity = sensitivity

    def result(self) -> Tensor:
        sensitivities, specificities = self._rates()
        return specificities[nearest(sensitivities, self.sensitivity)]


class AUC(_Counts):
    """The area under the "ROC" or the "PR" curve, summed by "interpolation", "minoring" or "majoring"."""

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Sequence[float] | None = None,
    ) -> None:
        self.curve, self.summation_method = curve.upper(), summation_method.lower()
        if self.curve not in ("ROC", "PR"):
            raise ValueError(f'Invalid AUC curve value "{curve}".')
        if self.summation_method not in ("interpolation", "minoring", "majoring"):
            raise ValueError(f'Invalid AUC summation method value "{summation_method}".')
        inner = _inner_thresholds(num_thresholds, 2) if thresholds is None else sorted(thresholds)
        super().__init__([-EPSILON, *inner, 1 + EPSILON], name, dtype)
        self.num_thresholds = len(self.thresholds)

    def result(self) -> Tensor:
        tp, tn, fp, fn = (getattr(self, outcome).value() for outcome in self._outcomes)
        is_interpolated = self.summation_method == "interpolation"
        if self.curve == "PR" and is_interpolated:
            return interpolated_area(tp, fn, fp)
        x, y = (_share(fp, tn), _share(tp, fn)) if self.curve == "ROC" else (_share(tp, fn), _share(tp, fp))
        return area_under(x, y, "trapezoidal" if is_interpolated else self.summation_method)

    def _config_value(self, key: str) -> Any:
        return self.thresholds[1:-1] if key == "thresholds" else getattr(self, key)
