"""Summaries that a step writes for itself: what `tf.contrib.summary` and `tf.compat.v2.summary` share."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tensormill import protos, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.graph import Operation, get_default_graph
from tensormill.framework.tensor import Tensor, constant
from tensormill.ops.control_flow import smart_cond, with_dependencies
from tensormill.ops.math import cast
from tensormill.ops.py_func import py_func
from tensormill.summary.events import FileWriter
from tensormill.training.global_step import get_or_create_global_step

_SUMMARY_OPS = "_SUMMARY_V2"


class _Defaults(threading.local):
    writer: SummaryWriter | None = None
    condition: Any = None  # A bool, a tensor, or a function that gives one. None until a program says.


_defaults = _Defaults()


@contextmanager
def _setting(name: str, value: Any) -> Iterator[Any]:
    outer = getattr(_defaults, name)
    setattr(_defaults, name, value)
    try:
        yield value
    finally:
        setattr(_defaults, name, outer)


class SummaryWriter:
    """Its file is made by the first event, in the process that runs the session."""

    def __init__(self, logdir: str | os.PathLike[str], filename_suffix: str | None = None) -> None:
        self._logdir = os.fsdecode(logdir)
        self._suffix = ".v2" if filename_suffix is None else filename_suffix
        self._lock = threading.Lock()
        self._file: FileWriter | None = None

    def _open(self) -> FileWriter:
        with self._lock:
            self._file = self._file or FileWriter(self._logdir, filename_suffix=self._suffix)
            return self._file

    def as_default(self) -> Any:
        return _setting("writer", self)

    def set_as_default(self) -> None:
        _defaults.writer = self

    def init(self) -> Operation:
        return py_func(self._open, [], [], name="init")

    def flush(self) -> Operation:
        return py_func(lambda: self._file.flush() if self._file else None, [], [], name="flush")

    def close(self) -> Operation:
        return py_func(lambda: self._file.close() if self._file else None, [], [], name="close")


def create_file_writer(
    logdir: str | os.PathLike[str],
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """Nothing is queued, as in a FileWriter."""
    return SummaryWriter(logdir, filename_suffix)


def record_if(condition: Any) -> Any:
    """The summaries that are made within are written only by the steps in which `condition` holds."""
    return _setting("condition", condition)


def should_record(default: bool) -> Any:
    condition = default if _defaults.condition is None else _defaults.condition
    return _defaults.writer is not None and (condition() if callable(condition) else condition)


def write(summarize: Callable[[], Tensor], step: Any, by_default: bool, description: str | None = None) -> Tensor:
    """Whether the step has written the Summary that `summarize` builds."""
    if (writer := _defaults.writer) is None:
        return constant(False)
    step = get_or_create_global_step() if step is None else step

    def add(serialized: bytes, number: int) -> None:
        summary = protos.Summary.FromString(serialized)
        for value in summary.value if description else ():
            value.metadata.summary_description = description
        writer._open().add_summary(summary, number)

    def record() -> Tensor:
        return with_dependencies([py_func(add, [summarize(), cast(step, dtypes.int64)], [])], constant(True))

    written = smart_cond(should_record(by_default), record, lambda: constant(False))
    written.graph.add_to_collection(_SUMMARY_OPS, written)
    return written


def all_v2_summary_ops() -> list[Tensor]:
    return get_default_graph().get_collection(_SUMMARY_OPS)


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Operation:
    writer = writer or _defaults.writer
    return writer.flush() if writer else raw_ops.NoOp(name=name)


def initialize(graph: Any = None, session: Any = None) -> None:
    """Makes the default writer's file, and writes a Graph or a GraphDef to it."""
    if _defaults.writer is None:
        raise RuntimeError("No default tf.contrib.summary.SummaryWriter found")
    file = _defaults.writer._open()
    if graph is not None:
        file.add_graph(graph, 0)
