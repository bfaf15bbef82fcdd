"""Which workers there are, and which of them this process is."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

_TIMEOUT_SECONDS = 600.0


class Membership(NamedTuple):
    addresses: list[str]
    rank: int
    timeout: float


_membership: Membership | None = None


def _from_tf_config() -> tuple[list[str], int]:
    if not (text := os.environ.get("TF_CONFIG")):
        return ["localhost:0"], 0
    try:
        config = json.loads(text)
        members = [(job, *task) for job in ("chief", "worker") for task in enumerate(config["cluster"].get(job, ()))]
        own = config["task"]["type"], config["task"]["index"]
        return [address for *_, address in members], [member[:2] for member in members].index(own)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(f"TF_CONFIG does not name this task as the chief or a worker of its cluster: {text}") from None


def init(addresses: Sequence[str] | None = None, rank: int | None = None, timeout: float = _TIMEOUT_SECONDS) -> None:
    """Says which workers the ops built from now on run among. Without a call, that comes from TF_CONFIG.

    `timeout` is how many seconds a worker waits for the others to join, and for each of their messages.
    """
    global _membership
    if (addresses is None) != (rank is None):
        raise ValueError("Give both addresses and rank, or neither")
    if addresses is None or rank is None:
        addresses, rank = _from_tf_config()
    if isinstance(addresses, str) or not 0 <= rank < len(addresses):
        raise ValueError(f"There is no rank {rank} in a list of addresses {addresses!r}")
    _membership = Membership(list(addresses), rank, float(timeout))


def membership() -> Membership:
    return _membership or Membership(*_from_tf_config(), _TIMEOUT_SECONDS)


def rank() -> int:
    """From 0, which is the chief's if there is one."""
    return membership().rank


def size() -> int:
    return len(membership().addresses)
