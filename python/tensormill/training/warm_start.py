"""Making variables' initializers read from a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.files.gfile import GFile
from tensormill.framework.graph import GraphKeys, colocate_with, device, get_collection, init_scope, name_scope
from tensormill.framework.tensor import Tensor
from tensormill.ops import array
from tensormill.ops.assign import assign
from tensormill.ops.variable_scope import variable_store
from tensormill.ops.variables import Variable, global_variables, trainable_variables
from tensormill.training.checkpoint_management import Path
from tensormill.training.checkpoint_reader import CheckpointReader, resolve_checkpoint
from tensormill.training.saveables import block_of, op_list_to_dict, parts_of


class _Source:
    """A checkpoint that initializers will read."""

    def __init__(self, ckpt_dir_or_file: Path) -> None:
        self._prefix = resolve_checkpoint(ckpt_dir_or_file)
        self._shapes = CheckpointReader(self._prefix).get_variable_to_shape_map()

    def shape(self, name: str) -> list[int]:
        if name not in self._shapes:
            raise ValueError(f"Tensor {name} is not found in {self._prefix} checkpoint")
        return self._shapes[name]

    def read(self, name: str, like: Variable, spec: str = "") -> Tensor:
        with init_scope(), device("/cpu:0"):
            dtype = like.dtype.base_dtype
            return raw_ops.RestoreV2(self._prefix, [name], [spec], [dtype], name="checkpoint_initializer")[0]

    def initialize(self, target: Any, name: str) -> None:
        saved = self.shape(name)
        for part in parts_of(target):
            block = block_of(part)
            if not (list(block.full_shape) == saved if block else part.shape.is_compatible_with(saved)):
                raise ValueError(
                    f"Shape of variable {part.name} ({block.full_shape if block else part.shape}) doesn't match with "
                    f"shape of tensor {name} ({saved}) from checkpoint reader."
                )
            with part.graph.as_default():
                _start_from(part, self.read(name, part, block.spec if block else ""))


def _start_from(variable: Variable, value: Tensor) -> None:
    value.set_shape(variable.shape)
    with init_scope(), colocate_with(variable):
        variable.initial_value = value
        variable.initializer = assign(variable, value, validate_shape=variable.shape.is_fully_defined()).op


def _assignments(key: str, target: Any) -> Iterator[tuple[Any, str]]:
    """The variables that one entry of an assignment map means, each with its name in the checkpoint."""
    if not isinstance(target, str):
        yield target, key
        return
    shared = variable_store()._vars
    if found := shared.get(target) or next((var for var in global_variables() if var.op.name == target), None):
        yield found, key
        return
    if not key.endswith("/"):
        raise ValueError(
            f"There is no variable {target}. If it is a scope, it should map to a scope, such as 'scope/', not {key}."
        )
    scope = target[: target.rfind("/") + 1].lstrip("/")
    for name, variable in shared.items():
        if name.startswith(scope) and not block_of(variable):
            yield variable, key.lstrip("/") + name.removeprefix(scope)


def init_from_checkpoint(ckpt_dir_or_file: Path, assignment_map: Mapping[str, Any]) -> None:
    """Maps names in the checkpoint to variables or their names, and scopes ("old/") to scopes. The root is "/"."""
    source = _Source(ckpt_dir_or_file)
    for key, target in assignment_map.items():
        for variable, name in _assignments(key, target):
            source.initialize(variable, name)


class VocabInfo(NamedTuple):
    """Says that a matrix has a row (or column) for each line of a file, and then one for each extra bucket."""

    new_vocab: Path
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: Path
    old_vocab_size: int = -1
    backup_initializer: Any = None
    axis: int = 0


def _words(path: Path, count: int) -> list[bytes]:
    with GFile(path, "rb") as file:
        words = [line.rstrip(b"\r\n") for line in islice(file, None if count < 0 else count)]
    if len(words) < count:
        raise ValueError(f"{os.fsdecode(path)} has {len(words)} lines, not {count}")
    return words


def _initialize_by_vocabulary(source: _Source, target: Any, name: str, info: VocabInfo) -> None:
    if info.axis not in (0, 1):
        raise ValueError(f"The only supported values for the axis argument are 0 and 1, not {info.axis}")
    saved = source.shape(name)
    old_places = {word: place for place, word in enumerate(_words(info.old_vocab, info.old_vocab_size))}
    if len(saved) != 2 or len(old_places) > saved[info.axis]:
        raise ValueError(f"{name} has shape {saved}, which does not fit a vocabulary of {len(old_places)} words")
    words = [*_words(info.new_vocab, info.new_vocab_size), *[None] * info.num_oov_buckets]
    for part in parts_of(target):
        shape, dtype = part.shape.as_list(), part.dtype.base_dtype
        offset, whole = (block.var_offset, block.full_shape) if (block := block_of(part)) else ([0, 0], shape)
        if list(whole) != [len(words) if axis == info.axis else saved[axis] for axis in (0, 1)]:
            raise ValueError(f"{part.name} does not fit both {name}, of shape {saved}, and {len(words)} words")
        with init_scope(), name_scope("warm_start", values=[part]):
            backup = (info.backup_initializer or array.zeros)(whole, dtype=dtype)
            choices = array.concat([source.read(name, part), backup], info.axis)
            places = [old_places.get(word, saved[info.axis] + new) for new, word in enumerate(words)]  # type: ignore[arg-type]
            _start_from(part, array.slice(array.gather(choices, places, axis=info.axis), offset, shape))


def _chosen(vars_to_warm_start: Any) -> list[Any]:
    if vars_to_warm_start is None or isinstance(vars_to_warm_start, str):
        return trainable_variables(vars_to_warm_start)
    if all(isinstance(item, str) for item in vars_to_warm_start):
        return [var for pattern in vars_to_warm_start for var in get_collection(GraphKeys.GLOBAL_VARIABLES, pattern)]
    return list(vars_to_warm_start)


def warm_start(
    ckpt_to_initialize_from: Path,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """`vars_to_warm_start` is a pattern for trainable variables, a list of patterns for global ones, a list of
    variables, or None for just those with a vocabulary."""
    vocabularies, old_names = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    named = op_list_to_dict(_chosen(vars_to_warm_start))
    if unused := sorted({*vocabularies, *old_names} - named.keys()):
        raise ValueError(f"These variables were not chosen for warm-starting. Perhaps they are misspelled: {unused}")
    source = _Source(ckpt_to_initialize_from)
    for name, target in named.items():
        if name in vocabularies:
            _initialize_by_vocabulary(source, target, old_names.get(name, name), vocabularies[name])
        elif vars_to_warm_start is not None:
            source.initialize(target, old_names.get(name, name))
