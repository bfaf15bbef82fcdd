"""`tf.app`: the entry point of a program with flags."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from tensormill.framework.exports import export, export_lazily

for _name in "flags", "app.flags":
    export_lazily(_name, lambda: import_module("tensormill.platform.flags"))


def _parse(argv: Sequence[str]) -> list[str]:
    from absl import flags

    def asks_for_help(argument: str) -> bool:
        return argument in ("-h", "--help", "--helpshort", "--helpfull") and argument.lstrip("-") not in flags.FLAGS

    if any(map(asks_for_help, argv[1:])):
        print(sys.modules["__main__"].__doc__ or f"Usage: {argv[0]} [flags]", flags.FLAGS.get_help(), sep="\n")
        sys.exit(0)
    try:
        return flags.FLAGS(argv, known_only=True)
    except flags.Error as error:
        sys.exit(f"FATAL Flags parsing error: {error}\nPass --help to see the flags.")


@export("app.run")
def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> NoReturn:
    """Parses the flags that are defined, calls `main` with the other arguments, and exits with its result."""
    main = main or sys.modules["__main__"].main
    # Abseil's runner sets up its logging. Importing it would take flag names, such as `log_dir`, that programs define.
    if "absl.logging" in sys.modules:
        import_module("absl.app").run(main, argv, _parse)
    sys.exit(main(_parse(sys.argv if argv is None else argv)))
