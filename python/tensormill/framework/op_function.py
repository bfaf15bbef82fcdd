"""A Python function for an op, made from its definition in the registry."""

from __future__ import annotations

import inspect
import keyword
from collections import namedtuple
from typing import Any

from tensormill import _core
from tensormill.framework import attrs as attr_values
from tensormill.framework.dtypes import DType, as_dtype
from tensormill.framework.graph import Operation, get_default_graph, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor, first_tensor


def _python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


class OpFunction:
    """Takes the op's inputs, then the attributes that they do not imply, then `name`.

    Gives a Tensor, a list for a list output, a named tuple for several outputs, or the Operation if it has none. An op
    on references that is given a resource variable becomes the op that does the same by handle.
    """

    def __init__(self, definition: _core.OpDef) -> None:
        self.__name__ = definition.name
        self._inputs = definition.inputs
        self._outputs = definition.outputs
        self._attrs = {attr.name: attr for attr in definition.attrs}
        implied = {name for arg in self._inputs for name in (arg.type_attr, arg.number_attr)}
        stated = [attr for attr in definition.attrs if attr.name not in implied]
        required = [arg.name for arg in self._inputs] + [attr.name for attr in stated if not attr.has_default]
        optional = [attr.name for attr in stated if attr.has_default] + ["name"]
        self._required = required
        self._positional = required + optional
        self._keywords = {_python_name(name): name for name in (*self._positional, *self._attrs)}
        if len(self._outputs) > 1:
            self._result = namedtuple(definition.name, [arg.name for arg in self._outputs], rename=True)  # type: ignore[misc]

    @property
    def __signature__(self) -> inspect.Signature:
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        return inspect.Signature(
            [
                inspect.Parameter(_python_name(name), kind, default=empty if name in self._required else None)
                for name in self._positional
            ]
        )

    def __repr__(self) -> str:
        return f"<op {self.__name__}{self.__signature__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self._bind(args, kwargs)
        name = given.pop("name", None)
        values = [given.pop(arg.name) for arg in self._inputs]
        if values and self._inputs[0].is_ref and hasattr(values[0], "_apply_by_handle"):
            return values[0]._apply_by_handle(self.__name__, values[1:], given, name)
        attrs = {
            key: attr_values.to_engine(key, self._attrs[key].kind, value)
            for key, value in given.items()
            if value is not None or key in self._required
        }
        tensors = [first_tensor(value) for value in values]
        # Inputs that are already tensors decide the types, and the others are converted to match.
        for arg, tensor in zip(self._inputs, tensors, strict=True):
            if tensor is not None and arg.type_attr and not self._is_type_list(arg):
                attrs.setdefault(arg.type_attr, tensor.dtype.base_dtype.as_datatype_enum)
            elif arg.held_type_attr and hasattr(tensor, "handle"):
                attrs.setdefault(arg.held_type_attr, tensor.dtype.as_datatype_enum)
        with name_scope(name or self.__name__, values=tensors) as scope:
            inputs = [
                t for arg, value in zip(self._inputs, values, strict=True) for t in self._input(arg, value, attrs)
            ]
            return self._results(get_default_graph().add_operation(self.__name__, inputs, attrs, scope))

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            raise TypeError(f"{self.__name__}() takes at most {len(self._positional)} arguments, not {len(args)}")
        given = dict(zip(self._positional, args, strict=False))
        for key, value in kwargs.items():
            if key not in self._keywords or self._keywords[key] in given:
                raise TypeError(f"{self.__name__}() got an unexpected or repeated argument {key!r}")
            given[self._keywords[key]] = value
        for key in self._required:
            if key not in given:
                raise TypeError(f"{self.__name__}() is missing the argument {key!r}")
        return given

    def _is_type_list(self, arg: _core.ArgDef) -> bool:
        return bool(arg.type_attr) and self._attrs[arg.type_attr].kind == "list(type)"

    def _input(self, arg: _core.ArgDef, value: Any, attrs: dict[str, Any]) -> list[Tensor]:
        """The tensors for one argument. Adds the attributes that they imply."""
        if not arg.number_attr and not self._is_type_list(arg):
            return [self._typed(arg, value, arg.name, attrs)]
        if not isinstance(value, (list, tuple)):
            raise TypeError(f"Expected list for {arg.name!r} argument to {self.__name__!r} Op, not {value!r}.")
        if arg.number_attr:
            attrs.setdefault(arg.number_attr, len(value))
            return [self._typed(arg, item, f"{arg.name}_{index}", attrs) for index, item in enumerate(value)]
        types = attrs.get(arg.type_attr, [None] * len(value))
        if len(types) != len(value):
            raise ValueError(f"{self.__name__!r} Op needs {len(types)} tensors for {arg.name!r}, not {len(value)}.")
        tensors = [self._convert(arg, item, f"{arg.name}_{index}", types[index]) for index, item in enumerate(value)]
        attrs[arg.type_attr] = [tensor.dtype.base_dtype.as_datatype_enum for tensor in tensors]
        return tensors

    def _typed(self, arg: _core.ArgDef, value: Any, name: str, attrs: dict[str, Any]) -> Tensor:
        if not arg.type_attr:
            value = getattr(value, "handle", value) if arg.is_handle else value
            return self._convert(arg, value, name, arg.dtype)
        tensor = self._convert(arg, value, name, attrs.get(arg.type_attr), self._attrs[arg.type_attr].default_dtype)
        attrs.setdefault(arg.type_attr, tensor.dtype.base_dtype.as_datatype_enum)
        return tensor

    def _convert(self, arg: _core.ArgDef, value: Any, name: str, dtype: int | None, hint: int | None = None) -> Tensor:
        wanted: DType | None = None if dtype is None else as_dtype(dtype)
        if (tensor := first_tensor(value)) is not None:  # The engine reports a tensor of the wrong dtype.
            wanted = tensor.dtype
        try:
            return convert_to_tensor(value, wanted, name, hint, as_ref=arg.is_ref)
        except (TypeError, ValueError) as error:
            node = f"{get_default_graph().get_name_scope()!r} ({self.__name__})"
            raise type(error)(
                f"{error}\n  in input {arg.name!r} of node {node}\n  defined at {_core.user_line()}"
            ) from None

    def _results(self, op: Operation) -> Any:
        remaining = op.outputs
        results: list[Any] = []
        for arg in self._outputs:
            if arg.number_attr or self._is_type_list(arg):
                count = op.get_attr(arg.number_attr) if arg.number_attr else len(op.get_attr(arg.type_attr))
                results.append(remaining[:count])
                del remaining[:count]
            else:
                results.append(remaining.pop(0))
        if not results:
            return op
        return results[0] if len(results) == 1 else self._result(*results)
