#!/usr/bin/env python3
"""Draw the speed-ups in the --json files of compare.py, compare_peers.py and corpus_models.py as SVG bars.

    chart.py RESULTS.json ... > docs/performance.svg

Each file gets a panel. The scale is logarithmic, and bars start from equal speed. Overhead probes are left out.
"""

import json
import math
import sys
from html import escape
from pathlib import Path

from compare import OVERHEAD_PROBES

WIDTH, LEFT, RIGHT, LINE = 760, 240, 60, 20
FASTER, SLOWER, GRID = "#2f6fb3", "#c8552d", "#d8dde3"


def text(x, y, words, anchor="start", weight="normal"):
    return f'<text x="{x:.0f}" y="{y + 4}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def draw(panels):
    octaves = [math.log2(row["ratio"]) for panel in panels for row in panel["rows"] if row["ratio"]]
    low, high = math.floor(min([0, *octaves])), math.ceil(max([1, *octaves]))

    def place(ratio):
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts, y = [], LINE
    for panel in panels:
        parts.append(
            text(10, y, f"Speed-up over {panel['against']}: geometric mean {panel['mean']:.2f}x", weight="bold")
        )
        bottom = y + (len(panel["rows"]) + 1) * LINE
        for ratio in (2**octave for octave in range(low, high + 1)):
            parts.append(f'<path d="M{place(ratio):.0f} {y + LINE // 2}V{bottom - LINE // 2}" stroke="{GRID}"/>')
            parts.append(text(place(ratio), bottom, f"{ratio:g}x", "middle"))
        for row in panel["rows"]:
            y += LINE
            start, end = sorted([place(1), place(row["ratio"] or 1)])
            colour = FASTER if row["ratio"] >= 1 else SLOWER
            parts.append(text(LEFT - 8, y, row["name"], "end"))
            parts.append(f'<rect x="{start:.0f}" y="{y - 7}" width="{end - start:.0f}" height="14" fill="{colour}"/>')
            parts.append(text(end + 5, y, f"{row['ratio']:.2f}x" if row["ratio"] else "failed"))
        y = bottom + 2 * LINE
    size = f'width="{WIDTH}" height="{y - LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>"])


def read_panel(path):
    results = json.loads(Path(path).read_text())
    return results | {"rows": [row for row in results["rows"] if row["name"] not in OVERHEAD_PROBES]}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(draw([read_panel(path) for path in sys.argv[1:]]))
