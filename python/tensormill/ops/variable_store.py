"""A graph's shared variables, by full name: the part of `get_variable` that comes after scopes and custom getters."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill import _core
from tensormill.framework.dtypes import DType, as_dtype, float32
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, add_to_collection, colocate_with, init_scope, name_scope
from tensormill.framework.tensor import convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops import array
from tensormill.ops.initializers import Initializer, PartitionInfo, default_initializer
from tensormill.ops.partitioned_variables import PartitionedVariable, Partitioner, cut
from tensormill.ops.variables import Variable


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = export("AUTO_REUSE")(_ReuseMode.AUTO_REUSE)
Reuse = bool | _ReuseMode | None


def accepts(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def regularization_loss(variable: Variable, regularizer: Callable[..., Any], scope: str) -> Any:
    with init_scope(), colocate_with(variable), name_scope(scope):
        return regularizer(variable)


class VariableStore:
    def __init__(self) -> None:
        self._vars: dict[str, Variable | PartitionedVariable] = {}
        self._origins: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._vars)

    def get_variable(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = float32,
        initializer: Any = None,
        regularizer: Callable[..., Any] | None = None,
        reuse: Reuse = None,
        trainable: bool | None = None,
        collections: Any = None,
        caching_device: Any = None,
        partitioner: Partitioner | None = None,
        **options: Any,
    ) -> Any:
        """With `reuse` True the variable must exist, and with False it must not. `options` are for `Variable`."""
        is_value = initializer is not None and not callable(initializer)
        if is_value and shape is not None and partitioner is None:
            raise ValueError("If initializer is a constant, do not specify shape.")
        shape, dtype = TensorShape(shape), as_dtype(float32 if dtype is None else dtype).base_dtype
        if name in self._vars:
            return self._shared(name, shape, None if is_value else dtype, reuse)
        if reuse and reuse is not AUTO_REUSE:
            raise ValueError(
                f"Variable {name} does not exist, or was not created with tf.get_variable(). "
                "Did you mean to set reuse=tf.AUTO_REUSE in VarScope?"
            )
        if initializer is None:
            initializer = default_initializer(name, dtype)
        elif isinstance(initializer, type):
            initializer = initializer()
        options.update(trainable=trainable, collections=collections, caching_device=caching_device)
        create: Callable[..., Variable] = partial(self._create, regularizer=regularizer, **options)
        if partitioner is None or shape.rank == 0:
            return create(name, _initial_value(name, initializer, shape, dtype), None if is_value else dtype)
        return self._partitioned(name, shape, dtype, initializer, partitioner, create)

    def _shared(self, name: str, shape: TensorShape, dtype: DType | None, reuse: Reuse) -> Any:
        found = self._vars[name]
        if reuse is False:
            raise ValueError(
                f"Variable {name} already exists, disallowed. Did you mean to set reuse=True or reuse=tf.AUTO_REUSE "
                f"in VarScope? Originally defined at {self._origins[name]}"
            )
        mismatch = f"Trying to share variable {name}, but specified"
        if not shape.is_compatible_with(found.shape):
            raise ValueError(f"{mismatch} shape {shape} and found shape {found.shape}.")
        if dtype is not None and dtype is not found.dtype.base_dtype:
            raise ValueError(f"{mismatch} dtype {dtype.name} and found dtype {found.dtype.name}.")
        return found

    def _keep(self, name: str, variable: Variable | PartitionedVariable) -> Any:
        self._vars[name], self._origins[name] = variable, _core.user_line()
        return variable

    def _create(self, name: str, initial_value: Any, dtype: DType | None, regularizer: Any, **options: Any) -> Variable:
        variable = self._keep(name, Variable(initial_value, name=name, dtype=dtype, **options))
        if regularizer and (loss := regularization_loss(variable, regularizer, f"{name}/Regularizer/")) is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
        return variable

    def _partitioned(
        self,
        name: str,
        shape: TensorShape,
        dtype: DType,
        initializer: Any,
        partitioner: Partitioner,
        create: Callable[..., Variable],
    ) -> PartitionedVariable:
        if not callable(partitioner):
            raise ValueError(f"Partitioner must be callable, but received: {partitioner}")
        if not callable(initializer):
            with init_scope():
                initializer = convert_to_tensor(initializer)
            shape, dtype = shape.merge_with(initializer.shape), initializer.dtype.base_dtype
        _require_defined(name, shape)
        partitions = partitioner(shape=shape, dtype=dtype)
        parts = []
        for index, block in enumerate(cut(name, shape.as_list(), partitions)):
            if callable(initializer):
                place = PartitionInfo(block.full_shape, block.var_offset)
                value = _initial_value(name, initializer, TensorShape(block.var_shape), dtype, place)
            else:
                value = partial(array.slice, initializer, block.var_offset, block.var_shape)
            parts.append(create(f"{name}/part_{index}", value, dtype))
            parts[-1]._set_save_slice_info(block)
        return self._keep(name, PartitionedVariable(name, shape, dtype, parts, partitions))


def _require_defined(name: str, shape: TensorShape) -> None:
    if not shape.is_fully_defined():
        raise ValueError(f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}.")


def _initial_value(
    name: str, initializer: Any, shape: TensorShape, dtype: DType, place: PartitionInfo | None = None
) -> Any:
    """A value, or a function of no arguments that makes it."""
    if not callable(initializer):
        return initializer
    if shape.rank is None and not inspect.signature(initializer).parameters:
        return initializer
    _require_defined(name, shape)
    if type(initializer).__call__ is Initializer.__call__ or accepts(initializer, "partition_info"):
        return partial(initializer, shape.as_list(), dtype=dtype, partition_info=place)
    return partial(initializer, shape.as_list(), dtype=dtype)
