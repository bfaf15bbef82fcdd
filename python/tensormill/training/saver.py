"""`tf.train.Saver`: the nodes that save and restore variables, and the calls that run them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from tensormill import _core, errors, protos, raw_ops
from tensormill.client.session import Session
from tensormill.framework.device import DeviceSpec
from tensormill.framework.exports import export, export_proto, namespace
from tensormill.framework.graph import (
    GraphKeys,
    Operation,
    control_dependencies,
    device,
    get_collection,
    init_scope,
    name_scope,
)
from tensormill.framework.scoped_names import is_in_scope, with_scope, without_scope
from tensormill.framework.tensor import Tensor, is_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.sources import group, identity, placeholder_with_default
from tensormill.ops.variables import global_variables
from tensormill.platform import logs
from tensormill.training.checkpoint_management import (
    STATE_NAME,
    Path,
    checkpoint_exists,
    get_checkpoint_mtimes,
)
from tensormill.training.checkpoint_rotation import NEVER_HOURS, CheckpointRotation
from tensormill.training.saveables import SaveableObject, SaveableVariable, SaveSpec, saveables_of

export_proto("train.SaverDef", "train.CheckpointState")

_V2 = 2  # SaverDef.V2, which would import protobuf.

_LARGEST_HELD_ELEMENTS = 1 << 18  # A server keeps the smaller tensors of a checkpoint until all have been read.


def _entries(specs: list[SaveSpec]) -> tuple[list[str], list[str]]:
    return [spec.name for spec in specs], [spec.slice_spec for spec in specs]


def _by_task(specs: list[SaveSpec]) -> dict[str, list[SaveSpec]]:
    """The specs, under the CPU of the task that holds each."""
    shards: dict[str, list[SaveSpec]] = {}
    for spec in specs:
        cpu = DeviceSpec.from_string(spec.tensor.device).replace(device_type="CPU", device_index=0)
        shards.setdefault(cpu.to_string(), []).append(spec)
    return shards


def _build_read(prefix: Tensor, cpu: str, specs: list[SaveSpec]) -> list[Tensor]:
    with device(cpu):
        return list(raw_ops.RestoreV2(prefix, *_entries(specs), [spec.dtype for spec in specs]))


def _build_save(prefix: Tensor, shards: dict[str, list[SaveSpec]]) -> Tensor:
    """Several shards are written aside, and become the checkpoint in one move."""
    parts = [prefix] if len(shards) == 1 else [prefix + f"_temp/part-{index}" for index in range(len(shards))]
    saves = []
    for part, (cpu, specs) in zip(parts, shards.items(), strict=True):
        with device(cpu):
            saves.append(raw_ops.SaveV2(part, *_entries(specs), [spec.tensor for spec in specs]))
    if len(shards) > 1:
        with control_dependencies(saves), device("/cpu:0"):
            saves = [raw_ops.MergeV2Checkpoints(raw_ops.Pack(parts), prefix)]
    with control_dependencies(saves):
        return identity(prefix, name="control_dependency")


def _renamed(saver_def: Any, rename: Callable[[str], str]) -> Any:
    copy = protos.SaverDef.FromString(saver_def.SerializeToString())
    for field in "filename_tensor_name", "save_tensor_name", "restore_op_name":
        setattr(copy, field, rename(getattr(copy, field)))
    return copy


@export("train.Saver")
class Saver:
    """Saves variables to checkpoints in TensorFlow's V2 format, and restores them.

    `var_list` is a list of variables, or a dict of them by the names to save them under; by default, all global ones
    and all saveable objects. With a `saver_def` it makes no nodes, and runs those that the SaverDef names.
    With `sharded`, each task of a cluster writes and reads its own variables, so all must see the folder. A checkpoint
    is always listed by a relative path, and `restore_sequentially` and `save_relative_paths` change nothing.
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
        if builder is not None:
            raise NotImplementedError("A Saver with a custom builder is not supported")
        if defer_build and var_list:
            raise ValueError("If `var_list` is provided then build cannot be deferred.")
        if saver_def is not None:
            max_to_keep = saver_def.max_to_keep
            keep_checkpoint_every_n_hours = saver_def.keep_checkpoint_every_n_hours
        if max_to_keep is not None and max_to_keep < 0:
            raise ValueError(f"max_to_keep must not be negative, but is {max_to_keep}")
        if write_version != _V2:
            logs.warning("Checkpoints are written in the V2 format, whatever `write_version` says")
        self._var_list = var_list
        self._reshape = reshape
        self._sharded = sharded
        self._max_to_keep = max_to_keep
        self._keep_every_hours = keep_checkpoint_every_n_hours
        self._name = name
        self._allow_empty = allow_empty
        self._pad_step_number = pad_step_number
        self._default_prefix = filename or "model"
        self._rotation = CheckpointRotation(max_to_keep, keep_checkpoint_every_n_hours or NEVER_HOURS)
        self._saveables: list[SaveableObject] = []
        self._fitting_shapes: dict[str, Any] = {}  # Those last checked, which would take longer than reading again.
        self._names: tuple[str, str, str] | None = None  # Of the prefix, the save tensor and the restore operation.
        self._is_built = saver_def is not None
        if saver_def is not None:
            self._names = saver_def.filename_tensor_name, saver_def.save_tensor_name, saver_def.restore_op_name
            if not all(self._names):
                raise ValueError(f"saver_def must name the filename tensor, save tensor and restore op: {saver_def}")
        if not defer_build:
            self.build()

    # The graph.

    def build(self) -> None:
        if self._is_built:
            return
        if self._var_list is None:
            self._var_list = global_variables() + get_collection(GraphKeys.SAVEABLE_OBJECTS)
        self._saveables = saveables_of(self._var_list)
        if specs := [spec for saveable in self._saveables for spec in saveable.specs]:
            with name_scope(self._name, "save", [spec.tensor for spec in specs]), init_scope():
                default = placeholder_with_default(self._default_prefix, shape=(), name="filename")
                prefix = placeholder_with_default(default, shape=(), name="Const")
                shards = _by_task(specs) if self._sharded else {"/cpu:0": specs}
                self._names = prefix.name, _build_save(prefix, shards).name, self._build_restore(prefix, shards).name
        elif not self._allow_empty:
            raise ValueError("No variables to save")
        self._is_built = True

    def _build_restore(self, prefix: Tensor, shards: dict[str, list[SaveSpec]]) -> Operation:
        """No variable changes unless every tensor was read.

        A server has no room for a second copy of its shard. So it reads each large variable once to check it, and then
        again, one at a time, to assign it.
        """
        variables = {each.specs[0] for each in self._saveables if isinstance(each, SaveableVariable)}
        values: dict[SaveSpec, Tensor] = {}
        late: dict[SaveSpec, str] = {}
        reads = []
        for cpu, specs in shards.items():
            for spec in specs if DeviceSpec.from_string(cpu).job else []:
                if spec in variables and (spec.tensor.shape.num_elements() or 0) > _LARGEST_HELD_ELEMENTS:
                    late[spec] = cpu
                    reads.append(_build_read(prefix, cpu, [spec])[0].op)
            if held := [spec for spec in specs if spec not in late]:
                values.update(zip(held, _build_read(prefix, cpu, held), strict=True))
                reads.append(values[held[0]].op)
        restores = []
        latest: dict[str, list[Any]] = {}  # By task.
        with control_dependencies([group(reads, name="all_read")] if len(reads) > 1 else []):
            for saveable in self._saveables:
                if cpu := late.get(saveable.specs[0], "") if saveable.specs else "":
                    with control_dependencies(latest.get(cpu, [])):
                        values[saveable.specs[0]] = _build_read(prefix, cpu, list(saveable.specs))[0]
                shapes = [spec.tensor.shape for spec in saveable.specs]
                reshapes = self._reshape and all(shape.is_fully_defined() for shape in shapes)
                restores.append(
                    saveable.restore([values[spec] for spec in saveable.specs], shapes if reshapes else None)
                )
                latest[cpu] = restores[-1:]
        return group(restores, name="restore_all")

    def as_saver_def(self) -> Any:
        """A SaverDef, which names the nodes. None if there are no variables."""
        if self._names is None:
            return None
        return protos.SaverDef(
            filename_tensor_name=self._names[0],
            save_tensor_name=self._names[1],
            restore_op_name=self._names[2],
            max_to_keep=self._max_to_keep,
            keep_checkpoint_every_n_hours=self._keep_every_hours,
            version=_V2,
        )

    saver_def = property(as_saver_def)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A SaverDef, with names relative to `export_scope`; or None if the nodes are outside that."""
        if self._names is None or not all(is_in_scope(name, export_scope) for name in self._names):
            return None
        return _renamed(self.as_saver_def(), lambda name: without_scope(name, export_scope))

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        return Saver(saver_def=_renamed(saver_def, lambda name: with_scope(name, import_scope)))

    def export_meta_graph(
        self,
        filename: Path | None = None,
        collection_list: Iterable[str] | None = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """The default graph's MetaGraphDef, with this as its saver."""
        return namespace("train").export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
        )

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
        """Writes a checkpoint and gives its prefix: `save_path`, and "-<global_step>" if given.

        The session's graph goes beside it, in "<prefix>.meta".
        """
        self._check_ready(sess)
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if is_tensor(global_step) else global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if os.path.dirname(latest_filename or ""):
            raise ValueError("'latest_filename' must not contain path components")
        if os.path.basename(prefix) == (latest_filename or STATE_NAME):
            raise ValueError(f"'latest_filename' collides with 'save_path': {prefix!r}")
        if self._names is None:
            return None
        feed, save, _ = self._names
        sess.run(save, {feed: os.fsencode(prefix)})
        try:
            if write_meta_graph:
                self._write_meta_graph(sess, f"{prefix}.{meta_graph_suffix}", strip_default_attrs)
        finally:  # The variables are safe, so they are listed even if the graph could not be written.
            if write_state:
                self._rotation.note_save(prefix, latest_filename, meta_graph_suffix)
        return prefix

    def _write_meta_graph(self, sess: Session, path: str, strip_default_attrs: bool) -> None:
        try:
            with sess.graph.as_default():
                self.export_meta_graph(path, strip_default_attrs=strip_default_attrs)
        except (ValueError, errors.ResourceExhaustedError) as error:  # Training can go on with a graph over 2 GB.
            logs.warning("%s is not written. %s", path, error)

    def restore(self, sess: Session, save_path: Path | None) -> None:
        """Sets the variables, which need not be initialised, from a checkpoint. If it fails, none has changed."""
        self._check_ready(sess)
        if self._names is None:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not checkpoint_exists(prefix):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        self._check_shapes(prefix)
        logs.info("Restoring parameters from %s", prefix)
        feed, _, restore = self._names
        sess.run(restore, {feed: os.fsencode(prefix)})
        self._rotation.note_restore(prefix)

    def _check_ready(self, sess: Any) -> None:
        if not self._is_built:
            raise RuntimeError("`build()` should be called before save or restore if defer_build==True")
        if not isinstance(sess, Session):
            raise TypeError(f"'sess' must be a Session, not {sess!r}")

    def _check_shapes(self, prefix: str) -> None:
        """The assignments would check too, but one of them might fail after others had run."""
        variables = {
            each.name: each.variable
            for each in self._saveables
            if isinstance(each, SaveableVariable) and not each.specs[0].slice_spec  # Reading a block checks its shape.
        }
        try:
            checkpoint = _core.CheckpointReader(prefix)
            saved = {name: checkpoint.dims(name) for name in variables}
        except errors.OpError:
            return  # The step reports it, with the node and the user's line.
        if saved == self._fitting_shapes:
            return
        for name, variable in variables.items():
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
        self._fitting_shapes = saved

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
