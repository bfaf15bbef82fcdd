"""Readers, which take the names of files from a queue and give their records, each with a key that locates it."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.files.records import TFRecordOptions
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation
from tensormill.framework.tensor import Tensor


@export("ReaderBase")
class ReaderBase:
    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        self.reader_ref = reader_ref
        self.supports_serialize = supports_serialize

    def read(self, queue: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The key and value of the next record."""
        return raw_ops.ReaderReadV2(self.reader_ref, getattr(queue, "queue_ref", queue), name=name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Vectors of keys and values, which stop short at the end of each file."""
        return raw_ops.ReaderReadUpToV2(self.reader_ref, getattr(queue, "queue_ref", queue), num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return raw_ops.ReaderNumRecordsProducedV2(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return raw_ops.ReaderNumWorkUnitsCompletedV2(self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return raw_ops.ReaderResetV2(self.reader_ref, name=name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        raise NotImplementedError("Tensormill cannot save the state of a reader")

    def restore_state(self, state: Any, name: str | None = None) -> Operation:
        raise NotImplementedError("Tensormill cannot restore the state of a reader")


@export("IdentityReader")
class IdentityReader(ReaderBase):
    """Gives each string of the queue as both key and value."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw_ops.IdentityReaderV2(name=name))


@export("WholeFileReader")
class WholeFileReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw_ops.WholeFileReaderV2(name=name))


@export("TextLineReader")
class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw_ops.TextLineReaderV2(skip_header_lines=skip_header_lines, name=name))


@export("FixedLengthRecordReader")
class FixedLengthRecordReader(ReaderBase):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        layout = {"header_bytes": header_bytes, "footer_bytes": footer_bytes, "hop_bytes": hop_bytes}
        super().__init__(raw_ops.FixedLengthRecordReaderV2(record_bytes, **layout, encoding=encoding, name=name))


@export("TFRecordReader")
class TFRecordReader(ReaderBase):
    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(raw_ops.TFRecordReaderV2(compression_type=compression, name=name))
