"""House prices in 506 districts of Boston, with 13 features."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensormill.keras.datasets.cache import KERAS_FILES, Splits, cached, read_arrays, shuffled, split_at

_HASH = "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5"


def load_data(path: Any = "boston_housing.npz", test_split: float = 0.2, seed: int = 113) -> Splits:
    if not 0 <= test_split < 1:
        raise ValueError(f"test_split must be at least 0 and less than 1, not {test_split}")
    file = cached(path, f"{KERAS_FILES}boston_housing.npz", _HASH)
    x, y = shuffled(np.random.RandomState(seed), *read_arrays(file, "x", "y"))
    return split_at(int(len(x) * (1 - test_split)), x, y)
