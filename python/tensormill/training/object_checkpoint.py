"""Checkpoints that find variables by the attributes that lead to them, and not by their names."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from tensormill import protos
from tensormill.client.session import Session
from tensormill.errors import FailedPreconditionError
from tensormill.framework import defaults, dtypes
from tensormill.framework.graph import get_default_graph, init_scope
from tensormill.framework.tensor import constant
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.variables import Variable
from tensormill.training.checkpoint_management import Path, latest_checkpoint
from tensormill.training.checkpoint_reader import CheckpointReader
from tensormill.training.checkpoint_rotation import NEVER_HOURS, CheckpointRotation
from tensormill.training.object_graph import GRAPH_KEY, ObjectGraph, Trackable, is_trackable, match, value_keys
from tensormill.training.saveables import SaveableObject, SaveSpec
from tensormill.training.saver import Saver


def _session(given: Session | None) -> Session:
    return given or defaults.session_for(get_default_graph(), None)


class _SavedGraph(SaveableObject):
    def __init__(self, serialized: bytes) -> None:
        with init_scope():
            super().__init__(None, [SaveSpec(constant(serialized), "", GRAPH_KEY)], GRAPH_KEY)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> list[Any]:
        return []


class ObjectWriter:
    """Keeps the ops that it has made, for as long as the objects stay the same."""

    def __init__(self) -> None:
        self._savers: dict[Any, Saver] = {}

    def write(self, root: Any, prefix: Path, session: Session, others: Mapping[str, Variable] | None = None) -> None:
        objects = ObjectGraph(root)
        structure, variables = objects.message.SerializeToString(), {**objects.variables, **(others or {})}
        key = structure, *variables.values()
        if key not in self._savers:
            self._savers[key] = Saver({**variables, GRAPH_KEY: _SavedGraph(structure)})
        self._savers[key].save(session, prefix, write_meta_graph=False, write_state=False)


class LoadStatus:
    """Matches objects to the checkpoint each time that it is asked, so it also covers variables made since."""

    def __init__(self, root: Any, save_path: Path | None) -> None:
        self._root = root
        self._reader = None if save_path is None else CheckpointReader(save_path)

    def _match(self) -> tuple[CheckpointReader, dict[Variable, str], set[str]]:
        """The checkpoint, the key of each variable that it has, and all the keys that it has for variables."""
        if (reader := self._reader) is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        if reader.has_tensor(GRAPH_KEY):
            saved = protos.TrackableObjectGraph.FromString(reader.get_tensor(GRAPH_KEY))
            return reader, match(self._root, saved), {key for node in saved.nodes for key in value_keys(node)}
        by_name = {var: var.op.name for var in self._variables() if reader.has_tensor(var.op.name)}
        return reader, by_name, set(by_name.values())

    def _variables(self) -> list[Variable]:
        return list(ObjectGraph(self._root).variables.values())

    def assert_existing_objects_matched(self) -> LoadStatus:
        reader, keys, _ = self._match()
        optional = () if reader.has_tensor(GRAPH_KEY) else (vars(self._root).get("save_counter"),)
        if lacking := [var for var in self._variables() if var not in keys and var not in optional]:
            raise AssertionError(f"Some Python objects were not bound to checkpointed values: {lacking}")
        return self

    def assert_consumed(self) -> LoadStatus:
        _, keys, saved = self._match()
        if unused := saved - set(keys.values()):
            raise AssertionError(f"Unresolved objects in checkpoint: {sorted(unused)}")
        return self.assert_existing_objects_matched()

    def assert_nontrivial_match(self) -> LoadStatus:
        if not self._match()[1]:
            raise AssertionError("Nothing except the root object matched a checkpointed value.")
        return self

    def expect_partial(self) -> LoadStatus:
        return self

    def values_of(self, keys: Mapping[Variable, str]) -> list[tuple[Variable, Any]]:
        reader = self._reader
        assert reader is not None
        shapes, types = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        values = [(var, reader.get_tensor(key)) for var, key in keys.items()]
        for var, key in keys.items():
            if types[key] is not var.dtype.base_dtype or not var.shape.is_compatible_with(shapes[key]):
                raise ValueError(
                    f"{key} is {types[key].name} {shapes[key]} in the checkpoint, which does not fit {var}"
                )
        return values

    def run_restore_ops(self, session: Session | None = None) -> None:
        """If it fails, no variable has changed."""
        values = self.values_of(self._match()[1])
        feeds = {var.initializer.inputs[1]: value for var, value in values}
        _session(session).run([var.initializer for var, _ in values], feeds)

    def initialize_or_restore(self, session: Session | None = None) -> None:
        """Restores the variables that the checkpoint has, and initialises the others."""
        restored: Any = {}
        if self._reader is not None:
            self.run_restore_ops(session)
            restored = self._match()[1]
        _session(session).run([var.initializer for var in self._variables() if var not in restored])


class Checkpoint(Trackable):
    """Saves its attributes: variables, optimizers, layers, other checkpoints, and lists and dicts of those."""

    def __init__(self, **kwargs: Any) -> None:
        self._writer = ObjectWriter()
        for name, value in sorted(kwargs.items()):
            if not is_trackable(value) and not isinstance(value, (list, dict)):
                raise ValueError(f"`Checkpoint` was expecting a trackable object, got {value!r}")
            setattr(self, name, value)

    @property
    def save_counter(self) -> Variable:
        if "save_counter" not in vars(self):
            vars(self)["save_counter"] = ResourceVariable(0, False, name="save_counter", dtype=dtypes.int64)
        return vars(self)["save_counter"]

    def _count_save(self, session: Session) -> int:
        try:
            count = int(session.run(self.save_counter)) + 1
        except FailedPreconditionError:
            count = 1
        self.save_counter.load(count, session)
        return count

    def write(self, file_prefix: Path, session: Session | None = None) -> str:
        """Neither numbers nor lists the checkpoint."""
        self._writer.write(self, file_prefix, _session(session))
        return os.fsdecode(file_prefix)

    def save(self, file_prefix: Path, session: Session | None = None) -> str:
        """Writes "<file_prefix>-<save_counter>", and lists it as the latest. It deletes nothing."""
        prefix = self.write(f"{os.fsdecode(file_prefix)}-{self._count_save(_session(session))}", session)
        CheckpointRotation(None, NEVER_HOURS).note_save(prefix, None, "meta")
        return prefix

    def restore(self, save_path: Path | None) -> LoadStatus:
        """Nothing changes until the result's `run_restore_ops` or `initialize_or_restore` is called."""
        _ = self.save_counter  # So that it is restored too.
        return LoadStatus(self, save_path)


class CheckpointManager:
    """Numbers checkpoints and deletes old ones, including those of the same name that earlier runs listed."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Path,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}.")
        self._checkpoint = checkpoint
        self._stem = os.path.join(os.fsdecode(directory), checkpoint_name)
        self._rotation = CheckpointRotation(max_to_keep or sys.maxsize, keep_checkpoint_every_n_hours or NEVER_HOURS)
        self._rotation.adopt_series(f"{self._stem}-0", None)
        self.latest_checkpoint = latest_checkpoint(directory)

    @property
    def checkpoints(self) -> list[str]:
        """Oldest first."""
        return [prefix for prefix, _ in self._rotation.kept]

    def save(self, checkpoint_number: Any = None) -> str:
        """Uses the default session."""
        session = _session(None)
        number = self._checkpoint._count_save(session)
        if checkpoint_number is not None:
            number = session.run(checkpoint_number) if hasattr(checkpoint_number, "graph") else checkpoint_number
        self.latest_checkpoint = prefix = self._checkpoint.write(f"{self._stem}-{int(number)}", session)
        self._rotation.note_save(prefix, None, "meta")
        return prefix
