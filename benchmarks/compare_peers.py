#!/usr/bin/env python3
"""Time Tensormill beside JAX, PyTorch and ONNX Runtime, on the models of workloads.py, in one run.

    compare_peers.py --ours .venv/bin/python --peer .venv-peers/bin/python [WORKLOAD ...]

The peers' models are in peers/. They get Tensormill's weights and feeds, and a time counts only if the first results,
and how those change, agree. Compiled code is kept in the peers' environment: the first run takes minutes longer.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from compare import OURS, OVERHEAD_PROBES, WORKLOADS_FILE, add_arguments, agrees, load_workloads, summarize
from worker import Worker

# Each column's module and function, and the ending of the workloads that it has.
COLUMNS = {
    "jax": ("peers.jax_models", "run", ""),
    "torch": ("peers.torch_models", "run", ""),
    "torch.compile": ("peers.torch_models", "run_compiled", ""),
    "onnxruntime": ("peers.onnx_models", "run", "_infer"),
}


def start_peers(python, columns):
    cache = Path(python).absolute().parents[1] / "compiled"
    environment = {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(cache / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would be starting during the timing.
        # PyTorch takes every tensor from malloc, which by default gives large blocks back to the kernel in each step.
        "MALLOC_MMAP_THRESHOLD_": str(2**30),
        "MALLOC_TRIM_THRESHOLD_": str(2**32),
    }
    return {module: Worker(module, python, [module], environment) for module in {COLUMNS[c][0] for c in columns}}


def observed(run):
    return {"results": np.ravel(run["results"]), "changes": np.diff(run["results"], axis=0).ravel()}


def measure_row(name, engine, peers, columns, seconds):
    """The ratio is 0 if any engine fails or disagrees: the missing one might have been the fastest."""
    with tempfile.NamedTemporaryFile() as case:
        ours = engine.call("peers.cases.run_ours", OURS, name, case.name, seconds)
        if not ours:
            sys.exit(f"Tensormill could not run {name}")
        steps = {}
        for column in columns:
            module, function, ending = COLUMNS[column]
            if name.endswith(ending):
                run = peers[module].call(f"{module}.{function}", name, case.name, seconds)
                if run and not agrees(observed(ours), observed(run)):
                    print(f"{name} gives other results on {column}", file=sys.stderr)
                    run = None
                steps[column] = run and run["step"]
    ratio = min(steps.values()) / ours["step"] if steps and all(steps.values()) else 0.0
    return {"name": name, "step": ours["step"], "peer_steps": steps, "ratio": ratio}


def main(args):
    columns = args.only or list(COLUMNS)
    engine, peers = Worker("Tensormill", args.ours, [OURS]), start_peers(args.peer, columns)
    print(f"{'ms a step':20}{''.join(f'{column:>14}' for column in columns)}{'tensormill':>14}{'speed-up':>9}")
    rows = []
    for name in args.names or [name for name in load_workloads(WORKLOADS_FILE) if name not in OVERHEAD_PROBES]:
        rows.append(row := measure_row(name, engine, peers, columns, args.seconds))
        cells = {column: f"{step * 1e3:.3f}" if step else "failed" for column, step in row["peer_steps"].items()}
        times = "".join(f"{cells.get(column, ''):>14}" for column in columns)
        print(f"{name:20}{times}{row['step'] * 1e3:14.3f}{row['ratio']:8.2f}x", flush=True)
    return summarize(rows, args, against="the best of JAX, PyTorch and ONNX Runtime")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, peer="the packages in peers/requirements.txt", seconds=1.0)
    parser.add_argument("--only", action="append", choices=COLUMNS, help="time this peer alone; may be repeated")
    sys.exit(main(parser.parse_args()))
