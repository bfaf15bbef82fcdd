"""Nodes that give serialized Summary messages."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tensormill import protos, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.exports import export, export_from
from tensormill.framework.graph import GraphKeys, get_collection, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor

export_from("tensormill.summary.writers", "summary.all_v2_summary_ops", "summary.initialize")
export_from(
    "tensormill.summary.writers",
    *(f"compat.v2.summary.{name}" for name in ("SummaryWriter", "create_file_writer", "flush", "record_if")),
)
export_from(
    "tensormill.summary.v2", *(f"compat.v2.summary.{name}" for name in ("histogram", "image", "scalar", "text"))
)


def clean_tag(name: str) -> str:
    """A tag is also a node's name, so it is held to the same characters."""
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


@contextmanager
def tag_scope(name: str, family: str | None, values: Any) -> Iterator[tuple[str, str]]:
    """Gives a summary's tag, and its name scope."""
    # TensorBoard groups by the first part of a tag, so the family goes before any name scope as well.
    group = f"{clean_tag(family)}/" if family else ""
    with name_scope(group + clean_tag(name), values=[values]) as scope:
        yield group + scope.removesuffix("/"), scope


def _summarize(
    op: Callable[..., Tensor], name: str, values: Any, collections: Iterable[str] | None, family: str | None
) -> Tensor:
    with tag_scope(name, family, values) as (tag, scope):
        summary = op(tag, convert_to_tensor(values, name="values"), name=scope)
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
    with name_scope(name and clean_tag(name), "Merge", summaries):
        merged = raw_ops.MergeSummary(summaries, name=name and clean_tag(name))
    merged.graph.add_to_collections(collections or [], merged)
    return merged


@export("summary.merge_all")
def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None
