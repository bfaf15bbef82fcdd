"""The contrib layers that have no variables, and the two that chain other layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensormill.contrib.framework.arg_scopes import add_arg_scope
from tensormill.contrib.layers.affine import layer_format
from tensormill.contrib.layers.scoping import collect_named_outputs
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.layers import core, windows
from tensormill.ops import array, math, nn
from tensormill.ops.reductions import reduce_max, reduce_sum
from tensormill.ops.variable_scope import variable_scope


def _pooling(name: str, default_scope: str, layer: Callable[..., Any]) -> Callable[..., Tensor]:
    def pool(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str | None = None,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Tensor:
        with name_scope(scope, default_scope, [inputs]) as opened:
            made = layer(kernel_size, stride, padding, layer_format(data_format), _scope=opened)
            return collect_named_outputs(outputs_collections, opened, made(convert_to_tensor(inputs)))

    pool.__name__ = pool.__qualname__ = name
    return add_arg_scope(pool)


max_pool2d = _pooling("max_pool2d", "MaxPool2D", windows.MaxPooling2D)
max_pool3d = _pooling("max_pool3d", "MaxPool3D", windows.MaxPooling3D)
avg_pool2d = _pooling("avg_pool2d", "AvgPool2D", windows.AveragePooling2D)
avg_pool3d = _pooling("avg_pool3d", "AvgPool3D", windows.AveragePooling3D)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Tensor:
    with variable_scope(scope, "Dropout", [inputs]) as opened:
        layer = core.Dropout(1 - keep_prob, noise_shape, seed, opened.name, _scope=opened)
        outputs = layer(convert_to_tensor(inputs), training=is_training)
        return collect_named_outputs(outputs_collections, opened.name, outputs)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Tensor:
    with name_scope(scope, "Flatten", [inputs]) as opened:
        return collect_named_outputs(outputs_collections, opened, core.flatten(convert_to_tensor(inputs)))


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, "OneHotEncoding", [labels, num_classes]) as opened:
        outputs = array.one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, opened, outputs)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    with variable_scope(scope, "softmax", [logits]):
        logits = convert_to_tensor(logits)
        rows = nn.softmax(array.reshape(logits, [-1, core.extents(logits)[-1]]))
        return array.reshape(rows, core.extents(logits))  # Frozen models name this node, "Reshape_1", as their output.


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Tensor:
    with variable_scope(scope, "UnitNorm", [inputs]):
        return inputs / math.sqrt(epsilon + reduce_sum(math.square(inputs), dim, keepdims=True))


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Tensor:
    with variable_scope(scope, "MaxOut", [inputs]):
        inputs = convert_to_tensor(inputs)
        sizes = core.extents(inputs)
        channels, sizes[axis] = sizes[axis], num_units
        if channels % num_units:
            raise ValueError(f"number of features({channels}) is not a multiple of num_units({num_units})")
        return reduce_max(array.reshape(inputs, [*sizes, channels // num_units]), -1)


def _chain(inputs: Any, layer: Callable[..., Any], calls: Sequence[Any], default_scope: str, **kwargs: Any) -> Any:
    scope = kwargs.pop("scope", None)
    with variable_scope(scope, default_scope, [inputs]):
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", default_scope.lower())
        outputs = convert_to_tensor(inputs)
        for number, args in enumerate(calls, 1):
            args = args if isinstance(args, (list, tuple)) else [args]
            outputs = layer(outputs, *args, scope=f"{stem}_{number}", **kwargs)
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Applies a layer again and again, in the scopes `<scope>/<scope>_1` and so on."""
    return _chain(inputs, layer, [args] * repetitions, "Repeat", **kwargs)


def stack(inputs: Any, layer: Callable[..., Any], stack_args: Sequence[Any], **kwargs: Any) -> Any:
    """As `repeat`, with other positional arguments each time."""
    if not isinstance(stack_args, (list, tuple)):
        raise ValueError("stack_args need to be a list or tuple")
    return _chain(inputs, layer, stack_args, "Stack", **kwargs)
