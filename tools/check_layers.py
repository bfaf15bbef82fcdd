"""Fails if a file in src/ includes a header from a layer above its own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Lowest first.
LAYERS = [
    "base",
    "formats",
    "compiler",
    "graph",
    "devices",
    "cuda",
    "runtime",
    "ops",
    "collectives",
    "models",
    "stablehlo",
    "distributed",
    "client",
    "serving",
    "c_api",
    "python",
]
SOURCE = Path(__file__).parents[1] / "src"


def violations(path: Path) -> Iterator[str]:
    layer = path.relative_to(SOURCE).parts[0]
    if layer not in LAYERS:
        yield f"{path}: {layer} is not a known layer"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = re.match(r'#include "([^/"]+)/', line)
        if include and include[1] in ["..", *LAYERS[LAYERS.index(layer) + 1 :]]:
            yield f"{path}:{number}: {layer} may not include from {include[1]}"


if __name__ == "__main__":
    files = sorted(path for path in SOURCE.rglob("*") if path.suffix in (".cc", ".h"))
    sys.exit("\n".join(violation for path in files for violation in violations(path)) or None)
