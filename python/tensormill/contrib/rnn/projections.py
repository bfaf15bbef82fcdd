"""Wrappers that put a linear map or an embedding before or after a cell."""

from __future__ import annotations

import math
from typing import Any

from tensormill.framework import dtypes, nest
from tensormill.framework.tensor import Tensor
from tensormill.ops import array
from tensormill.ops.embeddings import embedding_lookup
from tensormill.ops.initializers import RandomUniform, Zeros
from tensormill.ops.math import matmul
from tensormill.ops.nn import bias_add
from tensormill.ops.variable_scope import get_variable, get_variable_scope
from tensormill.rnn.cells import input_depth
from tensormill.rnn.wrappers import Wrapper


def linear(
    args: Any, output_size: int, bias: bool, bias_initializer: Any = None, kernel_initializer: Any = None
) -> Tensor:
    """Matrices side by side, times the current scope's "kernel", plus its "bias"."""
    x = array.concat(nest.flatten(args), 1)
    y = matmul(x, get_variable("kernel", [input_depth(x.shape.with_rank(2)), output_size], x.dtype, kernel_initializer))
    return bias_add(y, get_variable("bias", [output_size], x.dtype, bias_initializer or Zeros())) if bias else y


class _Projection(Wrapper):
    def __init__(self, cell: Any, size: int, activation: Any, reuse: Any) -> None:
        super().__init__(cell, _reuse=reuse)
        if size < 1:
            raise ValueError(f"The size of a projection must be > 0: {size}.")
        self._size, self._activation = size, activation

    def _projected(self, x: Any) -> Tensor:
        y = linear(x, self._size, bias=True)
        return self._activation(y) if self._activation else y


class OutputProjectionWrapper(_Projection):
    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(cell, output_size, activation, reuse)

    @property
    def output_size(self) -> int:
        return self._size

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self._cell(inputs, state)
        return self._projected(output), state


class InputProjectionWrapper(_Projection):
    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, num_proj, activation, reuse)

    def call(self, inputs: Any, state: Any) -> Any:
        return self._cell(self._projected(inputs), state)


class EmbeddingWrapper(Wrapper):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if min(embedding_classes, embedding_size) < 1:
            raise ValueError("Both embedding_classes and embedding_size must be > 0")
        self._shape, self._initializer = [embedding_classes, embedding_size], initializer

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = RandomUniform(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or get_variable_scope().initializer or unit_variance
        dtype = next((leaf.dtype for leaf in nest.flatten(state)), dtypes.float32)
        embedding = get_variable("embedding", self._shape, dtype, initializer)
        return self._cell(embedding_lookup(embedding, array.reshape(inputs, [-1])), state)
