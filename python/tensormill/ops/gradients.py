"""Derivatives. The engine builds them, and calls back here only for rules that a program has registered."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

from tensormill import _core, raw_ops
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph, Operation, get_default_graph, name_scope
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor
from tensormill.ops.functional import map_fn

Gradient = Tensor | IndexedSlices | None
_Parts = tuple[_core.Output | None, _core.Output | None, _core.Output | None]  # Values, indices and dense shape.

_rules: dict[str, Callable[..., Any]] = {}


@export("AggregationMethod")
class AggregationMethod:
    """Accepted for compatibility. Gradients are always summed by AddN, which the compiler fuses."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


@export("UnconnectedGradients")
class UnconnectedGradients(enum.Enum):
    NONE = "none"
    ZERO = "zero"


@export("RegisterGradient")
class RegisterGradient:
    """Decorates `rule(op, *output_gradients)`, for an op type or for a name used in `Graph.gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError("op_type must be a string")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        if self._op_type in _rules:
            raise KeyError(f"Registering two gradients with name {self._op_type!r}")
        _rules[self._op_type] = f
        return f


@export("no_gradient", "NoGradient", "NotDifferentiable")
def no_gradient(op_type: str) -> None:
    RegisterGradient(op_type)(lambda op, *_: [None] * len(op.inputs))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _to_parts(gradient: Any) -> _Parts:
    if gradient is None:
        return None, None, None
    gradient = convert_to_tensor_or_indexed_slices(gradient)
    if isinstance(gradient, Tensor):
        return gradient, None, None
    shape = None if gradient.dense_shape is None else convert_to_tensor(gradient.dense_shape)
    return convert_to_tensor(gradient.values), convert_to_tensor(gradient.indices), shape


def _from_parts(graph: Graph, parts: _Parts) -> Gradient:
    values, indices, shape = (None if part is None else graph.tensor_of(part) for part in parts)
    return values if values is None or indices is None else IndexedSlices(values, indices, shape)


def _rule_for(op: Operation) -> Callable[[Sequence[_Parts]], list[_Parts]] | str | None:
    """A registered rule; the name of another op whose rule to borrow; or None for the op's own."""
    name = op.graph._gradient_overrides.get(op._node.id, op.type)
    rule = name if callable(name) else _rules.get(name)
    if rule is None:
        return None if name == op.type else name

    def apply(given: Sequence[_Parts]) -> list[_Parts]:
        results = _as_list(rule(op, *(_from_parts(op.graph, parts) for parts in given)))
        if len(results) != len(op.inputs):
            raise ValueError(f"The rule {name!r} gave {len(results)} gradients for the {len(op.inputs)} inputs of {op}")
        return [_to_parts(result) for result in results]

    return apply


@export("gradients")
def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """The derivative of `sum(ys)` by each of `xs`: a Tensor, IndexedSlices, or None if no y depends on it.

    `gate_gradients` has no effect, since a step's reads of a variable never race with its writes.
    """
    fill_with_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    ys, xs = _as_list(ys), _as_list(xs)
    with name_scope(name, "gradients", ys + xs) as scope:
        ys = [convert_to_tensor(y, name="y") for y in ys]
        sources = [convert_to_tensor(x, name="x", as_ref=True) for x in xs]
        stops = [] if stop_gradients is None else [convert_to_tensor(x, as_ref=True) for x in _as_list(stop_gradients)]
        initial = [] if grad_ys is None else [_to_parts(gradient) for gradient in _as_list(grad_ys)]
        graph = get_default_graph()
        has_rules = _rules or graph._gradient_overrides
        find_rule = (lambda index: _rule_for(graph.operation_of(graph._core.node(index)))) if has_rules else None
        parts = _core.gradients(ys, sources, initial, stops, scope, bool(colocate_gradients_with_ops), find_rule)
        results = [_from_parts(graph, each) for each in parts]
        return [raw_ops.ZerosLike(x) if g is None and fill_with_zeros else g for x, g in zip(xs, results, strict=True)]


def jacobian(y: Tensor, x: Any, **options: Any) -> Tensor:
    """The derivative of each element of y, with shape `y.shape + x.shape`. The options are those of `gradients`."""
    flat = raw_ops.Reshape(y, [-1])

    def row(index: Tensor) -> Tensor:
        return convert_to_tensor(gradients(raw_ops.GatherV2(flat, index, 0), x, **options)[0])

    rows = map_fn(row, raw_ops.Range(0, raw_ops.Size(y), 1), dtype=x.dtype.base_dtype)
    return raw_ops.Reshape(rows, raw_ops.ConcatV2([raw_ops.Shape(y), raw_ops.Shape(x)], 0))


@export("hessians")
def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> Sequence[Tensor]:
    """The second derivatives of `sum(ys)` by each x, with shape `x.shape + x.shape`."""
    options: dict[str, Any] = {
        "colocate_gradients_with_ops": colocate_gradients_with_ops,
        "unconnected_gradients": "zero",
    }
    with name_scope(name, "hessians", _as_list(ys)):
        xs = [x if is_tensor(x) else convert_to_tensor(x) for x in _as_list(xs)]
        firsts = gradients(ys, xs, **options)
        return [jacobian(convert_to_tensor(first), x, **options) for first, x in zip(firsts, xs, strict=True)]
