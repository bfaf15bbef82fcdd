"""`tensorflow.python.tools.freeze_graph`: a stored graph and a checkpoint into one file. Commas join its lists."""

from __future__ import annotations

import os
from typing import Any

from tensormill import _core, protos
from tensormill.client.session import Session
from tensormill.files.gfile import GFile
from tensormill.files.paths import Path
from tensormill.framework.graph import Graph
from tensormill.framework.importer import import_graph_def
from tensormill.models.constants import Tags
from tensormill.models.graph_util import convert_variables_to_constants
from tensormill.models.loader import load
from tensormill.models.meta_graphs import import_meta_graph
from tensormill.training.checkpoint_management import checkpoint_exists
from tensormill.training.graph_io import write_graph
from tensormill.training.saver import Saver


def _split(names: str | list[str] | None) -> list[str]:
    return [name for name in names.replace(" ", "").split(",") if name] if isinstance(names, str) else names or []


def _read_meta_graph(path: Path) -> Any:
    """The file may also be a bare GraphDef, and in either form."""
    return protos.MetaGraphDef.FromString(_core.read_graph_file(path)[0].serialized())


def _read_saver(path: Path, is_binary: bool) -> Any:
    from google.protobuf import text_format

    with GFile(path, "rb") as file:
        data = file.read()
    return protos.SaverDef.FromString(data) if is_binary else text_format.Parse(data, protos.SaverDef())


def freeze_graph_with_def_protos(
    input_graph_def: Any,
    input_saver_def: Any,
    input_checkpoint: Path | None,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Path | None,
    clear_devices: bool,
    initializer_nodes: str | None,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph_def: Any = None,
    input_saved_model_dir: Path | None = None,
    saved_model_tags: list[str] | None = None,
    checkpoint_version: int = 2,
) -> Any:
    """Gives the frozen GraphDef, and writes it to `output_graph`. The names of the saver's nodes are not needed."""
    if not input_saved_model_dir and not (input_checkpoint and checkpoint_exists(input_checkpoint)):
        raise ValueError(f"Input checkpoint {input_checkpoint!r} doesn't exist!")
    if not _split(output_node_names):
        raise ValueError("You need to supply the name of a node in output_node_names.")
    checkpoint = os.fsdecode(input_checkpoint or "")
    with Session(
        graph=Graph(), config=protos.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    ) as session:
        saver = None
        if input_saved_model_dir:
            graph_def = load(session, saved_model_tags or [Tags.SERVING], input_saved_model_dir).graph_def
        elif input_meta_graph_def is not None:
            graph_def, saver = input_meta_graph_def.graph_def, import_meta_graph(input_meta_graph_def)
        else:
            graph_def = input_graph_def
            import_graph_def(graph_def, name="")
        if saver := saver if input_saver_def is None else Saver(saver_def=input_saver_def):
            saver.restore(session, checkpoint)
        elif not input_saved_model_dir:
            _core.restore_namesakes(session._core, session.graph._core, checkpoint)
        session.run(_split(initializer_nodes))
        only, excepted = _split(variable_names_whitelist) or None, _split(variable_names_blacklist)
        frozen = convert_variables_to_constants(session, graph_def, _split(output_node_names), only, excepted)
    if clear_devices:
        for node in frozen.node:
            node.device = ""
    if output_graph:
        write_graph(frozen, "", output_graph, as_text=False)
    return frozen


def freeze_graph(
    input_graph: Path | None,
    input_saver: Path | None,
    input_binary: bool,
    input_checkpoint: Path | None,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Path | None,
    clear_devices: bool,
    initializer_nodes: str | None,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph: Path | None = None,
    input_saved_model_dir: Path | None = None,
    saved_model_tags: str = Tags.SERVING,
    checkpoint_version: int = 2,
) -> Any:
    """The same, from files."""
    return freeze_graph_with_def_protos(
        _read_meta_graph(input_graph).graph_def if input_graph else None,
        _read_saver(input_saver, input_binary) if input_saver else None,
        input_checkpoint,
        output_node_names,
        restore_op_name,
        filename_tensor_name,
        output_graph,
        clear_devices,
        initializer_nodes,
        variable_names_whitelist,
        variable_names_blacklist,
        _read_meta_graph(input_meta_graph) if input_meta_graph else None,
        input_saved_model_dir,
        _split(saved_model_tags),
    )
