"""A model's files, read but not run. A GraphDef counts as a MetaGraph that has nothing else."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensormill import _core, errors, protos
from tensormill.commands.sources import Kind, identify
from tensormill.commands.terminal import blaming, listed
from tensormill.files import gfile
from tensormill.training.checkpoint_management import checkpoint_exists

VARIABLE_OPS = "Variable", "VariableV2", "VarHandleOp"

# What may end a graph, but is never a result.
_NO_RESULTS = {"Assert", "Const", "NoOp", "Placeholder", "PlaceholderWithDefault", *VARIABLE_OPS}


def node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def graph_def_of(meta_graph: _core.MetaGraph) -> Any:
    return protos.GraphDef.FromString(meta_graph.serialized_graph_def())


def evident_outputs(graph_def: Any) -> list[str]:
    """The nodes that nothing uses. A graph with variables has none, since its ends also train and save."""
    if any(node.op in VARIABLE_OPS for node in graph_def.node):
        return []
    used = {node_name(tensor) for node in graph_def.node for tensor in node.input}
    return [node.name for node in graph_def.node if node.name not in used and node.op not in _NO_RESULTS]


def _with_tags(meta_graphs: list[_core.MetaGraph], tags: str | None) -> _core.MetaGraph:
    if tags is None and len(meta_graphs) == 1:
        return meta_graphs[0]
    wanted = set(("serve" if tags is None else tags).replace(",", " ").split())
    for meta_graph in meta_graphs:
        if meta_graph.tags == wanted:
            return meta_graph
    present = (",".join(sorted(meta_graph.tags)) for meta_graph in meta_graphs)
    raise LookupError(f"No MetaGraph has the tags {','.join(sorted(wanted))!r}. --tags may be {listed(present)}")


def _checkpoint_at(path: str) -> str:
    if path.endswith(".meta") and checkpoint_exists(prefix := path.removesuffix(".meta")):
        return prefix
    with blaming(path):
        source = identify(path)
        if source.kind is not Kind.CHECKPOINT:
            raise ValueError("It is not a checkpoint")
    return source.path


class StoredModel:
    """What the arguments MODEL, --tags and --checkpoint name."""

    def __init__(self, arguments: Namespace) -> None:
        self.label: str = arguments.model
        self.checkpoint = None if arguments.checkpoint is None else _checkpoint_at(arguments.checkpoint)
        self._libraries: list[str] = arguments.op_library
        with blaming(self.label):
            source = identify(self.label)
            self.path = source.path
            self.is_saved_model = source.kind is Kind.SAVED_MODEL
            if source.kind is Kind.RECORDS:
                raise ValueError("It is a TFRecord file, not a model")
            if self.is_saved_model and self.checkpoint:
                raise ValueError("A SavedModel has its own variables, and takes no --checkpoint")
            if source.kind is Kind.CHECKPOINT:
                self.path = f"{source.path}.meta"
                if not gfile.exists(self.path):
                    raise ValueError("The checkpoint has no .meta file. Name its graph, and give it as --checkpoint")
            if self.path.endswith(".meta") and checkpoint_exists(prefix := self.path.removesuffix(".meta")):
                self.checkpoint = self.checkpoint or prefix
            every = _core.read_meta_graphs(self.path) if self.is_saved_model else [_core.read_graph_file(self.path)[0]]
            self.meta_graph = _with_tags(every, arguments.tags)

    def files(self) -> list[str]:
        """Those that loading may read."""
        files = [self.path, *self._libraries]
        if self.is_saved_model:
            files += [os.path.join(self.path, name) for name in ("saved_model.pb", "saved_model.pbtxt")]
            for part in "variables", "assets":
                for folder, _, names in gfile.walk(os.path.join(self.path, part)):
                    files += [os.path.join(folder, name) for name in names]
        if self.checkpoint:
            folder, prefix = os.path.split(self.checkpoint)
            starts = (f"{prefix}.index", f"{prefix}.data-", f"{prefix}.meta")
            names = [name for name in gfile.listdir(folder or ".") if name == "checkpoint" or name.startswith(starts)]
            files += [*(os.path.join(folder, name) for name in names), *_core.v1_checkpoint_files(self.checkpoint)]
        return files

    def signature(self, name: str | None, fetches: list[str]) -> _core.SignatureDef | None:
        """None if tensors are to go by their own names."""
        signatures = self.meta_graph.signatures
        if name:
            if name not in signatures:
                raise LookupError(f"There is no signature {name!r}. The model has {listed(signatures)}")
            return signatures[name]
        usual = signatures.get("serving_default") or (next(iter(signatures.values())) if len(signatures) == 1 else None)
        if usual is None and signatures and not fetches:
            raise LookupError(f"Choose a --signature from {listed(signatures)}")
        return usual

    @contextmanager
    def advising_checkpoint(self) -> Iterator[None]:
        try:
            yield
        except errors.FailedPreconditionError as error:
            if self.is_saved_model or "uninitialized" not in error.message:
                raise
            cause = error.message.partition("\n")[0]
            advice = f"{self.checkpoint} lacks it" if self.checkpoint else "Give its variables with --checkpoint"
            raise ValueError(f"{cause}. {advice}") from None
