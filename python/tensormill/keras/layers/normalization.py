"""Normalisation over a batch, and within each example."""

from __future__ import annotations

from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras.layer import InputSpec, Layer
from tensormill.keras.layers.options import look_up_options, phase
from tensormill.keras.serialization import serialize
from tensormill.keras.state import floatx
from tensormill.layers import normalization
from tensormill.layers.core import weight_options
from tensormill.ops import array, math, nn


class BatchNormalization(normalization.BatchNormalization, Layer):
    """One that is not trainable still takes the batch's moments in training, and only stops updating its averages."""

    supports_masking = True

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, moving_mean_initializer, moving_variance_initializer
        options = *initializers, beta_regularizer, gamma_regularizer, beta_constraint, gamma_constraint
        super().__init__(axis, momentum, epsilon, center, scale, *options, *args, **kwargs)
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        self._dtype = self.dtype or floatx()
        super().build(input_shape)

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        return super().call(inputs, phase(training))

    def get_config(self) -> dict[str, Any]:
        keys = ("renorm", "renorm_clipping", "renorm_momentum") if self.renorm else ()
        return super().get_config() | {key: serialize(getattr(self, key)) for key in keys}


class LayerNormalization(Layer):
    supports_masking = True

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        trainable: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        self.axis, self.epsilon, self.center, self.scale = axis, epsilon, center, scale
        self.beta_initializer, self.gamma_initializer = beta_initializer, gamma_initializer
        self.beta_regularizer, self.gamma_regularizer = beta_regularizer, gamma_regularizer
        self.beta_constraint, self.gamma_constraint = beta_constraint, gamma_constraint
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        self.axis, shape = normalization.normalized_axes(self, self.axis, input_shape), TensorShape(input_shape)
        sizes = {axis: shape[axis].value for axis in self.axis}
        self.gamma, self.beta = (
            self.add_weight(key, list(sizes.values()), **weight_options(self, key)) if is_wanted else None
            for key, is_wanted in (("gamma", self.scale), ("beta", self.center))
        )
        self.input_spec, self.built = InputSpec(ndim=shape.rank, axes=sizes), True

    def call(self, inputs: Any) -> Tensor:
        wide = math.cast(inputs, dtypes.float32) if inputs.dtype.size < dtypes.float32.size else inputs
        shape = [size if axis in self.axis else 1 for axis, size in enumerate(inputs.shape.as_list())]
        mean, variance = nn.moments(wide, self.axis, keep_dims=True)
        outputs = math.cast((wide - mean) * math.rsqrt(variance + self.epsilon), inputs.dtype.base_dtype)
        if self.scale:
            outputs *= array.reshape(self.gamma, shape)
        return outputs + array.reshape(self.beta, shape) if self.center else outputs
