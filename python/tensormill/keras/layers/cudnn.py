"""The recurrent layers that keep their weights as TensorFlow's for cuDNN do, and the way between the two layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensormill.keras.layers.gated_cells import GatedCell, GRUCell, LSTMCell
from tensormill.keras.layers.recurrent import FLAGS, KERNEL_OPTIONS, PENALTIES, CellRNN
from tensormill.ops import array


def _rearranged(kernel: Any, gates: int, ops: Any, to_cudnn: bool = False) -> Any:
    """In cuDNN's kernel, a gate's block holds the elements of the transposed block in order. `ops` may be NumPy."""
    rows, columns = map(int, kernel.shape)
    units = columns // gates
    blocks = ops.reshape(kernel, [rows, gates, units])
    if to_cudnn:
        blocks = ops.transpose(ops.reshape(ops.transpose(blocks, [1, 2, 0]), [gates, rows, units]), [1, 0, 2])
    else:
        blocks = ops.transpose(ops.reshape(ops.transpose(blocks, [1, 0, 2]), [gates, units, rows]), [2, 0, 1])
    return ops.reshape(blocks, [rows, columns])


class _CuDNNCell(GatedCell):
    """Its activations are fixed, and each gate has two biases."""

    _not_in_config = (
        *("activation", "recurrent_activation", "use_bias", "dropout", "recurrent_dropout"),
        *("implementation", "reset_after"),
    )

    def _input_kernel(self) -> Any:
        return _rearranged(self.kernel, self._gates, array)

    def _state_kernel(self) -> Any:
        return _rearranged(self.recurrent_kernel, self._gates, array)

    def _bias_arguments(self) -> dict[str, Any]:
        return super()._bias_arguments() | {"shape": [2 * self._gates * self.units]}


class _CuDNNGRUCell(_CuDNNCell, GRUCell):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(recurrent_activation="sigmoid", reset_after=True, **kwargs)


class _CuDNNLSTMCell(_CuDNNCell, LSTMCell):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(recurrent_activation="sigmoid", **kwargs)

    def _input_bias(self) -> Any:
        return self.bias[: 4 * self.units] + self.bias[4 * self.units :]


class _CuDNNRNN(CellRNN):
    """The weights and results of TensorFlow's layers for cuDNN, on any device."""

    _not_in_config = "cell", "unroll"


class CuDNNGRU(_CuDNNRNN):
    _cell_class = _CuDNNGRUCell
    _positional = f"units {KERNEL_OPTIONS} {PENALTIES} {FLAGS}"


class CuDNNLSTM(_CuDNNRNN):
    _cell_class = _CuDNNLSTMCell
    _positional = f"units {KERNEL_OPTIONS} unit_forget_bias {PENALTIES} {FLAGS}"


def _converted_bias(cell: GatedCell, bias: np.ndarray) -> np.ndarray | None:
    """None unless the bias has the other layout than the cell's."""
    width = cell._gates * cell.units
    cudnn, plain = (2 * width,), (width,) if isinstance(cell, LSTMCell) else (2, width)
    shapes = bias.shape, tuple(cell.bias.shape.as_list())
    if shapes == (cudnn, plain):
        return bias.reshape(2, width).sum(0) if isinstance(cell, LSTMCell) else bias.reshape(plain)
    if shapes == (plain, cudnn):
        return np.tile(bias / 2, 2) if isinstance(cell, LSTMCell) else bias.reshape(cudnn)
    return None


def converted(layer: Any, variables: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The stored values for a layer's variables, where those of an LSTM or GRU in it may have either layout."""
    by_variable = dict(zip(variables, values, strict=True))
    for cell in layer._all_layers():
        if not (isinstance(cell, (LSTMCell, GRUCell)) and cell.built and cell.bias in by_variable):
            continue
        kernels = cell.kernel, cell.recurrent_kernel
        fits = all(each.shape.rank == 2 and each.shape == np.shape(by_variable.get(each)) for each in kernels)
        if fits and (bias := _converted_bias(cell, np.asarray(by_variable[cell.bias]))) is not None:
            to_cudnn = isinstance(cell, _CuDNNCell)
            by_variable |= {each: _rearranged(by_variable[each], cell._gates, np, to_cudnn) for each in kernels}
            by_variable[cell.bias] = bias
    return [by_variable[variable] for variable in variables]
