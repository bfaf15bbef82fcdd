"""`tensormill export --stablehlo`: writes what a model's outputs need as one function, with its variables inside."""

from __future__ import annotations

from argparse import Namespace

from tensormill import _core
from tensormill.commands.model import Model
from tensormill.commands.output_files import OutputFile
from tensormill.commands.stored import StoredModel
from tensormill.commands.tensor_files import InputFile
from tensormill.commands.terminal import blaming, shape_text, show, size_text, table
from tensormill.framework.dtypes import as_dtype


def main(arguments: Namespace) -> None:
    stored = StoredModel(arguments)
    files = [InputFile(argument) for argument in arguments.inputs]
    output = OutputFile(arguments.output, [*stored.files(), *(file.path for file in files)], True)
    given = dict(arguments.shape)
    with Model(stored, arguments.signature, arguments.fetch, files, given) as model, blaming(stored.label):
        values = model.read(files)
        shapes = model.open_shapes(values, given, arguments.extent)
        # A tensor that has two names is one argument, under the first.
        fed = {model.inputs[name]: (name, shapes[name]) for name in sorted(shapes, reverse=True)}
        values = {name: value for name, value in (model.defaults | values).items() if name in model.inputs}
        with stored.advising_checkpoint():
            text, parameters, results = _core.export_stablehlo(
                model.session._core,
                [(name, tensor, shape) for tensor, (name, shape) in sorted(fed.items(), key=lambda item: item[1])],
                [(name, model.inputs[name], value) for name, value in values.items() if model.inputs[name] not in fed],
                [(name, model.outputs[name]) for name in arguments.fetch or sorted(model.outputs)],
            )
    output.write(text)
    rows = [
        (role, name, as_dtype(dtype).name, shape_text(shape))
        for role, ports in (("argument", parameters), ("result", results))
        for name, dtype, shape in ports
    ]
    if arguments.output != "-":
        show([f"Wrote {arguments.output}: {size_text(len(text))}", *table(rows, "<<<<")])
