"""Checks gradients against central differences, in the default session."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill.framework import defaults
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.gradients import gradients
from tensormill.ops.sources import placeholder


def _reals(array: NDArray[Any]) -> NDArray[Any]:
    """A flat view, with two elements for each complex one."""
    return array.reshape(-1).view(array.real.dtype)


def _jacobians(
    x: Any, x_shape: Sequence[int], y: Tensor, y_shape: Sequence[int], start: Any, delta: float, feeds: dict[Any, Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    session = defaults.session_for(y.graph, None)
    if not all(each.dtype.is_floating or each.dtype.is_complex for each in (x, y)):
        raise TypeError(f"Only floating and complex tensors have gradients, not {x.dtype.name} and {y.dtype.name}")
    point = np.zeros(x_shape, x.dtype.as_numpy_dtype)
    if start is None:
        _reals(point)[:] = np.random.random_sample(_reals(point).size)
    elif np.shape(start) != point.shape:
        raise ValueError(f"x_init_value has shape {np.shape(start)}, but x_shape is {point.shape}")
    else:
        point[...] = start
    weights = np.zeros(y_shape, y.dtype.as_numpy_dtype)
    with y.graph.as_default():
        dy = placeholder(y.dtype.base_dtype, y_shape)
        dx = convert_to_tensor(gradients(y, x, dy, unconnected_gradients="zero")[0])

    def evaluate(tensor: Tensor, shape: Sequence[int]) -> NDArray[Any]:
        value = np.array(session.run(tensor, {**feeds, x: point, dy: weights}))
        if value.size != math.prod(shape):
            raise ValueError(f"{tensor.name} has shape {value.shape}, not {tuple(shape)}")
        return _reals(value).astype(np.float64)

    inputs, outputs = _reals(point), _reals(weights)
    theoretical, numerical = np.zeros((2, inputs.size, outputs.size))
    for column in range(outputs.size):
        outputs[column] = 1
        theoretical[:, column] = evaluate(dx, x_shape)
        outputs[column] = 0
    for row, centre in enumerate(inputs.copy()):
        for sign in 1, -1:
            inputs[row] = centre + sign * delta
            numerical[row] += sign * evaluate(y, y_shape) / (2 * delta)
        inputs[row] = centre
    return theoretical.astype(inputs.dtype), numerical.astype(inputs.dtype)


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Iterable[Any] | None = None,
    extra_feed_dict: Mapping[Any, Any] | None = None,
) -> Any:
    """The theoretical and numerical Jacobians, with a row for each element of x; or a pair for each x of a list."""
    for target in init_targets or ():
        target.run()
    feeds = dict(extra_feed_dict or {})
    if not isinstance(x, list):
        return _jacobians(x, x_shape, y, y_shape, x_init_value, delta, feeds)
    starts = [None] * len(x) if x_init_value is None else x_init_value
    return [
        _jacobians(each, shape, y, y_shape, start, delta, feeds)
        for each, shape, start in zip(x, x_shape, starts, strict=True)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Tensor,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Iterable[Any] | None = None,
    extra_feed_dict: Mapping[Any, Any] | None = None,
) -> float:
    """The greatest difference between the two Jacobians."""
    found = compute_gradient(x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict)
    pairs = found if isinstance(x, list) else [found]
    return float(np.max([np.max(np.abs(first - second), initial=0) for first, second in pairs], initial=0))
