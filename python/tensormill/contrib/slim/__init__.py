"""TF-Slim: the names of `contrib.layers` and `contrib.framework`, and modules that load when they are first named."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tensormill.framework.views import View, add_views

_borrowed = View(
    __name__,
    "contrib.layers contrib.framework init_ops=python.ops.init_ops losses=contrib.losses metrics=contrib.metrics",
)

_DATA = "data_decoder", "data_provider", "dataset", "dataset_data_provider", "parallel_reader", "prefetch_queue"
_NETS = "resnet_utils", "resnet_v1", "resnet_v2", "vgg"

add_views(
    __name__,
    dict.fromkeys((*_DATA, "queues"), "contrib.slim.providers")
    | {f"python.slim.data.{part}": "contrib.slim.providers" for part in _DATA}
    | {f"python.slim.nets.{part}": f"contrib.slim.nets.{part}" for part in _NETS}
    | {f"python.slim.{part}": f"contrib.slim.{part}" for part in ("evaluation", "learning", "model_analyzer", "queues")}
    | {"python.slim.data.tfexample_decoder": "contrib.slim.tfexample_decoder"},
)


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and find_spec(f"{__name__}.{name}") is not None:
        return import_module(f"{__name__}.{name}")
    return getattr(_borrowed, name)
