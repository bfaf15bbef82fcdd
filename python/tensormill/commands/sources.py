"""Tells what a path holds, from its first and last bytes wherever a name could mislead."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from enum import Enum

from tensormill import _core, errors
from tensormill.commands.terminal import listed
from tensormill.files import gfile
from tensormill.training.checkpoint_management import STATE_NAME, checkpoint_exists, latest_checkpoint

_MODEL_FILES = "saved_model.pb", "saved_model.pbtxt"
_CHECKPOINT_FILE = re.compile(r"\.index$|\.data-\d{5}-of-\d{5}$")
_V1_SHARD = re.compile(r"-\d{5}(?=-of-\d{5}$)")
_TABLE_FOOTER = (0xDB4775248B80FB57).to_bytes(8, "little")

# What people are likely to hold in place of a file that Tensormill reads.
_FOREIGN = {
    rb"\x89HDF": "It is an HDF5 file. Keras turns one into a SavedModel with model.export()",
    rb"PK\x03\x04": "It is a zip file. Unpack it, or if it is a .keras file, make a SavedModel with model.export()",
    rb"....TFL3": "It is a TensorFlow Lite model, which Tensormill does not read",
    rb"\x93NUMPY": "It is a NumPy array, which is no model, checkpoint or TFRecord file",
    rb"version https://git-lfs": "It is a Git LFS pointer. Fetch the file itself with `git lfs pull`",
    rb"\xff\xfe..[^\0]|\xfe\xff\0[^\0]": "It is UTF-16 text. Save it as UTF-8",
}


class Kind(Enum):
    SAVED_MODEL = "SavedModel"
    GRAPH = "GraphDef or MetaGraph"
    CHECKPOINT = "Checkpoint"
    RECORDS = "TFRecord"


@dataclass(frozen=True)
class Source:
    kind: Kind
    path: str  # A SavedModel's folder, a checkpoint's prefix, or a file.
    compression: str = ""


def _in_folder(folder: str) -> Source:
    if _core.contains_saved_model(folder):
        return Source(Kind.SAVED_MODEL, folder)
    if prefix := latest_checkpoint(folder):
        return Source(Kind.CHECKPOINT, prefix)
    paths = [os.path.join(folder, name) for name in gfile.listdir(folder)]
    prefixes = [path.removesuffix(".index") for path in paths if path.endswith(".index")]
    if len(prefixes) == 1:
        return Source(Kind.CHECKPOINT, prefixes[0])
    if inner := prefixes or [path for path in paths if gfile.isdir(path) and _core.contains_saved_model(path)]:
        raise ValueError(f"Name one of the models or checkpoints in this folder: {listed(inner)}")
    raise ValueError("The folder has no saved_model.pb and no checkpoint")


def _starts_with_record(path: str, compression: str) -> bool:
    try:
        _core.RecordReader(path, compression).next()
    except errors.DataLossError:
        return False
    return True


def _in_file(path: str) -> Source:
    with gfile.GFile(path, "rb") as file:
        head = file.read(32)
        file.seek(max(file.size() - len(_TABLE_FOOTER), 0))
        tail = file.read()
    if not head:
        raise ValueError("The file is empty")
    if tail == _TABLE_FOOTER:
        return Source(Kind.CHECKPOINT, _V1_SHARD.sub("-?????", path))

    # The length of a first record may look like any other format's mark, but then its checksums decide.
    has_length = head[4:8] == bytes(4)
    if has_length and _starts_with_record(path, ""):
        return Source(Kind.RECORDS, path)
    is_zlib = head[0] & 0x8F == 0x08 and int.from_bytes(head[:2], "big") % 31 == 0
    if compression := "GZIP" if head.startswith(b"\x1f\x8b") else "ZLIB" if is_zlib else "":
        if _starts_with_record(path, compression):
            return Source(Kind.RECORDS, path, compression)
        if compression == "GZIP":
            raise ValueError("It is a gzip file that starts with no whole TFRecord. If it is an archive, unpack it")
    for mark, advice in _FOREIGN.items():
        if re.match(mark, head, re.DOTALL):
            raise ValueError(advice)
    if has_length or head[0] == 0x78:  # Reading the records will name the damage.
        return Source(Kind.RECORDS, path, "" if has_length else "ZLIB")
    return Source(Kind.GRAPH, path)


def identify(path: str) -> Source:
    """Raises ValueError, with advice, for what is none of these kinds."""
    folder, name = os.path.split(path)
    if gfile.exists(f"{path}.index"):
        return Source(Kind.CHECKPOINT, path)
    if gfile.isdir(path):
        return _in_folder(path)
    if not gfile.exists(path):
        if checkpoint_exists(path):
            return Source(Kind.CHECKPOINT, path)
        raise ValueError("No such file, folder or checkpoint")
    if name in _MODEL_FILES:
        return Source(Kind.SAVED_MODEL, folder or ".")
    if name == STATE_NAME and (prefix := latest_checkpoint(folder or ".")):
        return Source(Kind.CHECKPOINT, prefix)
    if _CHECKPOINT_FILE.search(name):
        return Source(Kind.CHECKPOINT, _CHECKPOINT_FILE.sub("", path))
    return _in_file(path)
