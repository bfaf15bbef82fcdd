"""Modules that only show names kept elsewhere, for the paths into TensorFlow's insides that programs import."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tensormill.framework.exports import lacking


def _resolve(path: str) -> Any:
    """What a dotted path below the package names, be it an attribute or a module. "tf" is the package."""
    value = sys.modules["tensormill"]
    for part in path.split(".") if path != "tf" else ():
        value = getattr(value, part, None) or import_module(f"{value.__name__}.{part}")
    return value


def _raw_op_name(name: str) -> str | None:
    """ "Conv2D" for "conv2d"."""
    letters = name.replace("_", "").lower()
    return next((op for op in dir(_resolve("raw_ops")) if op.lower() == letters), None)


class View(ModuleType):
    """Looks a name up in each of its sources. A source is a path, or `name=path` for one renamed thing."""

    def __init__(self, name: str, sources: str) -> None:
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, None, is_package=True)
        self.__path__ = []
        self._renamed = dict(source.split("=") for source in sources.split() if "=" in source)
        self._sources = [source for source in sources.split() if "=" not in source]

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            public = (name for name in dir(self) if not name.startswith("_"))
            return [name for name in public if not isinstance(getattr(self, name), ModuleType)]
        if name in self._renamed:
            return _resolve(self._renamed[name])
        for source in () if name.startswith("__") else self._sources:
            wanted = _raw_op_name(name) if source == "raw_ops" else name
            if wanted is not None and hasattr(module := _resolve(source), wanted):
                return getattr(module, wanted)
        raise lacking(self.__name__, name)

    def __dir__(self) -> list[str]:
        return [*vars(self), *self._renamed, *(name for source in self._sources for name in dir(_resolve(source)))]


def add_views(package: str, sources: Mapping[str, str]) -> None:
    """Adds a view below `package` for each path, and empty ones above it."""

    def view(name: str, own_sources: str = "") -> ModuleType:
        if name not in sys.modules:
            parent, _, leaf = name.rpartition(".")
            sys.modules[name] = View(name, own_sources)
            setattr(view(parent), leaf, sys.modules[name])
        return sys.modules[name]

    for path in sorted(sources):
        view(f"{package}.{path}", sources[path])
