"""Watching a step as it runs."""

from __future__ import annotations

import pprint
import sys
from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import Operation, name_scope
from tensormill.framework.sparse_tensor import SparseTensor
from tensormill.framework.tensor import Tensor, convert_to_tensor, is_tensor

_MARK = "\x1a"  # Stands for a tensor in a template.
_LOG_LEVELS = {"info": "info", "warn": "warning", "warning": "warning", "error": "error"}


@export("Print")
def Print(
    input_: Any,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Gives `input_`, and prints `data` to the standard error stream when it is computed."""
    return raw_ops.Print(input_, data, message, first_n, summarize, name=name)


class _Slot:
    """Takes a tensor's place while the structure around it is formatted, and shows that tensor's number."""

    def __init__(self, tensor: Any, tensors: list[Tensor]) -> None:
        if isinstance(tensor, SparseTensor):
            parts = (_Slot(part, tensors) for part in tensor.parts)
            self._text = "'SparseTensor(indices={}, values={}, shape={})'".format(*parts)
        else:
            self._text = f"{_MARK}{len(tensors)}{_MARK}"
            tensors.append(convert_to_tensor(tensor))

    def __repr__(self) -> str:
        return self._text


def _stream_name(stream: Any) -> str:
    if stream is None or stream is sys.stderr or stream is sys.__stderr__:
        return "stderr"
    if stream is sys.stdout or stream is sys.__stdout__:
        return "stdout"
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if level := _LOG_LEVELS.get(getattr(stream, "__name__", "")):
        return f"log({level})"
    raise ValueError(f"output_stream must be sys.stdout, sys.stderr, a logging function or a file:// path: {stream!r}")


@export("print")
def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """An op that prints values, which may be nested, showing `summarize` elements at each end of a tensor's axes."""
    stream = _stream_name(output_stream)
    with name_scope(name, "PrintV2", nest.flatten(inputs)) as scope:
        tensors: list[Tensor] = []
        slotted = nest.map_structure(lambda x: _Slot(x, tensors) if is_tensor(x) else x, inputs)
        pieces = sep.join(x if isinstance(x, str) else pprint.pformat(x) for x in slotted).split(_MARK)
        shown = [tensors[int(number)] for number in pieces[1::2]]
        if len(inputs) == 1 and is_tensor(inputs[0]) and shown[0].dtype.name == "string" and shown[0].shape.rank == 0:
            text = shown[0]
        else:
            text = raw_ops.StringFormat(shown, _MARK.join(pieces[::2]), _MARK, summarize)
        return raw_ops.PrintV2(text, stream, end, name=scope)


@export("timestamp")
def timestamp(name: str | None = None) -> Tensor:
    """Seconds since the epoch."""
    return raw_ops.Timestamp(name=name)
