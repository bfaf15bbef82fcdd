"""`optimize_loss`: a whole training step in one call."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tensormill.framework.graph import GraphKeys, get_collection
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops import array
from tensormill.ops.control_flow import with_dependencies
from tensormill.ops.initializers import Constant
from tensormill.ops.norms import clip_by_global_norm, global_norm
from tensormill.ops.random import truncated_normal
from tensormill.ops.variable_scope import get_variable, variable_scope
from tensormill.summary import ops as summary
from tensormill.training.adam import AdamOptimizer
from tensormill.training.adaptive import AdagradOptimizer, RMSPropOptimizer
from tensormill.training.global_step import get_global_step
from tensormill.training.gradient_descent import GradientDescentOptimizer, MomentumOptimizer
from tensormill.training.optimizer import Optimizer
from tensormill.training.regularized import FtrlOptimizer

Pairs = list[tuple[Any, Any]]  # Gradients, which may be None, and their variables.

OPTIMIZER_CLS_NAMES: dict[str, Callable[..., Optimizer]] = {
    "Adagrad": AdagradOptimizer,
    "Adam": AdamOptimizer,
    "Ftrl": FtrlOptimizer,
    "Momentum": partial(MomentumOptimizer, momentum=0.9),
    "RMSProp": RMSPropOptimizer,
    "SGD": GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = ["learning_rate", "loss", "gradients", "gradient_norm", "global_gradient_norm"]


def map_gradients(function: Callable[[Tensor, Any], Tensor], pairs: Pairs) -> Pairs:
    """Replaces the values of each gradient by `function(values, variable)`."""

    def mapped(gradient: Any, variable: Any) -> Any:
        if isinstance(gradient, IndexedSlices):
            return IndexedSlices(function(gradient.values, variable), gradient.indices, gradient.dense_shape)
        return None if gradient is None else function(gradient, variable)

    return [(mapped(gradient, variable), variable) for gradient, variable in pairs]


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: Mapping[Any, Any]) -> Pairs:
    """A multiplier's key is a variable, its name, or the name of its operation."""

    def scaled(values: Tensor, variable: Any) -> Tensor:
        keys = [key for key in (variable, variable.name, variable.op.name) if key in gradient_multipliers]
        return values * gradient_multipliers[keys[0]] if keys else values

    return map_gradients(scaled, grads_and_vars)


def _optimizer(choice: Any, rate: Any) -> Optimizer:
    if isinstance(choice, str):
        if choice not in OPTIMIZER_CLS_NAMES:
            raise ValueError(f"Optimizer name should be one of {list(OPTIMIZER_CLS_NAMES)}, you provided {choice}.")
        choice = OPTIMIZER_CLS_NAMES[choice]
    if rate is None and (isinstance(choice, type) or choice in OPTIMIZER_CLS_NAMES.values()):
        raise ValueError("Learning rate is None, but should be specified if optimizer is a string or a class.")
    if callable(choice):
        choice = choice() if rate is None else choice(rate)
    if not isinstance(choice, Optimizer):
        raise ValueError(f"Unrecognized optimizer: {choice!r}")
    return choice


def _rate(learning_rate: Any) -> Any:
    if learning_rate is None or is_tensor(learning_rate):
        return learning_rate
    if not isinstance(learning_rate, numbers.Real) or learning_rate < 0:
        raise ValueError(f"Invalid learning_rate {learning_rate}.")
    return get_variable("learning_rate", [], initializer=Constant(learning_rate), trainable=False)


def _summarize_each(pairs: Pairs, summaries: Sequence[str]) -> None:
    for gradient, variable in pairs:
        values = gradient.values if isinstance(gradient, IndexedSlices) else gradient
        tag = variable.name.replace(":", "_")
        if values is not None and "gradients" in summaries:
            summary.histogram(f"gradients/{tag}", values)
        if values is not None and "gradient_norm" in summaries:
            summary.scalar(f"gradient_norm/{tag}", global_norm([values]))


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: float | None = None,
    gradient_multipliers: Mapping[Any, Any] | None = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Callable[[Any, Any], Any] | None = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Sequence[str] | None = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Tensor:
    """The loss, as a tensor that first runs the update ops and trains."""
    loss = convert_to_tensor(loss)
    global_step = get_global_step() if global_step is None else global_step
    summaries = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if not set(summaries) <= set(OPTIMIZER_SUMMARIES):
        raise ValueError(f"Summaries should be among {OPTIMIZER_SUMMARIES}, you provided {summaries}.")

    def summarize_norm(tag: str) -> None:
        if "global_gradient_norm" in summaries or "gradient_norm" in summaries:
            summary.scalar(f"global_norm/{tag}", global_norm([gradient for gradient, _ in pairs]))

    with variable_scope(name, "OptimizeLoss", [loss, global_step]):
        if updates := get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else list(update_ops):
            loss = with_dependencies(updates, loss)
        rate = _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("global_step is required for learning_rate_decay_fn.")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in summaries:
                summary.scalar("learning_rate", rate)
        chosen = _optimizer(optimizer, rate)

        pairs = chosen.compute_gradients(loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops)
        if (noise := gradient_noise_scale) is not None:
            pairs = map_gradients(lambda g, _: g + truncated_normal(array.shape(g), 0.0, noise, g.dtype), pairs)
        pairs = multiply_gradients(pairs, gradient_multipliers or {})
        summarize_norm("gradient_norm")
        if callable(clip_gradients):
            pairs = clip_gradients(pairs)
        elif clip_gradients is not None:
            clipped, _ = clip_by_global_norm([gradient for gradient, _ in pairs], clip_gradients)
            pairs = list(zip(clipped, (variable for _, variable in pairs), strict=True))
        if "loss" in summaries:
            summary.scalar("loss", loss)
        _summarize_each(pairs, summaries)
        if clip_gradients is not None:
            summarize_norm("clipped_gradient_norm")
        step = chosen.apply_gradients(pairs, global_step if increment_global_step else None, "train")
        return with_dependencies([step], loss)
