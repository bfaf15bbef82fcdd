"""As CIFAR-10, with 100 "fine" classes in 20 "coarse" ones."""

from __future__ import annotations

import numpy as np

from tensormill.keras.datasets.cache import Splits, cached
from tensormill.keras.datasets.cifar10 import CIFAR_FILES, read_batches

_HASH = "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"


def load_data(label_mode: str = "fine") -> Splits:
    if label_mode not in ("fine", "coarse"):
        raise ValueError('`label_mode` must be one of `"fine"`, `"coarse"`.')
    folder = cached("cifar-100-python", f"{CIFAR_FILES}cifar-100-python.tar.gz", _HASH, untar=True)
    training, testing = (read_batches(folder, [name], f"{label_mode}_labels", np.int64) for name in ("train", "test"))
    return training, testing
