"""Publishes objects under TensorFlow's names.

A namespace such as `tf.nn` is a module made on first use, unless a real module of that name is already imported.
`tensormill.compat.v1` is the package itself, so each namespace can also be imported beneath that name.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any, TypeVar

from tensormill import protos

T = TypeVar("T")

_PACKAGE = "tensormill"


def lacking(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r}: docs/compatibility.md lists what is left out")


def namespace(path: str) -> ModuleType:
    """The module for a dotted path below the package. The empty path is the package."""
    suffix = f".{path}" if path else ""
    module = sys.modules.get(_PACKAGE + suffix)
    if module is None:
        module = sys.modules[_PACKAGE + suffix] = module_from_spec(ModuleSpec(_PACKAGE + suffix, None, is_package=True))
        export(path)(module)
        _loaders_of(module)
    sys.modules[f"{_PACKAGE}.compat.v1{suffix}"] = module
    return module


def export(*names: str) -> Callable[[T], T]:
    """`@export("math.add", "add")` makes a function, or any other object, both `tf.math.add` and `tf.add`."""

    def publish(value: T) -> T:
        for name in names:
            path, _, leaf = name.rpartition(".")
            setattr(namespace(path), leaf, value)
        return value

    return publish


def export_lazily(name: str, load: Callable[[], Any]) -> None:
    """Publishes what `load` gives, which is called only when the name is used."""
    path, _, leaf = name.rpartition(".")
    _loaders_of(namespace(path))[leaf] = load


def _loaders_of(module: ModuleType) -> dict[str, Callable[[], Any]]:
    if "_loaders" not in vars(module):
        loaders: dict[str, Callable[[], Any]] = {}

        def find(attribute: str) -> Any:
            if attribute not in loaders:
                raise lacking(module.__name__, attribute)
            return loaders[attribute]()

        vars(module).update(_loaders=loaders, __getattr__=find, __dir__=lambda: [*vars(module), *loaders])
    return vars(module)["_loaders"]


def export_from(module: str, *names: str) -> None:
    """Publishes the attributes of a module that the names end in, without importing it yet."""
    for name in names:
        export_lazily(name, partial(_attribute, module, name.rpartition(".")[2]))


def _attribute(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def export_proto(*names: str) -> None:
    """Publishes the message class that the names end in, without importing protobuf yet."""
    for name in names:
        export_lazily(name, partial(getattr, protos, name.rpartition(".")[2]))
