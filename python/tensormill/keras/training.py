"""Model: a Network that can be trained."""

from __future__ import annotations

from tensormill.keras.network import Network


class Model(Network):
    pass
