"""`tensormill freeze`: writes what a model's outputs need as one GraphDef, with constants in place of variables."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from tensormill import _core, protos, raw_ops
from tensormill.commands.model import Model, is_table
from tensormill.commands.output_files import OutputFile
from tensormill.commands.stored import StoredModel
from tensormill.commands.terminal import blaming, shape_text, show, size_text, table
from tensormill.framework.importer import import_graph_def

_INITIALIZER = "init_all_tables"  # The usual name of tf.tables_initializer().


def _tables_of_functions(frozen: Any) -> list[Any]:
    """Gives each table that a function opens by name a node outside it."""
    shared = {}
    for function in frozen.library.function:
        for node in (node for node in function.node_def if is_table(node.op)):
            if "shared_name" in node.attr and (name := node.attr["shared_name"].s):
                shared[name] = node
    outer = protos.GraphDef()
    for index, node in enumerate(shared.values()):
        outer.node.add(name=f"{_INITIALIZER}/table_{index}", op=node.op, attr=node.attr)
    frozen.node.extend(outer.node)
    return list(outer.node)


def _embed_tables(model: Model, frozen: Any) -> bool:
    """Adds the contents of the tables, which came from files or a checkpoint, and a node that fills them."""
    tables = [node for node in frozen.node if is_table(node.op)]
    is_name_taken = any(node.name.partition("/")[0] == _INITIALIZER for node in frozen.node)
    tables += _tables_of_functions(frozen)
    if not tables:
        return False
    if is_name_taken:
        raise ValueError(f"The outputs depend on a node named {_INITIALIZER!r}, which is the name that freezing needs")
    initializer = frozen.node.add(name=_INITIALIZER, op="NoOp")
    for index, node in enumerate(tables):
        if node.op.startswith("MutableDense"):
            raise NotImplementedError(f"The {node.op} {node.name!r} cannot be frozen")
        version = "V2" if node.op.endswith("V2") else ""
        types = node.attr["key_dtype"], node.attr["value_dtype"]
        with model.graph.as_default():
            export = getattr(raw_ops, f"LookupTableExport{version}")
            handle = f"{node.name}:0"
            is_new = node.name.startswith(f"{_INITIALIZER}/")
            imported = is_new and import_graph_def(protos.GraphDef(node=[node]), return_elements=[handle])
            contents = export(
                imported[0] if imported else model.graph.get_tensor_by_name(handle), *(each.type for each in types)
            )
        fill = frozen.node.add(name=f"{_INITIALIZER}/{index}", op=f"LookupTableImport{version}", input=[node.name])
        for part, attr, dtype, array in zip(
            ("keys", "values"), ("Tin", "Tout"), types, model.session.run(list(contents)), strict=True
        ):
            constant = frozen.node.add(name=f"{fill.name}/{part}", op="Const")
            constant.attr["dtype"].type = fill.attr[attr].type = dtype.type
            constant.attr["value"].tensor.ParseFromString(_core.serialize_tensor(array))
            fill.input.append(constant.name)
        initializer.input.append(f"^{fill.name}")
    return True


def _freeze(model: Model) -> Any:
    # The inputs stay even if no output needs them, so that a caller may feed all of a signature.
    kept = [tensor.op.name for tensor in (*model.outputs.values(), *model.inputs.values())]
    stored = model.stored.meta_graph.serialized_graph_def()
    frozen = protos.GraphDef.FromString(
        _core.convert_variables_to_constants(model.session._core, model.graph._core, stored, kept, None, set())
    )
    for nodes in frozen.node, *(function.node_def for function in frozen.library.function):
        for node in nodes:
            node.ClearField("device")
    return frozen


def main(arguments: Namespace) -> None:
    as_text = arguments.text or arguments.output.endswith(".pbtxt")
    stored = StoredModel(arguments)
    output = OutputFile(arguments.output, stored.files(), as_text)
    with Model(stored, arguments.signature, arguments.fetch) as model, blaming(stored.label):
        with stored.advising_checkpoint():
            frozen = _freeze(model)
        has_tables = _embed_tables(model, frozen)
        data = frozen.SerializeToString(deterministic=True)
        data = _core.graph_def_text(data) if as_text else data
    output.write(data)
    if arguments.output == "-":
        return
    rows = [
        (role, name, tensor.dtype.base_dtype.name, shape_text(tensor._shape), tensor.name)
        for role, tensors in (("input", model.inputs), ("output", model.outputs))
        for name, tensor in tensors.items()
    ]
    show([f"Wrote {arguments.output}: {len(frozen.node):,} nodes, {size_text(len(data))}", *table(rows, "<<<<<")])
    if has_tables:
        show([f"A program must run the node {_INITIALIZER} once, before the outputs."])
