"""The table that `Model.summary` prints."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tensormill.keras.topology_config import call_numbers


def count_params(weights: Iterable[Any]) -> int:
    return sum(weight.shape.num_elements() for weight in set(weights))


def _is_chain(topology: Any) -> bool:
    sources = [source for node in topology.nodes for source in topology.sources(node)]
    is_unshared = len(topology.nodes) == len(topology.layers)
    return (
        is_unshared and len(set(sources)) == len(sources) and all(len(topology.sources(n)) < 2 for n in topology.nodes)
    )


def _connections(topology: Any) -> dict[Any, list[str]]:
    numbers = call_numbers(topology)
    return {
        layer: [
            f"{source.outbound_layer.name}[{numbers[source]}][{index}]"
            for node in nodes
            for source, index in (topology.origins[x] for x in node.operands if x in topology.origins)
            if source is not node
        ]
        for layer, nodes in topology.calls_of().items()
    }


def _output_shape(layer: Any) -> Any:
    if not getattr(layer, "_inbound_nodes", None):
        return "?"
    return getattr(layer, "output_shape", "multiple")


def print_summary(
    model: Any, line_length: int | None = None, positions: Any = None, print_fn: Callable[[str], Any] | None = None
) -> None:
    """`positions` says where the columns end, in characters or as fractions of the line."""
    emit = print_fn or print
    branches = model._topology is not None and not hasattr(model, "add") and not _is_chain(model._topology)
    width = line_length or (98 if branches else 65)
    ends = positions or ([0.33, 0.55, 0.67, 1.0] if branches else [0.45, 0.85, 1.0])
    ends = [int(width * end) for end in ends] if ends[-1] <= 1 else ends
    connections = _connections(model._topology) if branches else {}

    def row(*fields: Any) -> None:
        line = ""
        for field, end in zip(fields, ends[: 4 if branches else 3], strict=False):
            line = f"{line[:-1] + ' ' if line else ''}{field}"[:end].ljust(end)
        emit(line)

    emit(f'Model: "{model.name}"')
    emit("_" * width)
    row("Layer (type)", "Output Shape", "Param #", "Connected to")
    emit("=" * width)
    layers = model.layers
    for layer in layers:
        first, *others = connections.get(layer) or [""]
        row(f"{layer.name} ({type(layer).__name__})", _output_shape(layer), count_params(layer.weights), first)
        for other in others:
            row("", "", "", other)
        emit(("=" if layer is layers[-1] else "_") * width)
    trained, total = count_params(model.trainable_weights), count_params(model.weights)
    emit(f"Total params: {total:,}")
    emit(f"Trainable params: {trained:,}")
    emit(f"Non-trainable params: {total - trained:,}")
    emit("_" * width)
