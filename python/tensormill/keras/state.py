"""What Keras keeps outside any model: its settings, and each graph's session, learning phase and counts of names.

A graph owns its share, so a model runs in the right session from any thread, and is freed with its graph.
"""

from __future__ import annotations

import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.client.session import Session
from tensormill.framework import nest
from tensormill.framework.defaults import get_default_session
from tensormill.framework.graph import Graph, GraphKeys, get_default_graph, graph_of, init_scope, reset_default_graph
from tensormill.framework.tensor import Tensor
from tensormill.ops.variables import Variable, is_variable_initialized

_STATE = ("keras state",)  # A collection of each graph.


@dataclass
class _Settings:
    floatx: str = "float32"
    epsilon: float = 1e-7
    image_data_format: str = "channels_last"
    initializes_manually: bool = False


@dataclass
class _GraphState:
    session: Session | None = None
    phase_placeholder: Tensor | None = None
    fixed_phase: int | None = None
    name_counts: Counter[str] = field(default_factory=Counter)
    table_initializers: list[Any] = field(default_factory=list)  # Those that layers have made, until they have run.
    tracked: set[Variable] = field(default_factory=set)
    pending: dict[Variable, None] = field(default_factory=dict)  # Tracked, and perhaps without a value yet.
    restorers: dict[Any, Callable[[list[Variable]], bool]] = field(default_factory=dict)  # By model.


_settings = _Settings()
_lock = threading.RLock()


def _state_of(graph: Graph | None = None) -> _GraphState:
    held = (graph or get_default_graph()).get_collection_ref(_STATE)
    if not held:
        held.append(_GraphState())
    return held[0]


# Settings.


def floatx() -> str:
    return _settings.floatx


def set_floatx(value: str) -> None:
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"Unknown floatx type: {value}")
    _settings.floatx = str(value)


def epsilon() -> float:
    return _settings.epsilon


def set_epsilon(value: float) -> None:
    _settings.epsilon = value


def image_data_format() -> str:
    return _settings.image_data_format


def set_image_data_format(data_format: str) -> None:
    if data_format not in ("channels_first", "channels_last"):
        raise ValueError(f"Unknown data_format: {data_format}")
    _settings.image_data_format = str(data_format)


def manual_variable_initialization(value: bool) -> None:
    _settings.initializes_manually = value


# Names.


def get_uid(prefix: str = "") -> int:
    """1 the first time that the default graph is asked about `prefix`, then 2, and so on."""
    counts = _state_of().name_counts
    counts[prefix] += 1
    return counts[prefix]


def reset_uids() -> None:
    _state_of().name_counts.clear()


def unique_name(prefix: str) -> str:
    """ "dense", then "dense_1"."""
    earlier = get_uid(prefix) - 1
    return f"{prefix}_{earlier}" if earlier else prefix


# The learning phase.


def learning_phase() -> Any:
    """The 0 or 1 that was set, or else a boolean placeholder, which is false unless it is fed."""
    state = _state_of()
    if state.fixed_phase is not None:
        return state.fixed_phase
    if state.phase_placeholder is None:
        graph = get_default_graph()
        with init_scope(), graph.name_scope(None), graph.device(None), graph.name_scope("keras_learning_phase") as name:
            state.phase_placeholder = raw_ops.PlaceholderWithDefault(False, shape=(), name=name)
    return state.phase_placeholder


def phase_placeholder(graph: Graph) -> Tensor | None:
    """The placeholder, if anything in `graph` has asked for it."""
    return _state_of(graph).phase_placeholder


def fixed_learning_phase() -> int | None:
    return _state_of().fixed_phase


def set_learning_phase(value: int) -> None:
    if value not in (0, 1):
        raise ValueError("Expected learning phase to be 0 or 1.")
    _state_of().fixed_phase = value


@contextmanager
def learning_phase_scope(value: int) -> Iterator[None]:
    state = _state_of()
    outer = state.fixed_phase
    set_learning_phase(value)
    try:
        yield
    finally:
        state.fixed_phase = outer


# The session, and variables' values in it.


def _session_of(graph: Graph) -> Session:
    default = get_default_session()
    if default is not None and default.graph is graph:
        return default
    state = _state_of(graph)
    with _lock:
        if state.session is None:
            state.session = Session(graph=graph, config=_soft_placement())
        return state.session


def _soft_placement() -> Any:
    from tensormill import protos

    return protos.ConfigProto(allow_soft_placement=True)


def _has_value(variable: Variable) -> Tensor:
    made_with_it = getattr(variable, "_is_initialized", None)
    return is_variable_initialized(variable) if made_with_it is None else made_with_it


def get_session(op_input_list: Any = ()) -> Session:
    """The default session, or else Keras's own for the graph of these tensors. Tracked variables have values in it."""
    graph = graph_of(nest.flatten(op_input_list))
    session = _session_of(graph)
    if (tables := _state_of(graph).table_initializers) and not _settings.initializes_manually:
        with _lock:
            session.run(tables)
            tables.clear()
    if (pending := _state_of(graph).pending) and not _settings.initializes_manually:
        with _lock, graph.as_default(), init_scope():
            variables = list(pending)
            have_values = session.run([*map(_has_value, variables)])
            new = [variable for variable, has in zip(variables, have_values, strict=True) if not has]
            for owner, restore in list(_state_of(graph).restorers.items()):
                restore_later(graph, owner, restore if restore(new) else None)
            session.run([variable.initializer for variable in new if variable in pending])
            for variable in variables:
                pending.pop(variable, None)
    return session


def set_session(session: Session) -> None:
    _state_of(session.graph).session = session


def clear_session() -> None:
    """Starts a new default graph. The old one and its session are freed once no model refers to them."""
    reset_default_graph()
    gc.collect()


def track_variable(variable: Variable) -> None:
    """Has the next `get_session` initialise the variable, unless it has a value by then."""
    state = _state_of(variable.graph)
    if variable not in state.tracked:
        state.tracked.add(variable)
        state.pending[variable] = None


@contextmanager
def tracking_tables(graph: Graph) -> Iterator[None]:
    """Has the next `get_session` initialise the lookup tables that are made meanwhile."""
    known = len(graph.get_collection(GraphKeys.TABLE_INITIALIZERS))
    yield
    _state_of(graph).table_initializers += graph.get_collection(GraphKeys.TABLE_INITIALIZERS)[known:]


def restore_later(graph: Graph, owner: Any, restore: Callable[[list[Variable]], bool] | None) -> None:
    """Lets `restore` set variables that are about to be initialised, for as long as it says that it has more values."""
    restorers = _state_of(graph).restorers
    restorers.pop(owner, None)
    if restore is not None:
        restorers[owner] = restore


def batch_get_value(tensors: Iterable[Any]) -> list[Any]:
    tensors = list(tensors)
    return get_session(tensors).run(tensors) if tensors else []


def batch_set_value(tuples: Iterable[tuple[Variable, Any]]) -> None:
    """Sets all the variables or, if a shape is wrong, none. It adds nothing to the graph."""
    values = {variable: np.asarray(value, variable.dtype.base_dtype.as_numpy_dtype) for variable, value in tuples}
    for variable, value in values.items():
        if not variable.shape.is_compatible_with(value.shape):
            raise ValueError(f"Cannot give {variable.name}, of shape {variable.shape}, a value of shape {value.shape}")
    graph = graph_of(values)
    while values:  # Variables that share an initial value cannot be fed in one step.
        step = {variable.initializer.inputs[1]: variable for variable in values}
        feeds = {tensor: values.pop(variable) for tensor, variable in step.items()}
        _session_of(graph).run([variable.initializer for variable in step.values()], feeds)
        for variable in step.values():
            _state_of(graph).pending.pop(variable, None)
