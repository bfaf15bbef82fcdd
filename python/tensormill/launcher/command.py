"""The `tensormill` command."""

from __future__ import annotations

import argparse
import os
import sys
from typing import NoReturn

from tensormill.launcher import install


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="tensormill", description="TensorFlow 1.x's API on a compiling engine.")
    run = parser.add_subparsers(dest="command", required=True).add_parser(
        "run",
        usage="tensormill run (PROGRAM.py | -m MODULE) [ARGUMENT ...]",
        help="run a TensorFlow 1.x program unchanged",
        description="Runs Python with these arguments. `import tensorflow` gives Tensormill, in child processes too.",
    )
    # Whatever follows the program is the program's, even --help.
    command, arguments = sys.argv[1:2], sys.argv[2:]
    parser.parse_args(command + [first for first in arguments[:1] if first in ("-h", "--help")])
    if not arguments:
        run.error("name a program, or a module with -m")
    install()
    # After each call, NumPy's and SciPy's BLAS threads spin for 2**26 cycles, on the cores that the next step needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # A real interpreter gives the program exactly the __main__, argv, tracebacks and exit status that it expects.
    os.execv(sys.executable, [sys.executable, *arguments])
