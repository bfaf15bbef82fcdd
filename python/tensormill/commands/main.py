"""The arguments of every command, and how a command ends."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tensormill.commands.terminal import CommandError, blaming, complain, holding_warnings, printable
from tensormill.framework.op_library import load_op_library
from tensormill.launcher import install

_MOST_TASKS = 10000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _number(text: str) -> int:
    if not text.isdecimal() or int(text) > _MOST_TASKS:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer from 0 to {_MOST_TASKS}")
    return int(text)


def _volume(text: str) -> tuple[str, str]:
    claim, _, path = text.partition(":")
    if not claim or not path.startswith("/"):
        raise argparse.ArgumentTypeError(f"{text!r} is not like checkpoints:/mnt/checkpoints")
    return claim, path


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, extents = text.rpartition("=")
    parts = extents.replace(",", " ").split()
    if not name or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not like images=1,224,224,3")
    return name, [int(part) for part in parts]


def _add_op_library(parser: _Parser) -> None:
    parser.add_argument("--op-library", action="append", default=[], metavar="FILE", help="load your own ops")


def _add_model(parser: _Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a SavedModel, GraphDef, MetaGraph, or checkpoint with a MetaGraph")
    add("--signature", metavar="NAME", help="by default serving_default, or the only one")
    add("--tags", metavar="A,B", help="of the MetaGraph to load; by default serve, or the only set")
    add("--fetch", action="append", default=[], metavar="NAME", help="an output or tensor to give; repeatable")
    add("--checkpoint", metavar="PATH", help="the variables of a GraphDef or MetaGraph")
    _add_op_library(parser)


def _add_launching(parser: _Parser) -> None:
    add = parser.add_argument
    add("program", nargs=argparse.REMAINDER, metavar="PROGRAM.py", help="each task runs it, as `tensormill run` does")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="a module in place of PROGRAM.py")
    add("--workers", type=_number, metavar="N", help="by default 1, or what is left of mpirun's or srun's processes")
    add("--ps", type=_number, default=0, metavar="N", help="parameter servers, ended when the others finish (0)")
    add("--chief", action="store_true", help="add a task of the job 'chief'")
    add("--evaluator", action="store_true", help="add a task that evaluates an estimator's checkpoints")
    add("--flags", action="store_true", help="also pass --job_name, --task_index, --ps_hosts and --worker_hosts")
    add("--max-restarts", type=_number, default=3, metavar="N", help="of each task that fails (3)")
    add("--shared-folder", metavar="DIR", help="where mpirun's or srun's processes meet, if they share no home")
    add("--kubernetes", metavar="FILE", help="start nothing, and write manifests; - is standard output")
    add("--image", help="for Kubernetes: it holds Tensormill and the program")
    add("--name", default="tensormill", help="for Kubernetes: of the Job, Service and Secret (tensormill)")
    add("--volume", type=_volume, action="append", default=[], metavar="CLAIM:PATH", help="for Kubernetes: mount it")
    add("--pod-of", help=argparse.SUPPRESS)


def _launch_arguments(parser: _Parser, words: list[str]) -> argparse.Namespace:
    """Whatever follows the program is the program's."""
    arguments = parser.parse_args(words)
    if arguments.module is not None:
        arguments.program = words[len(words) - len(arguments.module) - len(arguments.program) - 1 :]
    elif arguments.program[:1] == ["--"]:
        del arguments.program[0]
    if arguments.program in ([], ["-m"]):
        parser.error("name a program, or a module with -m")
    return arguments


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """That of the whole, and that of each command."""
    parser = _Parser(prog="tensormill", description="TensorFlow 1.x's API on a compiling engine.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", prog="tensormill")

    def command(name: str, usage: str, summary: str, *examples: str, details: str = "") -> _Parser:
        return commands.add_parser(
            name,
            usage=f"tensormill {name} {usage}",
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.{details}",
            epilog="\n".join(["examples:", *(f"  tensormill {name} {example}" for example in examples)]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    command(
        "run",
        "(PROGRAM.py | -m MODULE) [ARGUMENT ...]",
        "run a TensorFlow 1.x program unchanged",
        "train.py --steps 1000",
        details="\n`import tensorflow` gives Tensormill, in child processes too.",
    )

    check = command(
        "check",
        "PATH ... [--json]",
        "list the TensorFlow names in a program that Tensormill lacks, and run none of it",
        "my_project",
        details="\nThe status is 3 if there are any, or else 4 if a file could not be read.",
    )
    check.add_argument("paths", nargs="+", metavar="PATH", help="a folder, a Python file or a notebook")
    check.add_argument("--json", action="store_true", help="print JSON")

    launch = command(
        "launch",
        "[OPTION ...] (PROGRAM.py | -m MODULE) [ARGUMENT ...]",
        "run a program as every task of a cluster",
        "--ps 2 --workers 4 train.py",
        "--workers 8 --kubernetes job.json --image trainer:1 /app/train.py",
        details="\nEach gets TF_CONFIG and the cluster key. The processes of mpirun or srun share out the tasks.",
    )
    _add_launching(launch)

    command(
        "serve",
        "[--FLAG=VALUE ...]",
        "serve SavedModels over gRPC and REST, with TensorFlow Serving's flags",
        "--model_name=m --model_base_path=export --rest_api_port=8501",
    )

    inspect = command("inspect", "PATH [--json]", "say what a file holds, and run none of it", "export/1")
    inspect.add_argument("path", metavar="PATH", help="a SavedModel, GraphDef, MetaGraph, checkpoint or TFRecord file")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    _add_op_library(inspect)

    inputs = "[NAME=]FILE, of .npy, .npz or JSON; - is standard input"
    predict = command(
        "predict",
        "MODEL [INPUT ...] [-o FILE] [OPTION ...]",
        "run a model once",
        "export/1 images.npy -o logits.npy",
        "frozen.pb x=x.npy --fetch probabilities",
        """export/1 <<< '{"instances": [[1, 2, 3]]}'""",
    )
    _add_model(predict)
    predict.add_argument("inputs", nargs="*", metavar="INPUT", help=f"{inputs}, and the default")
    predict.add_argument("-o", "--output", default="-", metavar="FILE", help="by default standard output")
    predict.add_argument("--format", choices=["json", "npy", "npz"], help="by default from FILE's suffix, or json")

    freeze = command(
        "freeze",
        "MODEL -o FILE [OPTION ...]",
        "write a GraphDef with constants in place of variables",
        "export/1 -o frozen.pb",
        "logs/model-1000 --fetch logits -o frozen.pbtxt",
    )
    _add_model(freeze)
    freeze.add_argument("-o", "--output", required=True, metavar="FILE", help="the GraphDef to write")
    freeze.add_argument("--text", action="store_true", help="write text, as for a FILE that ends in .pbtxt")

    export = command(
        "export",
        "--stablehlo MODEL [INPUT ...] -o FILE [OPTION ...]",
        "write a model as StableHLO, for the compilers of TPUs and other accelerators",
        "--stablehlo export/1 --extent 8 -o model.mlir",
        "--stablehlo frozen.pb keep=keep.json --shape x=1,224,224,3 -o model.mlir",
    )
    _add_model(export)
    add = export.add_argument
    add("inputs", nargs="*", metavar="INPUT", help=f"{inputs}; these become constants")
    add("--stablehlo", action="store_true", required=True, help="the format: MLIR text")
    add("--extent", type=_count, metavar="N", help="for the extents that the model leaves open")
    add("--shape", type=_named_shape, action="append", default=[], metavar="NAME=A,B", help="of an input")
    add("-o", "--output", required=True, metavar="FILE", help="the file to write; - is standard output")

    profile = command(
        "profile",
        "MODEL [INPUT ...] [OPTION ...]",
        "time a model's warm steps, by op type and by node",
        "export/1 --extent 8 --trace trace.json",
    )
    _add_model(profile)
    add = profile.add_argument
    add("inputs", nargs="*", metavar="INPUT", help=f"{inputs}; the rest are generated")
    add("--extent", type=_count, default=1, metavar="N", help="for unknown extents of generated inputs (1)")
    add("--shape", type=_named_shape, action="append", default=[], metavar="NAME=A,B", help="of a generated input")
    add("--runs", type=_count, default=20, metavar="N", help="steps to time (20)")
    add("--top", type=_count, default=20, metavar="N", help="nodes to list (20)")
    add("--trace", metavar="FILE", help="write a step's trace, for Perfetto or chrome://tracing")
    add("--json", action="store_true", help="print JSON, with every node")

    server = command(
        "server",
        "[--cluster JSON] [--job NAME] [--task N] [OPTION ...]",
        "be one task of a cluster, such as a parameter server, until SIGTERM",
        """--cluster '{"ps": ["a:2222"], "worker": ["b:2222"]}' --job ps""",
        details="\nTF_CONFIG gives whatever the options do not.",
    )
    add = server.add_argument
    add("--cluster", metavar="JSON", help="the addresses of each job's tasks")
    add("--job", metavar="NAME", help="this task's job, if there are several")
    add("--task", type=int, metavar="N", help="its index, if the job has several")
    _add_op_library(server)

    return parser, commands.choices


def _run_program(arguments: list[str]) -> NoReturn:
    install()
    # After each call, NumPy's and SciPy's BLAS threads spin for 2**26 cycles, on the cores that the next step needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # A real interpreter gives the program exactly the __main__, argv, tracebacks and exit status that it expects.
    os.execv(sys.executable, [sys.executable, *arguments])


def _serve(parser: _Parser, flags: list[str]) -> NoReturn:
    server = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tensormill_model_server")
    try:
        os.execv(server, [server, f"--python_for_urls={sys.executable}", *flags])
    except OSError as error:
        parser.exit(1, f"{parser.prog}: cannot start {printable(server)}: {error.strerror}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Gives the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    whole, commands = _parsers()
    if not words or words[0] not in commands:
        whole.parse_args(words[:1])  # Which exits, with help or an error.
    name, *rest = words
    parser = commands[name]
    if name == "serve":
        _serve(parser, rest)  # Which has its own --help.
    if name == "run":
        # Whatever follows the program is the program's, even --help.
        parser.parse_args([first for first in rest[:1] if first in ("-h", "--help")])
        _run_program(rest or parser.error("name a program, or a module with -m"))

    arguments = _launch_arguments(parser, rest) if name == "launch" else parser.parse_intermixed_args(rest)
    try:
        for library in getattr(arguments, "op_library", ()):
            with blaming(library):
                load_op_library(os.path.abspath(library))
        with holding_warnings(parser.prog):
            return import_module(f"tensormill.commands.{name}").main(arguments) or 0
    except CommandError as error:
        complain(parser.prog, str(error))
        return 1
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
