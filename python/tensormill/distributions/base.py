"""What every distribution does, and the registry of divergences between them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, constant_value_as_shape, convert_to_tensor, first_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array, math
from tensormill.ops.control_flow import Assert, with_dependencies
from tensormill.ops.reductions import reduce_all


@dataclass(frozen=True)
class ReparameterizationType:
    """Whether samples have gradients by the parameters."""

    rep_type: str


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def checked(x: Tensor, holds: Tensor, message: str) -> Tensor:
    return with_dependencies([Assert(reduce_all(holds), [message])], x)


def as_floats(*values: Any) -> list[Tensor]:
    """Tensors of the dtype of whichever is one already."""
    tensors = [tensor for value in values if (tensor := first_tensor(value)) is not None]
    is_double = any(isinstance(value, np.ndarray) and value.dtype == np.float64 for value in values)
    dtype = tensors[0].dtype.base_dtype if tensors else dtypes.float64 if is_double else dtypes.float32
    return [convert_to_tensor(value, dtype) for value in values]


class Distribution:
    """A batch of distributions over events. A subclass defines `_log_prob` for `log_prob`, `_sample_n`, and so on."""

    _arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        bound = inspect.signature(cls.__init__).bind_partial(self, *args, **kwargs)
        bound.apply_defaults()
        self._arguments = dict(list(bound.arguments.items())[1:])
        return self

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: dict[str, Any] | None = None,
        graph_parents: Iterable[Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self.dtype = dtype
        self.reparameterization_type = reparameterization_type
        self.validate_args = validate_args
        self.allow_nan_stats = allow_nan_stats
        self.parameters = {key: value for key, value in (parameters or self._arguments).items() if key != "self"}
        self._graph_parents = list(graph_parents or ())
        with name_scope(name or type(self).__name__, values=self._graph_parents) as scope:
            self.name = scope

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} batch_shape={self.batch_shape} event_shape={self.event_shape}>"

    def copy(self, **override_parameters_kwargs: Any) -> Any:
        return type(self)(**{**self.parameters, **override_parameters_kwargs})

    def _call(self, method: str, name: str, *values: Any) -> Tensor:
        if not hasattr(self, f"_{method}"):
            raise NotImplementedError(f"{method} is not implemented: {type(self).__name__}")
        with name_scope(self.name, values=self._graph_parents), name_scope(name):
            return getattr(self, f"_{method}")(*(convert_to_tensor(x, preferred_dtype=self.dtype) for x in values))

    def _valid(self, x: Tensor, holds: Callable[[Tensor], Tensor], message: str) -> Tensor:
        return checked(x, holds(x), message) if self.validate_args else x

    def _positive(self, x: Tensor) -> Tensor:
        return self._valid(x, lambda x: x > 0, "Must be positive")

    def _where_defined(self, is_defined: Tensor, statistic: Tensor) -> Tensor:
        if self.allow_nan_stats:
            return math.where_v2(is_defined, statistic, np.nan)
        return checked(statistic, is_defined, "The statistic is undefined for these parameters")

    # By default the events are scalars, and the graph's parents broadcast to the batch.

    def _batch_shape_tensor(self) -> Tensor:
        return reduce(raw_ops.BroadcastArgs, map(array.shape, self._graph_parents), convert_to_tensor([], dtypes.int32))

    def _event_shape_tensor(self) -> Tensor:
        return convert_to_tensor([], dtypes.int32)

    def _batch_shape(self) -> TensorShape:
        return self._zeros().shape

    def _event_shape(self) -> TensorShape:
        return constant_value_as_shape(self.event_shape_tensor())

    def _zeros(self) -> Tensor:
        """One for each member of the batch."""
        return reduce(math.add, map(array.zeros_like, self._graph_parents))

    def _samples_shape(self, n: Any) -> Tensor:
        return array.concat([[n], self.batch_shape_tensor()], 0)

    @property
    def batch_shape(self) -> TensorShape:
        return TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> TensorShape:
        return TensorShape(self._event_shape())

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._call("batch_shape_tensor", name)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._call("event_shape_tensor", name)

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        return math.equal(array.size(self.batch_shape_tensor()), 0, name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        return math.equal(array.size(self.event_shape_tensor()), 0, name)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        raise NotImplementedError(f"sample_n is not implemented: {type(self).__name__}")

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        with name_scope(self.name, values=self._graph_parents), name_scope(name):
            shape = array.reshape(convert_to_tensor(sample_shape, dtypes.int32), [-1])
            rows = self._sample_n(raw_ops.Prod(shape, 0), seed)
            samples = array.reshape(rows, array.concat([shape, array.shape(rows)[1:]], 0))
            samples.set_shape(
                constant_value_as_shape(shape).concatenate(self.batch_shape).concatenate(self.event_shape)
            )
            return samples

    def _either(
        self, method: str, other: str, from_other: Callable[[Tensor], Tensor], name: str, *values: Any
    ) -> Tensor:
        """A method that the subclass defines, or else one that follows from another."""
        if hasattr(self, f"_{method}"):
            return self._call(method, name, *values)
        return from_other(self._call(other, name, *values))

    def log_prob(self, value: Any, name: str = "log_prob") -> Tensor:
        return self._either("log_prob", "prob", math.log, name, value)

    def prob(self, value: Any, name: str = "prob") -> Tensor:
        return self._either("prob", "log_prob", math.exp, name, value)

    def log_cdf(self, value: Any, name: str = "log_cdf") -> Tensor:
        return self._either("log_cdf", "cdf", math.log, name, value)

    def cdf(self, value: Any, name: str = "cdf") -> Tensor:
        return self._either("cdf", "log_cdf", math.exp, name, value)

    def log_survival_function(self, value: Any, name: str = "log_survival_function") -> Tensor:
        return self._either("log_survival_function", "cdf", lambda cdf: math.log1p(-cdf), name, value)

    def survival_function(self, value: Any, name: str = "survival_function") -> Tensor:
        return self._either("survival_function", "cdf", lambda cdf: 1 - cdf, name, value)

    def variance(self, name: str = "variance") -> Tensor:
        return self._either("variance", "stddev", math.square, name)

    def stddev(self, name: str = "stddev") -> Tensor:
        return self._either("stddev", "variance", math.sqrt, name)

    def quantile(self, value: Any, name: str = "quantile") -> Tensor:
        return self._call("quantile", name, value)

    def entropy(self, name: str = "entropy") -> Tensor:
        return self._call("entropy", name)

    def mean(self, name: str = "mean") -> Tensor:
        return self._call("mean", name)

    def covariance(self, name: str = "covariance") -> Tensor:
        return self._call("covariance", name)

    def mode(self, name: str = "mode") -> Tensor:
        return self._call("mode", name)

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        return kl_divergence(self, other, self.allow_nan_stats, name)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        return math.add(self.entropy(), self.kl_divergence(other), name)


class OverLastAxis(Distribution):
    """The last axis of the first parent counts classes. Unless a subclass says otherwise, it is the event's too."""

    def _batch_shape_tensor(self) -> Tensor:
        return super()._batch_shape_tensor()[:-1]

    def _batch_shape(self) -> TensorShape:
        return super()._batch_shape()[:-1]

    def _event_shape_tensor(self) -> Tensor:
        return array.shape(self._graph_parents[0])[-1:]


Divergence = Callable[..., Tensor]

_divergences: dict[tuple[type, type], Divergence] = {}


class RegisterKL:
    """Decorates a function `(a, b, name=None)` that gives the divergence between two classes of distribution."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Divergence) -> Divergence:
        if self._key in _divergences:
            raise ValueError(f"KL({self._key[0].__name__} || {self._key[1].__name__}) has already been registered")
        _divergences[self._key] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Distribution, distribution_b: Distribution, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    """By the function registered for the nearest pair of base classes."""
    a, b = type(distribution_a), type(distribution_b)
    keys = [key for key in _divergences if issubclass(a, key[0]) and issubclass(b, key[1])]
    if not keys:
        raise NotImplementedError(
            f"No KL(distribution_a || distribution_b) registered for {a.__name__} and {b.__name__}"
        )
    nearest = min(keys, key=lambda key: a.__mro__.index(key[0]) + b.__mro__.index(key[1]))
    with name_scope("KullbackLeibler", values=distribution_a._graph_parents):
        divergence = _divergences[nearest](distribution_a, distribution_b, name=name)
        return divergence if allow_nan_stats else checked(divergence, ~math.is_nan(divergence), "The divergence is NaN")
