"""Reference variables, their collections and their initializers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from tensormill import raw_ops
from tensormill.framework import defaults
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import (
    GraphKeys,
    Operation,
    colocate_with,
    control_dependencies,
    device,
    get_collection,
    graph_of,
    init_scope,
    name_scope,
)
from tensormill.framework.tensor import Tensor, convert_to_tensor, register_tensor_conversion_function
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.assign import assign, assign_add, assign_sub
from tensormill.ops.sources import group, identity

if TYPE_CHECKING:
    from tensormill.client.session import Session


@export("Variable")
class Variable:
    """A tensor whose value lasts from step to step of a session, once its `initializer` has run.

    It is three nodes: the VariableV2 `<name>`, the initializer `<name>/Assign`, and `<name>/read`, which ops consume.
    """

    is_tensor_like = True
    __array_priority__ = Tensor.__array_priority__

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
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        if variable_def is not None or use_resource:
            raise NotImplementedError("Variables from a VariableDef and resource variables are not supported")
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if collections is not None and not isinstance(collections, (list, tuple, set)):
            raise ValueError(f"collections must be a list, tuple or set, not {collections!r}")
        if constraint is not None and not callable(constraint):
            raise ValueError("The `constraint` argument must be a callable.")
        self.trainable = trainable is None or trainable
        self.constraint = constraint
        self.graph = graph_of([initial_value])
        with self.graph.as_default(), init_scope(), name_scope(name or "Variable") as scope:
            self.initial_value = _initial_tensor(initial_value, dtype)
            if self.initial_value.op._node.is_in_branch_or_loop:
                raise ValueError(f"{self.initial_value} is inside a cond or loop. Pass a lambda as the initial value.")
            if shape is None:
                shape = self.initial_value.shape if validate_shape else TensorShape(None)
                if validate_shape and not shape.is_fully_defined():
                    raise ValueError(f"initial_value must have a shape specified: {self.initial_value}")
            self._variable: Tensor = raw_ops.VariableV2(shape=shape, dtype=self.initial_value.dtype, name=scope)
            with colocate_with(self._variable):
                self.initializer = assign(self._variable, self.initial_value, validate_shape).op
            with colocate_with(self._variable) if caching_device is None else device(caching_device):
                self._snapshot = identity(self._variable, name="read")
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        self.graph.add_to_collections([*keys, GraphKeys.TRAINABLE_VARIABLES] if self.trainable else keys, self)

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
        return self._variable.eval(session=session)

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

    def _as_graph_element(self) -> Tensor:
        return self._variable

    def _ref(self) -> Tensor:
        return self._variable

    def __iter__(self) -> NoReturn:
        raise TypeError("'Variable' object is not iterable.")

    def __repr__(self) -> str:
        return f"<tf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


def _initial_tensor(initial_value: Any, dtype: Any) -> Tensor:
    if not callable(initial_value):
        return convert_to_tensor(initial_value, dtype, "initial_value")
    with name_scope("Initializer"):
        return convert_to_tensor(initial_value(), dtype, "initial_value")


def _written(result: Tensor, read_value: bool) -> Tensor | Operation:
    return result if read_value else result.op


def _forward_operator(name: str) -> None:
    setattr(Variable, name, lambda self, *args: getattr(self.value(), name)(*args))


for _name in "add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor":
    _forward_operator(f"__{_name}__")
    _forward_operator(f"__r{_name}__")
for _name in "neg", "abs", "invert", "lt", "le", "gt", "ge", "getitem":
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
