"""The results of evaluations, which are kept as summaries."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tensormill import errors, protos
from tensormill.files import gfile, paths
from tensormill.framework.exports import namespace
from tensormill.platform import logs
from tensormill.summary.events import FileWriterCache, summary_iterator


def _add_value(summary: Any, tag: str, value: Any) -> None:
    if isinstance(value, bytes):  # A metric may be a summary itself, such as an image.
        with suppress(DecodeError):
            for index, part in enumerate(protos.Summary.FromString(value).value):
                part.tag = f"{tag}/{index}"
                summary.value.append(part)
    elif isinstance(value, np.ndarray):
        summary.value.add(tag=tag, node_name=tag, tensor=namespace("").make_tensor_proto(value))
    elif isinstance(value, (np.integer, np.floating)):
        summary.value.add(tag=tag, simple_value=float(value))


def write_results(directory: str, results: Mapping[str, Any], checkpoint: str | None) -> None:
    step = results["global_step"]
    shown = (f"{key} = {value!s}" for key, value in sorted(results.items()) if not isinstance(value, bytes))
    logs.info("Saving dict for global step %d: %s", step, ", ".join(shown))
    summary = protos.Summary()
    for key, value in results.items():
        if key != "global_step":
            _add_value(summary, key, value)
    if checkpoint:
        path = namespace("").make_tensor_proto(checkpoint.encode(errors="backslashreplace"))
        summary.value.add(tag="checkpoint_path", tensor=path)
    writer = FileWriterCache.get(directory)
    writer.add_summary(summary, step)
    writer.flush()


def read_results(files: Iterable[str]) -> dict[int, dict[str, float]]:
    """The scalars of each step, in the order of the steps."""
    steps: dict[int, dict[str, float]] = {}
    for file in files:
        with suppress(errors.DataLossError):  # The evaluator may be writing the last event.
            for event in summary_iterator(file):
                if scalars := {
                    each.tag: each.simple_value for each in event.summary.value if each.HasField("simple_value")
                }:
                    steps.setdefault(event.step, {}).update(scalars)
    return dict(sorted(steps.items()))


def read_eval_metrics(eval_dir: str) -> dict[int, dict[str, float]]:
    names = sorted(gfile.listdir(eval_dir)) if gfile.isdir(eval_dir) else []
    return read_results(paths.join(eval_dir, name) for name in names if ".tfevents." in name)
