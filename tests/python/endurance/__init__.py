"""Kills, full disks, long runs, many threads and large sizes. docs/limits.md has the results.

By default each test runs a small share. TENSORMILL_TEST_FULL=1 gives the full sizes, and `-rP` shows the figures.
"""

import os

IS_FULL = os.environ.get("TENSORMILL_TEST_FULL") == "1"


def size(quick, full):
    return full if IS_FULL else quick
