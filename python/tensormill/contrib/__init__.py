"""The parts of `tf.contrib` that programs use. Each subpackage is imported when it is first named."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"Tensormill has no tf.contrib.{name}")
    return import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    from pkgutil import iter_modules

    return [module.name for module in iter_modules(__path__)]
