"""Making model variables, picking variables by name, and loading them from checkpoints."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensormill.contrib.framework.arg_scopes import add_arg_scope
from tensormill.framework import graph
from tensormill.framework.dtypes import float32
from tensormill.framework.graph import GraphKeys, Operation, get_collection
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.sources import group, placeholder
from tensormill.ops.variable_scope import VariableScope, get_variable, get_variable_scope
from tensormill.ops.variables import Variable
from tensormill.training.checkpoint_reader import load_checkpoint
from tensormill.training.saver import Saver

Assignment = tuple[Operation, dict[Any, Any]]  # An operation and its feeds.


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    **options: Any,
) -> Any:
    """`get_variable` on a device. Here `custom_getter` is called in place of it, and is told whether to reuse."""
    options.update(shape=shape, dtype=dtype, initializer=initializer, regularizer=regularizer, trainable=trainable)
    options.update(collections=collections, caching_device=caching_device, partitioner=partitioner)
    if custom_getter is not None:
        options.setdefault("reuse", get_variable_scope().reuse)
    with graph.device(device) if device else nullcontext():
        return (custom_getter or get_variable)(name, **options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
    **options: Any,
) -> Any:
    keys = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    options.update(initializer=initializer, regularizer=regularizer, trainable=trainable, collections=keys)
    return variable(name, shape=shape, dtype=dtype, **options)


def local_variable(
    initial_value: Any, validate_shape: bool = True, name: str | None = None, use_resource: bool | None = None
) -> Variable:
    keys = [GraphKeys.LOCAL_VARIABLES]
    return Variable(initial_value, False, keys, validate_shape, name=name, use_resource=use_resource)


def global_variable(
    initial_value: Any, validate_shape: bool = True, name: str | None = None, use_resource: bool | None = None
) -> Variable:
    return Variable(initial_value, False, None, validate_shape, name=name, use_resource=use_resource)


def add_once(collections: Iterable[str], var: Any) -> None:
    """Puts a variable, or its parts, in the collections that lack it."""
    for key in collections:
        for part in var if isinstance(var, PartitionedVariable) else [var]:
            if part not in (members := part.graph.get_collection_ref(key)):
                members.append(part)


def add_model_variable(var: Variable) -> None:
    add_once([GraphKeys.MODEL_VARIABLES], var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Variable]:
    pattern = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, pattern)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Variable]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Variable]:
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Variable]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Variable]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Variable]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Variable:
    for candidate in get_variables():
        if candidate.op.name == var_op_name:
            return candidate
    raise ValueError(f"Couldn't find variable {var_op_name}")


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Variable]:
    """The global variables in any of the scopes `include` and none of the scopes `exclude`."""
    if not all(scopes is None or isinstance(scopes, (list, tuple)) for scopes in (include, exclude)):
        raise TypeError("include and exclude must each be a list or a tuple.")
    excluded = {var for scope in exclude or () for var in get_variables(scope)}
    included = [var for scope in ([None] if include is None else include) for var in get_variables(scope)]
    return [var for var in included if var not in excluded]


def filter_variables(
    var_list: Iterable[Variable], include_patterns: Any = None, exclude_patterns: Any = None, reg_search: bool = True
) -> list[Variable]:
    def matches(var: Variable, patterns: Iterable[str]) -> bool:
        return any((re.search if reg_search else re.match)(pattern, var.name) for pattern in patterns)

    included = [var for var in var_list if include_patterns is None or matches(var, include_patterns)]
    return [var for var in included if not matches(var, exclude_patterns or ())]


def get_variable_full_name(var: Variable) -> str:
    """The name in a checkpoint."""
    return var._save_slice_info.full_name if var._save_slice_info else var.op.name


def _assignment(values: Iterable[tuple[Variable, Any]]) -> Assignment:
    writes, feeds = [], {}
    for var, value in values:
        fed = placeholder(var.dtype.base_dtype, var.shape, f"placeholder/{var.op.name}")
        feeds[fed] = np.reshape(value, var.shape.as_list())
        writes.append(var.assign(fed))
    return group(writes), feeds


def assign_from_values(var_names_to_values: Mapping[str, Any]) -> Assignment:
    return _assignment((get_unique_variable(name.partition(":")[0]), v) for name, v in var_names_to_values.items())


def assign_from_values_fn(var_names_to_values: Mapping[str, Any]) -> Callable[[Any], Any]:
    operation, feeds = assign_from_values(var_names_to_values)
    return lambda session: session.run(operation, feeds)


def _by_stored_name(model_path: str, var_list: Any, ignore_missing: bool) -> dict[str, Any]:
    """A variable, or the list of its parts, for each name in the checkpoint."""
    named = dict(var_list) if isinstance(var_list, Mapping) else {}
    for var in () if isinstance(var_list, Mapping) else var_list:
        name = get_variable_full_name(var)
        named[name] = [*named.get(name, ()), var] if var._save_slice_info else var
    if ignore_missing:
        reader = load_checkpoint(model_path)
        for name in [name for name in named if not reader.has_tensor(name)]:
            logging.getLogger("tensorflow").warning("Variable %s missing in checkpoint %s", name, model_path)
            del named[name]
    return named


def assign_from_checkpoint(model_path: str, var_list: Any, ignore_missing_vars: bool = False) -> Assignment:
    reader, values = load_checkpoint(model_path), []
    for name, target in _by_stored_name(model_path, var_list, ignore_missing_vars).items():
        if not reader.has_tensor(name):
            raise ValueError(f"Checkpoint is missing variable [{name}]")
        whole = reader.get_tensor(name)
        for var in [target] if isinstance(target, Variable) else target:
            info = var._save_slice_info
            block = [slice(a, a + n) for a, n in zip(info.var_offset, info.var_shape, strict=True)] if info else []
            values.append((var, np.asarray(whole)[tuple(block)]))
    return _assignment(values)


def assign_from_checkpoint_fn(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False, reshape_variables: bool = False
) -> Callable[[Any], None] | None:
    """A function of a session that restores the variables; or None if the checkpoint has none of them."""
    if not var_list:
        raise ValueError("var_list cannot be empty")
    named = _by_stored_name(model_path, var_list, ignore_missing_vars)
    if not named:
        return None
    saver = Saver(named, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
