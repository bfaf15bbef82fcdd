"""The cluster key on its way to other hosts."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from tensormill.training.server import cluster_key_file

KEY_VARIABLE = "TENSORMILL_CLUSTER_KEY_FILE"


def required_key_file(purpose: str) -> str:
    if (path := cluster_key_file()) is None:
        raise ValueError(f"TENSORMILL_CLUSTER_INSECURE is set, but {purpose} always uses the cluster key")
    return path


@contextmanager
def private_key_file(text: str) -> Iterator[str]:
    """A file that only this user can read, for as long as the context lasts."""
    with tempfile.NamedTemporaryFile("w", prefix="tensormill-", suffix=".pem") as file:
        file.write(text)
        file.flush()
        yield file.name
