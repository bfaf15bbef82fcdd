#!/usr/bin/env python3
"""Time every op family beside TensorFlow: forward and gradient, small and large, through Python and through C.

    ninja -C build op_sweep_loop
    op_sweep.py [PATTERN ...]

A pattern is a regular expression for names such as `reduction/sum_rows/large/gradient`. Tensormill runs in one
process, with default settings. TensorFlow runs in one with oneDNN and in one without, through C also with its ops on
the caller's thread, and its best time is taken. A case counts only if the results agree.
The cases are in op_sweep_cases.py.
"""

import argparse
import contextlib
import importlib
import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from op_sweep_c import CSession, Library
from op_sweep_cases import FAMILIES, Case, Inputs

OURS, PEER = "tensormill", "tensorflow"
BLOCKS = 4
SAMPLES = 200
LONGEST_CASE_SECONDS = 6  # With oneDNN, TensorFlow now and then never finishes a step.
TOLERANCE, HALF_TOLERANCE = 1e-3, 3e-2

Figures = dict[str, dict[str, Any]]  # By name: `seconds` and `seen`, or `error`.


@dataclass
class Program:
    """What one case runs. If it has only targets, the variables show what it did."""

    graph: Any
    setup: list[Any]
    fetches: list[Any]
    targets: list[Any]
    feeds: dict[Any, np.ndarray]
    variables: list[Any]


class PythonSession:
    """tf.Session, with the interface of CSession."""

    def __init__(self, tf: Any, graph: Any) -> None:
        self.session = tf.Session(graph=graph)
        self.close = self.session.close

    def step(self, fetches: Sequence[Any], targets: Sequence[Any], feeds: Mapping[Any, np.ndarray]) -> "PythonStep":
        return PythonStep(self.session, fetches, targets, feeds)


class PythonStep:
    def __init__(
        self, session: Any, fetches: Sequence[Any], targets: Sequence[Any], feeds: Mapping[Any, np.ndarray]
    ) -> None:
        self.session, self.wanted, self.feeds, self.count = session, [*fetches, *targets], feeds, len(fetches)

    def repeat(self, count: int) -> None:
        for _ in range(count):
            self.values = None
            self.values = self.session.run(self.wanted, self.feeds)

    def results(self) -> list[Any]:
        return self.values[: self.count]


def flatten(tf: Any, value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, tf.SparseTensor | tf.IndexedSlices):
        value = [value.indices, value.values]
    return [leaf for part in value for leaf in flatten(tf, part)] if isinstance(value, list | tuple) else [value]


def build(tf: Any, inputs: Inputs, case: Case, sizes: Sequence[int], is_gradient: bool) -> Program | None:
    """None for the gradient of a case that has no differentiable inputs."""
    inputs.reset()
    with tf.Graph().as_default() as graph:
        wanted = flatten(tf, case.build(*sizes))
        if is_gradient:
            if not inputs.sources:
                return None
            result = wanted[0]
            weights = inputs.data(*result.shape.as_list(), dtype=result.dtype.as_numpy_dtype)
            wanted = flatten(tf, tf.gradients(result, inputs.sources, weights))
        return Program(
            graph,
            setup=[tf.global_variables_initializer(), tf.tables_initializer()],
            fetches=[one for one in wanted if not isinstance(one, tf.Operation)],
            targets=[one for one in wanted if isinstance(one, tf.Operation)],
            feeds=inputs.feeds,
            variables=[tf.identity(variable) for variable in tf.global_variables()],
        )


def sample(value: Any) -> dict[str, Any]:
    elements = np.ravel(np.array(value, object) if isinstance(value, bytes) else value)
    some = elements[np.random.default_rng(0).integers(elements.size, size=SAMPLES)] if elements.size else elements
    is_inexact = some.dtype.kind in "fc"
    numbers = [zlib.crc32(text) for text in some] if some.dtype == object else some.astype(complex).view(float).tolist()
    tolerance = (HALF_TOLERANCE if some.dtype == np.float16 else TOLERANCE) if is_inexact else 0
    return {"size": elements.size, "numbers": numbers, "tolerance": tolerance}


def agree(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> bool:
    return [one["size"] for one in ours] == [one["size"] for one in theirs] and all(
        np.linalg.norm(np.subtract(a["numbers"], b["numbers"])) <= b["tolerance"] * np.linalg.norm(b["numbers"])
        for a, b in zip(ours, theirs, strict=True)
    )


def seconds_a_run(repeat: Callable[[int], None], seconds: float) -> float:
    """The mean in the fastest of several blocks, which together take about `seconds`."""

    def block(count: int) -> float:
        start = time.perf_counter()
        repeat(count)
        return (time.perf_counter() - start) / count

    estimate = block(1)
    if estimate > 10 * seconds:
        return estimate
    estimate = min(estimate, block(1))
    count = int(seconds / BLOCKS / estimate)
    return min(block(count) for _ in range(BLOCKS)) if count else min(estimate, block(1))


def measure(session: Any, program: Program, seconds: float) -> dict[str, Any]:
    with contextlib.closing(session):
        if program.variables or program.graph.get_collection("table_initializer"):
            session.step([], program.setup, program.feeds).repeat(1)
        shown = step = session.step(program.fetches, program.targets, program.feeds)
        step.repeat(1)
        if not program.fetches:
            shown = session.step(program.variables, [], {})
            shown.repeat(1)
        return {"seen": list(map(sample, shown.results())), "seconds": seconds_a_run(step.repeat, seconds)}


def selected_cases(tf: Any, inputs: Inputs, patterns: Sequence[str]) -> Iterator[tuple[str, Case, Sequence[int], bool]]:
    for family in FAMILIES:
        for case in family(tf, inputs):
            for size, sizes in ("small", case.small), ("large", case.large):
                for direction in "forward", "gradient":
                    name = f"{family.__name__}/{case.name}/{size}/{direction}"
                    if not patterns or any(re.search(pattern, name) for pattern in patterns):
                        yield name, case, sizes, direction == "gradient"


def run_engine(args: argparse.Namespace) -> None:
    """Prints a line with each case's name as it starts, and one with its figures."""
    module = importlib.import_module(args.engine)
    tf = module.compat.v1
    tf.disable_v2_behavior()
    configs = [b""]
    path = args.build / "libtensormill_c.so"
    if args.engine == PEER:
        configs.append(tf.ConfigProto(inter_op_parallelism_threads=-1).SerializeToString())
        path = Path(module.__file__).with_name("libtensorflow_cc.so.2")
    library, inputs = Library(path, args.build / "libop_sweep_loop.so"), Inputs(tf)
    for name, case, sizes, is_gradient in list(selected_cases(tf, inputs, args.patterns))[args.skip :]:
        print(json.dumps(name), flush=True)
        signal.alarm(LONGEST_CASE_SECONDS + int(10 * args.seconds))
        figures: Figures = {}
        try:
            if program := build(tf, inputs, case, sizes, is_gradient):
                figures[f"{name}/python"] = measure(PythonSession(tf, program.graph), program, args.seconds)
                runs = [measure(CSession(library, program.graph, one), program, args.seconds) for one in configs]
                figures[f"{name}/c"] = min(runs, key=lambda run: run["seconds"])
        except Exception as error:  # One case's failure is a row of the table.
            figures[f"{name}/c"] = {"error": f"{args.engine}: {str(error).strip()[-200:]!r}"}
        print(json.dumps(figures), flush=True)
    signal.alarm(0)


def figures_of(engine: str, args: argparse.Namespace, **settings: str) -> Figures:
    """A process that hangs or dies is followed by another, which tries that case once more."""
    options = ["--engine", engine, "--build", str(args.build), "--seconds", str(args.seconds)]
    environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ, **settings}
    figures: Figures = {}
    finished, fatal = 0, None
    while True:
        command = [sys.executable, __file__, *options, "--skip", str(finished), *args.patterns]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        for case in lines[1::2]:
            figures |= case
        finished += len(lines) // 2
        if done.returncode == 0:
            return figures
        if len(lines) % 2 == 0:
            sys.exit(f"{engine} ended with status {done.returncode}: {done.stderr[-2000:]}")
        print(f"{engine} ended with status {done.returncode} in {lines[-1]}", file=sys.stderr)
        if fatal == lines[-1]:
            figures[f"{fatal}/c"] = {"error": f"{engine}: it hung or died twice"}
            finished += 1
        fatal = lines[-1]


def peer_figures(args: argparse.Namespace, names: set[str]) -> Figures:
    kept = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else {}
    if not names <= kept.keys():
        runs = [row for use in "01" for row in figures_of(PEER, args, TF_ENABLE_ONEDNN_OPTS=use).items()]
        kept |= dict(sorted(runs, key=lambda row: -row[1].get("seconds", math.inf)))
        if args.keep:
            args.keep.write_text(json.dumps(kept))
    return kept


def report(ours: Figures, theirs: Figures, floor: float, rows: int | None) -> bool:
    """Prints the cases, worst first, and then the families. False if Tensormill failed a case, or differed."""
    ratios, failures = {}, {}
    for name, own in ours.items():
        peer = theirs.get(name, {"error": f"{PEER}: no result"})
        if error := own.get("error") or peer.get("error"):
            failures[name] = error
        elif not agree(own["seen"], peer["seen"]):
            failures[name] = "the results differ"
        else:
            ratios[name] = peer["seconds"] / own["seconds"]
    for name, reason in failures.items():
        print(f"{name:64}{reason}")
    print(f"{'case':64}{'peer us':>11}{'ours us':>11}{'speed-up':>10}")
    for name in sorted(ratios, key=ratios.__getitem__)[:rows]:
        print(f"{name:64}{theirs[name]['seconds'] * 1e6:11.1f}{ours[name]['seconds'] * 1e6:11.1f}{ratios[name]:9.2f}x")

    columns = [(size, api) for size in ("small", "large") for api in ("python", "c")]
    headings = "".join(f"{size + ' ' + api:>14}" for size, api in columns)
    print(f"\n{'geometric means':16}{'cases':>6}{headings}{'worst':>9}{f'below {floor}x':>12}")
    for family in [*dict.fromkeys(name.split("/")[0] for name in ratios), "all"] if ratios else []:
        own = {name: ratio for name, ratio in ratios.items() if family in ("all", name.split("/")[0])}
        row = f"{family:16}{len(own):6}"
        for column in columns:
            cell = [ratio for name, ratio in own.items() if tuple(name.split("/")[2::2]) == column]
            row += f"{statistics.geometric_mean(cell):13.2f}x" if cell else " " * 14
        print(f"{row}{min(own.values()):8.2f}x{sum(ratio < floor for ratio in own.values()):12}")
    return all(reason.startswith(PEER) for reason in failures.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build", help="the build folder")
    parser.add_argument("--seconds", type=float, default=0.012, help="timed seconds for each case and engine")
    parser.add_argument("--keep", type=Path, help="a file that keeps TensorFlow's figures for later runs")
    parser.add_argument("--floor", type=float, default=0.8, help="count the cases below this speed-up")
    parser.add_argument("--rows", type=int, help="print only this many cases")
    parser.add_argument("--engine", help=argparse.SUPPRESS)
    parser.add_argument("--skip", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.engine:
        run_engine(args)
        return 0
    ours = figures_of(OURS, args)
    if not ours:
        sys.exit(f"No case matches {' or '.join(args.patterns)}")
    return int(not report(ours, peer_figures(args, set(ours)), args.floor, args.rows))


if __name__ == "__main__":
    sys.exit(main())
