"""Templates: functions that make their variables on the first call, and share them on every later one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys
from tensormill.ops.variable_scope import Getter, VariableScope, variable_scope
from tensormill.ops.variables import Variable, trainable_variables


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool,
        unique_name: str | None,
        getter: Getter | None,
    ) -> None:
        if name is None:
            raise ValueError("name cannot be None.")
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._new_scope = partial(variable_scope, unique_name, name, custom_getter=getter)
        self._called = False
        if create_scope_now:
            with self._new_scope(auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            opened = self._new_scope()
        else:
            opened = variable_scope(self.variable_scope, reuse=self._called)
        known = len(trainable_variables())
        with opened as scope:
            self.variable_scope = self.variable_scope or scope
            result = self.func(*args, **kwargs)
        if self._called and (new := trainable_variables()[known:]):
            raise ValueError(
                "Trainable variable created when calling a template after the first time, "
                f"perhaps you used tf.Variable when you meant tf.get_variable: {new}"
            )
        self._called = True
        return result

    @property
    def variable_scope_name(self) -> str | None:
        return None if self.variable_scope is None else f"{self.variable_scope.name}/"

    def _collection(self, key: str) -> list[Variable]:
        return self.variable_scope.get_collection(key) if self.variable_scope and self._called else []

    @property
    def global_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.LOCAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def variables(self) -> list[Variable]:
        return self.global_variables + self.local_variables

    @property
    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.global_variables if not variable.trainable]

    weights, trainable_weights, non_trainable_weights = variables, trainable_variables, non_trainable_variables


@export("make_template")
def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Getter | None = None,
    **kwargs: Any,
) -> Template:
    return Template(
        name_, partial(func_, **kwargs) if kwargs else func_, create_scope_now_, unique_name_, custom_getter_
    )
