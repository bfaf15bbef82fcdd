"""What a command shows. Names come from files, so no character of them may reach a terminal as a control."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tensormill.errors import OpError

_NEEDLESS_LINES = "  defined at ", "  while loading "  # They name a line of this package, or the source once more.
_LONGEST_LIST = 12
_WIDEST_COLUMN = 100  # One long name does not push every row aside.


class CommandError(Exception):
    """A mistake in a command's arguments or files, in one line."""


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Turns what the library raises for bad input into a CommandError that names the file or input at fault."""
    try:
        yield
    except BrokenPipeError:
        raise
    except MemoryError:
        raise CommandError(f"{source}: Out of memory") from None
    except OSError as error:
        raise CommandError(f"{source}: {error.strerror or error}") from None
    except (OpError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        text = str(error.args[0] if isinstance(error, KeyError) else error)
        lines = [line.strip() for line in text.split("\n") if not line.startswith(_NEEDLESS_LINES)]
        message = ", ".join(filter(None, lines))
        is_distinct = len(source) > 2 and not source.isalnum()  # "model" may be any word of a message.
        names_source = source in message if is_distinct else message.startswith((f"{source} ", f"{source}/"))
        raise CommandError(message if names_source else f"{source}: {message}") from None


@contextmanager
def holding_warnings(command: str) -> Iterator[None]:
    """Shows the library's warnings as text, once the command has succeeded. A failure has its own line."""
    held: list[logging.LogRecord] = []
    logger = logging.getLogger("tensorflow")

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    logger.addFilter(hold)
    try:
        yield
    finally:
        logger.removeFilter(hold)
    for record in held:
        complain(command, f"warning: {record.getMessage()}")


def complain(command: str, message: str) -> None:
    print(f"{command}: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def listed(names: Iterable[str]) -> str:
    """The first few, for a message."""
    every = list(names)
    rest = f" and {len(every) - _LONGEST_LIST} more" if len(every) > _LONGEST_LIST else ""
    return ", ".join(map(repr, every[:_LONGEST_LIST])) + rest or "none"


def shape_text(shape: Sequence[int | None] | None) -> str:
    return (
        "any shape" if shape is None else f"[{', '.join('?' if extent is None else str(extent) for extent in shape)}]"
    )


def size_text(size: int) -> str:
    for power, unit in (12, "TB"), (9, "GB"), (6, "MB"), (3, "kB"):
        if size >= 10**power:
            return f"{size / 10**power:.1f} {unit}"
    return f"{size} B"


def table(rows: Iterable[Sequence[str]], alignments: str) -> list[str]:
    """Indented lines. `alignments` has a < or a > for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    layout = "".join(f"  {{:{alignment}{width}}}" for alignment, width in zip(alignments, widths, strict=False))
    return [layout.format(*row).rstrip() for row in cells]


def show_bytes(data: bytes) -> None:
    """Unbuffered, so that a failure shows here and not once more as Python exits."""
    with blaming("standard output"):
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(1, rest) :]


def show(lines: Iterable[str]) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    show_bytes(text.encode(getattr(sys.stdout, "encoding", "utf-8"), "backslashreplace"))


def show_json(value: Any) -> None:
    import json

    show(json.dumps(value, indent=2).replace("\x7f", "\\u007f").split("\n"))
