"""`tensormill predict`: runs a model once."""

from __future__ import annotations

import os
from argparse import Namespace

from tensormill import _core
from tensormill.commands.model import Model
from tensormill.commands.output_files import OutputFile
from tensormill.commands.stored import StoredModel
from tensormill.commands.tensor_files import InputFile, check_format, encode
from tensormill.commands.terminal import blaming


def main(arguments: Namespace) -> None:
    suffix = os.path.splitext(arguments.output)[1][1:].lower()
    file_format = arguments.format or (suffix if suffix in ("npy", "npz") else "json")
    stored = StoredModel(arguments)
    files = [InputFile(argument) for argument in arguments.inputs]
    if not files and not os.isatty(0) and not (piped := InputFile("-")).is_empty:
        files = [piped]
    output = OutputFile(arguments.output, [*stored.files(), *(file.path for file in files)], file_format == "json")

    with Model(stored, arguments.signature, arguments.fetch, files) as model:
        check_format(file_format, model.outputs)
        results = model.run(model.read(files))
    form = next((file.request.form for file in files if file.request), _core.JsonForm.COLUMNS)
    with blaming(stored.label):
        output.write(encode(results, file_format, form))
