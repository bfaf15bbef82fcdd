"""Lambda: a function as a layer, and how a config holds that function.

A config has the function's bytecode, or its name. Reading either could run anything, so it takes the user's leave:
`serialization.allowing_stored_code`. A function that the user supplies as a custom object needs none.
"""

from __future__ import annotations

import base64
import inspect
import marshal
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import count
from types import CellType, CodeType, FunctionType
from typing import Any

from tensormill.framework import nest
from tensormill.framework.tensor_shape import TensorShape
from tensormill.keras import backend, serialization
from tensormill.keras.layer import Layer, as_shapes
from tensormill.ops.variables import variable_creator_scope

# Stands for the file's name in stored bytecode, which another version of Python could crash on.
_ORIGIN = f"<a Lambda layer of Python {sys.version_info.major}.{sys.version_info.minor}>"
_MODULE_KEYS = {"function": "module", "output_shape": "output_shape_module", "mask": "mask_module"}


class _Live(str):
    """Text in a config that still knows its function. A file has the bare text."""

    function: Callable[..., Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def __deepcopy__(self, memo: Any) -> _Live:
        return self


def _stored(function: Any) -> tuple[Any, str]:
    """What a config has for a function, and which form that is."""
    if not isinstance(function, FunctionType):
        name = _Live(getattr(function, "__name__", type(function).__name__))
        name.function = function
        return name, "function"
    code = _Live(base64.encodebytes(marshal.dumps(function.__code__.replace(co_filename=_ORIGIN))).decode())
    code.function = function
    closure = function.__closure__ and tuple(cell.cell_contents for cell in function.__closure__)
    return (code, function.__defaults__, closure), "lambda"


def _from_bytecode(stored: Any, names: dict[str, Any], layer: str) -> Callable[..., Any]:
    text, defaults, closure = (stored, None, None) if isinstance(stored, str) else stored
    try:
        code = marshal.loads(base64.decodebytes(text.encode()))
    except (EOFError, SystemError, TypeError, ValueError):
        code = None
    is_foreign = isinstance(code, CodeType) and code.co_filename.startswith("<a Lambda") and code.co_filename != _ORIGIN
    if not isinstance(code, CodeType) or is_foreign:
        raise ValueError(f"Layer {layer} holds bytecode that is damaged, or for another version of Python.")
    return FunctionType(code, names, None, defaults and tuple(defaults), closure and tuple(map(CellType, closure)))


def _restored(key: str, config: Mapping[str, Any]) -> Any:
    stored, form, layer = config.get(key), config.get(f"{key}_type", "raw"), config.get("name")
    if form == "raw" and key != "function":
        return stored
    text = stored[0] if isinstance(stored, (list, tuple)) else stored
    if isinstance(text, _Live):
        return text.function
    objects, alias = serialization.custom_objects_in_scope(), layer if key == "function" else f"{layer}.{key}"
    for name in alias, *[stored] * (form == "function"):
        if name in objects:
            return objects[name]
    if key == "output_shape" and layer in objects:
        return None  # The function that the user gave shows it.
    advice = f"Pass its {key} in `custom_objects={{{alias!r}: ...}}`"
    if not serialization.is_stored_code_allowed():
        raise ValueError(
            f"Layer {layer} is a Lambda, whose stored code could do anything. {advice}; "
            "or, if you trust the file, load it with `safe_mode=False`."
        )
    try:
        names = {"K": backend, "backend": backend, **_names_in(config.get(_MODULE_KEYS[key])), **objects}
        if form == "lambda":
            return _from_bytecode(stored, names, str(layer))
        if stored not in names:
            raise ValueError(f"Layer {layer} calls an unknown function, {stored}.")
        return names[stored]
    except ValueError as error:
        raise ValueError(f"{error} {advice}.") from None


def _names_in(module: str | None) -> dict[str, Any]:
    try:
        return vars(import_module(module)) if module else {}
    except ModuleNotFoundError:
        return {}


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    """Those after the input's. Some built-in functions do not tell."""
    try:
        return list(inspect.signature(function).parameters)[1:]
    except ValueError:
        return []


class Lambda(Layer):
    """The function is given `arguments`, and `mask` and `training` if it names them. It may make variables."""

    def __init__(
        self,
        function: Callable[..., Any],
        output_shape: Any = None,
        mask: Any = None,
        arguments: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.function, self._output_shape, self.mask = function, output_shape, mask
        self.arguments, self.supports_masking = dict(arguments or {}), mask is not None
        self._made: list[Any] = []

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        places = count()

        def made_once(create: Callable[..., Any], **arguments: Any) -> Any:
            if (place := next(places)) == len(self._made):
                self._made.append(create(**arguments))
                backend.track_variable(self._made[place])
            return self._made[place]

        named = _parameter_names(self.function)
        arguments = {key: value for key, value in (("mask", mask), ("training", training)) if key in named}
        with variable_creator_scope(made_once):
            return self.function(inputs, **arguments | self.arguments)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def compute_output_shape(self, input_shape: Any) -> Any:
        if self._output_shape is None:
            return super().compute_output_shape(input_shape)
        shapes = as_shapes(input_shape)
        if callable(self._output_shape):
            return as_shapes(self._output_shape(nest.map_structure(lambda shape: tuple(shape.as_list()), shapes)))
        batch = TensorShape(nest.flatten(shapes)[0][:1])
        return nest.map_structure(batch.concatenate, as_shapes(self._output_shape))

    def _config_value(self, key: str) -> Any:
        return None if key in _MODULE_KEYS else super()._config_value(key)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        for key, value in ("function", self.function), ("output_shape", self._output_shape), ("mask", self.mask):
            stored, form = _stored(value) if callable(value) else (serialization.serialize(value), "raw")
            module = getattr(value, "__module__", None) if callable(value) else None
            config |= {key: stored, f"{key}_type": form, _MODULE_KEYS[key]: module}
        return {key: value for key, value in config.items() if self.mask is not None or not key.startswith("mask")}

    @classmethod
    def from_config(cls, config: Any) -> Any:
        details = {*_MODULE_KEYS.values(), *(f"{key}_type" for key in _MODULE_KEYS)}
        own = {key: value for key, value in config.items() if key not in details}
        return cls(**own | {key: _restored(key, config) for key in _MODULE_KEYS})
