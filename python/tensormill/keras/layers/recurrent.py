"""The recurrent layers that make their own cell."""

from __future__ import annotations

from typing import Any, ClassVar

from tensormill.keras.layers.gated_cells import GRUCell, LSTMCell, SimpleRNNCell
from tensormill.keras.layers.recurrence import RNN
from tensormill.keras.serialization import config_keys, serialize

KERNEL_OPTIONS = "kernel_initializer recurrent_initializer bias_initializer"
PENALTIES = """
    kernel_regularizer recurrent_regularizer bias_regularizer activity_regularizer
    kernel_constraint recurrent_constraint bias_constraint
"""
FLAGS = "return_sequences return_state go_backwards stateful"


class CellRNN(RNN):
    """Takes the arguments of its cell and those of RNN, and shows the cell's as its own attributes."""

    _cell_class: ClassVar[Any]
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
        cell._name = f"{self.name}_cell"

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
    _positional = f"units activation use_bias {KERNEL_OPTIONS} {PENALTIES} dropout recurrent_dropout {FLAGS} unroll"


class GRU(CellRNN):
    _cell_class = GRUCell
    _positional = f"""
        units activation recurrent_activation use_bias {KERNEL_OPTIONS} {PENALTIES}
        dropout recurrent_dropout implementation {FLAGS} unroll reset_after
    """


class LSTM(CellRNN):
    _cell_class = LSTMCell
    _positional = f"""
        units activation recurrent_activation use_bias {KERNEL_OPTIONS} unit_forget_bias {PENALTIES}
        dropout recurrent_dropout implementation {FLAGS} unroll
    """
