"""An LSTM over images, whose products are convolutions."""

from __future__ import annotations

from typing import Any

from tensormill.framework.tensor import Tensor
from tensormill.keras import backend
from tensormill.keras.backend.arranging import data_format_or_default
from tensormill.keras.layers.gated_cells import LSTMCell
from tensormill.keras.layers.recurrent import KERNEL_OPTIONS, PENALTIES, CellRNN
from tensormill.layers.core import extents
from tensormill.layers.windows import per_axis
from tensormill.ops import array


class ConvLSTM2DCell(LSTMCell):
    """The strides, padding and dilation are those of the input's convolution. The state's keeps its size."""

    _not_in_config = "units", "implementation"

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = (1, 1),
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, *args, **kwargs)
        self.filters, self.padding, self.data_format = self.units, padding.lower(), data_format_or_default(data_format)
        self.kernel_size, self.strides = per_axis(kernel_size, 2, "kernel_size"), per_axis(strides, 2, "strides")
        self.dilation_rate = per_axis(dilation_rate, 2, "dilation_rate")
        self._channel_axis = -3 if self.data_format == "channels_first" else -1

    def _add_kernel(self, name: str, *leading: int) -> Any:
        return super()._add_kernel(name, *self.kernel_size, *leading)

    def _input_map(self, x: Any, kernel: Any) -> Tensor:
        sizes = extents(x)
        images = array.reshape(x, [-1, *sizes[-3:]])
        result = backend.conv2d(images, kernel, self.strides, self.padding, self.data_format, self.dilation_rate)
        return array.reshape(result, [*sizes[:-3], *extents(result)[1:]])

    def _state_map(self, x: Any, kernel: Any) -> Tensor:
        return backend.conv2d(x, kernel, padding="same", data_format=self.data_format)

    def _biased(self, x: Tensor, bias: Any) -> Tensor:
        return x + (bias[:, None, None] if self.data_format == "channels_first" else bias)


class ConvLSTM2D(CellRNN):
    _cell_class = ConvLSTM2DCell
    _input_rank = 5
    _positional = f"""
        filters kernel_size strides padding data_format dilation_rate activation recurrent_activation use_bias
        {KERNEL_OPTIONS} unit_forget_bias {PENALTIES} return_sequences go_backwards stateful dropout recurrent_dropout
    """

    def _feature_axes(self, rank: int) -> list[int]:
        return super()._feature_axes(rank) if self.stateful else [rank + self.cell._channel_axis]

    def _zero_states(self, example: Tensor) -> Any:
        return [array.zeros_like(self.cell._input_map(example, self.cell.kernel[..., : self.cell.filters]))] * 2
