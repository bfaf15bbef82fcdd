"""The summaries of `tf.compat.v2.summary`, which are recorded unless a program says otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensormill import protos, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import get_default_graph, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.image.colors import convert_image_dtype
from tensormill.ops.math import cast
from tensormill.summary import writers
from tensormill.summary.ops import clean_tag


def _write(name: str, step: Any, description: str | None, summarize: Callable[[str], Tensor]) -> Tensor:
    if step is None:
        raise ValueError(f"The summary {name!r} needs a step")
    scope = get_default_graph().get_name_scope()
    with name_scope(clean_tag(name)):
        return writers.write(lambda: summarize(f"{scope}/{name}" if scope else name), step, True, description)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    return _write(name, step, description, lambda tag: raw_ops.ScalarSummary(tag, cast(data, dtypes.float32)))


def histogram(name: str, data: Any, step: Any = None, *, description: str | None = None) -> Tensor:
    return _write(name, step, description, lambda tag: raw_ops.HistogramSummary(tag, data))


def image(name: str, data: Any, step: Any = None, max_outputs: int = 3, description: str | None = None) -> Tensor:
    """Floats are clipped to [0, 1]."""

    def summarize(tag: str) -> Tensor:
        return raw_ops.ImageSummary(tag, convert_image_dtype(data, dtypes.uint8, saturate=True), max_outputs)

    return _write(name, step, description, summarize)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Tensor:
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"}).SerializeToString()
    strings = convert_to_tensor(data, dtypes.string)
    return _write(name, step, description, lambda tag: raw_ops.TensorSummaryV2(tag, strings, metadata))
