"""Activations as layers."""

from __future__ import annotations

from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import activations, backend
from tensormill.keras.layer import InputSpec, Layer
from tensormill.keras.layers.options import look_up_options
from tensormill.layers.core import weight_options
from tensormill.ops import math, nn


class _Nonlinearity(Layer):
    supports_masking = True


class Activation(_Nonlinearity):
    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Any) -> Tensor:
        return self.activation(inputs)


class ELU(_Nonlinearity):
    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = float(alpha)

    def call(self, inputs: Any) -> Tensor:
        return backend.elu(inputs, self.alpha)


class LeakyReLU(_Nonlinearity):
    def __init__(self, alpha: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = float(alpha)

    def call(self, inputs: Any) -> Tensor:
        return backend.relu(inputs, self.alpha)


class PReLU(_Nonlinearity):
    """A leaky ReLU that learns a slope for each element of an example, or one for all along `shared_axes`."""

    def __init__(
        self,
        alpha_initializer: Any = "zeros",
        alpha_regularizer: Any = None,
        alpha_constraint: Any = None,
        shared_axes: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.alpha_initializer, self.alpha_regularizer = alpha_initializer, alpha_regularizer
        self.alpha_constraint = alpha_constraint
        self.shared_axes = [shared_axes] if isinstance(shared_axes, int) else shared_axes and list(shared_axes)
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        sizes = TensorShape(input_shape).as_list()
        own = {axis: size for axis, size in enumerate(sizes) if axis not in (0, *(self.shared_axes or ()))}
        if None in own.values():
            raise ValueError(f"Layer {self.name} must know each extent that it does not share, but got {input_shape}")
        shape = [own.get(axis, 1) for axis in range(1, len(sizes))]
        self.alpha = self.add_weight("alpha", shape, **weight_options(self, "alpha"))
        self.input_spec, self.built = InputSpec(ndim=len(sizes), axes=own), True

    def call(self, inputs: Any) -> Tensor:
        return nn.relu(inputs) - self.alpha * nn.relu(-inputs)


class ReLU(_Nonlinearity):
    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0, threshold: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if (max_value or 0) < 0 or negative_slope < 0:
            raise ValueError(f"The max_value and negative_slope of layer {self.name} cannot be negative.")
        self.max_value = None if max_value is None else float(max_value)
        self.negative_slope, self.threshold = float(negative_slope), float(threshold)

    def call(self, inputs: Any) -> Tensor:
        return backend.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class Softmax(_Nonlinearity):
    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def call(self, inputs: Any) -> Tensor:
        return nn.softmax(inputs, self.axis)


class ThresholdedReLU(_Nonlinearity):
    def __init__(self, theta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.theta = float(theta)

    def call(self, inputs: Any) -> Tensor:
        return inputs * math.cast(inputs > self.theta, inputs.dtype)
