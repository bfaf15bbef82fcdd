"""Variables that keep an optimizer's or an average's state for another variable, the primary."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import colocate_with, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.array import fill, zeros
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.variable_scope import AUTO_REUSE, variable_scope, variable_store
from tensormill.ops.variables import Variable


def create_slot(primary: Any, val: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    """A variable named `<variable scope>/<primary>/<name>`. `val` is its initial value, or makes it."""
    options: dict[str, Any] = {
        "trainable": False,
        "validate_shape": (primary if callable(val) else convert_to_tensor(val)).shape.is_fully_defined(),
        "use_resource": isinstance(primary, ResourceVariable),
    }
    with (
        variable_scope(None, f"{primary.op.name}/{name}", auxiliary_name_scope=False) as scope,
        name_scope(None),
        colocate_with(primary if colocate_with_primary else None, ignore_existing=True),
    ):
        if scope.reuse is AUTO_REUSE:
            options.update(dtype=primary.dtype, reuse=AUTO_REUSE)
            slot = variable_store().get_variable(scope.name, initializer=val, **options)
        else:
            slot = Variable(val, name=scope.name, **options)
    if (block := getattr(primary, "_save_slice_info", None)) and slot.shape.rank == primary.shape.rank:
        # TensorFlow cuts by length even where a variable scope has shifted the name, and checkpoints have the result.
        suffix = slot.op.name[len(primary.op.name) + 1 :]
        slot._set_save_slice_info(replace(block, full_name=f"{block.full_name}/{suffix}"))
    return slot


def create_filled_slot(primary: Any, number: float, name: str, colocate_with_primary: bool = True) -> Variable:
    """A slot of the primary's shape and dtype."""

    def initial_value() -> Tensor:
        dtype, shape = primary.dtype.base_dtype, primary.shape
        if not shape.is_fully_defined():
            shape = raw_ops.Shape(getattr(primary, "initial_value", primary))
        return fill(shape, convert_to_tensor(number, dtype)) if number else zeros(shape, dtype)

    return create_slot(primary, initial_value, name, colocate_with_primary)


def create_zeros_slot(primary: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    return create_filled_slot(primary, 0, name, colocate_with_primary)
