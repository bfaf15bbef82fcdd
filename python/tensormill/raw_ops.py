"""`tf.raw_ops`: a function for each op in the registry, made when it is first used.

`raw_ops.MatMul(a=a, b=b, transpose_a=True, name=name)` takes the names of the op's inputs and attributes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any as _Any  # There is an op of that name.

from tensormill import _core
from tensormill.framework.exports import namespace
from tensormill.framework.op_function import OpFunction

namespace("raw_ops")


def __getattr__(name: str) -> Callable[..., _Any]:
    definition = _core.find_op(name)
    if definition is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = globals()[name] = OpFunction(definition)
    return function


def __dir__() -> list[str]:
    return _core.op_names()
