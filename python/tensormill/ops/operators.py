"""Attaches Python's operators to Tensor. Variable forwards to them. `==` stays identity, so tensors can be keys."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import dtypes
from tensormill.framework.tensor import Tensor, first_tensor
from tensormill.ops import array, math


def _add(x: Any, y: Any, name: str | None = None) -> Tensor:
    joins_strings = first_tensor([x, y]).dtype.base_dtype is dtypes.string
    return (raw_ops.Add if joins_strings else raw_ops.AddV2)(x, y, name=name)


def _attach_binary(name: str, function: Any) -> None:
    setattr(Tensor, f"__{name}__", lambda x, y: function(x, y, name=name))
    setattr(Tensor, f"__r{name}__", lambda y, x: function(x, y, name=name))


for _name, _function in {
    "add": _add,
    "sub": math.subtract,
    "mul": math.multiply,
    "div": math.div,
    "truediv": math.truediv,
    "floordiv": math.floordiv,
    "mod": math.floormod,
    "pow": math.pow,
    "matmul": math.matmul,
    "and": math.logical_and,
    "or": math.logical_or,
    "xor": math.logical_xor,
}.items():
    _attach_binary(_name, _function)

for _name, _method in {
    "neg": math.negative,
    "abs": math.abs,
    "invert": math.logical_not,
    "lt": math.less,
    "le": math.less_equal,
    "gt": math.greater,
    "ge": math.greater_equal,
    "getitem": array.slice_with,
}.items():
    setattr(Tensor, f"__{_name}__", _method)
