"""`tensormill inspect`: lays out a report for people."""

from __future__ import annotations

import textwrap
from argparse import Namespace
from collections.abc import Iterator

from tensormill.commands.reports import Report, report_on
from tensormill.commands.sources import identify
from tensormill.commands.terminal import blaming, printable, shape_text, show, show_json, size_text, table

_WIDTH = 100
_LARGEST_VARIABLES = 10  # Of a model. A checkpoint shows all of its own.


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _paragraph(items: list[str]) -> list[str]:
    """Lines break only between items."""
    text = ", ".join(printable(item).replace(" ", "\0") for item in items)
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return ["  " + line.replace("\0", " ") for line in lines]


def _variables(report: Report, limit: int | None = None) -> Iterator[str]:
    variables = report["variables"]
    heading = f"{_counted(len(variables), 'variable')}, {size_text(report['variable_bytes'])}"
    if limit and len(variables) > limit:
        heading += f". The {limit} largest (--json lists all):"
        variables = sorted(variables, key=lambda variable: -(variable["bytes"] or 0))[:limit]
    yield heading
    sizes = ("" if each["bytes"] is None else size_text(each["bytes"]) for each in variables)
    rows = (
        (each["name"], each["dtype"], shape_text(each["shape"]), size)
        for each, size in zip(variables, sizes, strict=True)
    )
    yield from table(rows, "<<<>")


def _interface(graph: Report) -> Iterator[str]:
    for name, signature in graph["signatures"].items():
        yield from ("", f"Signature {name}")
        rows = [
            (role, key, each["dtype"], shape_text(each["shape"]), each["tensor"])
            for role in ("input", "output")
            for key, each in signature[f"{role}s"].items()
        ]
        yield from table(rows, "<<<<<")
    if not graph["signatures"] and (graph["placeholders"] or graph["outputs"]):
        yield from ("", "Placeholders, and nodes that nothing uses" if graph["outputs"] else "Placeholders")
        inputs = [
            ("input", name, each["dtype"], shape_text(each["shape"])) for name, each in graph["placeholders"].items()
        ]
        yield from table([*inputs, *(("output", name, "", "") for name in graph["outputs"])], "<<<<")


def _ops(graph: Report) -> Iterator[str]:
    functions = f", with those of {_counted(graph['functions'], 'function')}" if graph["functions"] else ""
    yield f"{_counted(graph['nodes'], 'node')}{functions}"
    yield from _paragraph([f"{op} {count}" for op, count in graph["ops"].items()])
    yield ""
    if not graph["missing_ops"]:
        yield "Tensormill has all of these ops."
        return
    yield f"Tensormill lacks {_counted(len(graph['missing_ops']), 'op')}. Only a step that needs one fails."
    rows = []
    for op in graph["missing_ops"]:
        blocked = [name for name, signature in graph["signatures"].items() if op in signature["missing_ops"]]
        rows.append((op, f"blocks {', '.join(blocked) or 'no signature'}" if graph["signatures"] else ""))
    yield from table(rows, "<<")


def _graph(graph: Report) -> Iterator[str]:
    facts = [f"tags {','.join(graph['tags'])}"] if graph["tags"] else []
    facts += [f"written by version {graph['written_by']}"] if graph["written_by"] else []
    yield "  " + ", ".join([*facts, f"graph version {graph['graph_version']}"])
    yield from _interface(graph)
    if graph["variables"]:
        yield from ("", *_variables(graph, _LARGEST_VARIABLES))
    if graph["assets"]:
        yield from ("", _counted(len(graph["assets"]), "asset"), *_paragraph(graph["assets"]))
    yield from ("", *_ops(graph))


def _lines(report: Report) -> Iterator[str]:
    yield f"{report['kind']} {report['path']}"
    if report["kind"] == "SavedModel":
        for index, graph in enumerate(report["meta_graphs"]):
            yield from ("", "Another MetaGraph") if index else ()
            yield from _graph(graph)
        if report["checkpoint"] is None and any(graph["variables"] for graph in report["meta_graphs"]):
            yield "The values of its variables are missing: there is no variables/variables.index."
    elif report["kind"] == "TFRecord":
        compression = f", compressed with {report['compression']}" if report["compression"] else ""
        yield f"  {_counted(report['records'], 'record')}, {size_text(report['bytes'])}{compression}"
        if features := report["features"]:
            yield from ("", "The first is an Example")
            yield from table(((name, each["type"], f"[{each['values']}]") for name, each in features.items()), "<<<")
    else:
        yield from _graph(report) if "ops" in report else ("", *_variables(report))


def main(arguments: Namespace) -> None:
    with blaming(arguments.path):
        report = report_on(identify(arguments.path))
    show_json(report) if arguments.json else show(_lines(report))
