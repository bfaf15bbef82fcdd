"""The recurrent layers that keep their weights as TensorFlow's for cuDNN do."""

from __future__ import annotations

from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.keras.layers.gated_cells import GatedCell, GRUCell, LSTMCell
from tensormill.keras.layers.recurrent import FLAGS, KERNEL_OPTIONS, PENALTIES, CellRNN
from tensormill.ops import array


class _CuDNNCell(GatedCell):
    """Its activations are fixed, and each gate has two biases."""

    _not_in_config = (
        *("activation", "recurrent_activation", "use_bias", "dropout", "recurrent_dropout"),
        *("implementation", "reset_after"),
    )

    def _plain(self, kernel: Any) -> Tensor:
        """A gate's block of a stored kernel has the elements of the transposed block, in order."""
        rows = kernel.shape[0].value
        blocks = array.transpose(array.reshape(kernel, [rows, self._gates, self.units]), [1, 0, 2])
        transposes = array.reshape(blocks, [self._gates * self.units, rows])
        return array.transpose(transposes)

    def _input_kernel(self) -> Any:
        return self._plain(self.kernel)

    def _state_kernel(self) -> Any:
        return self._plain(self.recurrent_kernel)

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
