"""More cells. The compiler fuses every cell, so the "block" ones differ only in their arguments and names."""

from __future__ import annotations

from typing import Any

from tensormill.contrib.rnn.projections import linear
from tensormill.framework.arguments import either
from tensormill.framework.tensor import Tensor
from tensormill.ops import nn
from tensormill.ops.array import split
from tensormill.ops.initializers import Constant, Zeros
from tensormill.ops.math import matmul, sigmoid, tanh
from tensormill.ops.variable_scope import get_variable
from tensormill.rnn.base import LSTMStateTuple, RNNCell
from tensormill.rnn.cells import GRUCell, LSTMCell, UnitCell, input_depth


class LSTMBlockCell(LSTMCell):
    _PEEPHOLES = "ifo"

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        clip = cell_clip if cell_clip is not None and cell_clip > 0 else None
        super().__init__(num_units, use_peephole, clip, forget_bias=forget_bias, reuse=reuse, name=name, dtype=dtype)


class GRUBlockCellV2(GRUCell):
    def __init__(
        self, num_units: int | None = None, cell_size: int | None = None, reuse: Any = None, name: str = "gru_cell"
    ) -> None:
        super().__init__(either(num_units=num_units, cell_size=cell_size), reuse=reuse, name=name)


class LayerNormBasicLSTMCell(RNNCell):
    """Normalizes each gate and the memory (arXiv:1607.06450), and drops only from the candidate (arXiv:1603.05118)."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(self._num_units, self._num_units)

    @property
    def output_size(self) -> int:
        return self._num_units

    def _normalized(self, x: Tensor, name: str) -> Tensor:
        if not self._layer_norm:
            return x
        gamma = get_variable(f"{name}/gamma", [self._num_units], x.dtype, Constant(self._norm_gain))
        beta = get_variable(f"{name}/beta", [self._num_units], x.dtype, Constant(self._norm_shift))
        mean, variance = nn.moments(x, [1], keep_dims=True)
        return nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        gates = split(linear([inputs, h], 4 * self._num_units, bias=not self._layer_norm), 4, axis=1)
        i, j, f, o = map(self._normalized, gates, ("input", "transform", "forget", "output"))
        candidate = nn.dropout(self._activation(j), self._keep_prob, seed=self._seed)
        c = self._normalized(c * sigmoid(f + self._forget_bias) + sigmoid(i) * candidate, "state")
        h = self._activation(c) * sigmoid(o)
        return h, LSTMStateTuple(c, h)


class NASCell(UnitCell):
    """The cell found by architecture search in arXiv:1611.01578: a tree over eight leaves."""

    def __init__(
        self, num_units: int, num_proj: int | None = None, use_bias: bool = False, reuse: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(num_units, reuse=reuse, **kwargs)
        self._num_proj, self._use_bias = num_proj, use_bias

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units

    def build(self, inputs_shape: Any) -> None:
        width = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, width])
        self.kernel = self.add_weight("kernel", [input_depth(inputs_shape), width])
        if self._use_bias:
            self.bias = self.add_weight("bias", [width], initializer=Zeros())
        if self._num_proj:
            self.projection_weights = self.add_weight("projection_weights", [self._num_units, self._num_proj])
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        recurrent = matmul(h, self.recurrent_kernel)
        hs = split(nn.bias_add(recurrent, self.bias) if self._use_bias else recurrent, 8, axis=1)
        xs = split(matmul(inputs, self.kernel), 8, axis=1)
        activations = sigmoid, nn.relu, sigmoid, nn.relu, tanh, sigmoid, tanh, sigmoid
        leaf = [f(xs[k] * hs[k] if k == 3 else xs[k] + hs[k]) for k, f in enumerate(activations)]
        c = tanh(tanh(leaf[0] * leaf[1]) + c) * tanh(leaf[2] + leaf[3])
        h = tanh(c * tanh(tanh(leaf[4] * leaf[5]) + sigmoid(leaf[6] + leaf[7])))
        if self._num_proj:
            h = matmul(h, self.projection_weights)
        return h, LSTMStateTuple(c, h)
