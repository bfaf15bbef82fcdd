"""The file that a command writes. It appears whole, and never in place of one that the command reads."""

from __future__ import annotations

import os
from collections.abc import Iterable

from tensormill import _core
from tensormill.commands.terminal import CommandError, blaming, show_bytes
from tensormill.files import gfile


def _identity(path: str) -> object:
    """Equal for two names of one file."""
    try:
        status = os.stat(0 if path == "-" else path.removeprefix("file://"))
    except OSError:
        return path
    return status.st_dev, status.st_ino


class OutputFile:
    """Make it before the work, so that a bad path fails early. "-" is standard output."""

    def __init__(self, path: str, inputs: Iterable[str], is_text: bool) -> None:
        self.path = self._target = path
        if path == "-":
            if not is_text and os.isatty(1):
                raise CommandError("The output is binary, and this is a terminal. Name a file with -o")
            return
        with blaming(path):
            identity = _identity(path)
            if any(_identity(each) == identity for each in inputs):
                raise ValueError("The output would replace one of the inputs")
            if not _core.is_local(path):
                return
            # Replacing a link, or a device such as /dev/null, would break it for everyone.
            local = path.removeprefix("file://")
            self._target = os.path.realpath(local)
            if os.path.exists(local) and not os.path.isfile(local):
                raise ValueError("The output must be a regular file, or - for standard output")
            if not gfile.isdir(os.path.dirname(self._target)):
                raise ValueError("The output's folder does not exist")

    def write(self, data: bytes) -> None:
        if self.path == "-":
            return show_bytes(data)
        with blaming(self.path):
            _core.replace_file(self._target, data)
