"""The recurrent layers that make their own cell."""

from __future__ import annotations

from typing import Any, ClassVar

from tensormill.framework.tensor import Tensor
from tensormill.keras.layers.gated_cells import GatedCell, GRUCell, LSTMCell, SimpleRNNCell
from tensormill.keras.layers.recurrence import RNN
from tensormill.keras.serialization import config_keys, serialize
from tensormill.ops import array

KERNEL_OPTIONS = "kernel_initializer recurrent_initializer bias_initializer"
PENALTIES = """
    kernel_regularizer recurrent_regularizer bias_regularizer activity_regularizer
    kernel_constraint recurrent_constraint bias_constraint
"""
_FLAGS = "return_sequences return_state go_backwards stateful"


class CellRNN(RNN):
    """Takes the arguments of its cell and those of RNN, and shows the cell's as its own attributes."""

    _cell_class: ClassVar[type[GatedCell]]
    _positional: ClassVar[str]  # The arguments in TensorFlow's order.
    _not_in_config: ClassVar[tuple[str, ...]] = ("cell",)
    _input_rank = 3

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        names = self._positional.split()
        if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
            raise TypeError(f"{type(self).__name__} takes each of these once: {', '.join(names)}")
        kwargs |= zip(names, args, strict=False)
        cell = self._cell_class(**{key: kwargs.pop(key) for key in self._cell_keys() if key in kwargs})
        super().__init__(cell, **kwargs)

    @classmethod
    def _cell_keys(cls) -> list[str]:
        return [key for key in config_keys(cls._cell_class) if key not in ("trainable", "name", "dtype")]

    def __getattr__(self, name: str) -> Any:
        if name in self._cell_keys():
            return getattr(self.cell, name)
        return object.__getattribute__(self, name)

    def get_config(self) -> dict[str, Any]:
        own = {key: serialize(getattr(self, key)) for key in (*self._cell_keys(), "activity_regularizer")}
        return super().get_config() | own


class SimpleRNN(CellRNN):
    _cell_class = SimpleRNNCell
    _positional = f"units activation use_bias {KERNEL_OPTIONS} {PENALTIES} dropout recurrent_dropout {_FLAGS} unroll"


class GRU(CellRNN):
    _cell_class = GRUCell
    _positional = f"""
        units activation recurrent_activation use_bias {KERNEL_OPTIONS} {PENALTIES}
        dropout recurrent_dropout implementation {_FLAGS} unroll reset_after
    """


class LSTM(CellRNN):
    _cell_class = LSTMCell
    _positional = f"""
        units activation recurrent_activation use_bias {KERNEL_OPTIONS} unit_forget_bias {PENALTIES}
        dropout recurrent_dropout implementation {_FLAGS} unroll
    """


class _CuDNNCell(GatedCell):
    """Its activations are fixed, and each gate has two biases. It keeps each gate's block of a kernel transposed."""

    _not_in_config = (
        *("activation", "recurrent_activation", "use_bias", "dropout", "recurrent_dropout"),
        *("implementation", "reset_after"),
    )

    def _transposed_blocks(self, kernel: Any) -> Tensor:
        rows = kernel.shape[0].value
        blocks = array.transpose(array.reshape(kernel, [rows, self._gates, self.units]), [1, 0, 2])
        return array.reshape(
            array.transpose(array.reshape(blocks, [self._gates, self.units, rows]), [2, 0, 1]), [rows, -1]
        )

    def _input_kernel(self) -> Any:
        return self._transposed_blocks(self.kernel)

    def _state_kernel(self) -> Any:
        return self._transposed_blocks(self.recurrent_kernel)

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
    _positional = f"units {KERNEL_OPTIONS} {PENALTIES} {_FLAGS}"


class CuDNNLSTM(_CuDNNRNN):
    _cell_class = _CuDNNLSTMCell
    _positional = f"units {KERNEL_OPTIONS} unit_forget_bias {PENALTIES} {_FLAGS}"
