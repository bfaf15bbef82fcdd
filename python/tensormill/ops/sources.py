"""Where values enter a graph, and the ops that only pass them on or wait for them."""

from __future__ import annotations

from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, graph_of
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor


@export("placeholder")
def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    return raw_ops.Placeholder(dtype=dtype, shape=shape, name=name)


@export("placeholder_with_default")
def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return raw_ops.PlaceholderWithDefault(input, shape=shape, name=name)


@export("identity")
def identity(input: Any, name: str | None = None) -> Any:
    if isinstance(input, SparseTensor):
        return SparseTensor(*(raw_ops.Identity(part, name=name) for part in input.parts))
    return raw_ops.Identity(input, name=name)


@export("identity_n")
def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    return raw_ops.IdentityN(input, name=name)


@export("guarantee_const")
def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.GuaranteeConst(input, name=name)


@export("ensure_shape")
def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """Like `set_shape`, but it also fails a step in which `x` has another shape."""
    return raw_ops.EnsureShape(x, shape, name=name)


@export("stop_gradient")
def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    return raw_ops.StopGradient(input, name=name)


@export("no_op")
def no_op(name: str | None = None) -> Operation:
    return raw_ops.NoOp(name=name)


@export("group")
def group(*inputs: Any, name: str | None = None) -> Operation:
    """An operation that finishes when every tensor and operation in `inputs`, which may be nested, has."""
    members = nest.flatten(inputs)
    for member in members:
        if not hasattr(member, "device"):
            raise TypeError(f"Expected tf.group() to be given tensors or operations, not {member!r}")
    with graph_of(members).as_default(), control_dependencies(members):
        return no_op(name or "group_deps")
