"""Functions that bring their own derivative."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, graph_of
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.resource_variables import ResourceVariable
from tensormill.ops.variable_store import accepts


def _variables_read(results: Sequence[Tensor], first_node: int) -> list[ResourceVariable]:
    """The trainable resource variables that reach the results through nodes from `first_node` on."""
    seen: set[Operation] = set()
    pending = [result.op for result in results]
    while pending:
        op = pending.pop()
        if op not in seen and op._node.id >= first_node:
            pending += [tensor.op for tensor in op.inputs]
        seen.add(op)
    trained = graph_of(results).get_collection(GraphKeys.TRAINABLE_VARIABLES)
    return [var for var in trained if isinstance(var, ResourceVariable) and var.op in seen]


def with_gradient_rule(outputs: Sequence[Tensor], inputs: Sequence[Any], rule: Callable[..., Any]) -> list[Tensor]:
    """Copies of `outputs` whose gradients reach `inputs` only through `rule(*output_gradients)`."""

    def bypass(op: Operation, *given: Any) -> list[Any]:
        upstream = [raw_ops.ZerosLike(y) if dy is None else dy for y, dy in zip(outputs, given, strict=False)]
        return [*[None] * len(outputs), *rule(*upstream)]

    passed = raw_ops.IdentityN([*outputs, *inputs])
    passed[0].graph._gradient_overrides[passed[0].op._node.id] = bypass
    return passed[: len(outputs)]


@export("custom_gradient")
def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that gives its result and `grad(*output_gradients)`, which gives its arguments' gradients.

    If it reads resource variables, `grad` also takes `variables`, and gives their gradients as a second result.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError("The custom_gradient decorator does not support keyword arguments in a graph.")
        inputs = [convert_to_tensor(arg) for arg in args]
        graph = graph_of(inputs)
        first_node = graph.version
        result, grad = f(*inputs)
        outputs = [convert_to_tensor(each) for each in nest.flatten(result)]
        variables = _variables_read(outputs, first_node)
        if variables and not accepts(grad, "variables"):
            raise TypeError("A custom_gradient function that uses variables needs a gradient that takes `variables`.")

        def rule(*upstream: Any) -> list[Any]:
            of_inputs, of_variables = grad(*upstream, variables=variables) if variables else (grad(*upstream), [])
            if len(of_variables) != len(variables):
                raise ValueError("Must return gradient for each variable from @custom_gradient grad_fn.")
            return [*nest.flatten(of_inputs), *of_variables]

        return nest.pack_sequence_as(result, with_gradient_rule(outputs, [*inputs, *variables], rule))

    return decorated
