"""Convolutions that have other weights at each place.

`implementation` says how the kernel is stored: 1 has a matrix for each place, 2 is a dense matrix from all inputs to
all outputs, of which only a part counts, and 3 lists that part alone.
"""

from __future__ import annotations

from functools import reduce
from math import prod
from typing import Any

import numpy as np

from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, constant
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import backend
from tensormill.keras.layer import InputSpec
from tensormill.keras.layers.convolutions import _Conv
from tensormill.layers.core import extents
from tensormill.ops import array, math
from tensormill.ops.sparse_math import sparse_dense_matmul


class _LocallyConnected(_Conv):
    _not_in_config = ("dilation_rate",)

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        *args: Any,
        implementation: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, kernel_size, strides, padding, data_format, 1, *args, **kwargs)
        self.implementation = implementation
        if implementation not in (1, 2, 3):
            raise ValueError(f"Unrecognized implementation mode of layer {self.name}: {implementation}")
        if implementation == 1 and self.padding != "valid":
            raise ValueError(f'Layer {self.name} supports only the padding "valid" if its implementation is 1')

    def build(self, input_shape: Any) -> None:
        sizes = TensorShape(input_shape).as_list()[1:]
        if None in sizes:
            raise ValueError(f"Layer {self.name} must know the whole shape of an example, but got {input_shape}")
        spatial, channels = (sizes[1:], sizes[0]) if self._channels_first else (sizes[:-1], sizes[-1])
        self._reaches = [self._reach(*axis) for axis in zip(spatial, self.kernel_size, self.strides, strict=True)]
        self._places = [reach.shape[1] for reach in self._reaches]
        if 0 in self._places:
            raise ValueError(f"The window {self.kernel_size} of layer {self.name} exceeds its input, {input_shape}")
        self._input_sizes, self._output_sizes = sizes, self._laid_out(None, self._places, self.filters)[1:]
        kernel_shape = {
            1: [prod(self._places), prod(self.kernel_size) * channels, self.filters],
            2: [*sizes, *self._output_sizes],
            3: [prod(int(reach.sum()) for reach in self._reaches) * channels * self.filters],
        }[self.implementation]
        self.kernel = self._weight("kernel", kernel_shape)
        self.bias = self._weight("bias", [*self._places, self.filters]) if self.use_bias else None
        self.input_spec, self.built = InputSpec(shape=[None, *sizes]), True

    def _reach(self, size: int, window: int, step: int) -> np.ndarray:
        """Along one axis: whether each input, a row, counts for each output, a column."""
        starts = np.arange(0, size - window + 1, step) if self.padding == "valid" else np.arange(0, size, step)
        offsets = np.arange(size)[:, None] - starts + (0 if self.padding == "valid" else window // 2)
        return (offsets >= 0) & (offsets < window)

    def _connections(self) -> np.ndarray:
        """The flat index of an output and of an input for each weight that counts, in order."""
        channels = np.ones([self._input_sizes[0 if self._channels_first else -1], self.filters], bool)

        def joined(pairs: np.ndarray, reach: np.ndarray) -> np.ndarray:
            return (pairs[:, None] * reach.T.shape + np.argwhere(reach.T)).reshape(-1, 2)

        pairs = reduce(joined, self._laid_out(None, self._reaches, channels)[1:], np.zeros([1, 2], np.int64))
        return pairs[np.lexsort(pairs.T[::-1])]

    def call(self, inputs: Any) -> Tensor:
        if self.implementation == 1:
            geometry = self.kernel_size, self.strides, self._places, self.data_format
            outputs = backend.local_conv(inputs, self.kernel, *geometry)
        else:
            outputs = array.reshape(self._sparse_product(inputs), [extents(inputs)[0], *self._output_sizes])
        return self.activation(backend.bias_add(outputs, self.bias, self.data_format) if self.use_bias else outputs)

    def _sparse_product(self, inputs: Any) -> Tensor:
        pairs, size = self._connections(), (prod(self._output_sizes), prod(self._input_sizes))
        rows = backend.batch_flatten(inputs)
        if self.implementation == 2:
            counts = array.scatter_nd(constant(pairs[:, ::-1]), array.ones([len(pairs)], inputs.dtype), size[::-1])
            return math.matmul(rows, array.reshape(self.kernel, size[::-1]) * counts)
        return array.transpose(sparse_dense_matmul(SparseTensor(pairs, self.kernel, size), rows, adjoint_b=True))


class LocallyConnected1D(_LocallyConnected):
    rank = 1


class LocallyConnected2D(_LocallyConnected):
    rank = 2
