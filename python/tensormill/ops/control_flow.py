"""Branches, loops and ordering. The engine builds them from flat lists of tensors; here they take nested structures."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensormill import _core, raw_ops
from tensormill.framework import dtypes, nest
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, get_default_graph, name_scope
from tensormill.framework.indexed_slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor
from tensormill.framework.tensor_shape import TensorShape
from tensormill.ops.sources import group
from tensormill.ops.tensor_array import TensorArray

# A leaf of a structure is None, a Tensor, IndexedSlices, a SparseTensor or a TensorArray.


def _as_leaf(value: Any) -> Any:
    if value is None or isinstance(value, (SparseTensor, TensorArray)):
        return value
    return convert_to_tensor_or_indexed_slices(value)


def _tensors_in(leaf: Any) -> list[Tensor]:
    if isinstance(leaf, IndexedSlices):
        return [convert_to_tensor(part) for part in (leaf.values, leaf.indices, leaf.dense_shape) if part is not None]
    if isinstance(leaf, SparseTensor):
        return list(leaf.parts)
    return [] if leaf is None else [leaf.flow if isinstance(leaf, TensorArray) else leaf]


def _leaf_like(leaf: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(leaf, IndexedSlices):
        return IndexedSlices(next(tensors), next(tensors), None if leaf.dense_shape is None else next(tensors))
    if isinstance(leaf, SparseTensor):
        return SparseTensor(next(tensors), next(tensors), next(tensors))
    if isinstance(leaf, TensorArray):
        return leaf.with_flow(next(tensors))
    return None if leaf is None else next(tensors)


def _flatten(structure: Any) -> list[Tensor]:
    return [tensor for leaf in nest.flatten(structure) for tensor in _tensors_in(leaf)]


def _pack(structure: Any, outputs: Iterable[_core.Output]) -> Any:
    tensors = map(get_default_graph().tensor_of, outputs)
    return nest.map_structure(lambda leaf: _leaf_like(leaf, tensors), structure)


def _check_alike(first: Any, second: Any, what: str, check_types: bool = True) -> None:
    try:
        nest.assert_same_structure(first, second, check_types)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{what} must have the same structure. {error}") from None
    for a, b in zip(nest.flatten(first), nest.flatten(second), strict=True):
        if type(a) is not type(b) or len(_tensors_in(a)) != len(_tensors_in(b)):
            raise ValueError(f"{what} must be values of the same kind, but are {a!r} and {b!r}")


def _check_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be callable.")


def _unwrap_singleton(value: Any) -> Any:
    return value[0] if isinstance(value, (list, builtins.tuple)) and len(value) == 1 else value


@export("cond")
def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """`true_fn()` if `pred`, else `false_fn()`. Of the ops that the two create, only those of one branch run."""
    if (fn1 and true_fn) or (fn2 and false_fn):
        raise TypeError("cond(): fn1 and fn2 are other names for true_fn and false_fn, so give only one of each.")
    true_fn, false_fn = true_fn or fn1, false_fn or fn2
    _check_callable(true_fn=true_fn, false_fn=false_fn)
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool")
    results: list[Any] = []

    def as_result(value: Any) -> Any:
        return with_dependencies([value], pred) if isinstance(value, Operation) else _as_leaf(value)

    def build(function: Any) -> list[Tensor]:
        result = function()
        if result is None:
            raise ValueError("Both true_fn and false_fn must have a return value.")
        results.append(nest.map_structure(as_result, result if strict else _unwrap_singleton(result)))
        _check_alike(results[0], results[-1], "The results of true_fn and false_fn")
        return _flatten(results[-1])

    with name_scope(name, "cond", [pred]) as scope:
        pred = convert_to_tensor(pred)
        merged = _core.cond(pred, lambda: build(true_fn), lambda: build(false_fn), scope)
        return _pack(results[0], merged)


def smart_cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None) -> Any:
    """As `cond`, but builds only one branch if the graph alone decides `pred`."""
    known = constant_value(pred)
    return cond(pred, true_fn, false_fn, name=name) if known is None else true_fn() if known else false_fn()


def _lasting_shapes(leaf: Any) -> list[TensorShape]:
    """What a loop variable's tensors keep by default. A SparseTensor keeps only its rank."""
    if isinstance(leaf, SparseTensor):
        rank = leaf.dense_shape.shape.with_rank(1)
        return [TensorShape([None]).concatenate(rank), TensorShape([None]), rank]
    return [tensor.shape for tensor in _tensors_in(leaf)]


def _flat_invariants(variables: Any, invariants: Any) -> list[Any]:
    """A shape for each tensor of `variables`. Their structure tells a shape written as a list from a list of shapes."""
    if nest.is_nested(variables):
        if not nest.is_nested(invariants) or len(invariants) != len(variables):
            raise ValueError(f"shape_invariants must have the structure of loop_vars, but has {invariants!r}")
        keys = sorted(variables) if isinstance(variables, Mapping) else range(len(variables))
        return [shape for key in keys for shape in _flat_invariants(variables[key], invariants[key])]
    shapes = _lasting_shapes(variables)
    if isinstance(variables, (Tensor, IndexedSlices)):
        shapes[0] = TensorShape(invariants)
    if isinstance(variables, IndexedSlices):
        shapes[1] = shapes[0][:1]
    return [shape.extents for shape in shapes]


@export("while_loop")
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` with `body(*loop_vars)` for as long as `cond(*loop_vars)`."""
    _check_callable(cond=cond, body=body)
    if not isinstance(loop_vars, (list, builtins.tuple)):
        raise TypeError(f"loop_vars must be a list or tuple, not {loop_vars!r}")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")

    final: Any = None  # What the body gave, whose structure the results take.

    def test(arguments: Sequence[_core.Output]) -> Tensor:
        return convert_to_tensor(cond(*_pack(initial, arguments)))

    def step(arguments: Sequence[_core.Output]) -> list[Tensor]:
        nonlocal final
        result = body(*_pack(initial, arguments))
        if not isinstance(result, (list, builtins.tuple)) or (len(initial) == 1 and not fits(result)):
            result = [result]
        final = nest.map_structure(_as_leaf, result)
        _check_alike(list(initial), list(final), "loop_vars and the results of body", check_types=False)
        return _flatten(final)

    def fits(result: Sequence[Any]) -> bool:
        """Whether this is a list of one variable, and not the one variable itself."""
        return len(result) == 1 and nest.is_nested(result[0]) == nest.is_nested(initial[0])

    with name_scope(name, "while", nest.flatten(loop_vars)) as scope:
        initial = nest.map_structure(_as_leaf, loop_vars)
        if shape_invariants is None:
            invariants = [shape.extents for leaf in nest.flatten(initial) for shape in _lasting_shapes(leaf)]
        else:
            invariants = _flat_invariants(initial, shape_invariants)
        limit = None if maximum_iterations is None else convert_to_tensor(maximum_iterations, name="maximum_iterations")
        outputs = _core.while_loop(test, step, _flatten(initial), invariants, limit, parallel_iterations, scope)
        if not back_prop:
            outputs = [raw_ops.StopGradient(get_default_graph().tensor_of(output)) for output in outputs]
        results = _pack(final, outputs)
    return results[0] if len(results) == 1 and not return_same_structure else results


@export("case")
def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The result of the first function whose predicate holds. With `exclusive`, it is an error if several do."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not all(isinstance(pair, (list, builtins.tuple)) and len(pair) == 2 and callable(pair[1]) for pair in pairs):
        raise TypeError("Each entry in pred_fn_pairs must be a predicate and a callable")
    if not pairs and default is None:
        raise ValueError("case() needs a predicate or a default")
    with name_scope(name, "case", [pair[0] for pair in pairs]):
        checks = []
        if pairs and (exclusive or default is None):
            flags = raw_ops.Pack([convert_to_tensor(pair[0], dtypes.bool) for pair in pairs])
            count = raw_ops.Sum(raw_ops.Cast(flags, DstT=dtypes.int32), 0)
            if exclusive:
                checks.append(Assert(count <= 1, ["More than one condition is true:", flags], len(pairs)))
            if default is None:
                checks.append(Assert(count >= 1, ["None of the conditions is true, and there is no default"]))
        choose = default or pairs.pop()[1]
        for predicate, function in reversed(pairs):
            choose = functools.partial(cond, predicate, function, choose, strict)
        with control_dependencies(checks):
            return choose()


@export("switch_case")
def switch_case(
    branch_index: Any, branch_fns: Any, default: Callable[[], Any] | None = None, name: str = "switch_case"
) -> Any:
    """The result of the function at that index. If there is none, that of `default`, or else of the last."""
    entries = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs: list[Any] = list(enumerate(entries)) if all(map(callable, entries)) else entries
    if not all(isinstance(pair, builtins.tuple) and len(pair) == 2 and callable(pair[1]) for pair in pairs):
        raise TypeError("Each entry in branch_fns must be a callable, or an index and a callable")
    if not pairs or sorted(key for key, _ in pairs) != list(range(len(pairs))):
        raise ValueError(f"branch indices must form a contiguous range of [0, n), but found {[p[0] for p in pairs]}")
    with name_scope(name, "switch_case", [branch_index]):
        index = convert_to_tensor(branch_index, name="branch_index")
        if not index.dtype.is_integer:
            raise TypeError(f"branch_index must be an integer Tensor, got {index.dtype.name}")
        functions = dict(pairs)
        default = default or functions.pop(len(pairs) - 1)
        return case([(raw_ops.Equal(index, key), fn) for key, fn in functions.items()], default, strict=True)


@export("debugging.Assert", "Assert")
def Assert(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Operation:
    """An op that fails the step unless `condition` holds, showing up to `summarize` elements of each of `data`."""
    with name_scope(name, "Assert", [condition, *data]):
        return raw_ops.Assert(condition, list(data), summarize=summarize)


def with_dependencies(dependencies: Iterable[Any], output_tensor: Any, name: str | None = None) -> Any:
    """`output_tensor`, but only after `dependencies` have run."""
    dependencies = list(dependencies)
    with name_scope(name, "control_dependency", [*dependencies, output_tensor]) as scope:
        value = convert_to_tensor_or_indexed_slices(output_tensor)
        with control_dependencies(dependencies):
            if isinstance(value, IndexedSlices):
                return IndexedSlices(raw_ops.Identity(value.values, name=scope), value.indices, value.dense_shape)
            return raw_ops.Identity(value, name=scope)


@export("tuple")
def tuple(tensors: Sequence[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None) -> list[Any]:
    """The same tensors, each ready only when all of them, and `control_inputs`, are."""
    with name_scope(name, "tuple", tensors):
        values = [value if isinstance(value, Operation) else _as_leaf(value) for value in tensors]
        members = [value for value in (*values, *(control_inputs or ())) if value is not None]
        if not members:
            raise ValueError(f"Must have at least one Tensor: {tensors}")
        gate = group(members)

        def gated(value: Any) -> Any:
            return group(value, gate) if isinstance(value, Operation) else with_dependencies([gate], value)

        return [None if value is None else gated(value) for value in values]
