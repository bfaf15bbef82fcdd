"""The dense, dropout and flattening layers, and what all layers with a kernel and a bias share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tensormill.framework.exports import export, namespace
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import InputSpec, Layer
from tensormill.ops import array, nn
from tensormill.ops.control_flow import smart_cond
from tensormill.ops.initializers import Zeros
from tensormill.ops.math import matmul
from tensormill.ops.reductions import reduce_prod
from tensormill.ops.sources import identity

ZEROS = Zeros()


def as_function(layer: type[Layer]) -> Callable[..., Any]:
    """`f(inputs, <the layer's arguments>, name=, reuse=)`, where `name` is exactly the variable scope."""

    def apply(inputs: Any, *args: Any, name: Any = None, reuse: Any = None, **kwargs: Any) -> Any:
        return layer(*args, **{**kwargs, "name": name}, _scope=name, _reuse=reuse)(inputs)

    return apply


def is_channels_first(data_format: str) -> bool:
    if data_format.lower() not in ("channels_first", "channels_last"):
        raise ValueError(f'The `data_format` must be "channels_first" or "channels_last". Received: {data_format}')
    return data_format.lower() == "channels_first"


def named_activation(activation: Any) -> Any:
    if not isinstance(activation, str):
        return activation
    if activation != "linear" and not hasattr(namespace("nn"), activation):
        raise ValueError(f"Unknown activation function: {activation}")
    return None if activation == "linear" else getattr(namespace("nn"), activation)


def weight_options(layer: Layer, name: str) -> dict[str, Any]:
    """The keywords of `add_weight` for weight `w` or `w_kernel`: the layer's `w_initializer`, and so on."""
    prefix = name.partition("_")[0]
    return {key: getattr(layer, f"{prefix}_{key}") for key in ("initializer", "regularizer", "constraint")}


class AffineLayer(Layer):
    """A linear map, then a bias, then an activation."""

    def __init__(
        self,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.activation, self.use_bias = named_activation(activation), use_bias
        self.kernel_initializer, self.bias_initializer = kernel_initializer, bias_initializer
        self.kernel_regularizer, self.bias_regularizer = kernel_regularizer, bias_regularizer
        self.kernel_constraint, self.bias_constraint = kernel_constraint, bias_constraint

    def _input_channels(self, input_shape: Any, axis: int) -> int:
        """The extent of an axis, which every later input must then have too."""
        channels = TensorShape(input_shape)[axis].value
        if channels is None:
            raise ValueError(f"The channel dimension of the inputs to {self.name} should be defined. Found `None`.")
        self.input_spec.axes = {axis: channels}
        return channels

    def _weight(self, name: str, shape: list[int]) -> Any:
        return self.add_weight(name, shape, **weight_options(self, name))

    def _add_bias(self, count: int) -> None:
        self.bias = self._weight("bias", [count]) if self.use_bias else None
        self.built = True

    def _activated(self, outputs: Tensor, data_format: str = "NHWC") -> Tensor:
        if self.use_bias:
            outputs = nn.bias_add(outputs, self.bias, data_format)
        return outputs if self.activation is None else self.activation(outputs)


@export("layers.Dense")
class Dense(AffineLayer):
    def __init__(self, units: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.units = int(units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        self.kernel = self._weight("kernel", [self._input_channels(input_shape, -1), self.units])
        self._add_bias(self.units)

    def call(self, inputs: Any) -> Tensor:
        inputs = convert_to_tensor(inputs)
        *leading, channels = inputs.shape.as_list()
        if len(leading) == 1:
            return self._activated(matmul(inputs, self.kernel))
        product = matmul(array.reshape(inputs, [-1, channels]), self.kernel)
        return self._activated(array.reshape(product, [*extents(inputs)[:-1], self.units]))


def extents(x: Any) -> list[Any]:
    """Each extent of `x`: a number if it is known, or else a tensor."""
    known = x.shape.as_list()
    dynamic = array.shape(x) if None in known else None
    return [dynamic[axis] if dynamic is not None and size is None else size for axis, size in enumerate(known)]


dense = export("layers.dense")(as_function(Dense))


@export("layers.Dropout")
class Dropout(Layer):
    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def _get_noise_shape(self, inputs: Any) -> Any:
        """Programs override it, so it keeps this name."""
        return self.noise_shape

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        def dropped() -> Tensor:
            return nn.dropout(inputs, rate=self.rate, noise_shape=self._get_noise_shape(inputs), seed=self.seed)

        return smart_cond(False if training is None else training, dropped, lambda: identity(inputs))


@export("layers.dropout")
def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: Any = None,
) -> Tensor:
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


@export("layers.Flatten")
class Flatten(Layer):
    """Joins all axes but the first. Channels that come first are moved last beforehand."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format or "channels_last"
        self._channels_first = is_channels_first(self.data_format)
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Tensor:
        if self._channels_first and inputs.shape.rank > 1:
            inputs = array.transpose(inputs, [0, *range(2, inputs.shape.rank), 1])
        batch, *rest = extents(inputs)
        is_known = inputs.shape[1:].is_fully_defined()
        return array.reshape(inputs, [batch, math.prod(rest) if is_known else reduce_prod(rest)])


@export("layers.flatten")
def flatten(inputs: Any, name: Any = None, data_format: str = "channels_last") -> Tensor:
    return Flatten(data_format, name=name)(inputs)
