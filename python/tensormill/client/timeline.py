"""The trace of a step: as `RunMetadata.step_stats`, which TensorBoard shows, and in Chrome's trace format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensormill.framework.graph import Graph

TraceEvent = tuple[str, str, int, int]  # Node, device, and the beginning and end in microseconds.


def record_trace(graph: Graph, events: Sequence[TraceEvent], step_stats: Any) -> None:
    step_stats.Clear()
    devices: dict[str, Any] = {}
    for name, device, begin, end in events:
        if device not in devices:
            devices[device] = step_stats.dev_stats.add(device=device)
        op = graph.get_operation_by_name(name)
        devices[device].node_stats.add(
            node_name=name,
            all_start_micros=begin,
            op_end_rel_micros=end - begin,
            all_end_rel_micros=end - begin,
            timeline_label=f"{name} = {op.type}({', '.join(tensor.op.name for tensor in op.inputs)})",
        )


class Timeline:
    def __init__(self, step_stats: Any, graph: Graph | None = None) -> None:
        self._step_stats = step_stats

    def generate_chrome_trace_format(self, show_dataflow: bool = True, show_memory: bool = False) -> str:
        """JSON for chrome://tracing or Perfetto. Fused work has no separate tensors, so it shows no flow or memory."""
        import json

        events: list[dict[str, Any]] = []
        for process, device in enumerate(self._step_stats.dev_stats):
            events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": device.device}})
            for node in device.node_stats:
                op_type = node.timeline_label.partition(" = ")[2].partition("(")[0] or node.node_name
                place = {"pid": process, "tid": node.thread_id, "ts": node.all_start_micros}
                details = {"dur": node.all_end_rel_micros, "args": {"name": node.node_name, "op": op_type}}
                events.append({"ph": "X", "cat": "Op", "name": op_type, **place, **details})
        return json.dumps({"traceEvents": events})
