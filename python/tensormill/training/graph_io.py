"""Writing a graph to a file."""

from __future__ import annotations

import os
from typing import Any

from tensormill import _core
from tensormill.files import gfile, paths
from tensormill.framework.exports import export
from tensormill.framework.graph import Graph
from tensormill.training.checkpoint_management import Path


@export("io.write_graph", "train.write_graph")
def write_graph(graph_or_graph_def: Any, logdir: Path, name: Path, as_text: bool = True) -> str:
    """Replaces the file atomically, and gives its path."""
    graph_def = graph_or_graph_def.as_graph_def() if isinstance(graph_or_graph_def, Graph) else graph_or_graph_def
    path = paths.join(os.fsdecode(logdir), os.fsdecode(name))
    gfile.makedirs(paths.directory_of(path))
    _core.replace_file(path, str(graph_def).encode() if as_text else graph_def.SerializeToString())
    return path
