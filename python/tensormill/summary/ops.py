"""Nodes that give serialized Summary messages."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tensormill import protos, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, get_collection, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor


def _clean(name: str) -> str:
    """A tag is also a node's name, so it is held to the same characters."""
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


def _summarize(
    op: Callable[..., Tensor], name: str, values: Any, collections: Iterable[str] | None, family: str | None
) -> Tensor:
    # TensorBoard groups by the first part of a tag, so the family goes before any name scope as well.
    group = f"{_clean(family)}/" if family else ""
    with name_scope(group + _clean(name), values=[values]) as scope:
        summary = op(group + scope.removesuffix("/"), convert_to_tensor(values, name="values"), name=scope)
    summary.graph.add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, summary)
    return summary


@export("summary.scalar")
def scalar(name: str, tensor: Any, collections: Iterable[str] | None = None, family: str | None = None) -> Tensor:
    return _summarize(raw_ops.ScalarSummary, name, tensor, collections, family)


@export("summary.histogram")
def histogram(name: str, values: Any, collections: Iterable[str] | None = None, family: str | None = None) -> Tensor:
    return _summarize(raw_ops.HistogramSummary, name, values, collections, family)


@export("summary.image")
def image(
    name: str,
    tensor: Any,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
    *,
    max_images: int | None = None,
) -> Tensor:
    op = partial(raw_ops.ImageSummary, max_images=max_outputs if max_images is None else max_images)
    return _summarize(op, name, tensor, collections, family)


@export("summary.audio")
def audio(
    name: str,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Iterable[str] | None = None,
    family: str | None = None,
) -> Tensor:
    op = partial(raw_ops.AudioSummaryV2, sample_rate=sample_rate, max_outputs=max_outputs)
    return _summarize(op, name, tensor, collections, family)


@export("summary.tensor_summary")
def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Iterable[str] | None = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    metadata = protos.SummaryMetadata.FromString(summary_metadata.SerializeToString() if summary_metadata else b"")
    metadata.MergeFrom(protos.SummaryMetadata(summary_description=summary_description, display_name=display_name))
    op = partial(raw_ops.TensorSummaryV2, serialized_summary_metadata=metadata.SerializeToString())
    return _summarize(op, name, tensor, collections, family)


@export("summary.text")
def text(name: str, tensor: Any, collections: Iterable[str] | None = None) -> Tensor:
    tensor = convert_to_tensor(tensor)
    if tensor.dtype.base_dtype != dtypes.string:
        raise ValueError(f"Expected tensor {tensor.name} to have dtype string, got {tensor.dtype.name}")
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


@export("summary.merge")
def merge(inputs: Iterable[Any], collections: Iterable[str] | None = None, name: str | None = None) -> Tensor:
    summaries = list(inputs)
    if not summaries:
        raise ValueError("There are no summaries to merge")
    with name_scope(name and _clean(name), "Merge", summaries):
        merged = raw_ops.MergeSummary(summaries, name=name and _clean(name))
    merged.graph.add_to_collections(collections or [], merged)
    return merged


@export("summary.merge_all")
def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None
