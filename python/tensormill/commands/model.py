"""A model in a session of its own, with the inputs and outputs that a command's arguments choose."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tensormill import _core
from tensormill.client.session import Session
from tensormill.commands.stored import StoredModel, evident_outputs, graph_def_of, tensor_name
from tensormill.commands.tensor_files import Arrays, InputFile, as_array
from tensormill.commands.terminal import CommandError, blaming, listed, shape_text
from tensormill.framework.graph import Graph, Operation
from tensormill.framework.tensor import Tensor

_FIXED_TABLES = "HashTable", "HashTableV2"


def is_table(op_type: str) -> bool:
    return op_type in _FIXED_TABLES or op_type.startswith(("MutableHashTable", "MutableDenseHashTable"))


def _initializer_of(table: Operation) -> Operation | None:
    """A table that can change is filled only from constants: its other imports are a saver's."""
    for op in table.outputs[0].consumers():
        is_filling = op.type.startswith(("InitializeTable", "LookupTableImport"))
        if is_filling and (table.type in _FIXED_TABLES or op.inputs[1].op.type == "Const"):
            return op
    return None


class Model:
    """Inputs and outputs go by a signature's names for them, or else by the names of their tensors."""

    def __init__(
        self,
        stored: StoredModel,
        signature_name: str | None,
        fetches: list[str],
        files: Sequence[InputFile] = (),
        shaped: Collection[str] = (),
    ) -> None:
        """Without a signature, whatever `files` and `shaped` name is an input, as are the placeholders still needed."""
        given = [*(name for file in files for name in file.names), *shaped]
        requested = (file.request.signature_name for file in files if file.request)
        self.stored = stored
        self.graph = Graph()
        self.session = Session(graph=self.graph)
        with blaming(stored.label):
            signature = stored.signature(signature_name or next(requested, None), fetches)
            stored.meta_graph.import_into(self.graph._core, {}, {}, True)
            self.defaults: Arrays = signature.defaults if signature else {}
            self.outputs = self._find_outputs(signature, fetches)
            if signature:
                self.inputs = {name: self._tensor(info.name) for name, info in signature.inputs.items()}
            else:
                self.inputs = {name: self._tensor(name) for name in given if name}
                for node in self._needed_nodes():
                    if node.type in ("Placeholder", "PlaceholderV2"):
                        self.inputs[node.name] = self._tensor(node.name)
            self._restore()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def _tensor(self, name: str, others: Collection[str] = ()) -> Tensor:
        try:
            return self.graph.get_tensor_by_name(tensor_name(name))
        except (KeyError, ValueError):
            advice = f", and the signature's outputs are {listed(others)}" if others else ""
            raise LookupError(f"The graph has no tensor {name!r}{advice}") from None

    def _find_outputs(self, signature: _core.SignatureDef | None, fetches: list[str]) -> dict[str, Tensor]:
        named = {name: info.name for name, info in signature.outputs.items()} if signature else {}
        names = fetches or list(named)
        if not names and not signature:
            ends = map(self.graph._core.find, evident_outputs(graph_def_of(self.stored.meta_graph)))
            names = [node.name for node in ends if node and node.output_count]
        if not names:
            raise LookupError("The model does not say what its outputs are. Name them with --fetch")
        return {name: self._tensor(named.get(name, name), named) for name in names}

    def _needed_nodes(self) -> list[_core.Node]:
        """What the outputs depend on, given the inputs, in the graph's order."""
        fed = {(tensor._node.id, tensor.value_index) for tensor in self.inputs.values()}
        fed_placeholders = {tensor._node.id for tensor in self.inputs.values() if not tensor._node.inputs}

        def makers(tensors: Sequence[_core.Output]) -> list[_core.Node]:
            return [tensor._node for tensor in tensors if (tensor._node.id, tensor.value_index) not in fed]

        needed: dict[int, _core.Node] = {}
        pending = makers(list(self.outputs.values()))
        while pending:
            if (node := pending.pop()).id not in needed and node.id not in fed_placeholders:
                needed[node.id] = node
                pending += makers(node.inputs) + node.control_inputs
        return [needed[index] for index in sorted(needed)]

    def _restore(self) -> None:
        stored, session, graph = self.stored, self.session._core, self.graph._core
        if stored.is_saved_model:
            return _core.restore_saved_model(session, graph, stored.meta_graph, stored.path, "")
        if stored.checkpoint and (saver := stored.meta_graph.saver):
            self.session.run(saver.restore_op, {tensor_name(saver.filename_tensor): os.fsencode(stored.checkpoint)})
        elif stored.checkpoint:
            _core.restore_namesakes(session, graph, stored.checkpoint)
        tables = [self.graph.operation_of(node) for node in self._needed_nodes() if is_table(node.type)]
        initializers = {table: _initializer_of(table) for table in tables}
        # A function may open a table by its shared name, while another node of that name fills it.
        if unfilled := {table.get_attr("shared_name") for table, op in initializers.items() if not op} - {b""}:
            for other in self.graph.get_operations():
                if is_table(other.type) and other.get_attr("shared_name") in unfilled:
                    initializers[other] = _initializer_of(other)
        self.session.run([op for op in initializers.values() if op])

    def read(self, files: Sequence[InputFile]) -> Arrays:
        """The values that the files give, checked against the inputs."""
        named = [name for file in files for name in file.names if name]
        left = [name for name in self.inputs if name not in named]
        left = [name for name in left if name not in self.defaults] or left
        values: Arrays = {}
        for file in files:
            with blaming(file.label):
                if file.names == [""] and len(left) != 1:
                    raise LookupError(f"Say which input this is for, as in NAME=FILE. They are {listed(self.inputs)}")
                names = [name or left[0] for name in file.names]
                for name in names:
                    if name not in self.inputs:
                        raise LookupError(f"There is no input {name!r}. The inputs are {listed(self.inputs)}")
                    if name in values:
                        raise ValueError(f"Input {name!r} is given twice")
                for name, value in file.read({name: self.inputs[name].dtype.base_dtype for name in names}).items():
                    self.check_shape(name, value.shape)
                    for other in values:
                        if self.inputs[other] is self.inputs[name] and not np.array_equal(values[other], value):
                            raise ValueError(f"Inputs {other!r} and {name!r} are one tensor, but their values differ")
                    values[name] = value
        return values

    def check_shape(self, name: str, shape: Sequence[int]) -> None:
        if not (tensor := self.inputs[name])._admits(shape):
            raise ValueError(f"Input {name!r} must have shape {shape_text(tensor._shape)}, not {shape_text(shape)}")

    def missing(self, values: Arrays) -> list[str]:
        known = {self.inputs[name] for name in (*values, *self.defaults) if name in self.inputs}
        return [name for name, tensor in self.inputs.items() if tensor not in known]

    def open_shapes(self, values: Arrays, given: dict[str, list[int]], extent: int | None) -> dict[str, list[int]]:
        """A shape for each input that has no value. `extent` stands for those that the model and `given` leave open."""
        shapes = dict(given)
        for name, shape in given.items():
            if name not in self.inputs or name in values:
                others = (each for each in self.inputs if each not in values)
                raise LookupError(f"--shape names {name!r}, but the inputs without a value are {listed(others)}")
            self.check_shape(name, shape)
        for name in (name for name in self.missing(values) if name not in given):
            if (known := self.inputs[name]._shape) is None:
                raise ValueError(f"Input {name!r} may have any shape. Give one, as in --shape {name}=1,3")
            if extent is None and None in known:
                raise ValueError(f"Input {name!r} has shape {shape_text(known)}. Complete it with --shape or --extent")
            shapes[name] = [extent or 0 if each is None else each for each in known]
        if any(each >> 63 for shape in shapes.values() for each in shape):
            raise ValueError("An extent must be less than 2**63")
        return shapes

    def feeds(self, values: Arrays) -> dict[Tensor, Any]:
        if missing := self.missing(values):
            raise CommandError(f"{self.stored.label}: No value is given for the inputs {listed(missing)}")
        return {self.inputs[name]: value for name, value in (self.defaults | values).items() if name in self.inputs}

    def run(self, values: Arrays) -> Arrays:
        feeds = self.feeds(values)
        with blaming(self.stored.label), self.stored.advising_checkpoint():
            return {name: as_array(value) for name, value in self.session.run(self.outputs, feeds).items()}
