"""Tensors in files: NumPy's .npy and .npz, and JSON. Nothing is ever unpickled."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import _core
from tensormill.commands.terminal import CommandError, blaming, listed
from tensormill.files import gfile
from tensormill.framework import dtypes
from tensormill.framework.arrays import cast_array
from tensormill.framework.dtypes import DType

Arrays = dict[str, NDArray[Any]]

_NPY, _NPZ = b"\x93NUMPY", b"PK"


def _read_numpy(data: bytes) -> Arrays:
    """By name, which is empty for a lone array that has none."""
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # Damage comes out of zipfile, zlib and Python's own parser under many names.
        if "allow_pickle" in str(error):
            raise ValueError("It holds pickled objects, which could run code. Save strings with dtype=bytes") from None
        raise ValueError(f"It is damaged or cut short: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("It is a zip file, but not one of NumPy arrays")
    return {"": arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays


def _converted(array: NDArray[Any], name: str, dtype: DType) -> NDArray[Any]:
    """Precision may be lost, as from float64 to float32, but no fraction, imaginary part or magnitude."""
    kinds = "SU" if dtype is dtypes.string else "b" if dtype.is_bool else "iu" if dtype.is_integer else "iuf"
    if array.dtype.kind not in kinds + "c" * dtype.is_complex:
        raise TypeError(f"Input {name!r} is {dtype.name}, but the array is {array.dtype}")
    try:
        with np.errstate(over="raise"):
            return cast_array(array, dtype)
    except FloatingPointError:
        raise ValueError(f"A value does not fit in {dtype.name}, in input {name!r}") from None
    except ValueError as error:
        raise ValueError(f"{error}, in input {name!r}") from None


class InputFile:
    """An argument `[NAME=]FILE`. Its contents tell its format; the model tells the types."""

    def __init__(self, argument: str) -> None:
        name, equals, path = argument.partition("=")
        if not equals or "://" in name or os.path.exists(argument):
            name, path = "", argument
        self.path = path
        self.label = "standard input" if path == "-" else path
        self.request: _core.JsonRequest | None = None
        self._arrays: Arrays = {}
        self._text = b""
        with blaming(self.label):
            with open(0, "rb", closefd=False) if path == "-" else gfile.GFile(path, "rb") as file:
                data = file.read()
            if data.startswith((_NPY, _NPZ)):
                self._arrays = _read_numpy(data)
            elif not name and data[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                self.request = _core.JsonRequest(data)
            elif b"\0" in data[:4096] and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise ValueError("It is not .npy, .npz or UTF-8 JSON")
            else:
                self._text = data
            self.is_empty = not data
            own = self.request.names if self.request else list(self._arrays)
            if name and len(own) > 1:
                raise ValueError(f"It has the arrays {listed(own)}, so it takes no NAME=")
        self.names = [name] if name else own or [""]  # An empty name stands for the one input that is left.

    def read(self, types: Mapping[str, DType]) -> Arrays:
        """`types` has an entry for each of `names`, in their order, with the empty one filled in."""
        numbers = {name: dtype.as_datatype_enum for name, dtype in types.items()}
        with blaming(self.label):
            if self.request:
                return {name: as_array(value) for name, value in self.request.tensors(numbers).items()}
            if self._arrays:
                pairs = zip(types.items(), self._arrays.values(), strict=True)
                return {name: _converted(array, name, dtype) for (name, dtype), array in pairs}
            return {name: as_array(_core.parse_json_tensor(self._text, name, each)) for name, each in numbers.items()}


def as_array(value: Any) -> NDArray[Any]:
    """The engine gives a scalar as a NumPy scalar or as bytes."""
    return np.asarray(value, object if isinstance(value, bytes) else None)


def _as_stored(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """In a dtype that any NumPy reads without unpickling."""
    if array.dtype == object:
        if any(item.endswith(b"\0") for item in array.flat):
            raise ValueError(f"NumPy would drop the zero byte that ends a string of output {name!r}. Write JSON")
        return array.astype(bytes)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def check_format(file_format: str, outputs: Collection[str]) -> None:
    if file_format == "npy" and len(outputs) != 1:
        raise CommandError(f"A .npy file holds one array, not {listed(outputs)}. Write .npz, or choose with --fetch")


def encode(arrays: Arrays, file_format: str, form: _core.JsonForm) -> bytes:
    if file_format == "json":
        return _core.json_reply(arrays, form) + b"\n"
    stored = {name: _as_stored(name, array) for name, array in arrays.items()}
    buffer = io.BytesIO()
    if file_format == "npy":
        np.save(buffer, next(iter(stored.values())), allow_pickle=False)
        return buffer.getvalue()

    import zipfile  # np.savez cannot take an array named "file".

    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in stored.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()
