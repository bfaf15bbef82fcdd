"""A directory's checkpoints, and the text file named `checkpoint` that lists them.

A checkpoint is known by its prefix, such as "logs/model-100". Prefixes that differ only in the step form a series.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tensormill import _core, errors, protos
from tensormill.files import gfile, paths
from tensormill.files.paths import Path
from tensormill.framework.exports import export
from tensormill.platform import logs

STATE_NAME = "checkpoint"

_V2 = 2  # SaverDef.V2, which would import protobuf.
_STEP = re.compile(r"-(\d+)(-\?{5}-of-\d{5})?$")  # The shards of the V1 format go by a pattern.


def series_of(prefix: str) -> tuple[str, str]:
    directory, name = paths.split(prefix)
    return _core.real_path(directory), _STEP.sub("", name)


def _state_path(directory: str, latest_filename: str | None) -> str:
    return os.path.join(directory, latest_filename or STATE_NAME)


@export("train.checkpoint_exists")
def checkpoint_exists(checkpoint_prefix: Path) -> bool:
    return _core.find_checkpoint(checkpoint_prefix) is not None


@export("train.get_checkpoint_mtimes")
def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Path]) -> list[float]:
    """When each checkpoint that exists was written."""
    return [found.modified_nanoseconds / 1e9 for found in map(_core.find_checkpoint, checkpoint_prefixes) if found]


@export("train.remove_checkpoint")
def remove_checkpoint(
    checkpoint_prefix: Path, checkpoint_format_version: int = _V2, meta_graph_suffix: str = "meta"
) -> None:
    prefix = os.fsdecode(checkpoint_prefix)
    with contextlib.suppress(errors.NotFoundError):
        gfile.remove(f"{prefix}.{meta_graph_suffix}")
    _core.delete_checkpoint(prefix)
    if checkpoint_format_version != _V2:
        for path in _core.v1_checkpoint_files(prefix):
            gfile.remove(path)


# Writing the list.


def _as_listed(directory: str, prefix: str) -> str:
    """A checkpoint in the directory is listed by its bare name, so that the directory can be moved."""
    folder, name = paths.split(prefix)
    if _core.real_path(folder) == _core.real_path(directory):
        return name or "./"
    if paths.is_absolute(prefix) or paths.is_absolute(directory):
        return prefix
    return os.path.join(os.path.relpath(folder or ".", directory or "."), name)


@export("train.generate_checkpoint_state_proto")
def generate_checkpoint_state_proto(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Sequence[Path] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    *listed, newest = (
        _as_listed(os.fsdecode(save_dir), os.fsdecode(prefix))
        for prefix in (*(all_model_checkpoint_paths or ()), model_checkpoint_path)
    )
    if listed[-1:] != [newest]:
        listed.append(newest)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(listed):
        raise ValueError(f"There are {len(listed)} checkpoints but {len(all_model_checkpoint_timestamps)} timestamps")
    return protos.CheckpointState(
        model_checkpoint_path=newest,
        all_model_checkpoint_paths=listed,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


@export("train.update_checkpoint_state")
def update_checkpoint_state(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Sequence[Path] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces the list, atomically and durably."""
    path = _state_path(os.fsdecode(save_dir), latest_filename)
    if path == os.fsdecode(model_checkpoint_path):
        raise RuntimeError(f"Save path {path!r} conflicts with the path of the checkpoint state.")
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    _core.replace_file(path, str(state).encode())


# Reading the list.


class ListedState(NamedTuple):
    """A CheckpointState with usable prefixes. The message itself cannot hold those that are not UTF-8."""

    model_checkpoint_path: str
    all_model_checkpoint_paths: Sequence[str]
    all_model_checkpoint_timestamps: Sequence[float] = ()
    last_preserved_timestamp: float = 0.0


def _locate(directory: str, listed: str) -> str:
    """The prefix that a listed path means. An absolute one may be from before the directory was moved or copied."""
    name = "" if listed == "." else re.split(r"[/\\]", listed)[-1]
    as_written, beside = paths.join(directory, listed), os.path.join(directory, name)
    candidates = (beside, as_written) if paths.is_absolute(listed) or listed == "./" else (as_written, beside)
    with contextlib.suppress(errors.UnimplementedError):  # It was saved to a scheme that is not installed here.
        return next(filter(checkpoint_exists, candidates), as_written)
    return as_written


def read_listed_state(directory: str, latest_filename: str | None) -> ListedState | None:
    """The list as it stands. None if the file is missing or cannot be understood."""
    from google.protobuf import text_format

    try:
        with gfile.GFile(_state_path(directory, latest_filename), "rb") as file:
            state = text_format.Merge(file.read().decode("utf-8-sig"), protos.CheckpointState())
    except (errors.NotFoundError, errors.FailedPreconditionError, UnicodeError, text_format.ParseError):
        return None
    if not state.model_checkpoint_path:
        return None
    return ListedState(
        _locate(directory, state.model_checkpoint_path),
        [_locate(directory, path) for path in state.all_model_checkpoint_paths],
        state.all_model_checkpoint_timestamps,
        state.last_preserved_timestamp,
    )


def _found_in(directory: str) -> list[str]:
    """Every checkpoint in a directory, oldest first. Steps are the better guide, since copying changes files' times."""
    names = (name.removesuffix(".index") for name in gfile.listdir(directory or ".") if name.endswith(".index"))
    prefixes = [os.path.join(directory, name) for name in names]
    steps = {prefix: int(match[1]) for prefix in prefixes if (match := _STEP.search(prefix))}
    if len(steps) == len(prefixes) and len(set(map(series_of, prefixes))) == 1:
        return sorted(prefixes, key=steps.__getitem__)
    return sorted(prefixes, key=lambda prefix: get_checkpoint_mtimes([prefix]))


def _fault_of(prefix: str) -> str | None:
    """Why a checkpoint is not whole, if it is not. This reads its index, but none of its tensors."""
    try:
        _core.CheckpointReader(prefix).check_sizes()
    except (errors.DataLossError, errors.NotFoundError) as error:
        return error.message
    return None


def _newest_first(directory: str, state: ListedState) -> Iterator[str]:
    yield state.model_checkpoint_path
    yield from reversed(state.all_model_checkpoint_paths)
    # TensorFlow stops listing a series' earlier checkpoints when its program restarts.
    series = series_of(state.model_checkpoint_path)
    yield from (prefix for prefix in reversed(_found_in(directory)) if series_of(prefix) == series)


def state_to_resume(checkpoint_dir: Path, latest_filename: str | None = None) -> ListedState | None:
    """A state whose `model_checkpoint_path` is the newest whole checkpoint, or None if there is no list.

    If none is whole it is still the newest, so that restoring fails aloud and training does not start afresh.
    """
    directory = os.fsdecode(checkpoint_dir)
    path = _state_path(directory, latest_filename)
    if not gfile.isfile(path):
        return None

    faults = {}
    state = read_listed_state(directory, latest_filename)
    if state is None:
        faults[path] = f"{path} is damaged"
        found = _found_in(directory)
        if not found:
            logs.warning("%s is damaged, and there is no checkpoint beside it", path)
            return None
        state = ListedState(found[-1], found)

    for prefix in _newest_first(directory, state):
        if fault := faults.get(prefix) or _fault_of(prefix):
            faults[prefix] = fault
            continue
        if faults:
            logs.warning("%s. Using the newest whole checkpoint, %s", ". ".join(faults.values()), prefix)
            others = [other for other in state.all_model_checkpoint_paths if other != prefix and other not in faults]
            return ListedState(prefix, [*others, prefix])
        return state
    logs.warning("%s. There is no whole checkpoint to use", ". ".join(faults.values()))
    return state


@export("train.get_checkpoint_state")
def get_checkpoint_state(checkpoint_dir: Path, latest_filename: str | None = None) -> Any:
    """A CheckpointState whose `model_checkpoint_path` is the newest whole checkpoint, or None if there is no list."""
    state = state_to_resume(checkpoint_dir, latest_filename)
    try:
        return None if state is None else protos.CheckpointState(**state._asdict())
    except UnicodeEncodeError as error:
        raise ValueError(f"{error.object!r} is not UTF-8, as a CheckpointState needs. Use latest_checkpoint") from None


@export("train.latest_checkpoint")
def latest_checkpoint(checkpoint_dir: Path, latest_filename: str | None = None) -> str | None:
    """The prefix that `get_checkpoint_state` chooses, if its index exists."""
    state = state_to_resume(checkpoint_dir, latest_filename)
    return state.model_checkpoint_path if state and checkpoint_exists(state.model_checkpoint_path) else None
