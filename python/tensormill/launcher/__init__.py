"""Serves `import tensorflow` with Tensormill, in this process and in its children."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from tensormill.framework.exports import export

# A folder with nothing but a `tensorflow` package that calls install().
_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def _own_module(name: str) -> ModuleType | None:
    """The module that stands for `tensorflow.a.b`, whose parent is already imported."""
    parent_name, _, leaf = name.rpartition(".")
    parent = sys.modules[parent_name]
    if isinstance(module := getattr(parent, leaf, None), ModuleType):
        return module
    wanted = f"{parent.__name__}.{leaf}"
    try:
        return import_module(wanted)
    except ModuleNotFoundError as error:
        if error.name != wanted:
            raise
        return None


class _Redirector:
    """An import finder and loader that gives each module a second name, and never a second copy."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("tensorflow."):
            return None
        if (module := _own_module(name)) is None:
            raise ModuleNotFoundError(f"Tensormill has no module {name!r}: see docs/compatibility.md", name=name)
        return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__ is not None
        module = sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        vars(module).setdefault("__path__", [])  # Any namespace may have others below it.


@export("install")
def install() -> None:
    """From now on `import tensorflow` gives Tensormill, here and in child processes. Call it first in a notebook."""
    package = sys.modules["tensormill"]
    present = sys.modules.get("tensorflow")
    if present is package:
        return
    if present is not None and not str(getattr(present, "__file__", "")).startswith(_PATH):
        raise RuntimeError("TensorFlow is already imported. Restart Python, and call tensormill.install() first.")
    sys.modules["tensorflow"] = package
    sys.meta_path.insert(0, _Redirector())
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_PATH, *paths]))
    # multiprocessing gives its children this list, in place of the one that PYTHONPATH would make.
    sys.path.insert(min(1, len(sys.path)), _PATH)
