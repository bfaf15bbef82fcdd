"""Every case, and its name after that of its file."""

import importlib
from pathlib import Path

_ROWS = [
    (f"{path.stem.removesuffix('_cases')}/{case.name}", case)
    for path in sorted(Path(__file__).parent.glob("*_cases.py"))
    for case in importlib.import_module(f"op_table.{path.stem}").CASES
]
NAMES, CASES = zip(*_ROWS, strict=True)
