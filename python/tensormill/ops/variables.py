"""Variables, their collections and their initializers."""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tensormill import protos, raw_ops
from tensormill.framework import defaults, dtypes
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import (
    GraphKeys,
    Operation,
    colocate_with,
    control_dependencies,
    device,
    get_collection,
    get_default_graph,
    graph_of,
    init_scope,
    name_scope,
)
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor, register_tensor_conversion_function
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.array import encode_subscript
from tensormill.ops.assign import assign, assign_add, assign_sub
from tensormill.ops.sources import group, identity
from tensormill.ops.state import batch_scatter_update

if TYPE_CHECKING:
    from tensormill.client.session import Session


@export("VariableSynchronization")
class VariableSynchronization(enum.Enum):
    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


@export("VariableAggregation")
class VariableAggregation(enum.Enum):
    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def is_trained(trainable: bool | None, synchronization: VariableSynchronization) -> bool:
    """What a `trainable` argument comes to."""
    return synchronization is not VariableSynchronization.ON_READ if trainable is None else bool(trainable)


@dataclass
class SaveSliceInfo:
    """Says that a variable is saved as a block of a larger one."""

    full_name: str
    full_shape: Sequence[int]
    var_offset: Sequence[int]
    var_shape: Sequence[int]

    @property
    def spec(self) -> str:
        """The whole shape and this block, as the save and restore ops take them."""
        block = ":".join(f"{start},{size}" for start, size in zip(self.var_offset, self.var_shape, strict=True))
        return " ".join([*map(str, self.full_shape), block])


class _Creators(threading.local):
    stack: tuple[Callable[..., Any], ...] = ()  # Outermost first.


_creators = _Creators()
_resources_by_default = False


@export("variable_creator_scope")
@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Has `variable_creator(next_creator, **arguments)` make each new variable."""
    outer = _creators.stack
    _creators.stack = (*outer, variable_creator)
    try:
        yield
    finally:
        _creators.stack = outer


@export("enable_resource_variables")
def enable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = True


@export("disable_resource_variables")
def disable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = False


@export("resource_variables_enabled")
def resource_variables_enabled() -> bool:
    return _resources_by_default


def _create(use_resource: bool | None = None, **arguments: Any) -> Variable:
    # These are built on this module.
    from tensormill.ops.resource_variables import ResourceVariable
    from tensormill.ops.variable_scope import get_variable_scope

    if arguments.get("variable_def") is not None:
        use_resource = arguments["variable_def"].is_resource
    if use_resource is None:
        with graph_of([arguments.get("initial_value")]).as_default():
            use_resource = get_variable_scope().use_resource
    if use_resource is None:
        use_resource = _resources_by_default
    return type.__call__(ResourceVariable if use_resource else Variable, **arguments)


class _VariableType(type):
    """Sends `Variable(...)`, but not a subclass's construction, through the open creator scopes."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        create: Callable[..., Any] = _create
        for creator in _creators.stack:
            create = partial(creator, create)
        return create(**{**_DEFAULTS, **dict(zip(_DEFAULTS, args, strict=False)), **kwargs})


@export("Variable")
class Variable(metaclass=_VariableType):
    """A tensor whose value lasts from step to step of a session, once its `initializer` has run.

    It is three nodes: the VariableV2 `<name>`, the initializer `<name>/Assign`, and `<name>/read`, which ops consume.
    """

    is_tensor_like = True
    __array_priority__ = Tensor.__array_priority__
    SaveSliceInfo: ClassVar[type[SaveSliceInfo]] = SaveSliceInfo

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if variable_def is not None:
            if initial_value is not None:
                raise ValueError("variable_def and initial_value are mutually exclusive.")
            self._find_nodes(variable_def, import_scope)
            return
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if collections is not None and not isinstance(collections, (list, tuple, set)):
            raise ValueError(f"collections must be a list, tuple or set, not {collections!r}")
        if constraint is not None and not callable(constraint):
            raise ValueError("The `constraint` argument must be a callable.")
        self.trainable = is_trained(trainable, synchronization)
        self.synchronization = synchronization
        self.aggregation = aggregation
        self._save_slice_info: SaveSliceInfo | None = None
        self.constraint = constraint
        self.graph = graph_of([initial_value])
        with self.graph.as_default(), init_scope(), name_scope(name or "Variable") as scope:
            self.initial_value = self._initial_tensor(initial_value, dtype)
            if self.initial_value.op._node.is_in_branch_or_loop:
                raise ValueError(f"{self.initial_value} is inside a cond or loop. Pass a lambda as the initial value.")
            if shape is None:
                shape = self.initial_value.shape if validate_shape else TensorShape(None)
                if validate_shape and not shape.is_fully_defined():
                    raise ValueError(f"initial_value must have a shape specified: {self.initial_value}")
            self._add_nodes(scope, shape, validate_shape, caching_device)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        self.graph.add_to_collections([*keys, GraphKeys.TRAINABLE_VARIABLES] if self.trainable else keys, self)

    @staticmethod
    def _initial_tensor(initial_value: Any, dtype: Any) -> Tensor:
        if not callable(initial_value):
            return convert_to_tensor(initial_value, dtype, "initial_value")
        with name_scope("Initializer"):
            return convert_to_tensor(initial_value(), dtype, "initial_value")

    def _add_nodes(self, scope: str, shape: Any, validate_shape: bool, caching_device: Any) -> None:
        container = self.graph._python_scope.container
        self._variable: Tensor = raw_ops.VariableV2(shape, self.initial_value.dtype, container, name=scope)
        with colocate_with(self._variable):
            self.initializer: Operation = assign(self._variable, self.initial_value, validate_shape).op
        with colocate_with(self._variable) if caching_device is None else device(caching_device):
            self._snapshot = self.read_value()

    def _find_nodes(self, proto: Any, import_scope: str | None) -> None:
        def find(name: str) -> Any:
            return self.graph.as_graph_element(f"{import_scope.rstrip('/')}/{name}" if import_scope else name)

        self.graph = get_default_graph()
        self._variable, self._snapshot = find(proto.variable_name), find(proto.snapshot_name)
        self.initializer = find(proto.initializer_name)
        if proto.initial_value_name:
            self.initial_value = find(proto.initial_value_name)
        else:  # Older files do not name it.
            self.initial_value = self.initializer.inputs[-1]
        self.trainable = proto.trainable
        self.synchronization = VariableSynchronization(proto.synchronization)
        self.aggregation = VariableAggregation(proto.aggregation)
        self.constraint = self._save_slice_info = None
        if proto.HasField("save_slice_info_def"):
            block = proto.save_slice_info_def
            name = f"{import_scope.rstrip('/')}/{block.full_name}" if import_scope else block.full_name
            extents = map(list, (block.full_shape, block.var_offset, block.var_shape))
            self._save_slice_info = SaveSliceInfo(name, *extents)

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """The variable that a VariableDef describes, whose nodes the default graph already has."""
        return _create(variable_def=variable_def, import_scope=import_scope)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A VariableDef, with names relative to `export_scope`; or None if the variable is outside that."""
        prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
        if not self._variable.name.startswith(prefix):
            return None
        proto = protos.VariableDef(
            variable_name=self._variable.name.removeprefix(prefix),
            initializer_name=self.initializer.name.removeprefix(prefix),
            snapshot_name=self._snapshot.name.removeprefix(prefix),
            initial_value_name=self.initial_value.name.removeprefix(prefix),
            is_resource=self._variable.op.type == "VarHandleOp",
            trainable=self.trainable,
            synchronization=self.synchronization.value,
            aggregation=self.aggregation.value,
        )
        if block := self._save_slice_info:
            proto.save_slice_info_def.full_name = block.full_name.removeprefix(prefix)
            for field in "full_shape", "var_offset", "var_shape":
                getattr(proto.save_slice_info_def, field).extend(map(int, getattr(block, field)))
        return proto

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def dtype(self) -> DType:
        return self._variable.dtype

    @property
    def device(self) -> str:
        return self._variable.device

    @property
    def shape(self) -> TensorShape:
        return self._variable.shape

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._variable.set_shape(shape)
        self._snapshot.set_shape(shape)

    def value(self) -> Tensor:
        return self._snapshot

    def read_value(self) -> Tensor:
        """The value, read under the current control dependencies."""
        return identity(self._variable, name="read")

    def initialized_value(self) -> Tensor:
        """The value, for another variable's initializer. The engine runs initializers in the order they need."""
        with self.graph.as_default(), control_dependencies(None):
            return self.read_value()

    def eval(self, session: Session | None = None) -> Any:
        return self._as_graph_element().eval(session=session)

    def load(self, value: Any, session: Session | None = None) -> None:
        """Sets the value without adding to the graph."""
        defaults.session_for(self.graph, session).run(self.initializer, {self.initializer.inputs[1]: value})

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        return _written(assign(self, value, use_locking=use_locking, name=name), read_value)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _written(assign_add(self, delta, use_locking, name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        return _written(assign_sub(self, delta, use_locking, name), read_value)

    def count_up_to(self, limit: int) -> Tensor:
        return raw_ops.CountUpTo(self, limit=limit)

    def scatter_add(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return raw_ops.ScatterAdd(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def scatter_sub(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return raw_ops.ScatterSub(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def scatter_update(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return raw_ops.ScatterUpdate(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def batch_scatter_update(self, sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        return batch_scatter_update(self, sparse_delta.indices, sparse_delta.values, use_locking, name)

    def scatter_nd_add(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return raw_ops.ScatterNdAdd(self, indices, updates, use_locking=True, name=name)

    def scatter_nd_sub(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return raw_ops.ScatterNdSub(self, indices, updates, use_locking=True, name=name)

    def scatter_nd_update(self, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return raw_ops.ScatterNdUpdate(self, indices, updates, use_locking=True, name=name)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return raw_ops.GatherV2(self, indices, 0, name=name or "Gather")

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return raw_ops.GatherNd(self, indices, name=name)

    def __getitem__(self, index: Any) -> Tensor:
        """A slice of the value, whose `assign(value)` writes to that part of the variable."""
        part = self.value()[index]
        vars(part)["assign"] = partial(self._assign_slice, index)
        return part

    def _assign_slice(self, index: Any, val: Any, name: str | None = None) -> Tensor:
        with name_scope(name, "strided_slice/_assign", [self]) as scope:
            vectors, masks = encode_subscript(list(index) if isinstance(index, (list, tuple)) else [index])
            return raw_ops.StridedSliceAssign(self, *vectors, val, **masks, name=scope)

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def _get_save_slice_info(self) -> Any:
        return self._save_slice_info

    def _as_graph_element(self) -> Tensor:
        return self._variable

    def _ref(self) -> Tensor:
        return self._variable

    def __iter__(self) -> NoReturn:
        raise TypeError("'Variable' object is not iterable.")

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


_DEFAULTS = dict(zip(Variable.__init__.__code__.co_varnames[1:], Variable.__init__.__defaults__ or (), strict=False))


def _written(result: Tensor, read_value: bool) -> Tensor | Operation:
    return result if read_value else result.op


def _forward_operator(name: str) -> None:
    setattr(Variable, name, lambda self, *args: getattr(self.value(), name)(*args))


for _name in "add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor":
    _forward_operator(f"__{_name}__")
    _forward_operator(f"__r{_name}__")
for _name in "neg", "abs", "invert", "lt", "le", "gt", "ge":
    _forward_operator(f"__{_name}__")

register_tensor_conversion_function(
    Variable, lambda value, dtype, name, as_ref: value._ref() if as_ref else value.value()
)


@export("global_variables", "all_variables")
def global_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


@export("local_variables")
def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


@export("model_variables")
def model_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


@export("moving_average_variables")
def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


@export("trainable_variables")
def trainable_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


@export("variables_initializer", "initializers.variables", "initialize_variables")
def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    return group([variable.initializer for variable in var_list], name=name)


@export("global_variables_initializer", "initializers.global_variables", "initialize_all_variables")
def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


@export("local_variables_initializer", "initializers.local_variables", "initialize_local_variables")
def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


@export("is_variable_initialized")
def is_variable_initialized(variable: Any) -> Tensor:
    return raw_ops.IsVariableInitialized(variable)


@export("report_uninitialized_variables")
def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables, by default the global and local ones, that have no value yet."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    with name_scope(name, values=variables):
        names = constant([variable.op.name for variable in variables], dtypes.string)
        if not variables:
            return names
        lacking = raw_ops.LogicalNot(raw_ops.Pack([is_variable_initialized(variable) for variable in variables]))
        return raw_ops.GatherNd(names, raw_ops.Where(lacking))


@export("assert_variables_initialized")
def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Tensor | None:
    """A tensor that raises FailedPreconditionError when it is run before all the variables have values."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    if not variables:
        return None
    with control_dependencies([raw_ops.Snapshot(variable._as_graph_element()) for variable in variables]):
        return constant([len(variable.shape or ()) for variable in variables])
