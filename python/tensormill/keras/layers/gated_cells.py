"""The plain, GRU and LSTM cells.

They take a step in two parts. The product with the input needs no state, so RNN computes it for all steps at once,
before its loop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from tensormill.framework import nest
from tensormill.framework.tensor import Tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import backend
from tensormill.keras.layer import InputSpec
from tensormill.keras.layers.cells import AbstractRNNCell, DropoutRNNCellMixin
from tensormill.keras.layers.options import look_up_options, phase
from tensormill.layers.core import weight_options
from tensormill.ops import array, nn

Step = Callable[[Tensor, list[Tensor]], list[Tensor]]  # From the projected input and the states. The first is output.


class GatedCell(DropoutRNNCellMixin, AbstractRNNCell):
    """Its kernels have a block of columns for each gate. With `implementation` 1, each has its own dropout masks."""

    _gates: ClassVar[int] = 1
    _channel_axis = -1
    implementation = 1

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = self.state_size = self.output_size = int(units)
        self.activation, self.use_bias = activation, use_bias
        self.kernel_initializer, self.recurrent_initializer = kernel_initializer, recurrent_initializer
        self.kernel_regularizer, self.recurrent_regularizer = kernel_regularizer, recurrent_regularizer
        self.kernel_constraint, self.recurrent_constraint = kernel_constraint, recurrent_constraint
        self.bias_initializer, self.bias_regularizer = bias_initializer, bias_regularizer
        self.bias_constraint = bias_constraint
        self.dropout, self.recurrent_dropout = (min(1.0, max(0.0, rate)) for rate in (dropout, recurrent_dropout))
        look_up_options(self)

    def build(self, input_shape: Any) -> None:
        channels = TensorShape(input_shape)[self._channel_axis].value
        if channels is None:
            raise ValueError(f"Layer {self.name} must know how many features its input has, but got {input_shape}")
        self.kernel = self._add_kernel("kernel", channels)
        self.recurrent_kernel = self._add_kernel("recurrent_kernel", self.units)
        self.bias: Any = self.add_weight("bias", **self._bias_arguments()) if self.use_bias else None
        self.input_spec, self.built = InputSpec(axes={self._channel_axis: channels}), True

    def _add_kernel(self, name: str, *leading: int) -> Any:
        return self.add_weight(name, [*leading, self._gates * self.units], **weight_options(self, name))

    def _bias_arguments(self) -> dict[str, Any]:
        return {"shape": [self._gates * self.units], **weight_options(self, "bias")}

    def call(self, inputs: Any, states: Any, training: Any = None) -> Any:
        flat = nest.flatten(states)
        new = self._stepper(flat[0], training)(self._projected(inputs, inputs, training), flat)
        return new[0], new if nest.is_nested(states) else new[0]

    def _projected(self, inputs: Any, example: Any, training: Any) -> Tensor:
        """The inputs' share of all gates, for one step or with a first axis of time. `example` is one step."""
        masks = self._gate_masks(self.get_dropout_mask_for_cell, self.dropout, example, training)
        projected = self._product(self._input_map, self._input_kernel(), masks)(inputs)
        return self._biased(projected, self._input_bias()) if self.use_bias else projected

    def _stepper(self, state: Any, training: Any) -> Step:
        """Does what need not be in a loop, and gives the rest."""
        raise NotImplementedError

    def _recurrent_products(self, state: Any, training: Any, *groups: range) -> list[Callable[[Tensor], Tensor]]:
        """For each group of gates, a function from the state to its share of them."""
        masks = self._gate_masks(self.get_recurrent_dropout_mask_for_cell, self.recurrent_dropout, state, training)
        return [self._product(self._state_map, self._state_kernel(), masks, gates) for gates in groups]

    def _gate_masks(self, draw: Callable[..., Any], rate: float, like: Any, training: Any) -> list[Tensor]:
        if not 0 < rate < 1 or (training := phase(training)) is False:
            return []
        return nest.flatten(draw(like, training, self._gates if self.implementation == 1 else 1))

    def _product(
        self, linear: Callable[[Any, Any], Tensor], kernel: Any, masks: list[Tensor], gates: range | None = None
    ) -> Callable[[Tensor], Tensor]:
        def columns(first: int, end: int) -> Any:
            return kernel if end - first == self._gates else kernel[..., first * self.units : end * self.units]

        gates = gates or range(self._gates)
        if len(masks) <= 1:
            block = columns(gates.start, gates.stop)
            return lambda x: linear(x * masks[0] if masks else x, block)
        blocks = [(masks[gate], columns(gate, gate + 1)) for gate in gates]
        return lambda x: array.concat([linear(x * mask, block) for mask, block in blocks], self._channel_axis)

    def _split(self, x: Tensor, count: int) -> list[Tensor]:
        return array.split(x, count, self._channel_axis)

    # How the weights apply, which differs in convolutional cells and in cuDNN's.

    def _input_kernel(self) -> Any:
        return self.kernel

    def _state_kernel(self) -> Any:
        return self.recurrent_kernel

    def _input_bias(self) -> Any:
        return self.bias

    def _input_map(self, x: Any, kernel: Any) -> Tensor:
        return backend.dot(x, kernel)

    def _state_map(self, x: Any, kernel: Any) -> Tensor:
        return backend.dot(x, kernel)

    def _biased(self, x: Tensor, bias: Any) -> Tensor:
        return nn.bias_add(x, bias)


class SimpleRNNCell(GatedCell):
    def _stepper(self, state: Any, training: Any) -> Step:
        (product,) = self._recurrent_products(state, training, range(1))
        return lambda projected, states: [self.activation(projected + product(states[0]))]


class GRUCell(GatedCell):
    """The gates are update, reset and candidate. With `reset_after`, the state's product is reset, and has a bias."""

    _gates = 3

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "hard_sigmoid",
        *args: Any,
        implementation: int = 1,
        reset_after: bool = False,
        **kwargs: Any,
    ) -> None:
        self.recurrent_activation = recurrent_activation
        self.implementation, self.reset_after = implementation or 1, reset_after
        super().__init__(units, activation, *args, **kwargs)

    def _bias_arguments(self) -> dict[str, Any]:
        return super()._bias_arguments() | ({"shape": [2, 3 * self.units]} if self.reset_after else {})

    def _biases(self) -> list[Tensor]:
        return array.unstack(array.reshape(self.bias, [2, 3 * self.units]))

    def _input_bias(self) -> Any:
        return self._biases()[0] if self.reset_after else self.bias

    def _stepper(self, state: Any, training: Any) -> Step:
        groups = [range(3)] if self.reset_after else [range(2), range(2, 3)]
        products = self._recurrent_products(state, training, *groups)
        bias = self._biases()[1] if self.reset_after and self.use_bias else None

        def step(projected: Tensor, states: list[Tensor]) -> list[Tensor]:
            (h,), inputs = states, self._split(projected, 3)
            product = products[0](h) if bias is None else self._biased(products[0](h), bias)
            shares = self._split(product, len(groups[0]))
            keep, reset = (self.recurrent_activation(inputs[gate] + shares[gate]) for gate in (0, 1))
            candidate = self.activation(inputs[2] + (reset * shares[2] if self.reset_after else products[1](reset * h)))
            return [keep * h + (1 - keep) * candidate]

        return step


class LSTMCell(GatedCell):
    """The states are the output and the memory. The gates are input, forget, candidate and output."""

    _gates = 4

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "hard_sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        *args: Any,
        implementation: int = 1,
        **kwargs: Any,
    ) -> None:
        self.recurrent_activation, self.unit_forget_bias = recurrent_activation, unit_forget_bias
        self.implementation = implementation or 1
        initializers = kernel_initializer, recurrent_initializer, bias_initializer
        super().__init__(units, activation, use_bias, *initializers, *args, **kwargs)
        self.state_size = [self.units, self.units]

    def _bias_arguments(self) -> dict[str, Any]:
        def with_open_forget_gate(shape: Any, dtype: Any) -> Tensor:
            """The last four blocks are those of the gates."""
            before, after = (self.bias_initializer([n], dtype=dtype) for n in (shape[0] - 3 * units, 2 * units))
            return array.concat([before, array.ones([units], dtype), after], 0)

        units = self.units
        return super()._bias_arguments() | ({"initializer": with_open_forget_gate} if self.unit_forget_bias else {})

    def _gate(self, name: str, x: Tensor, memory: Tensor) -> Tensor:
        return self.recurrent_activation(x)

    def _stepper(self, state: Any, training: Any) -> Step:
        (product,) = self._recurrent_products(state, training, range(4))

        def step(projected: Tensor, states: list[Tensor]) -> list[Tensor]:
            h, c = states
            i, f, candidate, o = self._split(projected + product(h), 4)
            c = self._gate("forget", f, c) * c + self._gate("input", i, c) * self.activation(candidate)
            return [self._gate("output", o, c) * self.activation(c), c]

        return step


class PeepholeLSTMCell(LSTMCell):
    """Its gates see the memory too."""

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self._peepholes = {
            gate: self.add_weight(f"{gate}_gate_peephole_weights", [self.units], initializer=self.kernel_initializer)
            for gate in ("input", "forget", "output")
        }

    def _gate(self, name: str, x: Tensor, memory: Tensor) -> Tensor:
        return self.recurrent_activation(x + self._peepholes[name] * memory)
