"""`Defun`, whose body is built afresh at each call, so that it fuses with what surrounds it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.graph import Graph, get_default_graph, name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.ops.custom_gradient import with_gradient_rule

_HINTS = {"noinline", "compiled", "separate_compiled_gradients", "out_names"}  # None changes a result.


class _Call(NamedTuple):
    """Stands for the call's Operation before `shape_func` and `python_grad_func`."""

    name: str
    inputs: list[Tensor]  # The arguments, and then the floats that the body captured.
    outputs: list[Tensor]


def _captured(graph: Graph, first_node: int, results: Sequence[Tensor]) -> list[Tensor]:
    body = [graph.operation_of(graph._core.node(index)) for index in range(first_node, graph.version)]
    used = [*(tensor for op in body for tensor in op.inputs), *results]
    return list(dict.fromkeys(each for each in used if each.op._node.id < first_node and each.dtype.is_floating))


class Defun:
    """Decorates a function of tensors. It may have its own derivative:

    `grad_func(*inputs, *output_gradients)` or `python_grad_func(op, *output_gradients)` gives the inputs' gradients.
    """

    def __init__(
        self,
        *input_types: Any,
        func_name: str | None = None,
        grad_func: Callable[..., Any] | None = None,
        python_grad_func: Callable[..., Any] | None = None,
        shape_func: Callable[[Any], Sequence[Any]] | None = None,
        **hints: Any,
    ) -> None:
        if unknown := hints.keys() - _HINTS:
            raise ValueError(f"Unknown keyword arguments: {sorted(unknown)}")
        if grad_func and python_grad_func:
            raise ValueError("Give grad_func or python_grad_func, not both.")
        self._types, self._name, self._shape_func = input_types, func_name, shape_func
        self._rule = (lambda op, *given: grad_func(*op.inputs, *given)) if grad_func else python_grad_func

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(func):
            raise ValueError(f"func {func} must be callable")

        @functools.wraps(func)
        def call(*args: Any, name: str | None = None) -> Any:
            if self._types and len(args) != len(self._types):
                raise ValueError(f"Expected number of arguments: {len(self._types)}, received: {len(args)}")
            default_name = self._name or func.__name__.strip("_<>")
            with name_scope(name, default_name, args) as scope:
                types = self._types or [None] * len(args)
                outputs = self._inline(func, list(map(convert_to_tensor, args, types)), scope)
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return call

    def _inline(self, func: Callable[..., Any], arguments: list[Tensor], scope: str) -> list[Tensor]:
        graph = get_default_graph()
        parameters = raw_ops.IdentityN(arguments) if arguments else []  # Made in the caller's branch or loop.
        first_node = graph.version
        result = func(*parameters)
        if result is None:
            raise ValueError("A Defun must return at least one tensor.")
        results = [convert_to_tensor(each) for each in nest.flatten(result)]
        inputs = arguments + [each for each in _captured(graph, first_node, results) if each not in parameters]
        call = _Call(scope.removesuffix("/"), inputs, [])
        if rule := self._rule:
            call.outputs.extend(with_gradient_rule(results, inputs, lambda *given: nest.flatten(rule(call, *given))))
        else:
            call.outputs.extend(raw_ops.IdentityN(results, name=scope))
        if self._shape_func:
            for output, shape in zip(call.outputs, self._shape_func(call), strict=True):
                output.set_shape(shape)
        return call.outputs
