"""Configs, and the one registry in which their names are looked up.

A name in a config can only mean what `register` has listed for its kind, or what the user has supplied as a custom
object. So reading a config imports and calls nothing else.
"""

from __future__ import annotations

import inspect
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, TypeVar

import numpy as np

from tensormill.framework.dtypes import DType
from tensormill.framework.tensor_shape import Dimension, TensorShape

T = TypeVar("T")

# The modules of this package that register each kind.
_MODULES = {
    "activation": ["activations"],
    "constraint": ["constraints"],
    "initializer": ["initializers"],
    "layer": ["layers", "models"],
    "loss": ["losses"],
    "metric": ["metrics"],
    "optimizer": ["optimizers"],
    "regularizer": ["regularizers"],
    "schedule": ["optimizers"],
}

_registered: defaultdict[str, dict[str, Any]] = defaultdict(dict)
_custom_objects: dict[str, Any] = {}


def register(kind: str, *names: str) -> Callable[[T], T]:
    """`@register("loss", "mse")` lists a class or function under its own name and these others."""

    def add(value: Any) -> Any:
        _registered[kind].update(dict.fromkeys([value.__name__, *names], value))
        return value

    return add


def is_built_in(value: Any) -> bool:
    """Whether a class or function is this package's, and not a user's."""
    return value.__module__.startswith(f"{__package__}.")


# Custom objects.


class _Scopes(threading.local):
    stack: tuple[Mapping[str, Any], ...] = ()  # Innermost first.
    noted: dict[str, Any] | None = None
    allows_code = False


_scopes = _Scopes()


class CustomObjectScope:
    """Within it, configs may name the classes and functions in these dictionaries."""

    def __init__(self, *args: Mapping[str, Any] | None) -> None:
        self.custom_objects = {name: value for objects in args for name, value in (objects or {}).items()}

    def __enter__(self) -> CustomObjectScope:
        _scopes.stack = (self.custom_objects, *_scopes.stack)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack = _scopes.stack[1:]


custom_object_scope = CustomObjectScope


def get_custom_objects() -> dict[str, Any]:
    """The custom objects that are always in scope, to be changed in place."""
    return _custom_objects


def custom_objects_in_scope() -> dict[str, Any]:
    return {name: value for objects in (_custom_objects, *reversed(_scopes.stack)) for name, value in objects.items()}


@contextmanager
def allowing_stored_code(is_allowed: bool = True) -> Iterator[None]:
    """Within it, a Lambda layer may take its function from a config, which can then run whatever it likes."""
    outer, _scopes.allows_code = _scopes.allows_code, is_allowed
    try:
        yield
    finally:
        _scopes.allows_code = outer


def is_stored_code_allowed() -> bool:
    return _scopes.allows_code


# From configs to objects.


def look_up(kind: str, name: str, module_objects: Mapping[str, Any] | None = None) -> Any:
    """The class or function of this name: a custom one, or else one of `module_objects` or of the registry."""
    if module_objects is None:
        for module in _MODULES.get(kind, ()):
            import_module(f"{__package__}.{module}")
    for objects in (*_scopes.stack, _custom_objects, _registered[kind] if module_objects is None else module_objects):
        if name in objects:
            return objects[name]
    raise ValueError(f"Unknown {kind}: {name}. If it is your own, pass it in `custom_objects`.")


def deserialize_keras_object(
    identifier: Any,
    module_objects: Mapping[str, Any] | None = None,
    custom_objects: Mapping[str, Any] | None = None,
    printable_module_name: str = "object",
) -> Any:
    """The object for a name, or for `{"class_name": ..., "config": ...}`. A named class is given no arguments."""
    kind = printable_module_name
    if identifier is None:
        return None
    with CustomObjectScope(custom_objects):
        if isinstance(identifier, str):
            found = look_up(kind, identifier, module_objects)
            is_maker = kind in ("initializer", "regularizer") and found in _registered[kind].values()  # As "l2" is.
            return found() if is_maker or isinstance(found, type) else found
        is_config = isinstance(identifier, Mapping) and isinstance(identifier.get("class_name"), str)
        if not is_config or "config" not in identifier:
            raise ValueError(f"Could not interpret serialized {kind}: {identifier!r:.200}")
        cls, config = look_up(kind, identifier["class_name"], module_objects), identifier["config"]
        if not hasattr(cls, "from_config"):
            return cls(**config)
        config = dict(config) if isinstance(config, Mapping) else config  # `from_config` may pop from it.
        if "custom_objects" in inspect.signature(cls.from_config).parameters:
            return cls.from_config(config, custom_objects=custom_objects_in_scope())
        return cls.from_config(config)


def deserialize(kind: str, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    return deserialize_keras_object(config, None, custom_objects, kind)


def get(kind: str, identifier: Any) -> Any:
    """What an argument such as `activation=` stands for: a name or config is looked up, None or a callable is kept."""
    if isinstance(identifier, (str, Mapping)):
        return deserialize(kind, identifier)
    if identifier is None or callable(identifier):
        return identifier
    raise ValueError(f"Could not interpret {kind} identifier: {identifier!r:.200}")


# From objects to configs.


def rebuilt(instance: Any, **changes: Any) -> Any:
    """A new object from the config of this one, with its very classes and functions, whatever their names."""
    noted: dict[str, Any] = {}
    outer, _scopes.noted = _scopes.noted, noted
    try:
        config = instance.get_config()
    finally:
        _scopes.noted = outer
    with custom_object_scope(noted):
        return type(instance).from_config(config | changes)


def name_of(named: Any) -> str:
    name = named.__name__
    while _scopes.noted is not None and _scopes.noted.setdefault(name, named) is not named:
        name += "'"  # All lambdas have one name.
    return name


def serialize_keras_object(instance: Any) -> Any:
    """A class's name and a config, or a function's name."""
    if instance is None:
        return None
    if hasattr(instance, "get_config") and not isinstance(instance, type):
        return {"class_name": name_of(type(instance)), "config": instance.get_config()}
    if hasattr(instance, "__name__"):
        return name_of(instance)
    raise ValueError(f"Cannot serialize {instance!r}, which has neither `get_config` nor a name")


def serialize(value: Any) -> Any:
    """Any value of a config, in terms that JSON has. Tuples stay tuples."""
    if isinstance(value, Mapping):
        return {key: serialize(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [*map(serialize, value)] if isinstance(value, list) else tuple(map(serialize, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, TensorShape):
        return None if value.rank is None else tuple(value.as_list())
    if isinstance(value, Dimension):
        return value.value
    if isinstance(value, DType):
        return value.name
    return serialize_keras_object(value) if callable(value) or hasattr(value, "get_config") else value


@cache
def config_keys(cls: Any) -> tuple[str, ...]:
    keys: list[str] = []
    for base in cls.__mro__:
        if is_built_in(base) and "__init__" in vars(base):
            _, *parameters = inspect.signature(vars(base)["__init__"]).parameters.values()
            keys += [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
            if not any(each.kind is each.VAR_KEYWORD for each in parameters):
                break
    return tuple(key for key in dict.fromkeys(keys) if key not in cls._not_in_config and not key.startswith("_"))


class Configurable:
    """Its config has each parameter of its constructor, with the value of the attribute of that name.

    A constructor that takes `**kwargs` has the parameters of the next one too. Only this package's constructors count,
    since a user's subclass adds its own entries to `super().get_config()`.
    """

    _not_in_config: ClassVar[tuple[str, ...]] = ()

    def get_config(self) -> dict[str, Any]:
        cls: type = type(self)
        return {key: serialize(self._config_value(key)) for key in config_keys(cls)}

    def _config_value(self, key: str) -> Any:
        return getattr(self, key)

    @classmethod
    def from_config(cls, config: Any) -> Any:
        return cls(**config)
