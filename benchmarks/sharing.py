#!/usr/bin/env python3
"""Run a workload in two processes on the same cores, and give each one's speed as a share of its speed alone.

    sharing.py [--engine tensorflow] [WORKLOAD ...]

A fair split with nothing lost is 50% each. Speeds are means over a whole interval, which the two processes start
together: the fastest block would be one in which the other process happened to wait.
"""

import argparse
import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from compare import WORKLOADS_FILE, import_engine, load_workloads, mean_time, time_workload

DEFAULT_WORKLOADS = ["softmax_train", "mlp_train", "lstm_train", "resnet20_train", "mobilenet_infer", "wave_equation"]


def step_time(engine, name, seconds, barrier):
    def timer(step, seconds):
        mean_time(step, seconds / 4)
        barrier.wait(timeout=120)
        return mean_time(step, seconds)

    tf = import_engine(f"{engine}.compat.v1")
    return time_workload(tf, load_workloads(WORKLOADS_FILE)[name], seconds, timer)["step"]


def step_times(processes, *arguments):
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(processes) as pool:
        run = functools.partial(pool.submit, step_time, *arguments, manager.Barrier(processes))
        return [done.result() for done in [run() for _ in range(processes)]]


def main(args):
    print(f"{'workload':20}{'alone ms':>10}{'one':>8}{'other':>8}")
    least = 1.0
    for name in args.names or DEFAULT_WORKLOADS:
        [alone], together = (step_times(processes, args.engine, name, args.seconds) for processes in (1, 2))
        print(f"{name:20}{alone * 1e3:10.3f}", *(f"{alone / step:7.0%}" for step in together), flush=True)
        least = min(least, alone / max(together))
    print(f"least share {least:.0%}")
    return int(least < args.least)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--engine", choices=["tensormill", "tensorflow"], default="tensormill")
    parser.add_argument("--seconds", type=float, default=1.0, help="timed seconds a measurement")
    parser.add_argument("--least", type=float, default=0.0, help="fail below this share, such as 0.4")
    sys.exit(main(parser.parse_args()))
