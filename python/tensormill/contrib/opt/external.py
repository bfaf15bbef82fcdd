"""Optimizers that run outside the graph, on all the variables as one vector."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.framework import defaults
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.array import concat, reshape
from tensormill.ops.gradients import gradients
from tensormill.ops.variables import Variable, trainable_variables
from tensormill.platform import logs

Function = Callable[[NDArray[Any]], Any]


class ExternalOptimizerInterface:
    """Minimises `loss`, with `equalities` held at zero and `inequalities` above it. Subclasses supply `_minimize`."""

    def __init__(
        self,
        loss: Tensor,
        var_list: Iterable[Variable] | None = None,
        equalities: Sequence[Tensor] | None = None,
        inequalities: Sequence[Tensor] | None = None,
        var_to_bounds: Mapping[Variable, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._loss = loss
        self._vars = trainable_variables() if var_list is None else list(var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._shapes = [var.shape.as_list() for var in self._vars]
        self._ends = np.cumsum([var.shape.num_elements() for var in self._vars])
        self._packed_loss_grad = self._packed_gradient(loss)
        self._equalities = [(each, self._packed_gradient(each)) for each in equalities or ()]
        self._inequalities = [(each, self._packed_gradient(each)) for each in inequalities or ()]
        self._packed_bounds = None
        if var_to_bounds is not None:
            limits = [var_to_bounds.get(var, (-np.inf, np.inf)) for var in self._vars]
            lows, highs = (self._packed(side) for side in zip(*limits, strict=True))
            self._packed_bounds = list(zip(lows, highs, strict=True))

    def _packed_gradient(self, y: Tensor) -> Tensor:
        found = gradients(y, self._vars, unconnected_gradients="zero")
        return concat([reshape(convert_to_tensor(gradient), [-1]) for gradient in found], 0)

    def _packed(self, values: Iterable[Any]) -> NDArray[Any]:
        return np.concatenate([np.broadcast_to(*pair).ravel() for pair in zip(values, self._shapes, strict=True)])

    def _unpacked(self, x: NDArray[Any]) -> dict[Variable, NDArray[Any]]:
        parts = zip(self._vars, np.split(x, self._ends[:-1]), self._shapes, strict=True)
        return {var: part.reshape(shape) for var, part, shape in parts}

    def minimize(
        self,
        session: Any = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Function | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """`loss_callback(*fetches)` follows each evaluation of the loss, and `step_callback(x)` each iteration."""
        session = session or defaults.session_for(self._loss.graph, None)

        def evaluate(tensors: Any, x: NDArray[Any]) -> Any:
            return session.run(tensors, {**self._unpacked(x), **(feed_dict or {})})

        def loss_and_gradient(x: NDArray[Any]) -> tuple[Any, Any]:
            loss, gradient, *extras = evaluate([self._loss, self._packed_loss_grad, *(fetches or ())], x)
            if loss_callback:
                loss_callback(*extras)
            return loss, gradient

        def functions(constraints: list[tuple[Tensor, Tensor]], part: int) -> list[Any]:
            return [lambda x, tensor=constraint[part]: evaluate([tensor], x) for constraint in constraints]

        best = self._minimize(
            initial_val=self._packed(session.run(self._vars)),
            loss_grad_func=loss_and_gradient,
            equality_funcs=functions(self._equalities, 0),
            equality_grad_funcs=functions(self._equalities, 1),
            inequality_funcs=functions(self._inequalities, 0),
            inequality_grad_funcs=functions(self._inequalities, 1),
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda x: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        feeds = {var.initializer.inputs[1]: value for var, value in self._unpacked(best).items()}
        session.run([var.initializer for var in self._vars], feeds, **run_kwargs)

    def _minimize(self, **problem: Any) -> NDArray[Any]:
        raise NotImplementedError("To use ExternalOptimizerInterface, subclass it and implement _minimize().")


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Passes its other keywords to `scipy.optimize.minimize`. The default method is L-BFGS-B."""

    def _minimize(self, **problem: Any) -> NDArray[Any]:
        from scipy.optimize import minimize

        def objective(x: NDArray[Any]) -> tuple[Any, Any]:
            loss, gradient = problem["loss_grad_func"](x)
            return np.asarray(loss).item(), gradient.astype(np.float64)

        def in_float64(function: Function) -> Function:
            return lambda x: np.asarray(function(x)[0], np.float64)

        constraints = [
            {"type": kind, "fun": in_float64(value), "jac": in_float64(gradient)}
            for kind, key in (("eq", "equality"), ("ineq", "inequality"))
            for value, gradient in zip(problem[f"{key}_funcs"], problem[f"{key}_grad_funcs"], strict=True)
        ]
        own = {
            "jac": True,
            "callback": problem["step_callback"],
            "constraints": constraints,
            "bounds": problem["packed_bounds"],
        }
        given = {"method": "L-BFGS-B", **problem["optimizer_kwargs"]}
        if clashes := sorted(own.keys() & given.keys()):
            raise ValueError(f"The keyword arguments {clashes} are set automatically, and cannot be passed.")
        result = minimize(objective, problem["initial_val"].astype(np.float64), **own, **given)
        logs.info(
            "Optimization terminated with:\n  Message: %s\n  Objective function value: %f", result.message, result.fun
        )
        return result.x
