"""Keras's optimizers. Each takes its step with one of the engine's Apply ops, where one has its rule."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tensormill import raw_ops
from tensormill.framework.graph import control_dependencies
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.keras import state
from tensormill.keras.optimizers.base import ApplyState, Optimizer
from tensormill.keras.optimizers.schedules import LearningRateSchedule
from tensormill.ops import array, math
from tensormill.ops.initializers import Constant, Ones
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable

Scalars = dict[str, Any]  # "lr_t" and the hyperparameters, in a variable's dtype.


def _is_used(momentum: Any) -> bool:
    if is_tensor(momentum) or callable(momentum):
        return True
    if not 0 <= momentum <= 1:
        raise ValueError("`momentum` must be between [0, 1].")
    return momentum > 0


def _require_nonnegative(**values: float) -> None:
    for name, value in values.items():
        if value < 0:
            raise ValueError(f"{name} must be non-negative: {value}")


def _dense(grad: Tensor, var: Variable, rows: Tensor | None) -> Tensor:
    """For the rules under which rows without a gradient change too."""
    return grad if rows is None else raw_ops.UnsortedSegmentSum(grad, rows, array.shape(var)[0])


class _Rule(Optimizer):
    """Subclasses give `_step`, for a gradient of the whole variable or of some distinct rows."""

    _slot_names: ClassVar[tuple[str, ...]] = ()
    epsilon: float

    def _set_up(
        self, keywords: Mapping[str, Any], learning_rate: Any, epsilon: float | None = 0, **others: Any
    ) -> None:
        self.epsilon = state.epsilon() if epsilon is None else epsilon
        hyperparameters = {"learning_rate": keywords.get("lr", learning_rate), "decay": self._initial_decay, **others}
        for name, value in hyperparameters.items():
            self._set_hyper(name, value)

    def _used_slots(self) -> tuple[str, ...]:
        return self._slot_names

    def _create_slots(self, var_list: list[Variable]) -> None:
        for name in self._used_slots():
            for var in var_list:
                self.add_slot(var, name)

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        scalars = apply_state[var_device, var_dtype]
        scalars |= {name: self._get_hyper(name, var_dtype) for name in self._hyper if name != "learning_rate"}
        scalars["epsilon"] = self.epsilon
        scalars["step"] = math.cast(self.iterations.value() + 1, var_dtype)
        scalars |= {
            f"{name}_power": scalars[name] ** scalars["step"] for name in ("beta_1", "beta_2") if name in scalars
        }

    def _resource_apply_dense(self, grad: Tensor, var: Variable, apply_state: ApplyState | None = None) -> Any:
        return self._step(var, grad, None, self._scalars(var, apply_state))

    def _resource_apply_sparse(
        self, grad: Tensor, var: Variable, indices: Tensor, apply_state: ApplyState | None = None
    ) -> Any:
        return self._step(var, grad, indices, self._scalars(var, apply_state))

    def _scalars(self, var: Variable, apply_state: ApplyState | None) -> Scalars:
        key = var.device, var.dtype.base_dtype
        return (apply_state or {}).get(key) or self._fallback_apply_state(*key)

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        raise NotImplementedError

    def _slots_of(self, var: Variable) -> list[Variable]:
        return [self.get_slot(var, name) for name in self._used_slots()]

    def _fused(self, rule: str, grad: Tensor, rows: Tensor | None, *inputs: Any, **others: Any) -> Any:
        """`inputs` are the variable, its slots, and the scalars that the op takes before the gradient."""
        op = getattr(raw_ops, f"ResourceApply{rule}" if rows is None else f"ResourceSparseApply{rule}")
        return op(*inputs, grad=grad, **({} if rows is None else {"indices": rows}), **others, use_locking=True)


class SGD(_Rule):
    """velocity = momentum * velocity - learning_rate * gradient; variable += velocity"""

    def __init__(
        self, learning_rate: Any = 0.01, momentum: Any = 0.0, nesterov: bool = False, name: str = "SGD", **kwargs: Any
    ) -> None:
        super().__init__(name, **kwargs)
        self._momentum = _is_used(momentum)
        self._set_up(kwargs, learning_rate, momentum=momentum)
        self.nesterov = nesterov

    def _used_slots(self) -> tuple[str, ...]:
        return ("momentum",) if self._momentum else ()

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        if self._momentum:
            inputs = var, *self._slots_of(var), h["lr_t"]
            return self._fused("KerasMomentum", grad, rows, *inputs, momentum=h["momentum"], use_nesterov=self.nesterov)
        if rows is None:
            return raw_ops.ApplyGradientDescent(var, h["lr_t"], grad, use_locking=True)
        return raw_ops.ScatterSub(var, rows, grad * h["lr_t"])


class RMSprop(_Rule):
    """Divides by the gradient's running root mean square or, if `centered`, its running standard deviation.

    As in TensorFlow, `epsilon` is added under the root with momentum, and after it without.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: float | None = 1e-7,
        centered: bool = False,
        name: str = "RMSprop",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        self._momentum = _is_used(momentum)
        self._set_up(kwargs, learning_rate, epsilon, rho=rho, momentum=momentum)
        self.centered = centered

    def _used_slots(self) -> tuple[str, ...]:
        return "rms", *["momentum"] * self._momentum, *["mg"] * bool(self.centered)

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        slots = dict(zip(self._used_slots(), self._slots_of(var), strict=True))
        if self._momentum:
            inputs = var, *(slots[name] for name in ("mg", "rms", "momentum") if name in slots)
            scalars = h["lr_t"], h["rho"], h["momentum"], h["epsilon"]
            return self._fused("CenteredRMSProp" if self.centered else "RMSProp", grad, rows, *inputs, *scalars)
        grad = _dense(grad, var, rows)
        samples = {"rms": grad * grad, "mg": grad}
        means = {name: h["rho"] * slot + (1 - h["rho"]) * samples[name] for name, slot in slots.items()}
        spread = means["rms"] - math.square(means["mg"]) if self.centered else means["rms"]
        moved = var.assign_sub(h["lr_t"] * grad / (math.sqrt(spread) + h["epsilon"]))
        return group(moved, [slot.assign(means[name]) for name, slot in slots.items()])


class Adam(_Rule):
    """As tf.train.AdamOptimizer. With `amsgrad`, it divides by the greatest mean square so far."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float | None = 1e-7,
        amsgrad: bool = False,
        name: str = "Adam",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_up(kwargs, learning_rate, epsilon, beta_1=beta_1, beta_2=beta_2)
        self.amsgrad = amsgrad

    def _used_slots(self) -> tuple[str, ...]:
        return ("m", "v", "vhat") if self.amsgrad else ("m", "v")

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        scalars = (h[name] for name in ("beta_1_power", "beta_2_power", "lr_t", "beta_1", "beta_2", "epsilon"))
        rule = "AdamWithAmsgrad" if self.amsgrad else "Adam"
        return self._fused(rule, _dense(grad, var, rows), None, var, *self._slots_of(var), *scalars)


class Adamax(_Rule):
    """Adam with the greatest decayed magnitude of the gradient in place of its root mean square."""

    _slot_names = "m", "v"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float | None = 1e-7,
        name: str = "Adamax",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_up(kwargs, learning_rate, epsilon, beta_1=beta_1, beta_2=beta_2)

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        m, v = self._slots_of(var)
        if rows is None:
            scalars = (h[name] for name in ("beta_1_power", "lr_t", "beta_1", "beta_2", "epsilon"))
            return self._fused("AdaMax", grad, None, var, m, v, *scalars)
        mean = h["beta_1"] * array.gather(m, rows) + (1 - h["beta_1"]) * grad
        peak = math.maximum(h["beta_2"] * array.gather(v, rows), math.abs(grad))
        moved = raw_ops.ScatterSub(var, rows, h["lr_t"] / (1 - h["beta_1_power"]) * mean / (peak + h["epsilon"]))
        return group(moved, raw_ops.ScatterUpdate(m, rows, mean), raw_ops.ScatterUpdate(v, rows, peak))


class Nadam(_Rule):
    """Adam with Nesterov's momentum, which rises towards `beta_1` at the pace of `schedule_decay`."""

    _slot_names = "m", "v"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: float | None = 1e-7,
        name: str = "Nadam",
        **kwargs: Any,
    ) -> None:
        kwargs["decay"] = kwargs.pop("schedule_decay", kwargs.get("decay", 0.004))
        super().__init__(name, **kwargs)
        if isinstance(kwargs.get("lr", learning_rate), LearningRateSchedule):
            raise ValueError("The Nadam optimizer does not support a LearningRateSchedule as the learning rate.")
        self._set_up(kwargs, learning_rate, epsilon, beta_1=beta_1, beta_2=beta_2)
        self._m_cache: Any = None  # The product of all momenta so far.

    def _create_slots(self, var_list: list[Variable]) -> None:
        if self._m_cache is None and var_list:
            self._m_cache = self.add_weight("momentum_cache", (), var_list[0].dtype.base_dtype, Ones())
            self._weights.append(self._m_cache)
        super()._create_slots(var_list)

    @staticmethod
    def _momentum_at(step: Any, beta_1: Any, decay: Any) -> Any:
        return beta_1 * (1 - 0.5 * 0.96 ** (decay * step))

    def _product_after(self, steps: int) -> Any:
        """For files that do not hold it. It has long been zero after a million steps."""
        beta_1, decay = (self._config_value(name) for name in ("beta_1", "decay"))
        return np.prod(self._momentum_at(np.arange(1, min(steps, 10**6) + 1), beta_1, decay))

    def _decayed_lr(self, var_dtype: Any) -> Tensor:
        return self._get_hyper("learning_rate", var_dtype)

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        h = apply_state[var_device, var_dtype]
        h["now"], h["next"] = (self._momentum_at(h["step"] + i, h["beta_1"], h["decay"]) for i in (0, 1))
        h["product"] = math.cast(self._m_cache, var_dtype) * h["now"]

    def _prepare(self, var_list: list[Variable]) -> ApplyState:
        apply_state = super()._prepare(var_list)
        every = list(apply_state.values())
        with control_dependencies([h["product"] for h in every]):
            self._cache_update = [self._m_cache.assign(math.cast(h["product"], self._m_cache.dtype)) for h in every[:1]]
        return apply_state

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        m, v = self._slots_of(var)
        whole = _dense(grad, var, rows)
        mean, square = h["beta_1"] * m + (1 - h["beta_1"]) * whole, h["beta_2"] * v + (1 - h["beta_2"]) * whole * whole
        updates = m.assign(mean), v.assign(square), self._cache_update
        if rows is not None:
            mean, square = array.gather(mean, rows), array.gather(square, rows)
        direction = (1 - h["now"]) / (1 - h["product"]) * grad + h["next"] / (1 - h["product"] * h["next"]) * mean
        move = h["lr_t"] * direction / (math.sqrt(square / (1 - h["beta_2_power"])) + h["epsilon"])
        return group(var.assign_sub(move) if rows is None else raw_ops.ScatterSub(var, rows, move), updates)


class Adagrad(_Rule):
    """Divides by the root of the sum of all squared gradients."""

    _slot_names = ("accumulator",)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float | None = 1e-7,
        name: str = "Adagrad",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        _require_nonnegative(initial_accumulator_value=initial_accumulator_value)
        self._set_up(kwargs, learning_rate, epsilon)
        self.initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self.add_slot(var, "accumulator", Constant(self.initial_accumulator_value))

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        return self._fused("AdagradV2", grad, rows, var, *self._slots_of(var), h["lr_t"], h["epsilon"])


class Adadelta(_Rule):
    """Scales by the ratio of the running root mean squares of the steps and of the gradients."""

    _slot_names = "accum_grad", "accum_var"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: float | None = 1e-7,
        name: str = "Adadelta",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        self._set_up(kwargs, learning_rate, epsilon, rho=rho)

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        return self._fused("Adadelta", grad, rows, var, *self._slots_of(var), h["lr_t"], h["rho"], h["epsilon"])


class Ftrl(_Rule):
    """Follow the regularized leader. The shrinkage penalty, unlike the others, is added to the gradient."""

    _slot_names = "accumulator", "linear"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        name: str = "Ftrl",
        l2_shrinkage_regularization_strength: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(name, **kwargs)
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power {learning_rate_power} needs to be negative or zero")
        strengths = {
            "l1_regularization_strength": l1_regularization_strength,
            "l2_regularization_strength": l2_regularization_strength,
        }
        shrinkage = self.l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
        _require_nonnegative(initial_accumulator_value=initial_accumulator_value, shrinkage=shrinkage, **strengths)
        self._set_up(kwargs, learning_rate, learning_rate_power=learning_rate_power, **strengths)
        self.initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self.add_slot(var, "accumulator", Constant(self.initial_accumulator_value))
            self.add_slot(var, "linear")

    def _step(self, var: Variable, grad: Tensor, rows: Tensor | None, h: Scalars) -> Any:
        scalars = {
            "lr": h["lr_t"],
            "l1": h["l1_regularization_strength"],
            "l2": h["l2_regularization_strength"],
            "l2_shrinkage": self.l2_shrinkage_regularization_strength,
            "lr_power": h["learning_rate_power"],
        }
        return self._fused("FtrlV2", grad, rows, var, *self._slots_of(var), **scalars)
