"""Module: an object that finds the variables and modules among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from tensormill.framework.exports import export
from tensormill.framework.graph import name_scope
from tensormill.ops.variables import Variable


def snake_case(name: str) -> str:
    """`Conv2DTranspose` is "conv2d_transpose", and `BasicLSTMCell` is "basic_lstm_cell"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])", "_", name).lower()


def _leaves(value: Any) -> Iterator[Any]:
    """As `nest.flatten`, but for containers whose keys need not sort."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


@export("Module")
class Module:
    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid module name. Module names must be valid Python identifiers.")
        self._name = name or snake_case(type(self).__name__)
        with name_scope(self._name) as self._scope_name:
            pass

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> AbstractContextManager[str]:
        return name_scope(self._scope_name)

    @property
    def variables(self) -> Any:
        return tuple(item for item in self._members({id(self)}) if isinstance(item, Variable))

    @property
    def trainable_variables(self) -> Any:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(item for item in self._members({id(self)}) if isinstance(item, Module))

    def _members(self, seen: set[int]) -> Iterator[Variable | Module]:
        """Its own, by attribute name, and then those of its submodules."""
        own = {id(item): item for item in _leaves(vars(self)) if isinstance(item, (Variable, Module))}
        new = [item for key, item in own.items() if key not in seen]
        seen.update(own)
        yield from new
        for item in new:
            if isinstance(item, Module):
                yield from item._members(seen)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped
