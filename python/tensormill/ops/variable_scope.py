"""Variable scopes, which name variables, give them defaults, and decide whether `get_variable` makes or shares them.

A graph has one store of variables, and each thread has its own current scope in that graph.
"""

from __future__ import annotations

import bisect
import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tensormill.framework.dtypes import as_dtype, float32
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, get_collection, get_default_graph, graph_of, name_scope
from tensormill.framework.tensor import convert_to_tensor
from tensormill.ops.partitioned_variables import Partitioner
from tensormill.ops.variable_store import AUTO_REUSE, Reuse, VariableStore, accepts
from tensormill.ops.variables import Variable, VariableAggregation, VariableSynchronization, is_trained

__all__ = ["AUTO_REUSE", "VariableScope", "get_variable", "get_variable_scope", "variable_scope"]

T = TypeVar("T")
Getter = Callable[..., Any]

_INHERITED = "initializer", "regularizer", "caching_device", "partitioner", "dtype", "use_resource", "constraint"


def _setter(field: str) -> Callable[[VariableScope, Any], None]:
    return lambda self, value: setattr(self, field, value)


@export("VariableScope")
@dataclass(eq=False)
class VariableScope:
    """A prefix for variables' names, and defaults for `get_variable`."""

    reuse: Reuse
    name: str = ""
    initializer: Any = None
    regularizer: Callable[..., Any] | None = None
    caching_device: Any = None
    partitioner: Partitioner | None = None
    custom_getter: Getter | None = None
    name_scope: str = ""
    dtype: Any = float32
    use_resource: bool | None = None
    constraint: Callable[..., Any] | None = None

    set_initializer = _setter("initializer")
    set_regularizer = _setter("regularizer")
    set_caching_device = _setter("caching_device")
    set_partitioner = _setter("partitioner")
    set_custom_getter = _setter("custom_getter")
    set_dtype = _setter("dtype")
    set_use_resource = _setter("use_resource")
    _reuse = property(lambda self: self.reuse, _setter("reuse"))  # Programs set it, to stop sharing.

    @property
    def original_name_scope(self) -> str:
        return self.name_scope

    def reuse_variables(self) -> None:
        self.reuse = True

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, f"{self.name}/" if self.name else None)

    def global_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Variable]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def full_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _ThreadScope(threading.local):
    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.opened: list[str] = []  # The scopes that a default name must avoid, sorted.

    def starting_with(self, prefix: str) -> slice:
        """Where those of `opened` are."""
        return slice(bisect.bisect_left(self.opened, prefix), bisect.bisect_left(self.opened, prefix + "\U0010ffff"))


def _of_graph(cls: type[T]) -> T:
    """The default graph's instance of a class. A key that is no string keeps it out of exported graphs."""
    instances = get_default_graph().get_collection_ref(cls)
    if not instances:
        instances.append(cls())
    return instances[0]


def variable_store() -> VariableStore:
    return _of_graph(VariableStore)


@export("get_variable_scope")
def get_variable_scope() -> VariableScope:
    return _of_graph(_ThreadScope).current


def _chained(inner: Getter | None, outer: Getter | None) -> Getter | None:
    if inner is None or outer is None:
        return inner or outer
    return lambda getter, *args, **kwargs: inner(partial(outer, getter), *args, **kwargs)


@export("variable_scope")
class variable_scope:
    """Opens a scope below the current one; or, given a VariableScope, goes back to that, wherever it is."""

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Iterable[Any] | None = None,
        initializer: Any = None,
        regularizer: Callable[..., Any] | None = None,
        caching_device: Any = None,
        partitioner: Partitioner | None = None,
        custom_getter: Getter | None = None,
        reuse: Reuse = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Callable[..., Any] | None = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("If default_name is None then name_or_scope is required")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(f"The auxiliary_name_scope must be `True` or `False`, while get {auxiliary_name_scope}")
        settings = initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint
        self._settings = {key: value for key, value in zip(_INHERITED, settings, strict=True) if value is not None}
        self._target, self._default_name, self._values = name_or_scope, default_name, values
        self._custom_getter, self._reuse, self._opens_name_scope = custom_getter, reuse, auxiliary_name_scope
        self._exits: list[ExitStack] = []

    def __enter__(self) -> VariableScope:
        with ExitStack() as stack:
            if self._values is not None:
                stack.enter_context(graph_of(self._values).as_default())
            scope = stack.enter_context(self._opened(_of_graph(_ThreadScope)))
            self._exits.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._exits.pop().close()

    @contextmanager
    def _opened(self, thread: _ThreadScope) -> Iterator[VariableScope]:
        outer, target = thread.current, self._target
        scope = copy.copy(target if isinstance(target, VariableScope) else outer)
        if isinstance(target, VariableScope):
            label = target.name.rpartition("/")[2]
        elif isinstance(target, str):
            label, scope.name = target, outer.full_name(target)
        elif target is not None:
            raise TypeError("VariableScope: name_or_scope must be a string or VariableScope.")
        elif self._reuse:
            raise ValueError("reuse=True cannot be used without a name_or_scope")
        else:
            label = str(self._default_name)
            wanted = outer.full_name(label)
            scope.name = first_unused(wanted, set(thread.opened[thread.starting_with(wanted)]))
        vars(scope).update(self._settings)
        scope.reuse = self._reuse or scope.reuse
        scope.custom_getter = _chained(self._custom_getter, scope.custom_getter)

        graph = get_default_graph()
        here = graph.get_name_scope()
        with graph.name_scope(label if label and self._opens_name_scope else here and f"{here}/") as prefix:
            place = bisect.bisect_left(thread.opened, scope.name)
            thread.opened[place : bisect.bisect_right(thread.opened, scope.name)] = [scope.name]
            if isinstance(target, VariableScope):
                before = list(thread.opened)
            else:
                before, scope.name_scope = None, prefix if label or not self._opens_name_scope else ""
            thread.current = scope
            try:
                yield scope
            finally:
                # Default names start afresh the next time, so that a scope that is opened again finds its variables.
                if before is None:
                    del thread.opened[thread.starting_with(f"{scope.name}/")]
                else:
                    thread.opened = before
                thread.current = outer


def first_unused(name: str, used: set[str]) -> str:
    """The first of `name`, `name_1`, `name_2` and so on that is not in `used`."""
    return next(each for index in itertools.count() if (each := f"{name}_{index}" if index else name) not in used)


@export("variable_op_scope")
def variable_op_scope(
    values: Iterable[Any], name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> variable_scope:
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)


@export("no_regularizer")
def no_regularizer(_: Any) -> None:
    """Overrides a scope's regularizer with none."""


@export("get_variable")
def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[..., Any] | None = None,
    trainable: bool | None = None,
    collections: Iterable[str] | None = None,
    caching_device: Any = None,
    partitioner: Partitioner | None = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Getter | None = None,
    constraint: Callable[..., Any] | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """Makes the variable of this name in the current scope, or gives the existing one if the scope reuses."""
    scope = get_variable_scope()
    given = initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint
    arguments: dict[str, Any] = {
        key: getattr(scope, key) if value is None else value for key, value in zip(_INHERITED, given, strict=True)
    }
    arguments.update(
        name=scope.full_name(name),
        shape=shape,
        dtype=as_dtype(arguments["dtype"]).base_dtype,
        reuse=scope.reuse,
        trainable=is_trained(trainable, synchronization),
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    with name_scope(None):
        if dtype is not None and initializer is not None and not callable(initializer):
            with get_default_graph().control_dependencies(None):
                arguments["initializer"] = value = convert_to_tensor(initializer, preferred_dtype=dtype)
            if value.dtype.base_dtype is not arguments["dtype"]:
                raise ValueError(f"Initializer type '{value.dtype!r}' and explicit dtype '{dtype!r}' don't match.")
        getter = scope.custom_getter if custom_getter is None else custom_getter
        if getter is None:
            return variable_store().get_variable(**arguments)
        if not callable(getter):
            raise ValueError(f"Passed a custom_getter which is not callable: {getter}")
        if not accepts(getter, "constraint"):
            del arguments["constraint"]
        return getter(variable_store().get_variable, **arguments)


@export("get_local_variable")
def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[..., Any] | None = None,
    trainable: bool = False,
    collections: Iterable[str] | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """As `get_variable`, but local and never trained."""
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(name, shape, dtype, initializer, regularizer, False, keys, *args, **kwargs)


@export("create_partitioned_variables")
def create_partitioned_variables(
    shape: Any,
    slicing: Sequence[int],
    initializer: Any,
    dtype: Any = float32,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    name: str | None = None,
    reuse: Reuse = None,
) -> list[Variable]:
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope, name_scope(None):
        options: dict[str, Any] = {
            "trainable": trainable,
            "collections": collections,
            "partitioner": lambda shape, dtype: slicing,
        }
        return list(variable_store().get_variable(scope.name, shape, dtype, initializer, reuse=scope.reuse, **options))
