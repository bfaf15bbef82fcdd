"""Writing a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensormill import _core, errors, protos
from tensormill.client.session import Session
from tensormill.files.paths import Path
from tensormill.framework.elements import Operation
from tensormill.framework.graph import Graph, GraphKeys, control_dependencies, get_default_graph
from tensormill.framework.tensor import constant_value, is_tensor
from tensormill.models.constants import Layout, Signatures, Tags
from tensormill.models.loader import tag_set
from tensormill.models.meta_graphs import export_meta_graph
from tensormill.models.signatures import predict_signature_def, tensor_names
from tensormill.ops.lookup import tables_initializer
from tensormill.ops.sources import group
from tensormill.ops.variables import (
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
)
from tensormill.training.saver import Saver


def _check_signatures(graph: Graph, signatures: Mapping[str, Any]) -> None:
    for key, signature in signatures.items():
        for info in *signature.inputs.values(), *signature.outputs.values():
            for name in tensor_names(info):
                if graph._core.find(name.partition(":")[0]) is None:
                    raise ValueError(f"The signature {key!r} names {name!r}, which is not in the exported graph")


def _default_saver() -> Saver:
    graph = get_default_graph()
    listed = {variable.op for variable in global_variables() + local_variables()}
    for op in graph.get_operations():
        if op.type == "VarHandleOp" and op not in listed and graph._core.find(f"{op.name}/Assign") is None:
            raise ValueError(
                f"The variable {op.name!r} would be lost: it has no initializer and is in no collection, as in a "
                "model of TensorFlow 2. Give the builder saver=tf.train.Saver(saver_def=meta_graph.saver_def)"
            )
    return Saver(allow_empty=True)


def _path_in(asset: Any) -> bytes:
    path = np.asarray(constant_value(asset) if is_tensor(asset) else None).tolist()
    if not isinstance(path, bytes):
        raise TypeError(f"An asset must be a constant string tensor that names a file, not {asset!r}")
    return path


class SavedModelBuilder:
    """Writes MetaGraphs that share one set of variables. The folder is no model until `save` has ended."""

    def __init__(self, export_dir: Path) -> None:
        try:
            self._writer = _core.SavedModelWriter(export_dir)
        except errors.AlreadyExistsError as error:
            raise AssertionError(error.message) from None
        self._meta_graphs: list[_core.MetaGraph] = []

    def add_meta_graph_and_variables(
        self,
        sess: Session,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the session's graph, and saves its variables. It must come first, and only once."""
        if self._meta_graphs:
            raise AssertionError("The variables are already saved. Call `add_meta_graph()` for each further graph.")
        try:
            with sess.graph.as_default():
                saver = saver or _default_saver()
                saver.save(sess, self._writer.variables_prefix(), write_meta_graph=False, write_state=False)
                init_op = legacy_init_op if main_op is None else main_op
                self._add(
                    tags, signature_def_map, assets_collection, init_op, clear_devices, strip_default_attrs, saver
                )
        except BaseException:
            self._writer.discard()
            raise

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Operation | None = None,
        clear_devices: bool = False,
        main_op: Operation | None = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph, whose variables must be among those saved."""
        if not self._meta_graphs:
            raise AssertionError("The variables are not saved yet. Call `add_meta_graph_and_variables()` first.")
        saver = saver or _default_saver()
        init_op = legacy_init_op if main_op is None else main_op
        self._add(tags, signature_def_map, assets_collection, init_op, clear_devices, strip_default_attrs, saver)

    def _add(
        self,
        tags: Iterable[str],
        signatures: Mapping[str, Any] | None,
        assets: Iterable[Any] | None,
        init_op: Operation | None,
        clear_devices: bool,
        strip_default_attrs: bool,
        saver: Saver,
    ) -> None:
        graph = get_default_graph()
        _check_signatures(graph, signatures or {})
        if init_op is not None and not isinstance(init_op, Operation):
            raise TypeError(f"main_op needs to be an Operation: {init_op!r}")
        message = export_meta_graph(
            saver_def=saver.saver_def, clear_devices=clear_devices, strip_default_attrs=strip_default_attrs
        )
        message.meta_info_def.tags.extend(sorted(tag_set(tags)))
        for key, signature in (signatures or {}).items():
            message.signature_def[key].MergeFromString(signature.SerializeToString())
        if init_op is not None:
            message.collection_def[Layout.MAIN_OP_KEY].node_list.value[:] = [graph.as_graph_element(init_op).name]
        for place, asset in enumerate(assets or ()):
            if place == 0:  # A graph that was itself loaded lists its assets under their old names.
                message.collection_def[Layout.ASSETS_KEY].Clear()
            file = protos.AssetFileDef(
                filename=self._writer.add_asset(_path_in(asset)), tensor_info={"name": asset.name}
            )
            message.collection_def[Layout.ASSETS_KEY].any_list.value.add().Pack(file)
        self._meta_graphs.append(_core.MetaGraph.parse(message.SerializeToString()))

    def save(self, as_text: bool = False) -> bytes:
        """Writes saved_model.pb or saved_model.pbtxt, and gives its path."""
        return os.fsencode(self._writer.finish(self._meta_graphs, as_text))


Builder = SavedModelBuilder


def simple_save(
    session: Session,
    export_dir: Path,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Operation | None = None,
) -> None:
    """Writes a model for serving, with one signature and with the graph's assets."""
    signatures = {Signatures.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    assets = session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session, [Tags.SERVING], signatures, assets, legacy_init_op, clear_devices=True
    )
    try:
        builder.save()
    except BaseException:
        builder._writer.discard()
        raise


def main_op() -> Operation:
    """Initializes the tables and all variables, also those that were restored."""
    return group(global_variables_initializer(), local_variables_initializer(), tables_initializer())


def main_op_with_restore(restore_op_name: Any) -> Operation:
    """Runs `main_op`, and the operation that restores the variables."""
    with control_dependencies([main_op()]):
        return group(get_default_graph().as_graph_element(restore_op_name))
