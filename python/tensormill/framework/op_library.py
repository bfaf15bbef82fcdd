"""Users' own ops, from a shared library."""

from __future__ import annotations

import keyword
import os
import re
from functools import cache
from types import ModuleType

from tensormill import _core
from tensormill.framework.exports import export
from tensormill.framework.op_function import OpFunction


def _function_name(op: str) -> str:
    """`ZeroOut` is "zero_out", `TopKV2` is "top_kv2" and `Assert` is "_assert". Layers follow another rule."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", op).lower()
    return f"_{name}" if keyword.iskeyword(name) else name


@cache
def _module_of(ops: tuple[str, ...]) -> ModuleType:
    module = ModuleType("op_library")
    for op in ops:
        definition = _core.find_op(op)
        assert definition is not None
        vars(module).update(dict.fromkeys((op, _function_name(op)), OpFunction(definition)))
    return module


@export("load_op_library")
def load_op_library(library_filename: str | os.PathLike[str]) -> ModuleType:
    """Gives a module with a function for each op that the library defines, named in snake case."""
    return _module_of(tuple(op.name for op in _core.load_op_library(os.fsdecode(library_filename))))


@export("load_library")
def load_library(library_location: str | os.PathLike[str]) -> None:
    """Loads a library of ops or kernels, or each `libtfkernel*.so` of a folder."""
    location = os.path.abspath(library_location)
    if not os.path.exists(location):
        raise FileNotFoundError(f"There is no library or folder {location}")
    if not os.path.isdir(location):
        load_op_library(location)
        return
    for name in sorted(os.listdir(location)):
        if name.startswith("libtfkernel") and name.endswith(".so"):
            load_op_library(os.path.join(location, name))


@export("load_file_system_library")
def load_file_system_library(library_filename: str | os.PathLike[str]) -> None:
    """Loads a library whose OpFamily adds file stores."""
    load_op_library(library_filename)
