"""Reads a checkpoint's tensors without a graph."""

from __future__ import annotations

import os
from typing import Any

from tensormill import _core, protos
from tensormill.compat import as_str
from tensormill.files import gfile
from tensormill.framework.dtypes import DType, as_dtype
from tensormill.framework.exports import export
from tensormill.training.checkpoint_management import Path, latest_checkpoint


@export("train.NewCheckpointReader")
class CheckpointReader:
    """Sees the checkpoint as it was when opened, even if it is later replaced or deleted."""

    def __init__(self, filepattern: Path) -> None:
        self._core = _core.CheckpointReader(os.fsdecode(filepattern))
        self._shapes = {name: self._core.dims(name) for name in self._core.names()}

    def has_tensor(self, name: str | bytes) -> bool:
        return as_str(name) in self._shapes

    def get_tensor(self, name: str | bytes) -> Any:
        return self._core.read(as_str(name))

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(shape) for name, shape in self._shapes.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: as_dtype(self._core.dtype(name)) for name in self._shapes}

    def debug_string(self) -> bytes:
        return "".join(
            f"{name} ({protos.DataType.Name(self._core.dtype(name))}) [{','.join(map(str, shape))}]\n"
            for name, shape in self._shapes.items()
        ).encode()


def resolve_checkpoint(ckpt_dir_or_file: Path) -> str:
    """A prefix, or that of the latest checkpoint in a directory."""
    prefix = latest_checkpoint(ckpt_dir_or_file) if gfile.isdir(ckpt_dir_or_file) else ckpt_dir_or_file
    if prefix is None:
        raise ValueError(f"Couldn't find 'checkpoint' file or checkpoints in {os.fsdecode(ckpt_dir_or_file)}")
    return os.fsdecode(prefix)


@export("train.load_checkpoint")
def load_checkpoint(ckpt_dir_or_file: Path) -> CheckpointReader:
    return CheckpointReader(resolve_checkpoint(ckpt_dir_or_file))


@export("train.list_variables")
def list_variables(ckpt_dir_or_file: Path) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


@export("train.load_variable")
def load_variable(ckpt_dir_or_file: Path, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
