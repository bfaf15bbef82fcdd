"""Named settings whose types are those of their defaults."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

from tensormill.compat import as_bytes, as_text

_ASSIGNMENT = re.compile(
    r"\s*(?P<name>[a-zA-Z][\w.]*)(?:\[(?P<index>\d+)\])?\s*=\s*(?:\[(?P<items>[^\]]*)\]|(?P<item>[^,\[]*))(?:,\s*|$)"
)
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def _parsed(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        return as_bytes(text) if kind is bytes else kind(text)
    except (TypeError, ValueError):
        raise ValueError(f"Could not parse hparam {name!r} of type {kind.__name__!r} with value {text!r}") from None


def parse_values(values: str, type_map: Mapping[str, type], ignore_unknown: bool = False) -> dict[str, Any]:
    """Reads "a=1,b=[2,3],c[1]=4" as `{"a": 1, "b": [2, 3], "c": {1: 4}}`."""
    results: dict[str, Any] = {}
    position = 0
    while position < len(values):
        if not (found := _ASSIGNMENT.match(values, position)):
            raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
        position = found.end()
        name, index, items, item = found.group("name", "index", "items", "item")
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter type for {name}")
        if items is None:
            value = _parsed(name, type_map[name], item)
        elif index is None:
            value = [_parsed(name, type_map[name], text) for text in re.findall("[^ ,]+", items)]
        else:
            raise ValueError(f"Assignment of a list to a list index: {found[0]}")
        place: Any = results if index is None else results.setdefault(name, {})
        key = name if index is None else int(index)
        if not isinstance(place, dict) or key in place:
            raise ValueError(f"Multiple assignments to variable {name!r} in {values}")
        place[key] = value
    return results


def _converted(name: str, kind: type, value: Any) -> Any:
    """`value` in the type of the default, if that loses nothing."""
    if kind is type(None) or (isinstance(value, kind) and isinstance(value, bool) == (kind is bool)):
        return value
    if issubclass(kind, (str, bytes)):
        if isinstance(value, (str, bytes)):
            return as_text(value) if issubclass(kind, str) else as_bytes(value)
    elif not issubclass(kind, numbers.Number):
        return value
    elif bool not in (kind, type(value)) and isinstance(value, numbers.Integral if kind is int else numbers.Number):
        return kind(value)  # type: ignore[call-arg]
    raise ValueError(f"Could not cast hparam {name!r} of type {kind.__name__!r} from value {value!r}")


class HParams:
    """Each setting is an attribute."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("HParams from an HParamDef are not supported")
        self._hparam_types: dict[str, tuple[type, bool]] = {}  # And whether it is a list of that type.
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, (list, tuple)) != is_list:
            raise ValueError(f"Must {'' if is_list else 'not '}pass a list for the parameter {name}")
        setattr(self, name, [_converted(name, kind, x) for x in value] if is_list else _converted(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse(self, values: str) -> HParams:
        """Overrides settings from text such as "rate=0.3,sizes=[64,32]"."""
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        """Leaves out functions."""
        plain = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(plain, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._hparam_types:
            return default
        kind, is_list = self._hparam_types[key]
        if default is not None:
            if isinstance(default, (list, tuple)) != is_list:
                raise ValueError(f"Hparam {key!r} is incompatible with default={default!r}")
            for item in default if is_list else [default]:
                _converted(key, kind, item)
        return getattr(self, key)

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return str(sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"
