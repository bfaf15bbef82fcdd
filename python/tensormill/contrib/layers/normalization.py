"""The contrib layers that normalise over a batch, a layer, an instance or a group of channels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensormill.contrib.framework.arg_scopes import add_arg_scope
from tensormill.contrib.layers.affine import layer_format
from tensormill.contrib.layers.scoping import activated, layer_scope
from tensormill.framework import dtypes
from tensormill.framework.graph import GraphKeys, add_to_collections, control_dependencies
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.layers.core import ZEROS, extents
from tensormill.layers.normalization import ONES, BatchNormalization
from tensormill.ops import array, nn
from tensormill.ops.control_flow import smart_cond
from tensormill.ops.sources import identity
from tensormill.ops.variable_scope import get_variable
from tensormill.training.moving_averages import assign_moving_average


class _RoutedBatchNormalization(BatchNormalization):
    """Puts its updates in other collections; or, given none, makes its output wait for them."""

    _parameter_order = "beta", "gamma"

    def __init__(self, collections: Any, zero_debias: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._collections, self._zero_debias = collections, zero_debias

    def _track(self, outputs: Tensor, mean: Tensor, variance: Tensor, training: Any) -> Tensor:
        def updates() -> tuple[Tensor, Tensor]:
            return (
                assign_moving_average(self.moving_mean, mean, self.momentum, self._zero_debias),
                assign_moving_average(self.moving_variance, variance, self.momentum, zero_debias=False),
            )

        def updated_outputs() -> Tensor:
            with control_dependencies(updates()):
                return identity(outputs)

        if self._collections is None:
            return smart_cond(training, updated_outputs, lambda: outputs)
        for update in smart_cond(training, updates, self._averages):
            add_to_collections(self._collections, update)
        return outputs


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Mapping[str, Any] | None = None,
    param_regularizers: Mapping[str, Any] | None = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Tensor:
    if batch_weights is not None:
        raise NotImplementedError("batch_norm does not support batch_weights")
    options = {f"{key}_initializer": value for key, value in (param_initializers or {}).items()}
    options.update({f"{key}_regularizer": value for key, value in (param_regularizers or {}).items()})
    options.update(momentum=decay, epsilon=epsilon, center=center, scale=scale, trainable=trainable, fused=fused)
    options.update(renorm=renorm, renorm_clipping=renorm_clipping, renorm_momentum=renorm_decay, adjustment=adjustment)
    with layer_scope(scope, "BatchNorm", inputs, reuse, variables_collections) as opened:
        inputs = convert_to_tensor(inputs)
        options.update(axis=1 if layer_format(data_format) == "channels_first" else -1, name=opened.name, _scope=opened)
        as_images = inputs.shape.rank == 2 and fused is not False and not renorm  # Contrib fuses matrices too.
        if as_images or zero_debias_moving_mean or updates_collections != GraphKeys.UPDATE_OPS:
            layer: BatchNormalization = _RoutedBatchNormalization(
                updates_collections, zero_debias_moving_mean, **options
            )
        else:
            layer = BatchNormalization(**options)
        if as_images:
            layer.axis = -1
            outputs = array.squeeze(layer(inputs[:, None, None], training=is_training), [1, 2])
        else:
            outputs = layer(inputs, training=is_training)
        return activated(outputs, activation_fn, outputs_collections, opened.name)


def _parameters(
    x: Tensor, axes: slice, center: bool, scale: bool, initializers: Mapping[str, Any] | None, trainable: bool
) -> list[Any]:
    """Beta and gamma, each of which may be None, with the extents that `x` has on `axes`."""
    shape = x.shape[axes]
    if not shape.is_fully_defined():
        raise ValueError(f"Inputs {x.name} have the shape {x.shape}, which leaves the parameters' shape undefined")
    return [
        get_variable(key, shape, x.dtype, (initializers or {}).get(key, default), trainable=trainable)
        if wanted
        else None
        for key, default, wanted in (("beta", ZEROS, center), ("gamma", ONES, scale))
    ]


def _normalized(x: Tensor, axes: Sequence[int], parameters: list[Any], epsilon: float, shape: Any = None) -> Tensor:
    beta, gamma = (each if each is None or shape is None else array.reshape(each, shape) for each in parameters)
    mean, variance = nn.moments(x, list(axes), keep_dims=True)
    return nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


def _with_rank(inputs: Any) -> tuple[Tensor, int]:
    x = convert_to_tensor(inputs)
    if x.shape.rank is None:
        raise ValueError(f"Inputs {x.name} has undefined rank.")
    return x, x.shape.rank


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    with layer_scope(scope, "LayerNorm", inputs, reuse, variables_collections) as opened:
        x, rank = _with_rank(inputs)
        if max(begin_norm_axis, begin_params_axis) >= rank:
            raise ValueError(f"begin_params_axis and begin_norm_axis must be < rank(inputs) ({rank})")
        parameters = _parameters(x, slice(begin_params_axis, None), center, scale, None, trainable)
        epsilon = 1e-3 if x.dtype.base_dtype is dtypes.float16 else 1e-12
        outputs = _normalized(x, range(rank)[begin_norm_axis:], parameters, epsilon)
        return activated(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Mapping[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    with layer_scope(scope, "InstanceNorm", inputs, reuse, variables_collections) as opened:
        x, rank = _with_rank(inputs)
        channel = 1 if layer_format(data_format) == "channels_first" else rank - 1
        parameters = _parameters(x, slice(channel, channel + 1), center, scale, param_initializers, trainable)
        axes = [axis for axis in range(1, rank) if axis != channel]
        outputs = _normalized(x, axes, parameters, epsilon, [-1] + [1] * (rank - 1 - channel))
        return activated(outputs, activation_fn, outputs_collections, opened.name)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Sequence[int] = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Mapping[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Tensor:
    """`mean_close_to_zero` allows a less accurate variance, which is never needed."""
    with layer_scope(scope, "GroupNorm", inputs, reuse, variables_collections) as opened:
        x, rank = _with_rank(inputs)
        if not all(-rank <= axis < rank for axis in (channels_axis, *reduction_axes)):
            raise ValueError("Axis is out of bounds.")
        channel, others = channels_axis % rank, [axis % rank for axis in reduction_axes]
        if channel in others:
            raise ValueError("reduction_axis must be mutually exclusive with channels_axis")
        parameters = _parameters(x, slice(channel, channel + 1), center, scale, param_initializers, trainable)
        sizes = extents(x)
        if sizes[channel] % groups:
            raise ValueError(f"{sizes[channel]} channels is not commensurate with {groups} groups.")
        split = [groups, sizes[channel] // groups]
        grouped = array.reshape(x, [*sizes[:channel], *split, *sizes[channel + 1 :]])
        axes = [channel + 1, *(axis + (axis > channel) for axis in others)]
        outputs = _normalized(grouped, axes, parameters, epsilon, split + [1] * (rank - 1 - channel))
        return activated(array.reshape(outputs, sizes), activation_fn, outputs_collections, opened.name)
