#!/usr/bin/env python3
"""Time Tensormill beside JAX, PyTorch and ONNX Runtime, on the models of workloads.py, in one run.

    compare_peers.py --ours .venv/bin/python --peer .venv-peers/bin/python [--gpu] [WORKLOAD ...]

The peers' models are in peers/. They get Tensormill's weights and feeds, and a time counts only if the first results,
and how those change, agree. Compiled code is kept in the peers' environment: the first run takes minutes longer.

With --gpu, the models of large_workloads.py are added. Every engine computes in float32 without TF32, takes its feeds
from the host in each step, and gives its result back there. A timed block ends when the GPU is idle. The engines of
several rows compile and warm up at once, and are then timed one at a time.
"""

import argparse
import dataclasses
import os
import statistics
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from compare import OURS, OVERHEAD_PROBES, WORKLOADS_FILE, add_arguments, agrees, load_workloads, summarize, write_json
from peers.cases import LARGE, Job
from worker import Contender, Worker

# Each column's module and function, and the ending of the workloads that it has.
COLUMNS = {
    "jax": ("peers.jax_models", "run", ""),
    "torch": ("peers.torch_models", "run", ""),
    "torch.compile": ("peers.torch_models", "run_compiled", ""),
    "reduce-overhead": ("peers.torch_models", "run_recorded", ""),
    "onnxruntime": ("peers.onnx_models", "run", "_infer"),
}
NOT_TRAINING = {"mobilenet_infer", "resnet50_infer", "wave_equation"}
PROCESSES_AT_ONCE = 40  # Each holds most of a gigabyte of the GPU's memory before it does anything.
SECONDS_A_TURN = 60
TF32_SLACK = 10


def peer_environment(args):
    cache = Path(args.peer).absolute().parents[1] / "compiled"
    if not os.access(cache.parent, os.W_OK):
        cache = Path(tempfile.gettempdir(), "tensormill-peers")
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would be starting during the timing.
        # PyTorch takes every tensor from malloc, which by default gives large blocks back to the kernel in each step.
        "MALLOC_MMAP_THRESHOLD_": str(2**30),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
    }
    if args.gpu and not args.rehearse:
        return environment | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return environment | {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


def runs_on_cpu(names, columns, args, folder):
    """Gives each row's name and its runs, by column. A run that failed is a word that says how."""
    engine, environment = Worker("Tensormill", args.ours, [OURS]), peer_environment(args)
    peers = {module: Worker(module, args.peer, [module], environment) for module in {COLUMNS[c][0] for c in columns}}
    for name in names:
        job = Job(name, str(folder / "case"), args.seconds, size=args.size)
        if not engine.call("peers.cases.write_case", job):
            sys.exit(f"Tensormill could not build {name}")
        runs = {"tensormill": engine.call("peers.cases.run_ours", job) or "failed"}
        for column in columns:
            module, function, ending = COLUMNS[column]
            if name.endswith(ending):
                runs[column] = peers[module].call(f"{module}.{function}", job) or "failed"
        yield name, runs


def prepare_row(job, columns, args, deadline):
    """The row's contenders, once each is ready for its turn or has failed."""
    contenders = {"tensormill": Contender(args.ours, "peers.cases.run_ours", job)}
    if columns:
        writer = Contender(args.ours, "peers.cases.write_case", job)
        writer.wait(deadline)
        writer.stop()
        environment = peer_environment(args)
        if job.name in LARGE:  # They have hundreds of kernels, and this pool is long started when the timing comes.
            environment["TORCHINDUCTOR_COMPILE_THREADS"] = "4"
        for column in columns:
            function = ".".join(COLUMNS[column][:2])
            contenders[column] = writer if writer.error else Contender(args.peer, function, job, environment)
    for contender in dict.fromkeys(contenders.values()):
        if contender.error is None:
            contender.wait(deadline)
    return contenders


def time_row(job, contenders):
    runs = {}
    for column, contender in contenders.items():
        contender.take_turn(SECONDS_A_TURN + 2 * job.seconds)
        if job.is_greedy:
            contender.stop()
        runs[column] = contender.result or (contender.error if contender.error in Contender.LATE else "failed")
        if contender.error:
            print(f"{job.name} on {column}: {' '.join(contender.error.split())[:300]}", file=sys.stderr)
        print(textwrap.indent(contender.output()[-3000:], f"  {job.name} on {column}: "), end="", file=sys.stderr)
    return runs


def runs_on_gpu(names, columns, args, folder):
    """Like runs_on_cpu(). The large rows are the first to compile, and run when the others have left the GPU."""
    common = Job("", "", args.seconds, gpu=not args.rehearse, tf32=args.tf32, size=args.size, passes=3)
    jobs = [dataclasses.replace(common, name=name, case_file=str(folder / name)) for name in names]
    for job in jobs:
        if job.name in LARGE:
            job.seconds, job.is_greedy = 4 * job.seconds, bool(columns)
    jobs.sort(key=lambda job: job.name not in LARGE)
    rows_at_once = PROCESSES_AT_ONCE // (1 + len(columns))
    with ThreadPoolExecutor(PROCESSES_AT_ONCE) as pool:
        for first in range(0, len(jobs), rows_at_once):
            start, group = time.monotonic(), jobs[first : first + rows_at_once]
            prepared = [pool.submit(prepare_row, job, columns, args, start + args.limit) for job in group]
            rows = [(job, future.result()) for job, future in zip(group, prepared, strict=True)]
            print(f"({len(rows)} rows prepared in {time.monotonic() - start:.0f} s)", file=sys.stderr)
            for is_greedy in (False, True):
                share = [(job, contenders) for job, contenders in rows if job.is_greedy == is_greedy]
                for job, contenders in share:
                    yield job.name, time_row(job, contenders)
                list(pool.map(Contender.stop, [contender for _, row in share for contender in row.values()]))


def observed(run):
    return {"results": np.ravel(run["results"]), "changes": np.diff(run["results"], axis=0).ravel()}


def make_row(name, runs, slack):
    """The ratio is 0 if any engine fails or disagrees: the missing one might have been the fastest."""
    problems = {column: run for column, run in runs.items() if isinstance(run, str)}
    runs = {column: run for column, run in runs.items() if column not in problems}
    steps = {column: run["step"] for column, run in runs.items()}
    step, ours = steps.pop("tensormill", None), runs.get("tensormill")
    for column in steps:
        if ours and not agrees(observed(ours), observed(runs[column]), slack):
            seen = [np.array2string(np.ravel(run["results"])[:3], precision=6) for run in (runs[column], ours)]
            print(f"{name} gives {seen[0]} on {column}, and {seen[1]} on tensormill", file=sys.stderr)
            problems[column] = "differs"
    ratio = min(steps.values()) / step if steps and not problems else 0.0
    first = {column: np.ravel(run["results"])[:3].tolist() for column, run in runs.items()}
    return {"name": name, "step": step, "peer_steps": steps, "ratio": ratio, "problems": problems, "results": first}


def print_row(row, columns):
    steps = row["peer_steps"] | {"tensormill": row["step"]}
    cells = [
        " ".join(filter(None, [row["problems"].get(column), steps.get(column) and f"{steps[column] * 1e3:.3f}"]))
        for column in [*columns, "tensormill"]
    ]
    ratio = f"{row['ratio']:8.2f}x" if row["ratio"] else ""
    print(f"{row['name']:20}{''.join(f'{cell:>16}' for cell in cells)}{ratio}", flush=True)


def print_training_mean(rows):
    ratios = [row["ratio"] for row in rows if row["name"] not in {*LARGE, *NOT_TRAINING}]
    if counted := [ratio for ratio in ratios if ratio]:
        mean = statistics.geometric_mean(counted)
        print(f"small and medium training steps: {mean:.2f}x, over {len(counted)} rows of {len(ratios)}")


def main(args):
    models = [name for name in load_workloads(WORKLOADS_FILE) if name not in OVERHEAD_PROBES]
    if unknown := set(args.names) - {*models, *LARGE, *(OVERHEAD_PROBES if args.alone else [])}:
        sys.exit(f"No such workload: {', '.join(unknown)}. There are {', '.join([*models, *LARGE])}.")
    names = args.names or [*models, *(LARGE if args.gpu else [])]
    columns = args.only or [
        column for column in COLUMNS if column != ("onnxruntime" if args.gpu else "reduce-overhead")
    ]
    columns = [] if args.alone else columns
    against = "the best of JAX and PyTorch" if args.gpu else "the best of JAX, PyTorch and ONNX Runtime"
    facts = {"against": against, "gpu": args.gpu and not args.rehearse, "tf32": args.tf32}
    print(f"{'ms a step':20}{''.join(f'{column:>16}' for column in [*columns, 'tensormill'])}{'speed-up':>9}")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, runs in (runs_on_gpu if args.gpu else runs_on_cpu)(names, columns, args, Path(folder)):
            rows.append(make_row(name, runs, TF32_SLACK if args.tf32 else 1))
            print_row(rows[-1], columns)
            write_json(rows, args, **facts)  # What has been measured survives a time limit.
    if args.alone:
        return int(any(row["problems"] for row in rows))
    if args.gpu:
        print_training_mean(rows)
    return summarize(rows, args, **facts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, peer="the packages in peers/requirements.txt", seconds=None)
    parser.add_argument("--only", action="append", choices=COLUMNS, help="time this peer alone; may be repeated")
    parser.add_argument("--alone", action="store_true", help="time no peer, and so check no result")
    parser.add_argument("--gpu", action="store_true", help="compare on a GPU")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 in every engine")
    parser.add_argument("--limit", type=float, default=170, help="seconds in which an engine must be ready, on a GPU")
    parser.add_argument("--size", choices=["full", "tiny"], default="full", help="of the large workloads")
    parser.add_argument("--rehearse", action="store_true", help="try the procedure of --gpu on the CPU")
    arguments = parser.parse_intermixed_args()
    arguments.seconds = arguments.seconds or (0.4 if arguments.gpu else 1.0)
    sys.exit(main(arguments))
