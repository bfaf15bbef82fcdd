"""The dense and embedding layers, and those that mask, penalise or reshape what they are given."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from tensormill.framework import dtypes
from tensormill.framework.dtypes import as_dtype
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import activations, backend
from tensormill.keras.backend.arranging import data_format_or_default
from tensormill.keras.layer import InputSpec, Layer
from tensormill.keras.layers.options import look_up_options
from tensormill.keras.regularizers import L1L2
from tensormill.layers import core
from tensormill.layers.core import extents, weight_options
from tensormill.ops import array, math
from tensormill.ops.embeddings import embedding_lookup


class Dense(core.Dense, Layer):
    supports_masking = True

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        if "input_dim" in kwargs:
            kwargs.setdefault("input_shape", (kwargs.pop("input_dim"),))
        options = kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer, activity_regularizer
        super().__init__(
            units, activations.get(activation), use_bias, *options, kernel_constraint, bias_constraint, **kwargs
        )
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        if not ((dtype := as_dtype(self.dtype or backend.floatx())).is_floating or dtype.is_complex):
            raise TypeError(f"Unable to build `Dense` layer {self.name} with non-floating point dtype {dtype.name}")
        super().build(input_shape)

    def call(self, inputs: Any) -> Tensor:
        inputs = math.cast(inputs, self.kernel.dtype.base_dtype)
        if isinstance(inputs, SparseTensor):
            return self._activated(backend.dot(inputs, self.kernel))
        return super().call(inputs)


class Embedding(Layer):
    """A row of a table for each id. With `mask_zero`, the id 0 is padding."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        activity_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        input_length: Any = None,
        **kwargs: Any,
    ) -> None:
        id_shape = tuple(input_length) if isinstance(input_length, Sequence) else (input_length,)
        kwargs.setdefault("input_shape", id_shape)
        kwargs["dtype"] = kwargs.get("dtype") or backend.floatx()
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.input_dim, self.output_dim, self.input_length = input_dim, output_dim, input_length
        self.embeddings_initializer, self.embeddings_regularizer = embeddings_initializer, embeddings_regularizer
        self.embeddings_constraint = embeddings_constraint
        self.mask_zero = self.supports_masking = mask_zero
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        shape = [self.input_dim, self.output_dim]
        self.embeddings = self.add_weight("embeddings", shape, **weight_options(self, "embeddings"))
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        is_index = inputs.dtype.base_dtype in (dtypes.int32, dtypes.int64)
        return embedding_lookup(self.embeddings, inputs if is_index else math.cast(inputs, dtypes.int32))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return math.not_equal(inputs, 0) if self.mask_zero else None


class Masking(Layer):
    """Masks each step whose features all equal `mask_value`, and makes them zeros."""

    supports_masking = True

    def __init__(self, mask_value: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value

    def call(self, inputs: Any) -> Tensor:
        return inputs * math.cast(self._has_values(inputs)[..., None], inputs.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._has_values(inputs)

    def _has_values(self, inputs: Any) -> Tensor:
        return backend.any(math.not_equal(inputs, math.cast(self.mask_value, inputs.dtype)), -1)


class ActivityRegularization(Layer):
    supports_masking = True

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Any) -> None:
        super().__init__(activity_regularizer=L1L2(l1, l2), **kwargs)
        self.l1, self.l2 = l1, l2


class Flatten(core.Flatten, Layer):
    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format_or_default(data_format), **kwargs)


class Reshape(Layer):
    """`target_shape` leaves out the batch, and may have one -1."""

    def __init__(self, target_shape: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape = tuple(target_shape)

    def call(self, inputs: Any) -> Tensor:
        batch, target = array.shape(inputs)[0], list(self.target_shape)
        size = TensorShape(inputs.shape)[1:].num_elements()
        if size is not None and not any(isinstance(extent, Tensor) for extent in target):
            known = prod(int(extent) for extent in target if extent != -1)
            target = [size // max(known, 1) if extent == -1 else int(extent) for extent in target]
            if self.target_shape.count(-1) > 1 or prod(target) != size:
                raise ValueError(
                    f"Layer {self.name} cannot give examples of shape {inputs.shape[1:]} the shape "
                    f"{self.target_shape}: total size of new array must be unchanged"
                )
        return array.reshape(inputs, [batch if inputs.shape.rank is None else extents(inputs)[0], *target])


class Permute(Layer):
    def __init__(self, dims: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dims = tuple(dims)
        if sorted(self.dims) != list(range(1, len(dims) + 1)):
            raise ValueError(f"Invalid permutation `dims` for layer {self.name}: {self.dims}. The axes count from 1.")
        self.input_spec = InputSpec(ndim=len(dims) + 1)

    def call(self, inputs: Any) -> Tensor:
        return array.transpose(inputs, [0, *self.dims])


class RepeatVector(Layer):
    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n, self.input_spec = n, InputSpec(ndim=2)

    def call(self, inputs: Any) -> Tensor:
        return backend.repeat(inputs, self.n)
