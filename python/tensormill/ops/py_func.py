"""Python functions as ops. A node names its function by a token, and its graph keeps the function alive."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from tensormill import _core, errors, raw_ops
from tensormill.framework import dtypes
from tensormill.framework.arrays import cast_array
from tensormill.framework.exports import export
from tensormill.framework.graph import get_default_graph, name_scope

_CODES: list[tuple[type[BaseException], int]] = [
    (StopIteration, errors.OUT_OF_RANGE),
    (ValueError, errors.INVALID_ARGUMENT),
    (TypeError, errors.INVALID_ARGUMENT),
    (MemoryError, errors.RESOURCE_EXHAUSTED),
    (NotImplementedError, errors.UNIMPLEMENTED),
]


def _as_array(value: Any, dtype: dtypes.DType, index: int) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind in "OSU" or (dtype is dtypes.string and array.size == 0):
        if dtype is dtypes.string:
            return cast_array(value, dtype)
    elif dtypes.as_dtype(array.dtype) is dtype:
        return array
    raise TypeError(f"{index}-th value returned by the function is {array.dtype}, but expects {dtype.name}")


class _Callback:
    def __init__(self, function: Callable[..., Any], types: list[dtypes.DType]) -> None:
        self._function = function
        self._types = types

    def __call__(self, arguments: list[Any]) -> list[NDArray[Any]]:
        result = self._function(*arguments)
        if not self._types:
            return []
        values = result if isinstance(result, (list, tuple)) else [] if result is None else [result]
        if len(values) != len(self._types):
            raise ValueError(
                f"The function returns {len(values)} values, but expects to see {len(self._types)} values."
            )
        return [_as_array(value, self._types[index], index) for index, value in enumerate(values)]


_callbacks: WeakValueDictionary[str, _Callback] = WeakValueDictionary()
_numbers = itertools.count()


def _call(token: str, arguments: list[Any]) -> list[NDArray[Any]] | tuple[int, bytes]:
    """What the engine calls. Gives the results, or an error's code and message. Only KeyboardInterrupt passes."""
    if (callback := _callbacks.get(token)) is None:
        return errors.NOT_FOUND, f"The Python function {token} does not exist in this process".encode()
    try:
        return callback(arguments)
    except (Exception, SystemExit) as error:
        code = next((code for cls, code in _CODES if isinstance(error, cls)), errors.UNKNOWN)
        text = f"{type(error).__name__}: {error}\n{traceback.format_exc().rstrip()}"
        return error.error_code if isinstance(error, errors.OpError) else code, text.encode(errors="backslashreplace")


_core.set_py_func_caller(_call)


@export("py_func")
def py_func(
    func: Callable[..., Any], inp: Sequence[Any], Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """An op that calls `func` with a NumPy value for each of `inp`. It gives a list if `Tout` is one."""
    if not callable(func):
        raise ValueError(f"Expected func to be callable, got func of type {type(func)}")
    is_list = isinstance(Tout, (list, tuple))
    types = [dtypes.as_dtype(dtype).base_dtype for dtype in (Tout if is_list else [Tout])]
    token = f"pyfunc_{next(_numbers)}"
    callback = _callbacks[token] = _Callback(func, types)
    inputs = list(inp) if isinstance(inp, np.ndarray) else inp
    op_function = raw_ops.PyFunc if stateful else raw_ops.PyFuncStateless
    with name_scope(name, op_function.__name__, inputs) as scope:
        outputs = op_function(inputs, token, types, name=scope)
        graph = get_default_graph()
    graph._py_funcs.append(callback)
    if not types:
        return graph.get_operation_by_name(scope.removesuffix("/"))
    return outputs if is_list else outputs[0]


@export("numpy_function")
def numpy_function(func: Callable[..., Any], inp: Sequence[Any], Tout: Any, name: str | None = None) -> Any:
    return py_func(func, inp, Tout, name=name)
