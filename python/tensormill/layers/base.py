"""Layer: a function of tensors that owns its variables, which it makes when it first sees an input.

Variable scopes and collections come in only through `_called`, `_make_variable` and `_publish`. A family of layers that
names and tracks variables another way, as Keras does, overrides those three.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.framework import defaults, nest
from tensormill.framework.dtypes import as_dtype, float32
from tensormill.framework.exports import export, namespace
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph, graph_of, name_scope
from tensormill.framework.tensor import convert_to_tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.layers.module import Module, snake_case
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.sources import placeholder
from tensormill.ops.variable_scope import (
    VariableScope,
    get_variable,
    get_variable_scope,
    variable_scope,
    variable_store,
)
from tensormill.ops.variable_store import regularization_loss
from tensormill.ops.variables import Variable, VariableAggregation, VariableSynchronization, is_trained

_LAYER_NAMES = ("layer names",)  # A collection of each graph.


@export("layers.InputSpec")
@dataclass
class InputSpec:
    """What a layer requires of an input. `axes` maps axes to their extents."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Mapping[int, Any] | None = None

    def objection(self, tensor: Any) -> str | None:
        shape, rank = tensor.shape, tensor.shape.rank
        if self.dtype is not None and as_dtype(self.dtype).base_dtype is not tensor.dtype.base_dtype:
            return f"expected dtype={self.dtype}, found dtype={tensor.dtype.name}"
        if rank is None:
            needs_rank = (self.ndim, self.min_ndim, self.max_ndim) != (None, None, None)
            return "its rank is undefined, but the layer requires a defined rank" if needs_rank else None
        if self.ndim is not None and rank != self.ndim:
            return f"expected ndim={self.ndim}, found ndim={rank}"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"expected max_ndim={self.max_ndim}, found ndim={rank}"
        if self.min_ndim is not None and rank < self.min_ndim:
            return f"expected min_ndim={self.min_ndim}, found ndim={rank}"
        for axis, extent in (self.axes or {}).items():
            if not shape[axis].is_compatible_with(extent):
                return f"expected axis {axis} of input shape to have value {extent}"
        return None if shape.is_compatible_with(self.shape) else f"expected shape={self.shape}"


@cache
def _takes_scope(call: Callable[..., Any]) -> bool:
    return "scope" in inspect.signature(call).parameters


def _unique_layer_name(name: str) -> str:
    counts = get_default_graph().get_collection_ref(_LAYER_NAMES)
    if not counts:
        counts.append({})
    key = get_variable_scope().name, name
    count = counts[0][key] = counts[0].get(key, 0) + 1
    return f"{name}_{count}"


@export("layers.Layer")
class Layer(Module):
    """Subclasses override `build`, to add weights, and `call`.

    The keyword `_scope` fixes the variable scope, which is otherwise made unique from the name on the first call, and
    `_reuse` says whether its variables already exist.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: str | VariableScope | None = None,
        dtype: Any = None,
        *,
        activity_regularizer: Callable[..., Any] | None = None,
        _scope: str | VariableScope | None = None,
        _reuse: Any = None,
    ) -> None:
        self.trainable = trainable
        self.built = False
        self.input_spec: Any = None
        self.activity_regularizer = activity_regularizer
        self._dtype = None if dtype is None else as_dtype(dtype).base_dtype.name
        given = name.name if isinstance(name, VariableScope) else name
        self._base_name = given or snake_case(type(self).__name__)
        self._name = given or _unique_layer_name(self._base_name)
        self._reuse = _reuse
        self._scope: Any = None
        self._graph: Graph | None = None
        self._trainable_weights: list[Variable] = []
        self._non_trainable_weights: list[Variable] = []
        self._updates: list[Any] = []
        self._losses: list[Any] = []
        self._calls: list[tuple[Any, Any]] = []  # Inputs and outputs.
        if _scope:
            with variable_scope(_scope) as self._scope:
                pass

    # For subclasses to override.

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return inputs

    # Calling.

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        inputs = nest.map_structure(lambda x: convert_to_tensor(x) if isinstance(x, np.ndarray) else x, inputs)
        flat = nest.flatten(inputs)
        with self._called(flat, scope) as opened:
            if not self.built:
                self._build_for(inputs)
            self._check_inputs(flat)
            if _takes_scope(type(self).call):
                kwargs["scope"] = opened
            self.built = True
            outputs = self.call(inputs, *args, **kwargs)
            if self.activity_regularizer:
                with name_scope("ActivityRegularizer"):
                    self.add_loss([self._activity_loss(output) for output in nest.flatten(outputs)])
        self._calls.append((inputs, outputs))
        return outputs

    def _build_for(self, inputs: Any) -> None:
        flat = nest.flatten(inputs)
        self._check_inputs(flat)
        if self._dtype is None and flat and is_tensor(flat[0]):
            self._dtype = flat[0].dtype.base_dtype.name
        self.build(nest.map_structure(lambda x: getattr(x, "shape", None), inputs))

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def _activity_loss(self, output: Any) -> Any:
        assert self.activity_regularizer
        loss = self.activity_regularizer(output)
        return None if loss is None else loss / raw_ops.Cast(raw_ops.Shape(output)[0], DstT=loss.dtype)

    def _check_inputs(self, inputs: list[Any]) -> None:
        if not self.input_spec:
            return
        specs = nest.flatten(self.input_spec)
        if len(specs) != len(inputs):
            raise ValueError(f"Layer {self.name} expects {len(specs)} inputs, but it received {len(inputs)}.")
        for index, (spec, x) in enumerate(zip(specs, inputs, strict=True)):
            if spec is not None and (objection := spec.objection(x)):
                raise ValueError(
                    f"Input {index} of layer {self.name} is incompatible with the layer: {objection}. "
                    f"Full shape received: {x.shape}"
                )

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by calling a copy of the layer in a graph of its own."""
        with Graph().as_default():
            twin = copy.copy(self)
            vars(twin).update(built=False, _scope=None, _reuse=None, _graph=None, _calls=[], _updates=[], _losses=[])
            vars(twin).update(_trainable_weights=[], _non_trainable_weights=[])
            return nest.map_structure(lambda y: y.shape, twin(placeholder(self.dtype or float32, input_shape)))

    # Scopes and collections.

    def _set_scope(self, scope: Any = None) -> None:
        if self._scope is None:
            with variable_scope(self._base_name if scope is None and self._reuse else scope, self._base_name) as opened:
                self._scope = opened

    @contextmanager
    def _entered(self) -> Iterator[VariableScope]:
        with (
            variable_scope(self._scope, reuse=self.built or self._reuse, auxiliary_name_scope=False) as scope,
            name_scope(scope.original_name_scope),
        ):
            yield scope

    @contextmanager
    def _called(self, inputs: list[Any], scope: Any) -> Iterator[VariableScope]:
        """Surrounds `build` and `call`."""
        graph = graph_of(inputs)
        if self._graph is not None and graph is not self._graph and self.weights:
            raise ValueError(f"Input graph and Layer graph are not the same: layer {self.name} has weights in another")
        self._graph = graph
        with graph.as_default():
            self._set_scope(scope)
            with self._entered() as opened:
                yield opened

    def _make_variable(self, name: str, **arguments: Any) -> Any:
        self._set_scope()
        with self._entered():
            return get_variable(name, **arguments)

    def _publish(self, collection: str, items: list[Any]) -> None:
        for item in items:
            graph_of([item]).add_to_collection(collection, item)

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"No name available for layer scope because the layer {self.name} has not been used yet.")
        return self._scope.name

    # For subclasses to call.

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Callable[..., Any] | None = None,
        trainable: bool | None = None,
        constraint: Callable[..., Any] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> Any:
        trainable = is_trained(trainable, synchronization) and self.trainable
        known = len(variable_store())
        variable = self._make_variable(
            name,
            shape=shape,
            dtype=dtype or self.dtype or float32,
            initializer=named_initializer(initializer),
            trainable=trainable,
            constraint=constraint,
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
            partitioner=partitioner,
            **kwargs,
        )
        parts = list(variable) if isinstance(variable, PartitionedVariable) else [variable]
        (self._trainable_weights if trainable else self._non_trainable_weights).extend(parts)
        if regularizer and len(variable_store()) > known:  # A shared variable is regularized once.
            with self._entered():
                self.add_loss([regularization_loss(part, regularizer, f"{name}/Regularizer") for part in parts])
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.add_weight(*args, **kwargs)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        new = [convert_to_tensor(loss) for loss in _results(losses)]
        self._losses += new
        self._publish(GraphKeys.REGULARIZATION_LOSSES, new)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        new = _results(updates) if self.trainable else []
        self._updates += new
        self._publish(GraphKeys.UPDATE_OPS, new)

    # What it holds itself, without the layers among its attributes.

    @property
    def dtype(self) -> str | None:
        return self._dtype

    @property
    def graph(self) -> Graph | None:
        return self._graph

    @property
    def trainable_weights(self) -> list[Variable]:
        return list(self._trainable_weights) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Variable]:
        return ([] if self.trainable else self._trainable_weights) + self._non_trainable_weights

    @property
    def weights(self) -> list[Variable]:
        return self.trainable_weights + self.non_trainable_weights

    variables, trainable_variables, non_trainable_variables = weights, trainable_weights, non_trainable_weights

    @property
    def updates(self) -> list[Any]:
        return list(self._updates)

    @property
    def losses(self) -> list[Any]:
        return list(self._losses)

    @property
    def input(self) -> Any:
        return self._first_call()[0]

    @property
    def output(self) -> Any:
        return self._first_call()[1]

    def _first_call(self) -> tuple[Any, Any]:
        if not self._calls:
            raise AttributeError(f"Layer {self.name} has not been called.")
        return self._calls[0]

    def _checkpoint_parts(self) -> dict[str, Any]:
        """What may lead to variables, by the names that an object checkpoint knows it by."""
        weights = [*self._trainable_weights, *self._non_trainable_weights]
        lists = "_trainable_weights", "_non_trainable_weights", "_calls", "_updates", "_losses"
        attributes = {name: value for name, value in vars(self).items() if name not in lists}
        return {**{weight.op.name.rpartition("/")[2]: weight for weight in weights}, **attributes}

    def count_params(self) -> int:
        if not self.built:
            raise ValueError(f"You tried to call `count_params` on {self.name}, but the layer isn't built.")
        return sum(TensorShape(weight.shape).num_elements() or 0 for weight in self.weights)

    def get_weights(self) -> list[Any]:
        """The weights' values in the default session."""
        return defaults.session_for(graph_of(self.weights), None).run(self.weights)

    def set_weights(self, weights: Iterable[Any]) -> None:
        for variable, value in list(zip(self.weights, weights, strict=True)):
            variable.load(value)


def _results(values: Any) -> list[Any]:
    """One or several values, or functions that give them, without the Nones."""
    results = [value() if callable(value) else value for value in nest.flatten(values)]
    return [result for result in results if result is not None]


def named_initializer(initializer: Any) -> Any:
    """Looks up a name such as "zeros" or "he_normal". Anything else is given back."""
    if not isinstance(initializer, str):
        return initializer
    if not hasattr(namespace("initializers"), snake_case(initializer)):
        raise ValueError(f"Unknown initializer: {initializer}")
    return getattr(namespace("initializers"), snake_case(initializer))()
