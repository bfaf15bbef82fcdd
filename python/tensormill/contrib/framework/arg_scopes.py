"""`arg_scope`: default keyword arguments for chosen functions, while a `with` block is open."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Function = Callable[..., Any]
Scope = dict[str, dict[str, Any]]  # Keyword arguments, by `arg_scope_func_key`.


class _State(threading.local):
    def __init__(self) -> None:
        self.scope: Scope = {}


_state = _State()


def current_arg_scope() -> Scope:
    return _state.scope


def arg_scope_func_key(op: Function) -> str:
    return getattr(op, "_key_op", str(op))


def has_arg_scope(func: Function) -> bool:
    return hasattr(func, "_key_op")


def add_arg_scope(func: Function) -> Function:
    """Lets `arg_scope` give arguments to a function."""
    key = arg_scope_func_key(func)

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **{**_state.scope.get(key, {}), **kwargs})

    vars(scoped)["_key_op"] = key
    return scoped


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Scope]:
    """Adds `kwargs` to the defaults of a list of functions; or goes back to a scope that an earlier call gave."""
    outer = _state.scope
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("When attempting to re-use a scope by suppling a dictionary, kwargs must be empty.")
        scope = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, (list, tuple)):
        scope = dict(outer)
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function} is not decorated with @add_arg_scope")
            key = arg_scope_func_key(function)
            scope[key] = {**outer.get(key, {}), **kwargs}
    else:
        raise TypeError("list_ops_or_scope must either be a list/tuple or reused scope (i.e. dict)")
    _state.scope = scope
    try:
        yield scope
    finally:
        _state.scope = outer
