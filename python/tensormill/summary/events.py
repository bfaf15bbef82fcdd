"""Writing and reading event files."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from typing import Any, ClassVar

from tensormill import _core, protos
from tensormill.files import paths
from tensormill.files.open_files import close_at_exit
from tensormill.files.records import tf_record_iterator
from tensormill.framework.exports import export, export_proto
from tensormill.framework.graph import Graph, get_default_graph

export_proto("Event", "HistogramProto", "LogMessage", "SessionLog", "Summary", "SummaryMetadata")
export_proto("summary.Event", "summary.SessionLog", "summary.Summary", "summary.TaggedRunMetadata")


def _serialized(message: Any) -> bytes:
    """Going through bytes also admits TensorFlow's and TensorBoard's classes for the same messages."""
    if isinstance(message, bytes):
        return message
    if not hasattr(message, "SerializeToString"):
        raise TypeError(f"Expected a message or its bytes, not {message!r}")
    return message.SerializeToString()


@export("summary.FileWriter")
class FileWriter:
    """Writes events to a new file in `logdir`. Any thread may use it.

    Nothing is queued: TensorBoard can see each event at once, and it outlives the process. So `max_queue` and
    `flush_secs` change nothing. A remote file is sent by `flush`, `close`, and an event that comes 30 s after the last
    time.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir = os.fsdecode(logdir)
        self._suffix = filename_suffix or ""
        self._lock = threading.Lock()
        self._file: _core.EventWriter | None = None
        self._open()
        close_at_exit(self, self._logdir)
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def _open(self) -> _core.EventWriter:
        with self._lock:
            if self._file is None:
                self._file = _core.EventWriter(self._logdir, self._suffix, "events")
            return self._file

    def _leave_deleted_file(self) -> None:
        """Programs delete a model's folder to start afresh, and the next run's events must not go with it."""
        if (file := self._file) and not _core.scheme_of(self._logdir) and not os.path.exists(file.path):
            self.close()

    def _add(self, step: Any, **content: Any) -> None:
        self.add_event(protos.Event(wall_time=time.time(), step=None if step is None else int(step), **content))

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        """A closed writer reopens, so that no event is dropped."""
        self._open().write(_serialized(event))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        self._add(global_step, summary=protos.Summary.FromString(_serialized(summary)))

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=protos.SessionLog.FromString(_serialized(session_log)))

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": _serialized(run_metadata)})

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Takes a Graph or a GraphDef."""
        if graph is not None and graph_def is not None:
            raise ValueError("Pass only graph or graph_def, not both.")
        graph = graph_def if graph is None else graph
        serialized = _core.serialize_graph(graph._core, True) if isinstance(graph, Graph) else _serialized(graph)
        self._add(global_step, graph_def=serialized)

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        if not hasattr(meta_graph_def, "meta_info_def"):
            raise TypeError(f"meta_graph_def must be a MetaGraphDef, not {type(meta_graph_def).__name__}")
        self._add(global_step, meta_graph_def=_serialized(meta_graph_def))

    def flush(self) -> None:
        """Waits until the events are on the disk."""
        if file := self._file:
            file.sync()

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
        if file:
            file.sync()

    def reopen(self) -> None:
        """Starts a new file, if the writer is closed."""
        self._open()

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@export("summary.FileWriterCache")
class FileWriterCache:
    """One shared writer for each directory."""

    _lock = threading.Lock()
    _writers: ClassVar[dict[str, FileWriter]] = {}

    @classmethod
    def get(cls, logdir: str) -> FileWriter:
        with cls._lock:
            if logdir not in cls._writers:
                cls._writers[logdir] = FileWriter(logdir, get_default_graph())
            cls._writers[logdir]._leave_deleted_file()
            return cls._writers[logdir]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            while cls._writers:
                cls._writers.popitem()[1].close()


class EventsWriter:
    """The bare writer of `pywrap_tensorflow`. Its file's name starts with `file_prefix`."""

    def __init__(self, file_prefix: str | bytes) -> None:
        self._directory, self._stem = paths.split(os.fsdecode(file_prefix))
        self._suffix = ""
        self._file: _core.EventWriter | None = None

    def _open(self) -> _core.EventWriter:
        self._file = self._file or _core.EventWriter(self._directory, self._suffix, self._stem)
        return self._file

    def InitWithSuffix(self, suffix: str | bytes) -> None:
        self._suffix = os.fsdecode(suffix)
        self._open()

    def FileName(self) -> bytes:
        return os.fsencode(self._open().path)

    def WriteEvent(self, event: Any) -> None:
        self._open().write(_serialized(event))

    def Flush(self) -> None:
        if self._file:
            self._file.sync()

    def Close(self) -> None:
        self.Flush()
        self._file = None


@export("train.summary_iterator")
def summary_iterator(path: str | os.PathLike[str]) -> Iterator[Any]:
    """The Event messages of one file."""
    return map(protos.Event.FromString, tf_record_iterator(path))
