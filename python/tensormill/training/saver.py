"""`tf.train.Saver`: the nodes that save and restore variables, and the calls that run them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from tensormill import _core, errors, protos, raw_ops
from tensormill.client.session import Session
from tensormill.framework.exports import export, export_proto
from tensormill.framework.graph import Operation, colocate_with, control_dependencies, device, init_scope, name_scope
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.assign import assign
from tensormill.ops.sources import group, identity, placeholder_with_default
from tensormill.ops.variables import Variable, global_variables
from tensormill.training.checkpoint_management import (
    STATE_NAME,
    Path,
    checkpoint_exists,
    get_checkpoint_mtimes,
    logger,
)
from tensormill.training.checkpoint_rotation import NEVER_HOURS, CheckpointRotation

export_proto("train.SaverDef", "train.CheckpointState")

_V2 = 2  # SaverDef.V2, which would import protobuf.


def _reference(variable: Any) -> Tensor:
    tensor = variable._ref() if isinstance(variable, Variable) else variable
    if not isinstance(tensor, Tensor) or not tensor.dtype._is_ref_dtype:
        raise TypeError(f"Variable to save is not a Variable: {variable!r}")
    return tensor


def _by_saved_name(var_list: Any) -> dict[str, Tensor]:
    if isinstance(var_list, Mapping):
        if not all(isinstance(name, str) for name in var_list):
            raise TypeError(f"The names of variables to save must be strings: {list(var_list)}")
        named = [(name, _reference(variable)) for name, variable in var_list.items()]
    elif isinstance(var_list, Iterable) and not is_tensor(var_list):
        named = [(tensor.op.name, tensor) for tensor in dict.fromkeys(map(_reference, var_list))]
    else:
        raise TypeError(f"Variables to save should be passed in a dict or a list: {var_list!r}")
    names: dict[Tensor, str] = {}
    for name, tensor in named:
        if names.setdefault(tensor, name) != name:
            raise ValueError(f"The same variable would be restored with two names: {names[tensor]} and {name}")
    return dict(sorted(named, key=lambda pair: pair[0]))


@export("train.Saver")
class Saver:
    """Saves variables to checkpoints in TensorFlow's V2 format, and restores them.

    `var_list` is a list of variables, or a dict of them by the names to save them under; by default, all global ones.
    A checkpoint always has one shard and is listed by a relative path, so `sharded`, `restore_sequentially` and
    `save_relative_paths` change nothing.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = NEVER_HOURS,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = _V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if saver_def is not None or builder is not None:
            raise NotImplementedError("A Saver from a SaverDef or a builder is not supported")
        if defer_build and var_list:
            raise ValueError("If `var_list` is provided then build cannot be deferred.")
        if max_to_keep is not None and max_to_keep < 0:
            raise ValueError(f"max_to_keep must not be negative, but is {max_to_keep}")
        if write_version != _V2:
            logger.warning("Checkpoints are written in the V2 format, whatever `write_version` says")
        self._var_list = var_list
        self._reshape = reshape
        self._max_to_keep = max_to_keep
        self._keep_every_hours = keep_checkpoint_every_n_hours
        self._name = name
        self._allow_empty = allow_empty
        self._pad_step_number = pad_step_number
        self._default_prefix = filename or "model"
        self._rotation = CheckpointRotation(max_to_keep, keep_checkpoint_every_n_hours or NEVER_HOURS)
        self._variables: dict[str, Tensor] = {}
        self._is_built = False
        if not defer_build:
            self.build()

    # The graph.

    def build(self) -> None:
        if self._is_built:
            return
        self._variables = _by_saved_name(global_variables() if self._var_list is None else self._var_list)
        if self._variables:
            with name_scope(self._name, "save", self._variables.values()), init_scope():
                default = placeholder_with_default(self._default_prefix, shape=(), name="filename")
                self._prefix = placeholder_with_default(default, shape=(), name="Const")
                self._save = self._build_save()
                self._restore = self._build_restore()
        elif not self._allow_empty:
            raise ValueError("No variables to save")
        self._is_built = True

    def _build_save(self) -> Tensor:
        names, variables = list(self._variables), list(self._variables.values())
        with device("/cpu:0"):
            save = raw_ops.SaveV2(self._prefix, names, [""] * len(names), variables)
        with control_dependencies([save]):
            return identity(self._prefix, name="control_dependency")

    def _build_restore(self) -> Operation:
        """One node reads every tensor, so no variable changes unless all of them were read."""
        names, variables = list(self._variables), list(self._variables.values())
        with device("/cpu:0"):
            dtypes = [variable.dtype.base_dtype for variable in variables]
            values = raw_ops.RestoreV2(self._prefix, names, [""] * len(names), dtypes)
        assignments = []
        for variable, value in zip(variables, values, strict=True):
            with colocate_with(variable):
                has_shape = variable.shape.is_fully_defined()
                if self._reshape and has_shape:
                    value = raw_ops.Reshape(value, variable.shape)
                assignments.append(assign(variable, value, validate_shape=has_shape))
        return group(assignments, name="restore_all")

    def as_saver_def(self) -> Any:
        """A SaverDef, which names the nodes. None if there are no variables."""
        if not self._variables:
            return None
        return protos.SaverDef(
            filename_tensor_name=self._prefix.name,
            save_tensor_name=self._save.name,
            restore_op_name=self._restore.name,
            max_to_keep=self._max_to_keep,
            keep_checkpoint_every_n_hours=self._keep_every_hours,
            version=_V2,
        )

    saver_def = property(as_saver_def)

    # Steps.

    def save(
        self,
        sess: Session,
        save_path: Path,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Writes a checkpoint and gives its prefix: `save_path`, and "-<global_step>" if given. Writes no MetaGraph."""
        self._check_ready(sess)
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if is_tensor(global_step) else global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if os.path.dirname(latest_filename or ""):
            raise ValueError("'latest_filename' must not contain path components")
        if os.path.basename(prefix) == (latest_filename or STATE_NAME):
            raise ValueError(f"'latest_filename' collides with 'save_path': {prefix!r}")
        if not self._variables:
            return None
        sess.run(self._save, {self._prefix: prefix})
        if write_state:
            self._rotation.note_save(prefix, latest_filename, meta_graph_suffix)
        return prefix

    def restore(self, sess: Session, save_path: Path | None) -> None:
        """Sets the variables, which need not be initialised, from a checkpoint. If it fails, none has changed."""
        self._check_ready(sess)
        if not self._variables:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not checkpoint_exists(prefix):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        self._check_shapes(prefix)
        sess.run(self._restore, {self._prefix: prefix})
        self._rotation.note_restore(prefix)

    def _check_ready(self, sess: Any) -> None:
        if not self._is_built:
            raise RuntimeError("`build()` should be called before save or restore if defer_build==True")
        if not isinstance(sess, Session):
            raise TypeError(f"'sess' must be a Session, not {sess!r}")

    def _check_shapes(self, prefix: str) -> None:
        """The assignments would check too, but one of them might fail after others had run."""
        try:
            checkpoint = _core.CheckpointReader(prefix)
            saved = {name: checkpoint.dims(name) for name in self._variables}
        except errors.OpError:
            return  # The step reports it, with the node and the user's line.
        for name, variable in self._variables.items():
            shape = variable.shape
            if self._reshape and shape.is_fully_defined():
                fits = math.prod(saved[name]) == shape.num_elements()
            else:
                fits = shape.is_compatible_with(saved[name])
            if not fits:
                message = (
                    f"{name} has shape {TensorShape(saved[name])} in checkpoint {prefix}, but the variable "
                    f"{variable.op.name} has shape {shape}\n  defined at {variable.op._node.source}"
                )
                raise errors.InvalidArgumentError(None, variable.op, message)

    # The checkpoints that `max_to_keep` counts.

    @property
    def last_checkpoints(self) -> list[str]:
        """Their prefixes, oldest first."""
        return [prefix for prefix, _ in self._rotation.kept]

    def set_last_checkpoints_with_time(self, last_checkpoints_with_time: Iterable[tuple[Path, float]]) -> None:
        self._rotation.kept = [(os.fsdecode(prefix), written) for prefix, written in last_checkpoints_with_time]

    def set_last_checkpoints(self, last_checkpoints: Iterable[Path]) -> None:
        self.set_last_checkpoints_with_time((prefix, time.time()) for prefix in last_checkpoints)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[Path]) -> None:
        """Takes over those of an earlier run's checkpoints that still exist."""
        self.set_last_checkpoints_with_time(
            (prefix, written) for prefix in checkpoint_paths for written in get_checkpoint_mtimes([prefix])
        )
