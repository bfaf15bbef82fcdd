"""What a Saver works on: objects that give tensors to save, and take them back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework.graph import colocate_with
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.ops.assign import assign
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.variables import Variable


class SaveSpec:
    """One entry of a checkpoint, or one block of an entry if `slice_spec` is not empty."""

    def __init__(self, tensor: Any, slice_spec: str, name: str, dtype: Any = None) -> None:
        self.tensor = tensor() if callable(tensor) else tensor
        self.slice_spec = slice_spec
        self.name = name
        self.dtype = dtype or self.tensor.dtype.base_dtype


class SaveableObject:
    """State other than a variable's. A Saver finds it in `var_list` or in the SAVEABLE_OBJECTS collection."""

    def __init__(self, op: Any, specs: Sequence[SaveSpec], name: str) -> None:
        self.op = op
        self.specs = specs
        self.name = name

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        """The operation that takes the state back, from a tensor for each spec."""
        raise NotImplementedError


class SaveableVariable(SaveableObject):
    def __init__(self, variable: Any, name: str) -> None:
        self.variable = variable
        reference, block = _reference(variable), block_of(variable)
        value = variable._as_graph_element() if isinstance(variable, Variable) else variable
        super().__init__(reference, [SaveSpec(value, block.spec if block else "", name)], name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        with colocate_with(self.op):
            value = restored_tensors[0]
            if restored_shapes is not None:
                value = raw_ops.Reshape(value, restored_shapes[0])
            if not self.op.dtype._is_ref_dtype:
                return raw_ops.AssignVariableOp(self.variable, value)
            return assign(self.op, value, validate_shape=self.op.shape.is_fully_defined())


def _reference(variable: Any) -> Tensor:
    """The reference or the handle."""
    if isinstance(variable, Variable):
        return variable._ref()
    if not isinstance(variable, Tensor) or not variable.dtype._is_ref_dtype:
        raise TypeError(f"Variable to save is not a Variable: {variable!r}")
    return variable


def block_of(variable: Any) -> Any:
    """The SaveSliceInfo of a part of a larger variable, or else None."""
    return getattr(variable, "_save_slice_info", None)


def parts_of(item: Any) -> list[Any]:
    """The parts of a partitioned variable, which may be given as a list; or just the item."""
    if not isinstance(item, (list, tuple, PartitionedVariable)):
        return [item]
    parts = list(item)
    if not all(map(block_of, parts)) or len({block_of(part).full_name for part in parts}) != 1:
        raise ValueError(f"Slices must all be parts of one variable: {parts}")
    return parts


def op_list_to_dict(op_list: Iterable[Any]) -> dict[str, Any]:
    """Variables and saveable objects by the names that they are saved under. The parts of a variable form a list."""
    if not isinstance(op_list, Iterable) or is_tensor(op_list):
        raise TypeError(f"Variables to save should be passed in a dict or a list: {op_list!r}")
    named: dict[str, Any] = {}
    for item in dict.fromkeys(part for each in op_list for part in parts_of(each)):
        if block := block_of(item):
            if not isinstance(named.setdefault(block.full_name, []), list):
                raise ValueError(f"Mixing slices and non-slices with the same name: {block.full_name}")
            named[block.full_name].append(item)
            continue
        name = item.name if hasattr(item, "specs") else _reference(item).op.name
        first = named.setdefault(name, item)
        if first is not item and (isinstance(first, list) or hasattr(item, "specs") or first.op is not item.op):
            raise ValueError(f"At least two variables have the same name: {name}")
    return named


def saveables_of(var_list: Any) -> list[SaveableObject]:
    """A Saver's `var_list` as saveable objects, in the order of their names."""
    named = var_list if isinstance(var_list, Mapping) else op_list_to_dict(var_list)
    if not all(isinstance(name, str) for name in named):
        raise TypeError(f"The names of variables to save must be strings: {list(named)}")
    saveables = [
        part if hasattr(part, "specs") else SaveableVariable(part, name)
        for name in sorted(named)
        for part in parts_of(named[name])
    ]
    owners: dict[Any, SaveableObject] = {}
    for saveable in saveables:
        if (first := owners.setdefault(saveable.op, saveable)) is not saveable and saveable.op is not None:
            raise ValueError(f"The same variable would be restored with two names: {first.name} and {saveable.name}")
    return saveables
