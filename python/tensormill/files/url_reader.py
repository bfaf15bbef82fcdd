"""Reads URLs for the model server, which has no Python in it. `src/serving/url_store.cc` starts this, and asks."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import struct

from tensormill.files import urls

_SIZE = struct.Struct("=Q")


def _answer(function: bytes, url: bytes, *numbers: bytes) -> list[bytes]:
    code, result = urls.answer(function.decode(), os.fsdecode(url), tuple(map(int, numbers)))
    parts = [result] if isinstance(result, bytes) else result
    return [part if isinstance(part, bytes) else os.fsencode(str(part)) for part in (*parts, code)]


def _read_size(stream: io.BufferedIOBase) -> int:
    return int(_SIZE.unpack(stream.read(_SIZE.size))[0])


def main() -> None:
    """Standard input is a socket, which closes when the server ends."""
    with contextlib.suppress(struct.error, ConnectionError), socket.socket(fileno=0).makefile("rwb") as server:
        while True:
            parts = _answer(*[server.read(_read_size(server)) for _ in range(_read_size(server))])
            server.write(_SIZE.pack(len(parts)))
            for part in parts:
                server.writelines([_SIZE.pack(len(part)), part])
            server.flush()
