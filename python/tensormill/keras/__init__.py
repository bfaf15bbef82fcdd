"""`tf.keras`, as TensorFlow 1.15 has it in graph mode. Each submodule is imported when it is first named."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

__version__ = "2.2.4-tf"

_HOMES = {"Input": "inputs", "Model": "models", "Sequential": "models"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name.startswith("_") or find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"Tensormill has no tf.keras.{name}: docs/keras.md lists what is left out")
    return import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    from pkgutil import iter_modules

    return [*_HOMES, *(module.name for module in iter_modules(__path__))]
