"""Reads pickles of lists, dicts, strings, numbers and arrays, and no others.

Nothing that a pickle names is imported or called. NumPy's classes get stand-ins that only keep their arguments.
"""

from __future__ import annotations

import pickle
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


class _Record:
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _bytes(text: str | bytes = "", encoding: str = "") -> bytes:
    return text.encode("latin-1") if isinstance(text, str) else b"" + text


def _array(record: _Record) -> NDArray[Any]:
    _, shape, dtype_record, is_transposed, data = record.state
    dtype = np.dtype(dtype_record.arguments[0]).newbyteorder(dtype_record.state[1])
    flat = np.fromiter(data, object) if dtype.kind == "O" else np.frombuffer(_bytes(data), dtype).copy()
    return flat.reshape(shape, order="F" if is_transposed else "C")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return _array(value) if isinstance(value, _Record) else value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Each is a new object, since a pickle can set the attributes of what it is given.
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return lambda *arguments: _Record(*arguments)
        if (module, name) == ("_codecs", "encode"):
            return lambda *arguments: _bytes(*arguments)
        raise ValueError(f"it is a pickle that would call {module}.{name}")


def load_data_pickle(file: IO[bytes]) -> Any:
    """Python 2's strings come as text. Arrays may stand at the top, or as the values of dicts."""
    try:
        return _plain(_Unpickler(file, encoding="latin-1").load())
    except (pickle.UnpicklingError, EOFError, TypeError, AttributeError, LookupError, MemoryError) as error:
        raise ValueError(f"it is a damaged pickle: {error}") from None
