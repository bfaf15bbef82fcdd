"""Arguments that TensorFlow renamed, and still takes under either name."""

from __future__ import annotations

from typing import Any


def either(default: Any = None, /, **spellings: Any) -> Any:
    """`either(False, keepdims=keepdims, keep_dims=keep_dims)` is the one that is not None, or else the default."""
    given = [name for name, value in spellings.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both {given[0]!r} and {given[1]!r}")
    return spellings[given[0]] if given else default
