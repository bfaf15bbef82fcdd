"""A model's layers as a picture, drawn by Graphviz."""

from __future__ import annotations

import os
import subprocess
from itertools import pairwise
from typing import Any

from tensormill.files import gfile


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _label(layer: Any, show_shapes: bool, show_layer_names: bool) -> str:
    title = f"{layer.name}: " * show_layer_names + type(layer).__name__
    shapes = [f"{end}: {getattr(layer, f'{end}_shape', 'multiple')}" for end in ("input", "output") if show_shapes]
    return _quoted(title, *shapes)


def _statements(model: Any, prefix: str, expand_nested: bool, *shown: bool) -> list[str]:
    topology = model._topology
    layers = topology.layers if topology else model.layers
    edges = [*pairwise(layers)] if hasattr(model, "add") else []
    if topology:
        edges = [
            (each.outbound_layer, node.outbound_layer) for node in topology.nodes for each in topology.sources(node)
        ]
    names = {layer: f"{prefix}_{number}" for number, layer in enumerate(layers)}
    lines = [f"{name} [label={_label(layer, *shown)}]" for layer, name in names.items()]
    for layer, name in names.items():
        if expand_nested and getattr(layer, "layers", None):
            inner = _statements(layer, name, expand_nested, *shown)
            lines += [f"subgraph cluster_{name} {{", "style=dashed", *inner, "}", f"{name} -> {name}_0 [style=dashed]"]
    return lines + [f"{names[source]} -> {names[target]}" for source, target in dict.fromkeys(edges)]


def plot_model(
    model: Any,
    to_file: Any = "model.png",
    show_shapes: bool = False,
    show_layer_names: bool = True,
    rankdir: str = "TB",
    expand_nested: bool = False,
    dpi: int = 96,
) -> None:
    """The file's suffix chooses the format. Any but ".dot" needs the program `dot`."""
    lines = [f"graph [rankdir={_quoted(rankdir)}, dpi={int(dpi)}]", "node [shape=box]"]
    lines += _statements(model, "layer", expand_nested, show_shapes, show_layer_names)
    picture = "\n".join(["digraph {", *lines, "}\n"]).encode()
    if (kind := os.path.splitext(os.fsdecode(to_file))[1][1:] or "png") != "dot":
        try:
            drawn = subprocess.run(["dot", f"-T{kind}"], input=picture, capture_output=True)
        except FileNotFoundError:
            raise ImportError("`plot_model` needs Graphviz's program `dot`, or a file that ends in .dot") from None
        if drawn.returncode:
            raise ValueError(f"Cannot draw {to_file}: {drawn.stderr.decode(errors='replace'):.300}")
        picture = drawn.stdout
    with gfile.GFile(to_file, "wb") as file:
        file.write(picture)
