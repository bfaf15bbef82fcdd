"""Arguments that TensorFlow takes under either of two names, and those that users' functions may leave out."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any


def either(default: Any = None, /, **spellings: Any) -> Any:
    """`either(False, keepdims=keepdims, keep_dims=keep_dims)` is the one that is not None, or else the default."""
    given = [name for name, value in spellings.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both {given[0]!r} and {given[1]!r}")
    return spellings[given[0]] if given else default


def fn_args(fn: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the arguments that a caller has yet to give."""
    bound = fn.keywords if isinstance(fn, partial) else {}
    parameters = inspect.signature(fn).parameters.values()
    return tuple(p.name for p in parameters if p.name not in bound and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))


def call_with_wanted(fn: Callable[..., Any], /, **offered: Any) -> Any:
    """Calls `fn` with those of the arguments that it names."""
    return fn(**{name: offered[name] for name in fn_args(fn) if name in offered})
