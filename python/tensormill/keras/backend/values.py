"""Where values come from, and how they are read: constants, variables, random numbers, placeholders and functions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensormill.framework import nest, tensor
from tensormill.framework.graph import control_dependencies, get_default_graph, graph_of
from tensormill.framework.sparse_tensor import SparseTensor, SparseTensorValue, sparse_placeholder
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.keras.backend.arranging import to_dense
from tensormill.keras.calls import history_of
from tensormill.keras.state import batch_get_value, batch_set_value, floatx, get_session, track_variable
from tensormill.ops import array, math, nn, printing, random, sources
from tensormill.ops import gradients as differentiation
from tensormill.ops.assign import assign, assign_add, assign_sub
from tensormill.ops.variables import Variable, global_variables
from tensormill.training.moving_averages import assign_moving_average


def backend() -> str:
    """What programs compare with, to learn which API the tensors have."""
    return "tensorflow"


def dtype(x: Any) -> str:
    return x.dtype.base_dtype.name


def cast_to_floatx(x: Any) -> Any:
    return math.cast(x, floatx()) if is_tensor(x) else np.asarray(x, floatx())


def is_keras_tensor(x: Any) -> bool:
    """Whether it is an input, or the output of a layer."""
    if not is_tensor(x):
        raise ValueError(f"Unexpectedly found an instance of type `{type(x)}`. Expected a symbolic tensor instance.")
    return history_of(x) is not None


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Tensor:
    return tensor.constant(value, dtype or floatx(), shape, name or "Const")


def placeholder(
    shape: Any = None, ndim: int | None = None, dtype: Any = None, sparse: bool = False, name: str | None = None
) -> Any:
    make = sparse_placeholder if sparse else sources.placeholder
    return make(dtype or floatx(), [None] * ndim if ndim and not shape else shape, name)


def _sparse_value(matrix: Any) -> SparseTensorValue:
    """The parts of one of SciPy's sparse matrices."""
    entries = matrix.tocoo()
    return SparseTensorValue(np.stack([entries.row, entries.col], 1).astype(np.int64), entries.data, entries.shape)


def variable(value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None) -> Any:
    """A variable that Keras initialises when it is first needed. A sparse matrix gives a constant SparseTensor."""
    if hasattr(value, "tocoo"):
        return SparseTensor(*_sparse_value(value))
    made = Variable(value, name=name, dtype=dtype or floatx(), constraint=constraint, use_resource=True)
    track_variable(made)
    return made


def _variable_if_sized(value: Tensor, name: str | None) -> Any:
    return variable(value, value.dtype, name) if value.shape.is_fully_defined() else value


def zeros(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    return _variable_if_sized(array.zeros(shape, dtype or floatx()), name)


def ones(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    return _variable_if_sized(array.ones(shape, dtype or floatx()), name)


def eye(size: int, dtype: Any = None, name: str | None = None) -> Any:
    return _variable_if_sized(array.eye(size, dtype=dtype or floatx()), name)


def zeros_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return array.zeros_like(x, dtype, name)


def ones_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return array.ones_like(x, dtype, name)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Tensor:
    return math.cast(array.range(math.maximum(start, 0) if stop is None else start, stop, step, name="arange"), dtype)


# Random numbers.


def random_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return random.random_normal(shape, mean, stddev, dtype or floatx(), seed)


def truncated_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return random.truncated_normal(shape, mean, stddev, dtype or floatx(), seed)


def random_uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return random.random_uniform(shape, minval, maxval, dtype or floatx(), seed)


def random_binomial(shape: Any, p: Any = 0.0, dtype: Any = None, seed: Any = None) -> Tensor:
    """Ones with probability `p`, and otherwise zeros."""
    return math.cast(random_uniform(shape, dtype=dtype, seed=seed) < p, dtype or floatx())


def random_normal_variable(
    shape: Any, mean: Any, scale: Any, dtype: Any = None, name: str | None = None, seed: Any = None
) -> Any:
    return variable(random_normal(shape, mean, scale, dtype, seed), dtype, name)


def random_uniform_variable(
    shape: Any, low: Any, high: Any, dtype: Any = None, name: str | None = None, seed: Any = None
) -> Any:
    return variable(random_uniform(shape, low, high, dtype, seed), dtype, name)


def dropout(x: Any, level: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    return nn.dropout(x, noise_shape=noise_shape, seed=seed, rate=level)


# Updates and gradients.


def update(x: Any, new_x: Any) -> Any:
    return assign(x, new_x)


def update_add(x: Any, increment: Any) -> Any:
    return assign_add(x, increment)


def update_sub(x: Any, decrement: Any) -> Any:
    return assign_sub(x, decrement)


def moving_average_update(x: Any, value: Any, momentum: Any) -> Any:
    """The average is free of bias, so the first update sets `x` to `value`."""
    known = len(global_variables())
    updated = assign_moving_average(x, value, momentum)
    for hidden in global_variables()[known:]:
        track_variable(hidden)
    return updated


def gradients(loss: Any, variables: Any) -> list[Any]:
    return differentiation.gradients(loss, variables, colocate_gradients_with_ops=True)


def stop_gradient(variables: Any) -> Any:
    return nest.map_structure(sources.stop_gradient, variables)


def print_tensor(x: Any, message: str = "") -> Tensor:
    return printing.Print(x, [x], message)


# Running.


def get_value(x: Any) -> Any:
    return batch_get_value([x])[0] if is_tensor(x) else x


def set_value(x: Any, value: Any) -> None:
    batch_set_value([(x, value)])


def eval(x: Any) -> Any:
    return get_value(to_dense(x))


class Function:
    """Takes a value for each input, and gives the outputs' values. The updates run after the outputs are computed.

    An update is an operation, or a pair of a variable and its next value. The keywords are those of `Session.run`,
    whose `feed_dict` and `fetches` are added to each step.
    """

    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        updates: Iterable[Any] | None = None,
        name: str | None = None,
        *,
        feed_dict: dict[Any, Any] | None = None,
        fetches: Any = (),
        options: Any = None,
        run_metadata: Any = None,
    ) -> None:
        self.inputs, self.outputs, self.name = nest.flatten(inputs), nest.flatten(outputs), name
        self.feed_dict, self.fetches = feed_dict or {}, nest.flatten(fetches)
        self.run_options, self.run_metadata = options, run_metadata
        self._structure = outputs
        self._graph = graph_of([*self.inputs, *self.outputs]) if self.inputs or self.outputs else get_default_graph()
        with self._graph.as_default(), control_dependencies([y for y in self.outputs if isinstance(y, Tensor)]):
            steps = [assign(*each) if isinstance(each, tuple) else each for each in updates or ()]
            self.updates_op: Any = sources.group(*steps) if steps else []

    def __call__(self, inputs: Any) -> Any:
        values = list(inputs) if isinstance(inputs, (list, tuple)) else nest.flatten(inputs)
        values = values if len(values) <= len(self.inputs) else nest.flatten(values)
        feeds = {
            x: _sparse_value(value) if hasattr(value, "tocoo") else value
            for x, value in zip(self.inputs, values, strict=False)  # A learning phase at the end may be left out.
            if is_tensor(x) and value is not None
        }
        with self._graph.as_default():
            fetches = [self._structure, self.updates_op, self.fetches]
            return get_session().run(fetches, self.feed_dict | feeds, self.run_options, self.run_metadata)[0]


function = Function
