"""Writing and reading TFRecord files, and the messages that they usually hold."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from tensormill import _core, errors
from tensormill.compat import as_bytes
from tensormill.files.gfile import GFile
from tensormill.files.open_files import close_at_exit
from tensormill.files.paths import Path
from tensormill.framework.exports import export, export_proto

export_proto("train.BytesList", "train.FloatList", "train.Int64List", "train.Feature", "train.Features")
export_proto("train.Example", "train.FeatureList", "train.FeatureLists", "train.SequenceExample")

_GZIP_HEADER = 16  # What zlib wants added to its window bits.


@export("io.TFRecordCompressionType", "python_io.TFRecordCompressionType")
class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


@export("io.TFRecordOptions", "python_io.TFRecordOptions")
@dataclass
class TFRecordOptions:
    """The compression, and zlib's settings for it. Buffer sizes change nothing."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    compression_type_map: ClassVar[dict[int, str]] = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __post_init__(self) -> None:
        self.get_compression_type_string(self)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Takes options, a TFRecordCompressionType, its name, or None."""
        kind = (options.compression_type if isinstance(options, TFRecordOptions) else options) or 0
        name: Any = cls.compression_type_map.get(kind, kind)
        if name not in cls.compression_type_map.values():
            raise ValueError(f"Not a valid compression_type: {kind!r}")
        return name


def _compressor(options: TFRecordOptions) -> Any:
    kind = options.get_compression_type_string(options)
    if not kind:
        return None
    bits = options.window_bits or zlib.MAX_WBITS
    settings = {
        "level": options.compression_level,
        "method": options.compression_method,
        "wbits": bits | _GZIP_HEADER if kind == "GZIP" else bits,
        "memLevel": options.mem_level,
        "strategy": options.compression_strategy,
    }
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    return zlib.compressobj(**given)


@export("io.TFRecordWriter", "python_io.TFRecordWriter")
class TFRecordWriter:
    """Any thread may use it. One that is dropped closes its file."""

    _file: GFile | None = None

    def __init__(self, path: Path, options: Any = None) -> None:
        self._options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._compressor = _compressor(self._options)
        self._lock = threading.Lock()
        file = GFile(path, "wb")
        file.write(b"")  # A bad path fails here.
        self._file = file
        close_at_exit(self, path)

    def _put(self, data: bytes, flush_mode: int | None) -> GFile:
        if self._file is None:
            raise errors.FailedPreconditionError(None, None, "Writer is closed.")
        if self._compressor:
            data = self._compressor.compress(data) + self._compressor.flush(flush_mode or zlib.Z_NO_FLUSH)
        self._file.write(data)
        return self._file

    def write(self, record: bytes | str) -> None:
        framed = _core.framed_record(as_bytes(record))
        with self._lock:
            self._put(framed, self._options.flush_mode)

    def flush(self) -> None:
        with self._lock:
            self._put(b"", zlib.Z_SYNC_FLUSH).flush()

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file is not None:
                with file:
                    file.write(self._compressor.flush() if self._compressor else b"")

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._file is not None:
            self.close()


@export("io.tf_record_iterator", "python_io.tf_record_iterator")
def tf_record_iterator(path: Path, options: Any = None) -> Iterator[bytes]:
    reader = _core.RecordReader(path, TFRecordOptions.get_compression_type_string(options))
    yield from iter(reader.next, None)
