"""The base of all optimizers. Subclasses override the same private methods as they do in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.dtypes import as_dtype
from tensormill.framework.exports import export
from tensormill.framework.graph import (
    Graph,
    GraphKeys,
    Operation,
    colocate_with,
    control_dependencies,
    get_default_graph,
    init_scope,
    name_scope,
)
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.assign import assign, assign_add
from tensormill.ops.gradients import gradients
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.sources import group
from tensormill.ops.variables import Variable
from tensormill.training.slots import create_filled_slot, create_slot

Gradient = Tensor | IndexedSlices


def _gate(grads: list[Gradient]) -> list[Operation]:
    """What the updates wait for. It takes the gradients as data, so that they can still be fed.

    It costs nothing here, but TensorFlow would otherwise run an exported update while a gradient reads its variable.
    """
    values = [grad.values if isinstance(grad, IndexedSlices) else grad for grad in grads]
    return [raw_ops.IdentityN(values, name="gate")[0].op] if len(values) > 1 else []


def summed_by_row(values: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """The values and indices of a sparse gradient, with each index only once."""
    distinct, positions = raw_ops.Unique(indices)
    return raw_ops.UnsortedSegmentSum(values, positions, raw_ops.Size(distinct)), distinct


@export("train.Optimizer")
class Optimizer:
    """Adds the ops that move variables against the gradient of a loss."""

    # Gating changes nothing here: a gradient always sees the variables as they were before the step's updates.
    GATE_NONE = 0
    GATE_OP = 1
    GATE_GRAPH = 2

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("Must specify the optimizer name")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Operation, Variable]] = {}
        self._non_slots: dict[tuple[str, Graph], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """`compute_gradients`, then `apply_gradients`."""
        grads_and_vars = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(grads_and_vars, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """Pairs each variable, by default each trainable one, with its gradient, or None if the loss ignores it."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients}")
        loss = convert_to_tensor(loss() if callable(loss) else loss)
        _require_floating(loss)
        if var_list is None:
            var_list = loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        variables = nest.flatten(var_list)
        if not variables:
            raise ValueError("No variables to optimize.")
        grads = gradients(
            loss,
            variables,
            grad_ys=grad_loss,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        return list(zip(grads, variables, strict=True))

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[Any, Variable]], global_step: Any = None, name: str | None = None
    ) -> Operation:
        """An operation that updates each variable that has a gradient, and then adds one to `global_step`."""
        given = list(grads_and_vars)
        if not given:
            raise ValueError("No variables provided.")
        pairs = [(grad, var) for grad, var in given if grad is not None]
        if not pairs:
            raise ValueError(f"No gradients provided for any variable: {[var.name for _, var in given]}.")
        variables = [var for _, var in pairs]
        for var in variables:
            _require_floating(var)
        with variables[0].graph.as_default() as graph:
            converted = [(convert_to_tensor_or_indexed_slices(grad), var) for grad, var in pairs]
            with init_scope():
                self._create_slots(variables)
            with name_scope(name, self._name) as scope:
                self._prepare()
                with control_dependencies(_gate([grad for grad, _ in converted])):
                    updates = [self._update(grad, var) for grad, var in converted]
                if global_step is None:
                    train_op = self._finish(updates, scope)
                else:
                    with control_dependencies([self._finish(updates, "update")]), colocate_with(global_step):
                        train_op = assign_add(global_step, 1, name=scope).op
            graph.add_to_collection(GraphKeys.TRAIN_OP, train_op)
        return train_op

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        return self._slots.get(name, {}).get(var.op)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The optimizer's own variables in the default graph, by name."""
        own = [*self._non_slots.values(), *(slot for slots in self._slots.values() for slot in slots.values())]
        return sorted((var for var in own if var.graph is get_default_graph()), key=lambda var: var.name)

    def _update(self, grad: Gradient, var: Variable) -> Any:
        constraint, is_resource = getattr(var, "constraint", None), isinstance(var, ResourceVariable)
        with name_scope(f"update_{var.op.name}"), colocate_with(var):
            if isinstance(grad, IndexedSlices):
                if constraint:
                    raise RuntimeError("Cannot use a constraint function on a sparse variable.")
                if is_resource:
                    return self._resource_apply_sparse_duplicate_indices(grad.values, var, grad.indices)
                return self._apply_sparse_duplicate_indices(grad, var)
            update = self._resource_apply_dense(grad, var) if is_resource else self._apply_dense(grad, var)
            if not constraint:
                return update
            with control_dependencies([update]):
                return assign(var, constraint(var))

    # For subclasses to override.

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the optimizer's variables, if it has not yet."""

    def _prepare(self) -> None:
        """Makes the tensors that all updates share."""

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        return group(update_ops, name=name_scope)

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """No index occurs twice in `grad`."""
        raise NotImplementedError

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        values, indices = summed_by_row(grad.values, grad.indices)
        if isinstance(var, ResourceVariable):
            return self._resource_apply_sparse(values, var, indices)
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    # raw_ops picks the form of an update that suits its variable, so these need no overriding.

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        return self._apply_dense(grad, handle)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices, raw_ops.Shape(handle)), handle)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        return self._apply_sparse_duplicate_indices(IndexedSlices(grad, indices, raw_ops.Shape(handle)), handle)

    # For subclasses to call.

    def _slot(self, var: Variable, slot_name: str, create: Callable[[], Variable]) -> Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var.op not in slots:
            slots[var.op] = create()
        return slots[var.op]

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        """A variable named `<var>/<op_name>` that lives beside `var`. `val` is its initial value, or makes it."""
        return self._slot(var, slot_name, lambda: create_slot(var, val, op_name))

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        def initial_value() -> Tensor:
            return initializer(TensorShape(shape).as_list(), dtype=as_dtype(dtype).base_dtype)

        return self._get_or_make_slot(var, initial_value if callable(initializer) else initializer, slot_name, op_name)

    def _filled_slot(self, var: Variable, number: float, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: create_filled_slot(var, number, op_name))

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Variable) -> Variable:
        graph = colocate_with.graph
        if (name, graph) not in self._non_slots:
            with graph.colocate_with(colocate_with):
                use_resource = isinstance(colocate_with, ResourceVariable)
                self._non_slots[name, graph] = Variable(initial_value, False, name=name, use_resource=use_resource)
        return self._non_slots[name, graph]

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Any:
        return self._non_slots.get((name, graph or get_default_graph()))


def _require_floating(value: Tensor | Variable) -> None:
    if not value.dtype.is_floating:
        raise ValueError(f"Invalid type {value.dtype.base_dtype!r} for {value.name}, expected a floating-point type.")


def hyperparameter(value: Any, name: str) -> Tensor:
    """A number, a tensor, or a function that gives either."""
    return convert_to_tensor(value() if callable(value) else value, name=name)


def cast_like(var: Variable, *values: Any) -> list[Tensor]:
    """Hyperparameters in the dtype of a variable."""
    dtype = var.dtype.base_dtype
    return [value if value.dtype.base_dtype is dtype else raw_ops.Cast(value, DstT=dtype) for value in values]
