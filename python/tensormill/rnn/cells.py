"""The plain, GRU and LSTM cells. Programs subclass them and read private attributes, which so keep their names."""

from __future__ import annotations

from typing import Any

from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.base import InputSpec
from tensormill.layers.core import named_activation
from tensormill.ops.array import concat, split
from tensormill.ops.initializers import Constant, Zeros
from tensormill.ops.math import matmul, sigmoid, tanh
from tensormill.ops.nn import bias_add
from tensormill.ops.norms import clip_by_value
from tensormill.ops.partitioned_variables import fixed_size_partitioner
from tensormill.rnn.base import LayerRNNCell, LSTMStateTuple


def input_depth(input_shape: Any) -> int:
    depth = TensorShape(input_shape)[-1].value
    if depth is None:
        raise ValueError(f"Expected inputs.shape[-1] to be known, saw shape: {input_shape}")
    return depth


def _affine(inputs: Any, state: Any, kernel: Any, bias: Any) -> Tensor:
    return bias_add(matmul(concat([inputs, state], 1), kernel), bias)


def _clipped(x: Tensor, limit: Any) -> Tensor:
    return x if limit is None else clip_by_value(x, -limit, limit)


class UnitCell(LayerRNNCell):
    """A row of `num_units` units over a matrix of inputs."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self.input_spec = InputSpec(ndim=2)
        self._num_units = num_units
        self._activation = named_activation(activation or tanh) or (lambda x: x)

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _add_affine(
        self, prefix: str, input_shape: Any, gates: int, kernel: Any = None, bias: Any = None, partitioner: Any = None
    ) -> tuple[Any, Any]:
        """A kernel and a bias that take the input, beside the last output, to so many gates for each unit."""
        shape = [input_depth(input_shape) + self.output_size, gates * self._num_units]
        return (
            self.add_weight(f"{prefix}kernel", shape, initializer=kernel, partitioner=partitioner),
            self.add_weight(f"{prefix}bias", shape[1:], initializer=bias or Zeros()),
        )


@export("nn.rnn_cell.BasicRNNCell")
class BasicRNNCell(UnitCell):
    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", inputs_shape, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


@export("nn.rnn_cell.GRUCell")
class GRUCell(UnitCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        kernel, bias = self._kernel_initializer, self._bias_initializer
        self._gate_kernel, self._gate_bias = self._add_affine("gates/", inputs_shape, 2, kernel, bias or Constant(1.0))
        self._candidate_kernel, self._candidate_bias = self._add_affine("candidate/", inputs_shape, 1, kernel, bias)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        reset, keep = split(sigmoid(_affine(inputs, state, self._gate_kernel, self._gate_bias)), 2, axis=1)
        candidate = self._activation(_affine(inputs, reset * state, self._candidate_kernel, self._candidate_bias))
        output = keep * state + (1 - keep) * candidate
        return output, output


@export("nn.rnn_cell.LSTMCell")
class LSTMCell(UnitCell):
    """The kernel's columns are the input gate, the candidate, the forget gate and the output gate."""

    _PEEPHOLES = "fio"  # In the order that their variables are made.

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: Any = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: Any = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._cell_clip, self._initializer = use_peepholes, cell_clip, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    def build(self, inputs_shape: Any) -> None:
        units, initializer = self._num_units, self._initializer
        unit_shards, proj_shards = (
            fixed_size_partitioner(count) if count else None for count in (self._num_unit_shards, self._num_proj_shards)
        )
        self._kernel, self._bias = self._add_affine("", inputs_shape, 4, initializer, partitioner=unit_shards)
        self._peepholes = {
            gate: self.add_weight(f"w_{gate}_diag", [units], initializer=initializer)
            for gate in (self._PEEPHOLES if self._use_peepholes else "")
        }
        if self._num_proj:
            shape = [units, self._num_proj]
            self._proj_kernel = self.add_weight("projection/kernel", shape, None, initializer, partitioner=proj_shards)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        def gate(name: str, x: Tensor, memory: Tensor) -> Tensor:
            return sigmoid(x + self._peepholes[name] * memory if self._use_peepholes else x)

        c, h = state if self._state_is_tuple else split(state, [self._num_units, self.output_size], axis=1)
        i, j, f, o = split(_affine(inputs, h, self._kernel, self._bias), 4, axis=1)
        c = _clipped(gate("f", f + self._forget_bias, c) * c + gate("i", i, c) * self._activation(j), self._cell_clip)
        h = gate("o", o, c) * self._activation(c)
        if self._num_proj:
            h = _clipped(matmul(h, self._proj_kernel), self._proj_clip)
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else concat([c, h], 1)


@export("nn.rnn_cell.BasicLSTMCell")
class BasicLSTMCell(LSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: Any = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(activation=activation, reuse=reuse, name=name, dtype=dtype)
        super().__init__(num_units, forget_bias=forget_bias, state_is_tuple=state_is_tuple, **kwargs)
