"""Batch normalisation as a layer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import InputSpec, Layer
from tensormill.layers.core import ZEROS, weight_options
from tensormill.ops import array, math, nn
from tensormill.ops.control_flow import smart_cond
from tensormill.ops.initializers import Ones
from tensormill.ops.normalization import fused_batch_norm
from tensormill.ops.sources import stop_gradient
from tensormill.training.moving_averages import assign_moving_average

ONES = Ones()


def normalized_axes(layer: Layer, axis: Any, input_shape: Any) -> list[int]:
    """One or several axes, counted from the front. The input's extents along them must be known."""
    shape, given = TensorShape(input_shape), list(axis) if isinstance(axis, (list, tuple)) else [axis]
    if shape.rank is None:
        raise ValueError(f"Input of layer {layer.name} has undefined rank: {input_shape}")
    axes = [each + shape.rank if each < 0 else each for each in given]
    if len(set(axes)) != len(axes) or not set(axes) <= set(range(shape.rank)):
        raise ValueError(f"Invalid axis: {given}, for layer {layer.name} on the shape {shape}")
    if any(shape[each].value is None for each in axes):
        raise ValueError(f"Input of layer {layer.name} has undefined `axis` dimension. Input shape: {shape}")
    return axes


@export("layers.BatchNormalization")
class BatchNormalization(Layer):
    """Normalises by the batch's moments in training, and otherwise by their moving averages.

    As in TensorFlow, the fused form, which 4-D inputs take by default, averages the unbiased variance, and the other
    form the biased one.

    With `renorm` (Ioffe, 2017), training corrects the result to what a second, quicker pair of averages would give,
    while the gradients still go through the batch's moments.
    """

    _parameter_order = "gamma", "beta"

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS,
        moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        if virtual_batch_size is not None or adjustment is not None:
            raise NotImplementedError("Batch normalization does not support virtual_batch_size or adjustment")
        if renorm and not set(renorm_clipping or ()) <= {"rmin", "rmax", "dmax"}:
            raise ValueError(f"renorm_clipping may have the keys rmin, rmax and dmax, not {list(renorm_clipping)}")
        super().__init__(trainable, name, **kwargs)
        self.axis, self.momentum, self.epsilon, self.fused = axis, momentum, epsilon, fused
        self.center, self.scale = center, scale
        self.renorm, self.renorm_clipping, self.renorm_momentum = renorm, renorm_clipping or {}, renorm_momentum
        self.gamma: Any = None
        self.beta: Any = None
        self.beta_initializer, self.gamma_initializer = beta_initializer, gamma_initializer
        self.beta_regularizer, self.gamma_regularizer = beta_regularizer, gamma_regularizer
        self.beta_constraint, self.gamma_constraint = beta_constraint, gamma_constraint
        self.moving_mean_initializer = moving_mean_initializer
        self.moving_variance_initializer = moving_variance_initializer

    def build(self, input_shape: Any) -> None:
        self.axis, sizes = normalized_axes(self, self.axis, input_shape), TensorShape(input_shape).as_list()
        self.input_spec = InputSpec(ndim=len(sizes), axes={axis: sizes[axis] for axis in self.axis})
        self.fused = self.fused is not False and len(sizes) == 4 and self.axis in ([1], [3])
        self.fused = self.fused and self.dtype != "float64" and not self.renorm
        self._broadcast_shape = [size if axis in self.axis else 1 for axis, size in enumerate(sizes)]

        shape = [sizes[self.axis[0]]] if len(self.axis) == 1 else self._broadcast_shape
        dtype = dtypes.float32 if self.dtype in (None, "float16", "bfloat16") else self.dtype
        for key in self._parameter_order:
            if self.scale if key == "gamma" else self.center:
                setattr(self, key, self.add_weight(key, shape, dtype, **weight_options(self, key)))
        with self._unpartitioned():  # The averages are assigned whole.
            self.moving_mean, self.moving_variance = (
                self.add_weight(key, shape, dtype, getattr(self, f"{key}_initializer"), trainable=False)
                for key in ("moving_mean", "moving_variance")
            )
            if self.renorm:
                self.renorm_mean, self.renorm_mean_weight, self.renorm_stddev, self.renorm_stddev_weight = (
                    self.add_weight(f"renorm_{key}{suffix}", extents, dtype, ZEROS, trainable=False)
                    for key in ("mean", "stddev")
                    for suffix, extents in (("", shape), ("_weight", []))
                )
        self.built = True

    @contextmanager
    def _unpartitioned(self) -> Iterator[None]:
        self._set_scope()
        if self._scope is None:
            yield
            return
        partitioner, self._scope.partitioner = self._scope.partitioner, None
        try:
            yield
        finally:
            self._scope.partitioner = partitioner

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        training = False if training is None else training
        outputs, mean, variance = (self._fused if self.fused else self._unfused)(convert_to_tensor(inputs), training)
        known = constant_value(training)
        if known is not None and not known:
            return outputs
        if self.renorm:
            mean, variance = smart_cond(training, partial(self._advance_renorm, mean, variance), self._averages)
        return self._track(outputs, mean, variance, training)

    def _track(self, outputs: Tensor, mean: Tensor, variance: Tensor, training: Any) -> Tensor:
        """Outside training the moments are the averages themselves, so the updates then change nothing."""
        for average, value in (self.moving_mean, mean), (self.moving_variance, variance):
            self.add_update(assign_moving_average(average, value, self.momentum, zero_debias=False))
        return outputs

    def _averages(self) -> tuple[Tensor, Tensor]:
        return convert_to_tensor(self.moving_mean), convert_to_tensor(self.moving_variance)

    def _fused(self, inputs: Tensor, training: Any) -> tuple[Tensor, Tensor, Tensor]:
        gamma = array.ones(self.moving_mean.shape) if self.gamma is None else self.gamma
        beta = array.zeros(self.moving_mean.shape) if self.beta is None else self.beta
        layout = "NCHW" if self.axis == [1] else "NHWC"

        def inferred() -> tuple[Tensor, Tensor, Tensor]:
            mean, variance = self._averages()
            return fused_batch_norm(inputs, gamma, beta, mean, variance, self.epsilon, layout, False)[0], mean, variance

        return smart_cond(
            training, lambda: fused_batch_norm(inputs, gamma, beta, None, None, self.epsilon, layout), inferred
        )

    def _unfused(self, inputs: Tensor, training: Any) -> tuple[Tensor, Tensor, Tensor]:
        wide = math.cast(inputs, self.moving_mean.dtype.base_dtype)
        rank = len(self._broadcast_shape)
        others = [axis for axis in range(rank) if axis not in self.axis]
        mean, variance = smart_cond(
            training, lambda: tuple(nn.moments(wide, others, keep_dims=len(self.axis) > 1)), self._averages
        )

        def spread(value: Any) -> Any:
            return value if value is None or self.axis == [rank - 1] else array.reshape(value, self._broadcast_shape)

        gamma, beta = self.gamma, self.beta
        if self.renorm:
            r, d = smart_cond(
                training,
                lambda: self._renorm_correction(mean, variance),
                lambda: (array.ones_like(mean), array.zeros_like(mean)),
            )
            gamma, shift = (r, d) if gamma is None else (r * gamma, d * gamma)
            beta = shift if beta is None else shift + beta
        outputs = nn.batch_normalization(
            wide, spread(mean), spread(variance), spread(beta), spread(gamma), self.epsilon
        )
        return math.cast(outputs, inputs.dtype.base_dtype), mean, variance

    def _renorm_terms(self, mean: Tensor, variance: Tensor) -> list[tuple[Tensor, Any, Any]]:
        """Each moment of the batch; its average, which starts at zero; and the weight of all batches in that."""
        return [
            (mean, self.renorm_mean, self.renorm_mean_weight),
            (math.sqrt(variance + self.epsilon), self.renorm_stddev, self.renorm_stddev_weight),
        ]

    def _renorm_correction(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The paper's r and d. This batch makes up the weight that the averages lack, so they start at 1 and 0."""
        terms = self._renorm_terms(mean, variance)
        usual_mean, usual_stddev = (average + (1 - weight) * value for value, average, weight in terms)
        r, d = terms[1][0] / usual_stddev, (mean - usual_mean) / usual_stddev
        rmin, rmax, dmax = map(self.renorm_clipping.get, ("rmin", "rmax", "dmax"))
        r = r if rmin is None else math.maximum(r, rmin)
        r = r if rmax is None else math.minimum(r, rmax)
        d = d if dmax is None else math.minimum(math.maximum(d, -dmax), dmax)
        return stop_gradient(r), stop_gradient(d)

    def _advance_renorm(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Adds the batch to renorm's averages, and gives the moments that those then stand for."""
        advance = partial(assign_moving_average, decay=self.renorm_momentum, zero_debias=False)
        mean, stddev = (
            advance(average, value) / advance(weight, 1.0)
            for value, average, weight in self._renorm_terms(mean, variance)
        )
        return mean, stddev * stddev - self.epsilon


@export("layers.batch_normalization")
def batch_normalization(
    inputs: Any, *args: Any, training: Any = False, name: Any = None, reuse: Any = None, **kwargs: Any
) -> Tensor:
    return BatchNormalization(*args, **{**kwargs, "name": name}, _scope=name, _reuse=reuse)(inputs, training=training)
