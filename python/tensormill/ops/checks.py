"""Assertions. Each gives an op that fails the step, and raises at once if constants or static shapes settle it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensormill import raw_ops
from tensormill.errors import InvalidArgumentError
from tensormill.framework import dtypes
from tensormill.framework.arguments import either
from tensormill.framework.dtypes import DType
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, control_dependencies, get_default_graph, name_scope
from tensormill.framework.sparse_tensor import convert_to_tensor_or_sparse_tensor
from tensormill.framework.tensor import Tensor, constant_value, convert_to_tensor, is_tensor
from tensormill.ops import array, control_flow, math, reductions, sources

Assertion = Callable[..., Operation]


def _publish(function: Any, name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    return export(f"debugging.{name}", name)(function)


def _sentence(message: Any, text: str) -> str:
    return f"{message}.  {text}" if message else text


def _assert_all(holds: Tensor, claim: str, shown: dict[str, Tensor], data: Any, summarize: Any, message: Any) -> Any:
    condition = reductions.reduce_all(holds)
    verdict = constant_value(condition)
    if verdict:
        return sources.no_op("static_checks_determined_all_ok")
    text = f"Condition {claim} did not hold element-wise:"
    if verdict is not None and data is None and all(tensor.op.type == "Const" for tensor in shown.values()):
        values = " ".join(f"{key} = {constant_value(tensor)}" for key, tensor in shown.items())
        raise InvalidArgumentError(None, None, _sentence(message, f"{text} {values}"))
    if data is None:
        data = [text, *(item for key, tensor in shown.items() for item in (f"{key} ({tensor.name}) = ", tensor))]
    return control_flow.Assert(condition, list(data) if message is None else [message, *data], summarize)


def _comparison(public_name: str, compare: math.Binary, symbol: str) -> Assertion:
    def function(
        x: Any, y: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, public_name, [x, y]):
            holds = compare(x, y)
            x, y = holds.op.inputs
            return _assert_all(holds, f"x {symbol} y", {"x": x, "y": y}, data, summarize, message)

    return _publish(function, public_name)


def _sign_test(public_name: str, compare: math.Binary, symbol: str) -> Assertion:
    def function(
        x: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, public_name, [x]):
            x = convert_to_tensor(x, name="x")
            return _assert_all(compare(x, 0), f"x {symbol} 0", {"x": x}, data, summarize, message)

    return _publish(function, public_name)


assert_equal = _comparison("assert_equal", math.equal, "==")
assert_none_equal = _comparison("assert_none_equal", math.not_equal, "!=")
assert_less = _comparison("assert_less", math.less, "<")
assert_less_equal = _comparison("assert_less_equal", math.less_equal, "<=")
assert_greater = _comparison("assert_greater", math.greater, ">")
assert_greater_equal = _comparison("assert_greater_equal", math.greater_equal, ">=")
assert_negative = _sign_test("assert_negative", math.less, "<")
assert_non_positive = _sign_test("assert_non_positive", math.less_equal, "<=")
assert_positive = _sign_test("assert_positive", math.greater, ">")
assert_non_negative = _sign_test("assert_non_negative", math.greater_equal, ">=")


@export("debugging.assert_near", "assert_near")
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation:
    """Each tolerance is by default ten times the dtype's epsilon."""
    with name_scope(name, "assert_near", [x, y, rtol, atol]):
        difference = math.subtract(x, y)
        x, y = difference.op.inputs
        default = 10 * float(np.finfo(x.dtype.as_numpy_dtype).eps)
        limit = math.abs(y) * (default if rtol is None else rtol) + (default if atol is None else atol)
        claim = "|x - y| <= atol + rtol * |y|"
        return _assert_all(math.abs(difference) <= limit, claim, {"x": x, "y": y}, data, summarize, message)


# Ranks and shapes.


def _assert_shape(holds: Tensor, x: Any, claim: str, data: Any, summarize: Any, message: Any) -> Operation:
    text = f"Tensor {getattr(x, 'name', '')} must have {claim}."
    verdict = constant_value(holds)
    if verdict is None:
        data = [message or "", text, "Received shape: ", array.shape(x)] if data is None else data
        return control_flow.Assert(holds, data, summarize)
    if not verdict:
        raise ValueError(_sentence(message, f"{text}  Received rank {x.shape.rank}, shape {x.shape}"))
    return sources.no_op("static_checks_determined_all_ok")


def _assert_rank(x: Any, compare: math.Binary, ranks: Iterable[Any], claim: str, *report: Any) -> Operation:
    x = convert_to_tensor_or_sparse_tensor(x)
    limits = [convert_to_tensor(rank, name="rank") for rank in ranks]
    for limit in limits:
        assert_type(limit, dtypes.int32)
        if limit.shape.rank:
            raise ValueError("Rank must be a scalar.")
    known = ", ".join(limit.name if (value := constant_value(limit)) is None else str(value) for limit in limits)
    holds = reductions.reduce_any([compare(array.rank(x), limit) for limit in limits])
    return _assert_shape(holds, x, claim.format(known), *report)


@export("debugging.assert_rank", "assert_rank")
def assert_rank(
    x: Any, rank: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    with name_scope(name, "assert_rank", [x, rank]):
        return _assert_rank(x, math.equal, [rank], "rank {}", data, summarize, message)


@export("debugging.assert_rank_at_least", "assert_rank_at_least")
def assert_rank_at_least(
    x: Any, rank: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    with name_scope(name, "assert_rank_at_least", [x, rank]):
        return _assert_rank(x, math.greater_equal, [rank], "rank at least {}", data, summarize, message)


@export("debugging.assert_rank_in", "assert_rank_in")
def assert_rank_in(
    x: Any, ranks: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    with name_scope(name, "assert_rank_in", [x, *ranks]):
        return _assert_rank(x, math.equal, ranks, "rank in ({})", data, summarize, message)


@export("debugging.assert_shapes")
def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    """Takes pairs such as `(x, ("N", 3))`. Equal symbols are equal extents; None and "." are any extent, and a leading
    `...` or "*" is any number of axes. A scalar counts as having shape (1,)."""
    pairs = [pair for pair in (shapes.items() if isinstance(shapes, Mapping) else shapes) if pair[1] is not None]
    extents: dict[Any, Tensor] = {}
    checks = []
    with name_scope(name, "assert_shapes", [x for x, _ in pairs]):
        for value, pattern in pairs:
            x, symbols = convert_to_tensor_or_sparse_tensor(value), list(pattern) or [1]
            is_open = symbols[0] in (..., "*")
            if any(symbol in (..., "*") for symbol in symbols[1:]):
                raise ValueError(f"`...` or '*' may only come first in {pattern}")
            symbols = symbols[is_open:]
            # With a 1 in front, every axis that is asked about exists, and the rank's own check reports the rest.
            padded = array.concat([[1] * len(symbols), array.shape(x)], 0)
            tests = [(math.greater_equal if is_open else math.equal)(math.maximum(array.rank(x), 1), len(symbols))]
            for axis, symbol in enumerate(symbols, -len(symbols)):
                if symbol is not None and symbol != ".":
                    wanted = int(symbol) if str(symbol).isdigit() else extents.setdefault(symbol, padded[axis])
                    tests.append(math.equal(padded[axis], wanted))
            checks += [_assert_shape(test, x, f"shape {pattern}", data, summarize, message) for test in tests]
        return sources.group(*checks)


@export("debugging.assert_scalar", "assert_scalar")
def assert_scalar(tensor: Any, name: str | None = None, message: Any = None) -> Tensor:
    with name_scope(name, "assert_scalar", [tensor]) as scope:
        tensor = convert_to_tensor(tensor, name=scope)
        if tensor.shape.rank != 0:
            raise ValueError(_sentence(message, f"Expected scalar shape for {tensor.name}, saw shape: {tensor.shape}."))
        return tensor


# Types.


@export("debugging.assert_type", "assert_type")
def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Operation:
    with name_scope(name, "assert_type", [tensor]):
        tensor = convert_to_tensor_or_sparse_tensor(tensor, name="tensor")
        if tensor.dtype.base_dtype != dtypes.as_dtype(tf_type).base_dtype:
            raise TypeError(_sentence(message, f"{tensor} must be of type {tf_type!r}"))
        return sources.no_op("statically_determined_correct_type")


@export("debugging.assert_integer", "assert_integer")
def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Operation:
    with name_scope(name, "assert_integer", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_integer:
            raise TypeError(_sentence(message, f'Expected "x" to be integer type.  Found: {x}'))
        return sources.no_op("statically_determined_was_integer")


@export("debugging.assert_same_float_dtype", "assert_same_float_dtype")
def assert_same_float_dtype(tensors: Sequence[Any] | None = None, dtype: Any = None) -> DType:
    """The one dtype of `dtype` and of the tensors that are not None; float32 if there is none."""
    found = {tensor.dtype.base_dtype for tensor in tensors or () if tensor is not None}
    if dtype is not None:
        found.add(dtypes.as_dtype(dtype).base_dtype)
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"Expected one floating point type, got {', '.join(sorted(each.name for each in found))}.")
    return found.pop() if found else dtypes.float32


@export("debugging.assert_proper_iterable", "assert_proper_iterable")
def assert_proper_iterable(values: Any) -> None:
    if is_tensor(values) or isinstance(values, (np.ndarray, str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(f'Expected argument "values" to be a "proper" iterable.  Found: {type(values)}')


@export("debugging.is_numeric_tensor", "is_numeric_tensor")
def is_numeric_tensor(tensor: Any) -> bool:
    if not isinstance(tensor, Tensor):
        return False
    return tensor.dtype.is_integer or tensor.dtype.is_floating or tensor.dtype.is_complex


# Values.


def _neighbours_satisfy(compare: math.Binary, x: Any) -> Tensor:
    flat = array.reshape(x, [-1])
    if not is_numeric_tensor(flat):
        raise TypeError(f"Expected x to be numeric, instead found: {x}")
    return reductions.reduce_all(compare(flat[:-1], flat[1:]))


@export("math.is_non_decreasing", "debugging.is_non_decreasing", "is_non_decreasing")
def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "is_non_decreasing", [x]):
        return _neighbours_satisfy(math.less_equal, x)


@export("math.is_strictly_increasing", "debugging.is_strictly_increasing", "is_strictly_increasing")
def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "is_strictly_increasing", [x]):
        return _neighbours_satisfy(math.less, x)


@export("debugging.assert_all_finite", "verify_tensor_all_finite")
def verify_tensor_all_finite(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    x = either(t=t, x=x)
    with name_scope(name, "VerifyFinite", [x]):
        return array.check_numerics(x, either("", msg=msg, message=message))


@export("add_check_numerics_ops")
def add_check_numerics_ops() -> Operation:
    """An op that checks every float tensor of the graph in order, so that the first NaN or infinity is named."""
    operations = get_default_graph().get_operations()
    if any(op.type in ("Switch", "RefSwitch", "While") for op in operations):
        raise ValueError("`tf.add_check_numerics_ops()` is not compatible with `tf.cond()` or `tf.while_loop()`.")
    previous: list[Tensor] = []
    for tensor in (tensor for op in operations for tensor in op.outputs if tensor.dtype.is_floating):
        if not tensor.dtype._is_ref_dtype:
            with control_dependencies(previous):
                previous = [raw_ops.CheckNumerics(tensor, message=tensor.name)]
    return sources.group(*previous)
