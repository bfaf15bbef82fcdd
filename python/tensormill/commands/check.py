"""`tensormill check`: lists the TensorFlow names in a source tree that Tensormill lacks."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import asdict
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from tensormill.commands.source_files import Place, find_sources
from tensormill.commands.source_names import SourceTree
from tensormill.commands.terminal import CommandError, blaming, show, show_json

_LACKS_NAMES = 3
_INCOMPLETE = 4
_MISSING = object()


@cache
def _look_up(name: str) -> Any:
    """An instance, such as FLAGS, may gain any attribute, so it stands for all of its own."""
    path, _, leaf = name.rpartition(".")
    if not path:
        return sys.modules["tensormill"]
    owner = _look_up(path)
    if not isinstance(owner, (ModuleType, type)):
        return owner
    try:
        if hasattr(owner, leaf) or isinstance(owner, type) or leaf.startswith("_"):
            return getattr(owner, leaf, _MISSING)
        return import_module(f"{owner.__name__}.{leaf}")
    except ImportError:
        return _MISSING


def _public_names(module: str) -> list[str]:
    found = _look_up(module)
    return [name for name in dir(found) if not name.startswith("_")] if isinstance(found, ModuleType) else []


def _lacks(name: str, assigned: set[str]) -> bool:
    parts = name.split(".")
    for prefix in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
        if prefix in assigned:
            return False
        if _look_up(prefix) is _MISSING:
            return True
    return False


def _order(place: Place) -> tuple[str, int, int]:
    return place.file, place.cell or 0, place.line or 0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def main(arguments: Namespace) -> int:
    faults: dict[Place, str] = {}
    paths: list[Path] = []
    for root in arguments.paths:
        with blaming(root):
            Path(root).stat()
            paths += find_sources(Path(root), faults)
    if not paths and not faults:
        raise CommandError(f"{', '.join(arguments.paths)}: There are no .py or .ipynb files")
    tree = SourceTree(paths, _public_names)
    faults = dict(sorted((faults | tree.faults).items(), key=lambda fault: _order(fault[0])))
    used = {use.name for use in tree.uses}
    lacked = {name for name in used if _lacks(name, tree.assigned)}
    missing = sorted({use for use in tree.uses if use.name in lacked}, key=lambda use: (_order(use.place), use.name))
    needed = {use.name for use in missing if not use.has_fallback}

    if arguments.json:
        show_json(
            {
                "files": len(tree.paths),
                "names": len(used),
                "missing": [
                    asdict(use.place) | {"name": use.name, "has_fallback": use.has_fallback} for use in missing
                ],
                "unread": [asdict(place) | {"cause": cause} for place, cause in faults.items()],
            }
        )
    else:
        unread = (
            f" {_counted(len({place.file for place in faults}), 'file')} could not be read whole." if faults else ""
        )
        show(
            [
                *(f"{use.place}: {use.name}{' (has a fallback)' if use.has_fallback else ''}" for use in missing),
                *(f"{place}: not checked. {cause}" for place, cause in faults.items()),
                f"Tensormill lacks {len(needed) or 'none'} of the {_counted(len(used), 'TensorFlow name')} in "
                f"{_counted(len(tree.paths), 'file')}{', but for fallbacks' if lacked and not needed else ''}.{unread}",
            ]
        )
    return _LACKS_NAMES if needed else _INCOMPLETE if faults else 0
