"""The base of the optimizers whose step is a single op."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework.indexed_slices import IndexedSlices
from tensormill.framework.tensor import Tensor
from tensormill.ops.variables import Variable
from tensormill.training.optimizer import Optimizer, cast_like, hyperparameter


class Slot(NamedTuple):
    input: str  # Of the op.
    name: str  # For `get_slot`.
    initial_value: float = 0
    op_name: str | None = None  # What the variable's name ends in, if not the optimizer's name.


class FusedOptimizer(Optimizer):
    """Steps by `Apply<rule>`, or by `SparseApply<rule>`, which changes only the rows that have a gradient.

    `scalars` names, for each scalar input of the op, the attribute that holds it, without its underscore.
    """

    def __init__(
        self, use_locking: bool, name: str, rule: str, slots: list[Slot], scalars: Mapping[str, str], **attrs: Any
    ) -> None:
        super().__init__(use_locking, name)
        self._rule = rule
        self._rule_slots = slots
        self._rule_scalars = scalars
        self._rule_attrs = attrs

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            for slot in self._rule_slots:
                self._filled_slot(var, slot.initial_value, slot.name, slot.op_name or self._name)

    def _prepare(self) -> None:
        for name in self._rule_scalars.values():
            setattr(self, f"_{name}_tensor", hyperparameter(getattr(self, f"_{name}"), name))

    def _arguments(self, var: Variable) -> dict[str, Any]:
        scalars = cast_like(var, *(getattr(self, f"_{name}_tensor") for name in self._rule_scalars.values()))
        return {
            "var": var,
            **{slot.input: self.get_slot(var, slot.name) for slot in self._rule_slots},
            **dict(zip(self._rule_scalars, scalars, strict=True)),
            "use_locking": self._use_locking,
            **self._rule_attrs,
        }

    def _apply_dense(self, grad: Tensor, var: Variable) -> Tensor:
        return getattr(raw_ops, f"Apply{self._rule}")(grad=grad, **self._arguments(var))

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Tensor:
        op = getattr(raw_ops, f"SparseApply{self._rule}")
        return op(grad=grad.values, indices=grad.indices, **self._arguments(var))
