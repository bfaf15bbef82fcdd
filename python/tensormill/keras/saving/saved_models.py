"""A model as a SavedModel: a graph that only predicts, a checkpoint of the model, and its config as an asset."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from tensormill import _core
from tensormill.client.session import Session
from tensormill.files import gfile
from tensormill.framework import nest
from tensormill.framework.graph import Graph, GraphKeys, graph_of, init_scope, name_scope
from tensormill.framework.importer import import_graph_def
from tensormill.framework.sparse_tensor import SparseTensor, sparse_placeholder
from tensormill.keras import calls, state
from tensormill.keras.network import tensor_names
from tensormill.keras.saving.checkpoints import write_checkpoint
from tensormill.keras.saving.replacement import ModelFolder
from tensormill.models import signatures
from tensormill.models.builder import SavedModelBuilder
from tensormill.models.constants import Signatures, Tags
from tensormill.models.graph_util import extract_sub_graph
from tensormill.ops.sources import group, placeholder
from tensormill.ops.variables import Variable
from tensormill.training.object_graph import ObjectGraph
from tensormill.training.saver import Saver

CONFIG_FILE = "assets/saved_model.json"
VARIABLES_PREFIX = "variables/variables"


class _Restorer(Saver):
    """Adds the ops that load the exported graph's variables. Their values are written from the model's own graph."""

    write: Callable[[str], None]

    def save(self, sess: Session, save_path: Any, *args: Any, **kwargs: Any) -> None:
        self.write(os.fsdecode(save_path))


def _placeholder_like(spec: Any, name: str) -> Any:
    make = sparse_placeholder if isinstance(spec, SparseTensor) else placeholder
    return make(spec.dtype, spec.shape, calls.scope_safe(name))


def _prediction(model: Any, input_signature: Any) -> Any:
    """Calls the model once more, with no branch for training, and gives the signature of that call."""
    if input_signature is not None:
        specs = (
            input_signature[0]
            if isinstance(input_signature, (list, tuple)) and len(input_signature) == 1
            else input_signature
        )
        is_known = len(model.input_names or ()) == len(nest.flatten(specs))
        defaults = model.input_names if is_known else tensor_names(specs, "input")
        names = [spec.name or default for spec, default in zip(nest.flatten(specs), defaults, strict=True)]
    elif model._definition is not None:
        specs, names = model._definition.input_tensors, model.input_names
    else:
        raise ValueError(f"Model {model.name} has no inputs yet. Give it data first, or pass an `input_signature`.")
    with init_scope(), name_scope(None), name_scope("serving"), state.learning_phase_scope(0), calls.within(()):
        inputs = [*map(_placeholder_like, nest.flatten(specs), names)]
        outputs = (model._twin({}) if model.built else model)(nest.pack_sequence_as(specs, inputs))
    results = dict(zip(model.output_names or tensor_names(outputs, "output"), nest.flatten(outputs), strict=True))
    return signatures.predict_signature_def(dict(zip(names, inputs, strict=True)), results)


def _write(model: Any, signature: Any, folder: str, config: str | None, as_text: bool) -> None:
    graph = graph_of([model, *model.weights])
    graph_def = graph.as_graph_def()
    infos = *signature.inputs.values(), *signature.outputs.values()
    ends = [name.partition(":")[0] for info in infos for name in signatures.tensor_names(info)]
    used = {node.name for node in extract_sub_graph(graph_def, ends).node}

    def needed(key: str, op_of: Callable[[Any], Any]) -> list[Any]:
        return [item for item in graph.get_collection(key) if op_of(item).name in used]

    tables = needed(GraphKeys.TABLE_INITIALIZERS, lambda op: op.inputs[0].op)
    keys = {variable: key for key, variable in ObjectGraph(model).variables.items() if variable.op.name in used}
    listed = [needed(key, lambda each: each.op) for key in (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES)]
    others = {variable.op.name: variable for variables in listed for variable in variables if variable not in keys}
    definitions = {key: each.to_proto() for key, each in [*others.items(), *((k, v) for v, k in keys.items())]}
    ends += [table.name for table in tables]
    ends += [name.partition(":")[0] for x in definitions.values() for name in (x.initializer_name, x.snapshot_name)]
    graph_def = extract_sub_graph(graph_def, ends)
    used = {node.name for node in graph_def.node}
    assets = needed(GraphKeys.ASSET_FILEPATHS, lambda tensor: tensor.op)

    with Graph().as_default() as exported, Session() as session:
        import_graph_def(graph_def, name="")
        variables = {key: Variable.from_proto(definition) for key, definition in definitions.items()}
        exported.get_collection_ref(GraphKeys.GLOBAL_VARIABLES).extend(variables.values())
        saver = _Restorer(variables, allow_empty=True)
        saver.write = lambda prefix: write_checkpoint(model, prefix, others)
        builder = SavedModelBuilder(folder)
        builder.add_meta_graph_and_variables(
            session,
            [Tags.SERVING],
            {Signatures.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
            [exported.as_graph_element(asset.name) for asset in assets],
            clear_devices=True,
            main_op=group([exported.as_graph_element(table.name) for table in tables]) if tables else None,
            strip_default_attrs=True,
            saver=saver,
        )
        if config is not None:
            gfile.makedirs(os.path.join(folder, "assets"))
            _core.replace_file(os.path.join(folder, CONFIG_FILE), config.encode())
        builder.save(as_text)


def export(model: Any, folder: str, config: str | None, input_signature: Any = None, as_text: bool = False) -> None:
    """A model that is already in the folder stays until the new one is complete. Other files there are left alone."""
    with graph_of([model, *model.weights]).as_default():
        signature = _prediction(model, input_signature)
    ModelFolder(folder).replace(lambda draft: _write(model, signature, draft, config, as_text))
