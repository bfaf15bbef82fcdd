"""`tf.contrib.keras`, with its inner paths `api.keras` and `python.keras`: older spellings of `tf.keras`."""

import sys
from typing import Any

from tensormill import keras

api = python = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    return getattr(keras, name)
