"""`tensormill profile`: times a model's warm steps. Fused work counts for its last node."""

from __future__ import annotations

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import protos
from tensormill.client.timeline import Timeline
from tensormill.commands.model import Model
from tensormill.commands.output_files import OutputFile
from tensormill.commands.stored import StoredModel
from tensormill.commands.tensor_files import Arrays, InputFile
from tensormill.commands.terminal import blaming, shape_text, show, show_json, table
from tensormill.framework import dtypes
from tensormill.framework.arrays import cast_array
from tensormill.framework.dtypes import DType


def _generated(dtype: DType, shape: list[int]) -> NDArray[Any]:
    """Integers are zeros, which is a valid index into anything."""
    if dtype.is_floating or dtype.is_complex:
        return cast_array(np.random.default_rng(0).random(shape, np.float32), dtype)
    return np.full(shape, b"", object) if dtype is dtypes.string else cast_array(np.zeros(shape, np.uint8), dtype)


def _complete(model: Model, values: Arrays, shapes: dict[str, list[int]], extent: int) -> Arrays:
    shapes = model.open_shapes(values, shapes, extent)
    return values | {name: _generated(model.inputs[name].dtype.base_dtype, shape) for name, shape in shapes.items()}


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def _traced_steps(model: Model, values: Arrays, runs: int) -> tuple[list[dict[str, Any]], Any]:
    """Each node's share of an average step, largest first, and the last step's StepStats."""
    options, metadata = protos.RunOptions(trace_level=protos.RunOptions.FULL_TRACE), protos.RunMetadata()
    microseconds: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for _ in range(runs):
        model.session.run(model.outputs, model.feeds(values), options, metadata)
        for device in metadata.step_stats.dev_stats:
            for event in device.node_stats:
                microseconds[event.node_name] += event.all_end_rel_micros
                calls[event.node_name] += 1
    find = model.graph.get_operation_by_name
    nodes = [
        {"name": name, "op": find(name).type, "calls": calls[name] / runs, "ms": total / runs / 1e3}
        for name, total in microseconds.most_common()
    ]
    return nodes, metadata.step_stats


def _by_op_type(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ops: dict[str, dict[str, Any]] = {}
    for node in nodes:
        op = ops.setdefault(node["op"], {"op": node["op"], "calls": 0, "ms": 0})
        op["calls"] += node["calls"]
        op["ms"] += node["ms"]
    return sorted(ops.values(), key=lambda op: -op["ms"])


def _lines(report: dict[str, Any], top: int) -> list[str]:
    total = sum(op["ms"] for op in report["ops"]) or 1

    def cells(entry: dict[str, Any]) -> tuple[str, ...]:
        return f"{entry['ms']:.3f}", f"{entry['ms'] / total:.1%}", f"{entry['calls']:g}", entry["op"]

    heading = "ms", "share", "calls", "op"
    inputs = [
        (name, each["dtype"], shape_text(each["shape"]), each["source"]) for name, each in report["inputs"].items()
    ]
    nodes = report["nodes"][:top]
    return [
        "First step {first_step_ms:.1f} ms. Warm step {warm_step_ms:.3f} ms, the median of {runs}.".format_map(report),
        *table(inputs, "<<<<"),
        "",
        "By op type (fused work counts for its last node)",
        *table([heading, *map(cells, report["ops"])], ">>><"),
        "",
        f"By node ({len(nodes)} of {len(report['nodes'])})",
        *table([(*heading, "node"), *((*cells(node), node["name"]) for node in nodes)], ">>><<"),
    ]


def main(arguments: Namespace) -> None:
    stored = StoredModel(arguments)
    files = [InputFile(argument) for argument in arguments.inputs]
    trace = arguments.trace and OutputFile(arguments.trace, [*stored.files(), *(file.path for file in files)], True)
    shapes = dict(arguments.shape)
    with Model(stored, arguments.signature, arguments.fetch, files, shapes) as model, blaming(stored.label):
        given = model.read(files)
        values = _complete(model, given, shapes, arguments.extent)
        first = _milliseconds(lambda: model.run(values))
        feeds = model.feeds(values)
        warm = [_milliseconds(lambda: model.session.run(model.outputs, feeds)) for _ in range(arguments.runs)]
        nodes, step_stats = _traced_steps(model, values, arguments.runs)

    report = {
        "inputs": {
            name: {
                "dtype": model.inputs[name].dtype.base_dtype.name,
                "shape": value.shape,
                "source": "given" if name in given else "generated",
            }
            for name, value in values.items()
        },
        "runs": arguments.runs,
        "first_step_ms": first,
        "warm_step_ms": float(np.median(warm)),
        "ops": _by_op_type(nodes),
        "nodes": nodes,
    }
    if trace:
        trace.write(Timeline(step_stats).generate_chrome_trace_format().encode() + b"\n")
    if arguments.trace != "-":
        show_json(report) if arguments.json else show(_lines(report, arguments.top))
