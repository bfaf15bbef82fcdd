"""Whole files, and tensors as bytes and as messages."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import _core, protos, raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, GraphKeys, Operation, name_scope
from tensormill.framework.tensor import Tensor, constant, constant_value
from tensormill.ops.variables import Variable


@export("io.read_file", "read_file")
def read_file(filename: Any, name: str | None = None) -> Tensor:
    return raw_ops.ReadFile(filename, name=name)


@export("io.write_file", "write_file")
def write_file(filename: Any, contents: Any, name: str | None = None) -> Operation:
    return raw_ops.WriteFile(filename, contents, name=name)


@export("io.matching_files", "matching_files")
def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    return raw_ops.MatchingFiles(pattern, name=name)


@export("io.serialize_tensor", "serialize_tensor")
def serialize_tensor(tensor: Any, name: str | None = None) -> Tensor:
    return raw_ops.SerializeTensor(tensor, name=name)


@export("io.parse_tensor", "parse_tensor")
def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Tensor:
    return raw_ops.ParseTensor(serialized, out_type, name=name)


def _as_array(value: Any) -> NDArray[Any]:
    return np.asarray(value, object if isinstance(value, bytes) else None)


@export("make_tensor_proto")
def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False, allow_broadcast: bool = False
) -> Any:
    """The message for `constant(values, dtype, shape)`. With `allow_broadcast`, only a scalar may fall short."""
    if isinstance(values, protos.TensorProto):
        return values
    with Graph().as_default():
        tensor = constant(values, dtype, shape, verify_shape=verify_shape)
        if allow_broadcast and constant(values, dtype).shape.num_elements() not in (1, tensor.shape.num_elements()):
            raise TypeError(f"The values do not fill the shape {tensor.shape}")
        return protos.TensorProto.FromString(_core.serialize_tensor(_as_array(constant_value(tensor))))


@export("make_ndarray")
def make_ndarray(tensor: Any) -> NDArray[Any]:
    return _as_array(_core.parse_tensor(tensor.SerializeToString()))


@export("io.match_filenames_once", "train.match_filenames_once")
def match_filenames_once(pattern: Any, name: str | None = None) -> Variable:
    """A local variable, whose initializer lists the files."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        collections = [GraphKeys.LOCAL_VARIABLES]
        return Variable(matching_files(pattern), False, collections, validate_shape=False, name=scope)
