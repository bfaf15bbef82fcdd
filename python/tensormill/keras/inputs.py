"""Where a functional model starts."""

from __future__ import annotations

from typing import Any

from tensormill.framework.dtypes import as_dtype
from tensormill.framework.sparse_tensor import sparse_placeholder
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import state
from tensormill.keras.calls import Node, history_of, is_symbolic
from tensormill.keras.layer import Layer
from tensormill.ops.sources import identity, placeholder


class InputLayer(Layer):
    """Holds a new placeholder, or a tensor that it is given."""

    def __init__(
        self,
        input_shape: Any = None,
        batch_size: int | None = None,
        dtype: Any = None,
        input_tensor: Any = None,
        sparse: bool = False,
        name: str | None = None,
        ragged: bool = False,
        batch_input_shape: Any = None,
    ) -> None:
        if ragged:
            raise NotImplementedError("A Keras input cannot be ragged. Pad it, and use a mask.")
        if input_shape is not None and batch_input_shape is not None:
            raise ValueError("Only provide the input_shape OR batch_input_shape argument to InputLayer, not both.")
        if input_tensor is not None:
            if not is_symbolic(input_tensor):
                raise ValueError(f"The `tensor` of an input must be a tensor, not {type(input_tensor).__name__}")
            if dtype is not None and as_dtype(dtype) is not input_tensor.dtype.base_dtype:
                raise ValueError(f"`input_tensor.dtype` differs from `dtype`: {input_tensor.dtype.name} vs. {dtype}")
            dtype = input_tensor.dtype
        super().__init__(name=name or f"input_{state.get_uid('input')}", dtype=dtype or state.floatx())
        self.built = self.supports_masking = True
        self.sparse, self.batch_size, self.is_placeholder = sparse, batch_size, input_tensor is None
        if input_shape is not None:
            batch_input_shape = (batch_size, *TensorShape(input_shape).as_list())
        if input_tensor is None:
            make = sparse_placeholder if sparse else placeholder
            input_tensor = make(self.dtype, batch_input_shape, self._scope_safe_name)
        elif history_of(input_tensor):
            input_tensor = identity(input_tensor)
        node = Node(self, [input_tensor])
        node.record([input_tensor])
        self._graph, self._batch_input_shape = input_tensor.graph, node.output_shapes[0]
        if sparse and batch_input_shape is not None:
            self._batch_input_shape = tuple(batch_input_shape)

    def get_config(self) -> dict[str, Any]:
        return {
            "batch_input_shape": self._batch_input_shape,
            "dtype": self.dtype,
            "sparse": self.sparse,
            "name": self.name,
        }


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool = False,
    tensor: Any = None,
    ragged: bool = False,
    batch_shape: Any = None,
) -> Any:
    """A tensor from which a functional model can start. `shape` leaves out the batch."""
    if shape is None and batch_shape is None and tensor is None:
        raise ValueError("Please provide to Input either a `shape` or a `tensor` argument.")
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, ragged, batch_shape).output
