"""The libraries that only some of Keras needs."""

from __future__ import annotations

from importlib import import_module
from typing import Any

_PACKAGES = {"PIL": "pillow", "yaml": "pyyaml"}


def required(module: str, purpose: str) -> Any:
    """The module, or an error that says how to install it."""
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top:
            raise
        package = _PACKAGES.get(top, top)
        raise ImportError(f"{purpose} needs {package}: pip install 'tensormill[keras]'", name=top) from None
