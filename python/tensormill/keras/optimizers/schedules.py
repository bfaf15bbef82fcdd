"""`tf.keras.optimizers.schedules`: the learning rates of tf.train, as objects that have configs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from tensormill.framework.tensor import Tensor
from tensormill.keras import serialization
from tensormill.training import schedules


class LearningRateSchedule(serialization.Configurable):
    """Subclasses override `__call__`, to give the learning rate at a step, and `get_config`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if serialization.is_built_in(cls):
            serialization.register("schedule")(cls)

    def __call__(self, step: Any) -> Tensor:
        raise NotImplementedError("Learning rate schedule must override __call__")


@dataclass(eq=False)
class _Decay(LearningRateSchedule):
    """Its other fields are the arguments of `_function` that follow the step."""

    _function: ClassVar[Callable[..., Tensor]]
    initial_learning_rate: Any

    def __call__(self, step: Any) -> Tensor:
        rate, *others = (getattr(self, field.name) for field in fields(self))
        return type(self)._function(rate, step, *others)


@dataclass(eq=False)
class ExponentialDecay(_Decay):
    _function = schedules.exponential_decay
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str | None = None


@dataclass(eq=False)
class InverseTimeDecay(_Decay):
    _function = schedules.inverse_time_decay
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str | None = None


@dataclass(eq=False)
class PolynomialDecay(_Decay):
    _function = schedules.polynomial_decay
    decay_steps: Any
    end_learning_rate: Any = 0.0001
    power: Any = 1.0
    cycle: bool = False
    name: str | None = None


@dataclass(eq=False)
class CosineDecay(_Decay):
    _function = schedules.cosine_decay
    decay_steps: Any
    alpha: Any = 0.0
    name: str | None = None


@dataclass(eq=False)
class CosineDecayRestarts(_Decay):
    _function = schedules.cosine_decay_restarts
    first_decay_steps: Any
    t_mul: Any = 2.0
    m_mul: Any = 1.0
    alpha: Any = 0.0
    name: str | None = None


@dataclass(eq=False)
class LinearCosineDecay(_Decay):
    _function = schedules.linear_cosine_decay
    decay_steps: Any
    num_periods: Any = 0.5
    alpha: Any = 0.0
    beta: Any = 0.001
    name: str | None = None


@dataclass(eq=False)
class NoisyLinearCosineDecay(_Decay):
    _function = schedules.noisy_linear_cosine_decay
    decay_steps: Any
    initial_variance: Any = 1.0
    variance_decay: Any = 0.55
    num_periods: Any = 0.5
    alpha: Any = 0.0
    beta: Any = 0.001
    name: str | None = None


@dataclass(eq=False)
class PiecewiseConstantDecay(LearningRateSchedule):
    boundaries: Sequence[Any]
    values: Sequence[Any]
    name: str | None = None

    def __post_init__(self) -> None:
        if len(self.boundaries) != len(self.values) - 1:
            raise ValueError("The length of boundaries should be 1 less than the length of values")

    def __call__(self, step: Any) -> Tensor:
        return schedules.piecewise_constant(step, self.boundaries, self.values, self.name)


def serialize(learning_rate_schedule: LearningRateSchedule) -> Any:
    return serialization.serialize_keras_object(learning_rate_schedule)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return serialization.deserialize("schedule", config, custom_objects)
