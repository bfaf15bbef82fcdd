"""Tasks as child processes, with their output merged line by line. For the main thread."""

from __future__ import annotations

import ctypes
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

_GRACE_SECONDS = 10  # From SIGTERM to SIGKILL.
_LONGEST_LINE = 1 << 20
_PR_SET_PDEATHSIG = 1
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")  # A progress bar ends its lines with a carriage return.


class _Stream:
    def __init__(self, source: IO[bytes], label: bytes, target: int) -> None:
        self.source = source
        self._label = label
        self._target = target
        self._rest = b""
        os.set_blocking(source.fileno(), False)

    def forward(self) -> bool:
        """Gives whether there was anything to read."""
        try:
            chunk = os.read(self.source.fileno(), _LONGEST_LINE)
        except BlockingIOError:
            return False
        text = self._rest + chunk
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        self._rest = text[end:]
        self._write(_LINE.findall(text, 0, end))
        if len(self._rest) > _LONGEST_LINE:
            self.end_line()
        return bool(chunk)

    def end_line(self) -> None:
        rest, self._rest = self._rest, b""
        self._write([rest + b"\n"] if rest else [])

    def _write(self, lines: list[bytes]) -> None:
        rest = memoryview(b"".join(self._label + line for line in lines))
        while rest:
            rest = rest[os.write(self._target, rest) :]


class Processes:
    """Leaving it as a context ends those that still run. They do not outlive this process even if it is killed."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._running: dict[str, tuple[subprocess.Popen[bytes], list[_Stream]]] = {}

    def __enter__(self) -> Processes:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._signal_all(signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._running and time.monotonic() < deadline:
                self.wait(0.01)
        finally:
            self._signal_all(signal.SIGKILL)
            for process, _ in self._running.values():
                process.wait()
            self._selector.close()

    def start(self, name: str, command: Sequence[str], environment: dict[str, str]) -> None:
        prctl = ctypes.CDLL(None).prctl
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # So that its own children can be ended with it.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        assert process.stdout and process.stderr
        label = f"[{name}] ".encode()
        streams = [_Stream(process.stdout, label, 1), _Stream(process.stderr, label, 2)]
        self._running[name] = process, streams
        for stream in streams:
            self._selector.register(stream.source, selectors.EVENT_READ, stream)

    def wait(self, seconds: float) -> dict[str, int]:
        """Forwards output for at most that long, and gives the status of each that has ended: negative for a signal."""
        for key, _ in self._selector.select(seconds):
            if not key.data.forward():
                self._selector.unregister(key.fileobj)
        ended = [name for name, (process, _) in self._running.items() if _has_ended(process)]
        return {name: self._reap(name) for name in ended}

    def _reap(self, name: str) -> int:
        process, streams = self._running.pop(name)
        _signal(process, signal.SIGKILL)  # What it has left behind may hold its port.
        status = process.wait()
        for stream in streams:
            stream.forward()  # One read empties a pipe.
            stream.end_line()
            with suppress(KeyError):
                self._selector.unregister(stream.source)
            stream.source.close()
        return status

    def _signal_all(self, number: int) -> None:
        for process, _ in self._running.values():
            _signal(process, number)


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    """It stays a zombie, so that its number still stands for its own group."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)
