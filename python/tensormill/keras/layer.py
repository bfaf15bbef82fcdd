"""Keras's Layer: the one Layer, named by name scopes, with configs, masks, inner layers and a record of its calls.

To take `build` and `call` from a class of tf.layers, list that class first: `class Dense(core.Dense, Layer)`.
"""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from tensormill.framework import nest
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph, graph_of, init_scope, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import Dimension, TensorShape
from tensormill.keras import calls, serialization, state
from tensormill.keras.calls import Node, mask_of
from tensormill.layers import base
from tensormill.layers.base import InputSpec
from tensormill.layers.module import snake_case
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.sources import identity, placeholder
from tensormill.ops.variable_store import VariableStore, accepts, regularization_loss
from tensormill.ops.variables import Variable, VariableAggregation, VariableSynchronization, is_trained

__all__ = ["AddedMetric", "InputSpec", "Layer", "as_shapes", "call_parameters", "call_takes"]


@dataclass(eq=False)
class AddedMetric:
    """What `add_metric` was given. With no aggregation, `value` is the result of a Metric object."""

    name: str
    value: Tensor
    aggregation: str | None


@cache
def _parameters(call: Callable[..., Any]) -> list[str]:
    """The names after `self` and the inputs."""
    return list(inspect.signature(call).parameters)[2:]


def call_parameters(layer: Any) -> list[str]:
    return _parameters(type(layer).call)


def call_takes(layer: Any, keyword: str) -> bool:
    """A user's `call` may take it through `**kwargs`."""
    call = type(layer).call
    return keyword in call_parameters(layer) or (
        not call.__module__.startswith("tensormill.") and accepts(call, keyword)
    )


def as_shapes(shapes: Any) -> Any:
    """TensorShapes, in a structure that may spell each as a tuple or list of extents."""
    if isinstance(shapes, Mapping):
        return {key: as_shapes(shape) for key, shape in shapes.items()}
    is_structure = isinstance(shapes, (list, tuple)) and not all(
        extent is None or isinstance(extent, (int, np.integer, Dimension)) for extent in shapes
    )
    return nest.like(shapes, [*map(as_shapes, shapes)]) if is_structure else TensorShape(shapes)


def _held(value: Any, kind: type) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, (list, tuple, dict, PartitionedVariable)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _held(item, kind)


def _unique(items: Iterable[Any]) -> list[Any]:
    return list({id(item): item for item in items}.values())


class Layer(calls.Called, base.Layer, serialization.Configurable):
    """Subclasses override `build` and `call`. Layers and variables among their attributes count as theirs.

    A `call` that names `mask` is given its inputs' masks. One that names `training` is given that of the enclosing
    call, or the learning phase if one was set. Otherwise it keeps its default, and None stands for `learning_phase()`.
    """

    # Attributes in which no layer or weight is its own.
    _bookkeeping: ClassVar[set[str]] = {"_calls", "_inbound_nodes", "_outbound_nodes", "_losses", "_updates"}
    supports_masking = False
    stateful = False
    dynamic = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if serialization.is_built_in(cls) and not cls.__name__.startswith("_") and ".metrics" not in cls.__module__:
            serialization.register("layer")(cls)

    def __init__(self, trainable: bool = True, name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        if kwargs.pop("dynamic", False):
            raise NotImplementedError(f"A dynamic {type(self).__name__} needs eager execution, which there is not")
        shape, batch_size = kwargs.pop("input_shape", None), kwargs.pop("batch_size", None)
        batch_shape = kwargs.pop("batch_input_shape", None if shape is None else (batch_size, *shape))
        if batch_shape is not None:
            self._batch_input_shape = tuple(TensorShape(batch_shape).as_list())
        self._initial_weights = kwargs.pop("weights", None)
        regularizer = serialization.get("regularizer", kwargs.pop("activity_regularizer", None))
        kwargs.pop("autocast", None)
        if kwargs:
            raise TypeError(f"Keyword argument not understood by {type(self).__name__}: {next(iter(kwargs))}")
        name = name or state.unique_name(re.sub("^_", "private_", snake_case(type(self).__name__)))
        base.Layer.__init__(self, trainable, name, dtype, activity_regularizer=regularizer)
        self._inbound_nodes: list[Node] = []
        self._outbound_nodes: list[Node] = []
        self._deferred_losses: list[Callable[[], Any]] = []
        self._added_metrics: list[AddedMetric] = []
        self._conditional: set[Any] = set()  # The losses, updates and metrics that belong to one call.

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, (base.Layer, Variable)) and vars(self).get(name, self) is None:
            del vars(self)[name]  # Weights are listed in the order in which they came.
        if isinstance(value, Variable):
            state.track_variable(value)
        super().__setattr__(name, value)

    # Calling.

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if "_inbound_nodes" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call `super().__init__()`")
        graph = graph_of([*nest.flatten(inputs), self])
        with graph.as_default():
            inputs = nest.map_structure(
                lambda x: convert_to_tensor(x) if isinstance(x, (np.ndarray, float, int)) else x, inputs
            )
            node = Node(self, inputs, args, dict(kwargs))
            mask = self._complete_arguments(node, kwargs)
            first_new = graph.version
            with calls.within((*calls.open_calls(), node)), state.tracking_tables(graph):
                outputs = super().__call__(inputs, *args, **kwargs)
            if outputs is None:
                raise ValueError(f"The `call` of layer {self.name} must return tensors, but returned None.")
            outputs = nest.map_structure(lambda y: self._own_output(y, first_new), outputs)
            self._set_masks(inputs, mask, outputs)
            node.record(outputs)
        if self._initial_weights is not None:
            self.set_weights(self._initial_weights)
            self._initial_weights = None
        return outputs

    def _build_for(self, inputs: Any) -> None:
        with calls.within(()):  # What `build` adds holds for every call.
            super()._build_for(inputs)

    def _complete_arguments(self, node: Node, kwargs: dict[str, Any]) -> Any:
        """Adds the `training` and `mask` that the caller left out, and gives the mask."""
        positional = dict(zip(call_parameters(self), node.positional, strict=False))
        given = positional | kwargs
        inherited = [outer.training for outer in reversed(calls.open_calls())]
        choices = given.get("training"), *inherited, state.fixed_learning_phase()
        node.training = next((choice for choice in choices if choice is not None), None)
        mask = given.get("mask")
        if mask is None and any(mask_of(x) is not None for x in nest.flatten(node.input_tensors)):
            mask = nest.map_structure(mask_of, node.input_tensors)
        for keyword, value in ("training", node.training), ("mask", mask):
            if value is not None and keyword not in positional and call_takes(self, keyword):
                kwargs[keyword] = value
        return mask

    def _own_output(self, output: Any, first_new: int) -> Any:
        """A tensor that was there before the call has its own history and mask, so it is copied."""
        if isinstance(output, Variable) or (isinstance(output, Tensor) and output.op._node.id < first_new):
            with name_scope(self._name_scope):
                return identity(output)
        return output

    def _computes_mask(self) -> bool:
        return type(self).compute_mask is not Layer.compute_mask

    def _set_masks(self, inputs: Any, mask: Any, outputs: Any) -> None:
        flat = nest.flatten(outputs)
        if not (self.supports_masking or self._computes_mask()) or all(mask_of(y) is not None for y in flat):
            return
        with name_scope(self._name_scope):
            masks = self.compute_mask(inputs, mask)
        for output, output_mask in zip(flat, nest.flatten(masks), strict=False):
            if calls.is_symbolic(output):
                output._keras_mask = output_mask

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if self.supports_masking or all(each is None for each in nest.flatten(mask)):
            return mask if self.supports_masking else None
        raise TypeError(f"Layer {self.name} does not support masking, but was passed an input_mask: {mask}")

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by calling a copy of the layer on placeholders, in a graph of its own unless it has weights."""
        shapes = as_shapes(input_shape)
        known = nest.flatten(self._inbound_nodes[0].input_tensors) if self._inbound_nodes else []
        dtypes = iter([x.dtype for x in known if calls.is_symbolic(x)])
        graph = graph_of([*self.weights, *known]) if self.weights or known else Graph()
        with graph.as_default(), init_scope(), calls.within(()):
            inputs = nest.map_structure(lambda s: placeholder(next(dtypes, self.dtype or state.floatx()), s), shapes)
            return nest.map_structure(lambda y: y.shape, self._twin({})(inputs))

    def _twin(self, twins: dict[int, Layer]) -> Layer:
        """A copy with the same weights, whose calls leave no trace in this layer or its inner ones."""

        def copied(value: Any) -> Any:
            if isinstance(value, Layer):
                return twins.get(id(value)) or value._twin(twins)
            if isinstance(value, InputSpec):
                return copy.copy(value)
            if type(value) in (list, tuple, set):
                return type(value)(map(copied, value))
            return {key: copied(item) for key, item in value.items()} if type(value) is dict else value

        twin = twins[id(self)] = copy.copy(self)
        vars(twin).update(copied(vars(self)), _initial_weights=None)
        return twin

    # How it names and tracks.

    _name_scope = ""  # That of its latest call.

    @property
    def _scope_safe_name(self) -> str:
        return calls.scope_safe(self.name)

    @contextmanager
    def _called(self, inputs: list[Any], scope: Any) -> Iterator[Any]:
        graph, own = get_default_graph(), self._trainable_weights + self._non_trainable_weights
        if own and own[0].graph is not graph:
            raise ValueError(f"Layer {self.name} has its weights in another graph than its inputs.")
        self._graph = graph
        with name_scope(self._scope_safe_name) as self._name_scope:
            yield scope

    def _make_variable(self, name: str, **arguments: Any) -> Any:
        return VariableStore().get_variable(name, **arguments)

    def _publish(self, collection: str, items: list[Any]) -> None:
        """Keras uses no collections: an effect belongs to the calls that are open."""
        for node in calls.open_calls():
            node.effects.update(items)
            self._conditional.update(items)

    def _set_scope(self, scope: Any = None) -> None:
        """Keras uses no variable scopes."""

    # For subclasses to call.

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> Any:
        name, trainable = name or "Variable", is_trained(trainable, synchronization)
        variable = self._make_variable(
            name,
            shape=() if shape is None else shape,
            dtype=dtype or self.dtype or state.floatx(),
            initializer=serialization.get("initializer", initializer),
            trainable=trainable and self.trainable,
            constraint=serialization.get("constraint", constraint),
            use_resource=use_resource is not False,
            synchronization=synchronization,
            aggregation=aggregation,
            partitioner=partitioner,
            **kwargs,
        )
        regularizer = serialization.get("regularizer", regularizer)
        for part in _held(variable, Variable):
            state.track_variable(part)
            (self._trainable_weights if trainable else self._non_trainable_weights).append(part)
            if regularizer:
                with calls.within(()):
                    self.add_loss(regularization_loss(part, regularizer, f"{part.op.name}/Regularizer/"))
        return variable

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Takes tensors, or functions of no arguments, which are called when the losses are first asked for."""
        flat = nest.flatten(losses)
        self._deferred_losses += filter(callable, flat)
        super().add_loss([loss for loss in flat if not callable(loss)])

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Takes operations, functions that make them, or pairs of a variable and its next value."""
        new = []
        is_several = isinstance(updates, (list, tuple)) and not _is_assignment(updates)
        for update in updates if is_several else [updates]:
            update = update() if callable(update) else update
            new += [update[0].assign(update[1])] if _is_assignment(update) else nest.flatten(update)
        new = [update for update in new if update is not None]
        self._updates += new
        self._publish(GraphKeys.UPDATE_OPS, new)

    def add_metric(self, value: Any, aggregation: str | None = None, name: str | None = None) -> None:
        if aggregation not in (None, "mean"):
            raise ValueError(f'The `aggregation` of a metric must be "mean" or None, not {aggregation!r}')
        source = getattr(value, "_metric_obj", None)
        if source is None and (aggregation is None or name is None):
            raise ValueError('A metric that is a plain tensor needs a `name` and `aggregation="mean"`')
        metric = AddedMetric(name or getattr(source, "name", ""), value, None if source else aggregation)
        self._added_metrics.append(metric)
        self._publish("metrics", [metric])

    # What it holds, with its inner layers.

    def _attributes(self, kind: type) -> list[Any]:
        values = [value for name, value in vars(self).items() if name not in self._bookkeeping]
        return [item for item in _unique(_held(values, kind)) if item is not self]

    def _inner_layers(self) -> list[Any]:
        return self._attributes(base.Layer)

    def _all_layers(self) -> list[Any]:
        """Itself, and the layers inside it at any depth."""
        inner = (each._all_layers() if isinstance(each, Layer) else [each] for each in self._inner_layers())
        return _unique([self, *(layer for layers in inner for layer in layers)])

    def _own_weights(self) -> tuple[list[Variable], list[Variable]]:
        """Those that `trainable` switches, and those that are never trained."""
        listed = {*self._trainable_weights, *self._non_trainable_weights}
        others = [variable for variable in self._attributes(Variable) if variable not in listed and _is_whole(variable)]
        for variable in others:
            state.track_variable(variable)
        return (
            self._trainable_weights + [variable for variable in others if variable.trainable],
            self._non_trainable_weights + [variable for variable in others if not variable.trainable],
        )

    def _with_inner(self, own: list[Any], attribute: str) -> list[Any]:
        return _unique(own + [item for layer in self._inner_layers() for item in getattr(layer, attribute, ())])

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        if "_trainable" in vars(self):
            for layer in self._inner_layers():
                layer.trainable = value
        self._trainable = value

    @property
    def trainable_weights(self) -> list[Variable]:
        return self._with_inner(self._own_weights()[0], "trainable_weights") if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Variable]:
        switched, fixed = self._own_weights()
        frozen = [] if self.trainable else self._with_inner(switched, "trainable_weights")
        return _unique(frozen + self._with_inner(fixed, "non_trainable_weights"))

    @property
    def weights(self) -> list[Variable]:
        return _unique(self.trainable_weights + self.non_trainable_weights)

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)

    def get_weights(self) -> list[Any]:
        return state.batch_get_value(self.weights)

    def set_weights(self, weights: Iterable[Any]) -> None:
        variables, values = self.weights, list(weights)
        if len(variables) != len(values):
            raise ValueError(f"Layer {self.name} has {len(variables)} weights, but was given {len(values)} values.")
        for variable, value in zip(variables, values, strict=True):
            if not variable.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"Layer {self.name}: weight shape {variable.shape} of {variable.name} is "
                    f"not compatible with provided weight shape {np.shape(value)}"
                )
        state.batch_set_value(zip(variables, values, strict=True))

    @property
    def losses(self) -> list[Any]:
        while self._deferred_losses:
            with graph_of(self.weights).as_default(), init_scope(), calls.within(()):
                base.Layer.add_loss(self, self._deferred_losses[0])
            del self._deferred_losses[0]
        return self._with_inner(self._losses, "losses")

    @property
    def updates(self) -> list[Any]:
        return self._with_inner(self._updates, "updates") if self.trainable or self.stateful else []

    def _effects_of(self, nodes: Iterable[Node], effects: Iterable[Any]) -> list[Any]:
        """Those of `effects` that belong to one of these calls, or to no call."""
        conditional = {effect for layer in self._all_layers() for effect in getattr(layer, "_conditional", ())}
        foreign = conditional.difference(*(node.effects for node in nodes))
        return [effect for effect in effects if effect not in foreign]

    def _effects_for(self, inputs: Any, effects: list[Any]) -> list[Any]:
        unconditional = self._effects_of([], effects)
        if inputs is None:
            return unconditional
        return calls.dependent_on(nest.flatten(inputs), [each for each in effects if each not in unconditional])

    def get_losses_for(self, inputs: Any) -> list[Any]:
        return self._effects_for(inputs, self.losses)

    def get_updates_for(self, inputs: Any) -> list[Any]:
        return self._effects_for(inputs, self.updates)

    # Its config.

    def get_config(self) -> dict[str, Any]:
        cls = type(self)
        if cls.get_config is Layer.get_config and not serialization.is_built_in(cls.__init__):
            parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
            named = {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
            if extra := named - set(super().get_config()):
                raise NotImplementedError(
                    f"Layer {self.name} must override `get_config`, to store {', '.join(sorted(extra))}"
                )
        shape = {"batch_input_shape": self._batch_input_shape} if "_batch_input_shape" in vars(self) else {}
        return {"name": self.name, "trainable": self.trainable, **shape, "dtype": self.dtype, **super().get_config()}


def _is_assignment(update: Any) -> bool:
    return isinstance(update, tuple) and len(update) == 2 and _is_whole(update[0])


def _is_whole(value: Any) -> bool:
    """Whether it is a variable itself, and not the result of a write to one."""
    return isinstance(value, Variable) and getattr(value, "_write", None) is None
