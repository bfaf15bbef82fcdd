"""Writes to a whole variable. Each gives the variable, once it is written."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework.exports import export
from tensormill.framework.tensor import Tensor


@export("assign")
def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    return raw_ops.Assign(ref, value, validate_shape=validate_shape, use_locking=use_locking, name=name)


@export("assign_add")
def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return raw_ops.AssignAdd(ref, value, use_locking=use_locking, name=name)


@export("assign_sub")
def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    return raw_ops.AssignSub(ref, value, use_locking=use_locking, name=name)
