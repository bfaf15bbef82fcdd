"""`tf.flags`: Abseil's flags, which here parse the command line when first read and take some older keywords."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags as _flags

_flags.disclaim_key_flags()  # A flag belongs to the module that called this one.

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _SelfParsingFlags:
    """Stands for `absl.flags.FLAGS`."""

    def __getattr__(self, name: str) -> Any:
        if name in _flags.FLAGS and not _flags.FLAGS.is_parsed():
            _flags.FLAGS(sys.argv, known_only=True)
        return getattr(_flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_flags.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return _flags.FLAGS[name]

    def __setitem__(self, name: str, flag: Any) -> None:
        _flags.FLAGS[name] = flag

    def __iter__(self) -> Iterator[str]:
        return iter(_flags.FLAGS)

    def __len__(self) -> int:
        return len(_flags.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(_flags.FLAGS)

    def __str__(self) -> str:
        return str(_flags.FLAGS)

    def __call__(self, *args: Any, **kwargs: Any) -> list[str]:
        return _flags.FLAGS(*args, **kwargs)

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self}


def _with_old_keywords(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_KEYWORDS.get(key, key): value for key, value in kwargs.items()})

    return wrapper


globals().update({name: getattr(_flags, name) for name in _flags.__all__})
for _kind in "string", "boolean", "bool", "float", "integer":
    globals()[f"DEFINE_{_kind}"] = _with_old_keywords(getattr(_flags, f"DEFINE_{_kind}"))
FLAGS = _SelfParsingFlags()
