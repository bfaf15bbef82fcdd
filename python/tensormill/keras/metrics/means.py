"""Weighted sums and means. The mean of nothing is zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.keras import serialization
from tensormill.keras.losses import lined_up
from tensormill.keras.metrics.base import Metric
from tensormill.ops import array, math
from tensormill.ops.reductions import reduce_sum
from tensormill.ops.weighting import aligned


def _weighted(values: Tensor, sample_weight: Any) -> tuple[Tensor, Tensor]:
    """The weighted values, and the weight of each."""
    if sample_weight is None:
        return values, array.ones_like(values)
    weights = lined_up(sample_weight, values)
    return values * weights, array.ones_like(values) * weights


class Sum(Metric):
    def __init__(self, name: str | None = "sum", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        self.total.assign_add(reduce_sum(_weighted(math.cast(values, self.dtype), sample_weight)[0]))

    def result(self) -> Tensor:
        return self.total.read_value()


class Mean(Metric):
    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total")
        self.count = self.add_weight("count")

    def _add(self, values: Any, sample_weight: Any = None) -> None:
        terms, weights = _weighted(math.cast(values, self.dtype), sample_weight)
        self.total.assign_add(reduce_sum(terms))
        self.count.assign_add(reduce_sum(weights))

    update_state: Callable[..., Any] = _add  # Subclasses take other arguments.

    def result(self) -> Tensor:
        return math.divide_no_nan(self.total, self.count)


class MeanMetricWrapper(Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)`."""

    def __init__(self, fn: Any, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name, dtype)
        self._fn = serialization.get("metric", fn)
        self._fn_kwargs = kwargs

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        y_true, y_pred = self._cast(y_true, y_pred)
        self._add(self._fn(*aligned(y_true, y_pred), **self._fn_kwargs), sample_weight)

    def _config_value(self, key: str) -> Any:
        given = {"fn": self._fn, **self._fn_kwargs}
        return given[key] if key in given else getattr(self, key)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | serialization.serialize(self._fn_kwargs)


class MeanTensor(Metric):
    """The mean of each element apart. The first values fix the shape."""

    def __init__(self, name: str | None = "mean_tensor", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total: Any = None
        self.count: Any = None

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        values = math.cast(values, self.dtype)
        if self.total is None:
            self.total, self.count = (self.add_weight(name, values.shape) for name in ("total", "count"))
        if values.shape != self.total.shape:
            raise ValueError(f"MeanTensor's values must keep the shape {self.total.shape}, but have {values.shape}")
        terms, weights = _weighted(values, sample_weight)
        self.total.assign_add(terms)
        self.count.assign_add(weights)

    def result(self) -> Tensor:
        if self.total is None:
            raise ValueError("MeanTensor has no result until `update_state` has been called")
        return math.divide_no_nan(self.total, self.count)
