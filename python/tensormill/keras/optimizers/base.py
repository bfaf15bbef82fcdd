"""The base of Keras's optimizers. Subclasses override the same private methods as they do in TensorFlow."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import dtypes, nest
from tensormill.framework.graph import Operation, colocate_with, graph_of, init_scope, name_scope
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.keras import serialization, state
from tensormill.keras.optimizers.schedules import LearningRateSchedule
from tensormill.ops import math
from tensormill.ops.gradients import gradients
from tensormill.ops.initializers import Zeros
from tensormill.ops.norms import clip_by_norm, clip_by_value
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.variables import Variable, VariableAggregation, VariableSynchronization
from tensormill.training import optimizer as training

_CLIPS = "clipnorm", "clipvalue"

# The tensors that the updates of one step share, by the device and dtype of the variables.
ApplyState = dict[Any, Any]


def _with_state(method: Callable[..., Any], apply_state: ApplyState | None, *arguments: Any) -> Any:
    takes_state = "apply_state" in inspect.signature(method).parameters
    return method(*arguments, apply_state=apply_state) if takes_state else method(*arguments)


class _Step(training.Optimizer):
    """Has tf.train's base class order a Keras optimizer's updates, apply the constraints and count the step."""

    def __init__(self, owner: Optimizer, apply_state: ApplyState) -> None:
        super().__init__(True, owner._name)
        self._owner, self._apply_state = owner, apply_state

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return _with_state(self._owner._resource_apply_dense, self._apply_state, grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        method = self._owner._resource_apply_sparse_duplicate_indices
        return _with_state(method, self._apply_state, grad.values, var, grad.indices)


class Optimizer(serialization.Configurable):
    """Its hyperparameters are attributes. A number becomes a variable when it is first used, so it can be set later.

    `clipnorm` and `clipvalue` limit each gradient that the optimizer computes. `decay` divides the learning rate by
    `1 + decay * iterations`, and `lr` is the learning rate's older name.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if serialization.is_built_in(cls):
            serialization.register("optimizer")(cls)

    def __init__(self, name: str, **kwargs: Any) -> None:
        for key, value in kwargs.items():
            if key not in (*_CLIPS, "lr", "decay"):
                raise TypeError(f"Unexpected keyword argument passed to optimizer: {key}")
            if isinstance(value, (int, float)) and value < 0:
                raise ValueError(f"Expected {key} >= 0, received: {value}")
        self._name = name
        self._use_locking = True
        self._hyper: dict[str, Any] = {}
        self._slots: dict[str, dict[Operation, Variable]] = {}
        self._weights: list[Variable] = []
        self._named_variables: dict[str, Variable] = {}
        self._iterations: Variable | None = None
        self._initial_decay = kwargs.get("decay", 0.0)
        vars(self).update({key: kwargs[key] for key in _CLIPS if kwargs.get(key) is not None})

    # Training.

    def minimize(self, loss: Any, var_list: Any, grad_loss: Any = None, name: str | None = None) -> Operation:
        """The loss is a tensor, and the variables a list; or either is a function that gives it."""
        loss = loss() if callable(loss) else loss
        variables = nest.flatten(var_list() if callable(var_list) else var_list)
        return self.apply_gradients(
            zip(self._clipped(gradients(loss, variables, grad_loss)), variables, strict=True), name
        )

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        variables = nest.flatten(params)
        with name_scope(f"{self._name}/gradients", values=[loss]):
            grads = gradients(loss, variables)
            if unreached := [variable.name for variable, grad in zip(variables, grads, strict=True) if grad is None]:
                raise ValueError(
                    f"Variable {unreached[0]} has `None` for gradient. The loss does not depend on it, or only through "
                    "ops that have no gradient, such as argmax and round."
                )
            return self._clipped(grads)

    def _clipped(self, grads: list[Any]) -> list[Any]:
        def clipped(grad: Any) -> Any:
            if isinstance(grad, IndexedSlices):  # The limits hold for the gradient, and not for each of its terms.
                grad = IndexedSlices(*training.summed_by_row(grad.values, grad.indices), grad.dense_shape)
            grad = grad if norm is None else clip_by_norm(grad, norm)
            return grad if value is None else clip_by_value(grad, -value, value)

        norm, value = (getattr(self, key, None) for key in _CLIPS)
        return [grad if grad is None or norm is value is None else clipped(grad) for grad in grads]

    def get_updates(self, loss: Any, params: Any) -> list[Operation]:
        return [self.apply_gradients(zip(self.get_gradients(loss, params), nest.flatten(params), strict=True))]

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]], name: str | None = None) -> Operation:
        """An operation that updates each variable that has a gradient, and then adds one to `iterations`."""
        pairs = list(grads_and_vars)
        variables = [variable for grad, variable in pairs if grad is not None]
        with graph_of(variables).as_default(), name_scope(self._name) as scope:
            self._create_all_weights(variables)
            if not pairs:
                return self.iterations.assign_add(1).op
            return _Step(self, self._prepare(variables)).apply_gradients(pairs, self.iterations, name or scope)

    def _create_all_weights(self, var_list: list[Variable]) -> None:
        with init_scope():
            _ = self.iterations
            for key in sorted(self._hyper):
                self._get_hyper(key)
            self._create_slots(var_list)

    # For subclasses to override.

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Calls `add_slot`, in the order in which a file lists the slots."""

    def _prepare(self, var_list: list[Variable]) -> ApplyState:
        apply_state: ApplyState = {}
        for key in dict.fromkeys((var.device, var.dtype.base_dtype) for var in var_list):
            apply_state[key] = {}
            self._prepare_local(*key, apply_state)
        return apply_state

    def _prepare_local(self, var_device: str, var_dtype: Any, apply_state: ApplyState) -> None:
        if "learning_rate" in self._hyper:
            apply_state[var_device, var_dtype]["lr_t"] = self._decayed_lr(var_dtype)

    _resource_apply_dense: Callable[..., Any]  # Of `grad, var`, and perhaps `apply_state`.
    _resource_apply_sparse: Callable[..., Any]  # Of `grad, var, indices` too. No index occurs twice.

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, handle: Variable, indices: Tensor, apply_state: ApplyState | None = None
    ) -> Any:
        values, rows = training.summed_by_row(grad, indices)
        return _with_state(self._resource_apply_sparse, apply_state, values, handle, rows)

    # For subclasses to call.

    def _fallback_apply_state(self, var_device: str, var_dtype: Any) -> dict[str, Any]:
        apply_state: ApplyState = {(var_device, var_dtype): {}}
        self._prepare_local(var_device, var_dtype, apply_state)
        return apply_state[var_device, var_dtype]

    def _decayed_lr(self, var_dtype: Any) -> Tensor:
        rate = self._get_hyper("learning_rate", var_dtype)
        if isinstance(rate, LearningRateSchedule):
            rate = math.cast(rate(math.cast(self.iterations, var_dtype)), var_dtype)
        if self._initial_decay > 0:
            rate /= 1 + self._get_hyper("decay", var_dtype) * math.cast(self.iterations, var_dtype)
        return rate

    def _resource_scatter_add(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return convert_to_tensor(raw_ops.ScatterAdd(x, i, v))

    def _resource_scatter_update(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return convert_to_tensor(raw_ops.ScatterUpdate(x, i, v))

    # Hyperparameters.

    def _set_hyper(self, name: str, value: Any) -> None:
        if isinstance(self._hyper.get(name), Variable) and not callable(value):
            state.batch_set_value(
                [(self._hyper[name], state.batch_get_value([value])[0] if is_tensor(value) else value)]
            )
            return
        if isinstance(value, Variable):
            self._named_variables[name] = value
            state.track_variable(value)
        self._hyper[name] = value

    def _get_hyper(self, name: str, dtype: Any = None) -> Any:
        value = self._hyper[name]
        if isinstance(value, LearningRateSchedule):
            return value
        if callable(value):
            value = value()
        elif not is_tensor(value):
            with graph_of(self._named_variables.values()).as_default():
                value = self._hyper[name] = self.add_weight(name, (), initializer=value)
        return math.cast(convert_to_tensor(value, dtype_hint=dtype), dtype) if dtype else value

    def __getattr__(self, name: str) -> Any:
        key = "learning_rate" if name == "lr" else name
        if key not in vars(self).get("_hyper", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._get_hyper(key)

    def __setattr__(self, name: str, value: Any) -> None:
        key = "learning_rate" if name == "lr" else name
        if key in vars(self).get("_hyper", ()):
            self._set_hyper(key, value)
        else:
            super().__setattr__(name, value)

    # Variables.

    @property
    def iterations(self) -> Variable:
        """The number of steps taken."""
        if self._iterations is None:
            with graph_of(self._named_variables.values()).as_default():
                self.iterations = self.add_weight("iter", (), dtypes.int64)
        assert self._iterations is not None
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Variable) -> None:
        if self._iterations is not None:
            raise RuntimeError(
                "Cannot set `iterations` to a new Variable after the Optimizer weights have been created"
            )
        self._iterations = self._named_variables["iter"] = variable
        self._weights.insert(0, variable)

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = "zeros",
        trainable: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
    ) -> Variable:
        """A checkpoint holds it. It is among `weights` only if the subclass appends it to `_weights`."""
        variable = self._named_variables[name] = _variable(name, shape, dtype or dtypes.float32, initializer)
        return variable

    def add_slot(self, var: Variable, slot_name: str, initializer: Any = "zeros") -> Variable:
        """A variable like `var`, and beside it. `initializer` may also be the initial value."""
        slots = self._slots.setdefault(slot_name, {})
        if var.op not in slots:
            with var.graph.as_default(), colocate_with(var, ignore_existing=True):
                slots[var.op] = _variable(f"{var.op.name}/{slot_name}", var.shape, var.dtype.base_dtype, initializer)
            self._weights.append(slots[var.op])
        return slots[var.op]

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        return self._slots[slot_name][var.op]

    def get_slot_names(self) -> list[str]:
        return list(self._slots)

    def _checkpoint_parts(self) -> dict[str, Variable]:
        return self._named_variables

    @property
    def weights(self) -> list[Variable]:
        """The count of steps, and the slots."""
        return self._weights

    def variables(self) -> list[Variable]:
        return self._weights

    def get_weights(self) -> list[Any]:
        return state.batch_get_value(self.weights)

    def set_weights(self, weights: Iterable[Any]) -> None:
        values = list(weights)
        if len(values) != len(self.weights):
            raise ValueError(f"Optimizer {self._name} has {len(self.weights)} weights, but was given {len(values)}.")
        state.batch_set_value(zip(self.weights, values, strict=True))

    # Its config.

    def _serialize_hyperparameter(self, hyperparameter_name: str) -> Any:
        value = self._hyper[hyperparameter_name]
        if isinstance(value, LearningRateSchedule):
            return serialization.serialize_keras_object(value)
        value = value() if callable(value) else value
        return np.asarray(state.batch_get_value([value])[0] if is_tensor(value) else value).tolist()

    def _config_value(self, key: str) -> Any:
        if key in self._hyper:
            return self._serialize_hyperparameter(key)
        return self._name if key == "name" else getattr(self, key)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {key: vars(self)[key] for key in _CLIPS if key in vars(self)}
        return config | ({"decay": self._config_value("decay")} if "decay" in self._hyper else {})

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Any:
        arguments = {"learning_rate" if key == "lr" else key: value for key, value in config.items()}
        if isinstance(rate := arguments.get("learning_rate"), Mapping):
            arguments["learning_rate"] = serialization.deserialize("schedule", rate, custom_objects)
        return cls(**arguments)


OptimizerV2 = Optimizer


def _variable(name: str, shape: Any, dtype: Any, initializer: Any) -> Variable:
    if isinstance(initializer, str):
        initializer = Zeros() if initializer == "zeros" else serialization.get("initializer", initializer)
    value = (lambda: initializer(shape, dtype=dtype)) if callable(initializer) else initializer
    variable = ResourceVariable(value, False, name=name, dtype=dtype)
    state.track_variable(variable)
    return variable
