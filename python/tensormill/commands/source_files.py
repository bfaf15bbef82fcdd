"""The Python files and notebooks of a source tree, as syntax trees. Nothing in them is run."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_MOST_BYTES = {".py": 16 << 20, ".ipynb": 512 << 20}  # Most of a notebook is its outputs.
_PYTHON_MAGICS = "%%capture", "%%time", "%%prun", "%%px"  # The rest of any other magic's cell is not Python.
_MAGIC_LINE = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?[!%](?:.*\\\n)*.*|\?.*|[\w.]+\?+[ \t]*)$", re.MULTILINE)


@dataclass(frozen=True)
class Place:
    file: str
    cell: int | None = None  # Counted from 1, among all of a notebook's.
    line: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.cell and f"cell {self.cell}", self.line) if part)


@dataclass
class SourceFile:
    """A file has one tree, and a notebook one for each cell of code. `faults` says what could not be read, and why."""

    path: Path
    trees: dict[Place, ast.Module] = field(default_factory=dict)
    faults: dict[Place, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        whole = Place(str(self.path))
        try:
            data = _read(self.path)
            if self.path.suffix != ".ipynb":
                return self._parse(whole, data)
            for number, code in _code_cells(data):
                self._parse(Place(whole.file, number), code)
        except OSError as error:
            self.faults[whole] = error.strerror or str(error)
        except ValueError as error:
            self.faults[whole] = str(error)

    def _parse(self, place: Place, code: bytes | str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.trees[place] = ast.parse(code)  # Which honours a byte-order mark and a coding line.
        except SyntaxError as error:
            if isinstance(code, str) and (plain := _MAGIC_LINE.sub(_blanked, code)) != code:
                return self._parse(place, plain)
            self.faults[Place(place.file, place.cell, error.lineno)] = f"It is not Python 3: {error.msg}"
        except (MemoryError, RecursionError):
            self.faults[place] = "It is nested too deeply"


def _blanked(magic: re.Match[str]) -> str:
    """A timed statement stays, and every line keeps its number."""
    timed = re.fullmatch(r"\s*%time(?:it)? +([^-].*)", magic[0])
    return magic[1] + (timed[1] if timed else "pass") + "\n" * magic[0].count("\n")


def _read(path: Path) -> bytes:
    limit = _MOST_BYTES.get(path.suffix, _MOST_BYTES[".py"])
    if path.stat().st_size > limit:
        raise ValueError(f"It is larger than {limit >> 20} MiB")
    if not path.is_file():
        raise ValueError("It is not a regular file")
    return path.read_bytes()


def _code_cells(data: bytes) -> list[tuple[int, str]]:
    try:
        notebook = json.loads(data)
        cells = [cell for sheet in notebook.get("worksheets") or [notebook] for cell in sheet["cells"]]
        texts = [
            (number, "".join(cell.get("source", cell.get("input"))))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        ]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is not JSON: {error}") from None
    except (AttributeError, LookupError, TypeError):
        raise ValueError("It is JSON, but not a notebook") from None
    return [(number, text) for number, text in texts if text.startswith(_PYTHON_MAGICS) or not text.startswith("%%")]


def find_sources(root: Path, faults: dict[Place, str]) -> Iterator[Path]:
    """Hidden folders and installed packages are left out. A folder that cannot be listed is added to `faults`."""

    def note(error: OSError) -> None:
        faults[Place(error.filename)] = error.strerror or str(error)

    if not root.is_dir():
        yield root
        return
    for folder, folders, files in os.walk(root, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
        yield from (path for name in sorted(files) if (path := Path(folder, name)).suffix in _MOST_BYTES)
