#!/usr/bin/env python3
"""Check Tensormill's GPU back end, and time it. This runs in an unpacked bundle, which `make gpu-bundle` makes.

Each stage has a time limit and a log of its own, and no failure stops the others. What it prints is a summary.
"""

import argparse
import contextlib
import importlib.util
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
TOTAL_SECONDS = 465
SECONDS_A_CPP_PROCESS = 40
SHOWN_GROUPS, SHOWN_NAMES = 8, 6
LIST_DEVICES = "import tensormill as tf; print(*(device.name for device in tf.Session().list_devices()))"


@dataclass
class Outcome:
    passed: int = 0
    skipped: int = 0
    failures: list = field(default_factory=list)  # Of (test, message).
    text: str = ""


def execute(command, log, deadline, **environment):
    """Appends the command's output to the file `log`. Gives None if it ends well, and otherwise how it ended."""
    with log.open("a") as file:
        process = subprocess.Popen(
            command,
            cwd=HERE,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
        return None if status == 0 else signal.strsignal(-status) if status < 0 else f"exit status {status}"
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)  # pytest then reports what it has.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(12)
        return "out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def read(log):
    return log.read_text(errors="replace")


def captured(command, deadline):
    with tempfile.NamedTemporaryFile() as file:
        return execute(command, Path(file.name), deadline), read(Path(file.name))


def cpp_tests(log, deadline, args):
    """A process stops at its first failure, which may have spoilt the GPU, and a new one takes the tests after it."""
    program, outcome, names = HERE / "lib/tensormill_gpu_tests", Outcome(), []
    if args.cpu:
        return Outcome(text="these need a GPU, or the simulator")
    ending, listing = captured([program, "--gtest_list_tests"], deadline)
    for suite, tests in re.findall(r"^(\S+\.)(?: .*)?\n((?:  .*\n)+)", listing, re.M):
        names += [suite + line.split()[0] for line in tests.splitlines()]
    if ending or not names:
        return Outcome(failures=[("listing", f"{ending}: {listing[-500:]}")])

    def run_share(left):
        runs = []
        while left and time.monotonic() < deadline:
            command = [program, "--gtest_fail_fast", "--gtest_color=no", f"--gtest_filter={':'.join(left)}"]
            ending, text = captured(
                command, deadline if args.simulator else min(deadline, time.monotonic() + SECONDS_A_CPP_PROCESS)
            )
            with log.open("a") as file:
                file.write(text)
            started = []
            for part in text.split("[ RUN      ] ")[1:]:
                name, _, rest = part.partition("\n")
                message, *verdict = re.split(rf"\[ +(OK|SKIPPED|FAILED) +\] {re.escape(name)}", rest, maxsplit=1)
                started.append((name, verdict[0], message) if verdict else (name, "FAILED", f"{ending}: {message}"))
                if started[-1][1] == "FAILED":
                    break
            if not started:
                started = [(name, "FAILED", f"{ending} before any test: {text[-500:]}") for name in left]
            elif ending and started[-1][1] != "FAILED":
                started.append(("exit", "FAILED", f"{ending} after the last test: {text[-300:]}"))
            runs += started
            left = [name for name in left if name not in {run[0] for run in started}]
        return runs + [(name, "FAILED", "not run: out of time") for name in left]

    names = [name for name in names if args.k in name]
    with ThreadPoolExecutor(CORES) as pool:
        for runs in pool.map(run_share, [names[start::CORES] for start in range(CORES)]):
            outcome.passed += sum(verdict == "OK" for _, verdict, _ in runs)
            outcome.skipped += sum(verdict == "SKIPPED" for _, verdict, _ in runs)
            outcome.failures += [(name, message) for name, verdict, message in runs if verdict == "FAILED"]
    return outcome


def pytest_file(test, log, deadline, args, **environment):
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={report}", "-k", args.k]
        # Other plug-ins that the machine has may import whole frameworks.
        options += ["-p", "xdist.plugin", f"--numprocesses={CORES}", "--dist=worksteal", "--max-worker-restart=200"]
        environment |= {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TENSORMILL_NUM_THREADS": "2",
            "OPENBLAS_NUM_THREADS": "1",
        }
        ending = execute(
            [sys.executable, "-m", "pytest", *options, f"tests/python/{test}"], log, deadline, **environment
        )
        for case in ElementTree.parse(report).iterfind(".//testcase[@name]") if report.exists() else []:
            problems = [*case.findall("failure"), *case.findall("error")]
            name = re.sub(r"^test_(?:case|model)\[(.*)\]$", r"\1", case.get("name"))
            outcome.failures += [
                (name, problem.get("message", "").removeprefix("Failed: ")) for problem in problems[:1]
            ]
            outcome.skipped += case.find("skipped") is not None
            outcome.passed += not problems and case.find("skipped") is None
    if ending and (ending != "exit status 1" or not outcome.failures):
        outcome.failures.insert(0, ("pytest", ending if ending == "out of time" else f"{ending}: {read(log)[-250:]}"))
    return outcome


def op_table(log, deadline, args):
    return pytest_file("op_table/test_op_table.py::test_case", log, deadline, args, TENSORMILL_TEST_STRIDE=args.stride)


def python_tests(log, deadline, args):
    if args.cpu:
        return Outcome(text="these need a GPU, or the simulator")
    return pytest_file("test_gpu.py", log, deadline, args)


def corpus(log, deadline, args):
    if not (HERE / "corpus").exists():
        return Outcome(text="not in this bundle")
    return pytest_file("corpus_on_device.py", log, deadline, args, TENSORMILL_CORPUS=str(HERE / "corpus"))


def benchmarks(log, deadline, args):
    options = ["--gpu", "--json", log.with_suffix(".json"), *(["--rehearse"] if args.cpu or args.simulator else [])]
    ending = execute([sys.executable, "benchmarks/compare_peers.py", *options, *shlex.split(args.bench)], log, deadline)
    lines = [line[:200] for line in read(log).splitlines() if not line.startswith("  ")]  # Details are indented.
    is_row = re.compile(r"\w+   .*|ms a step.*").fullmatch  # The table is whole, however much else there is.
    shown = [line for line in lines if not is_row(line)][-14:] + [line for line in lines if is_row(line)]
    return Outcome(failures=[("compare_peers.py", ending)] if ending else [], text="\n".join(shown))


# With the most seconds that each may take.
STAGES = {
    "cpp": (cpp_tests, 60),
    "ops": (op_table, 180),
    "python": (python_tests, 50),
    "corpus": (corpus, 50),
    "benchmarks": (benchmarks, TOTAL_SECONDS),
}


def describe(stage, outcome, seconds):
    """Failures go together if their messages start alike, but for numbers and quoted names."""
    counts = {"passed": outcome.passed, "skipped": outcome.skipped, "failed": len(outcome.failures)}
    lines = [f"== {stage}, {seconds:.0f} s: " + ", ".join(f"{count} {what}" for what, count in counts.items() if count)]
    groups = defaultdict(list)
    for name, message in outcome.failures:
        message = " ".join(message.partition('\n  File "')[0].split())
        groups[re.sub(r"'[^']*'|\d[\d.e+-]*", "#", message)[:70]].append((name, message))
    largest = sorted(groups.values(), key=len, reverse=True)
    for group in largest[:SHOWN_GROUPS]:
        lines += [
            f"{len(group):4} x {group[0][1][:300]}",
            f"       {', '.join(name for name, _ in group[:SHOWN_NAMES])}",
        ]
    if others := [name for group in largest[SHOWN_GROUPS:] for name, _ in group]:
        lines.append(f"{len(others):4} others: {', '.join(others)[:300]}")
    return "\n".join(filter(None, [*lines, outcome.text]))


def find_nvidia():
    """The engine looks for pip's NVIDIA packages beside its own folder, and then in CUDA_HOME."""
    link, package = HERE / "nvidia", importlib.util.find_spec("nvidia")
    if package and not link.exists():
        link.symlink_to(next(iter(package.submodule_search_locations)))
    if compiler := shutil.which("nvcc"):
        os.environ.setdefault("CUDA_HOME", str(Path(compiler).resolve().parents[1]))


def main(args):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Or the stages of a background job would ignore it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))
    end = time.monotonic() + args.seconds
    args.logs.mkdir(parents=True, exist_ok=True)
    os.environ |= {"PYTHONPATH": str(HERE / "python"), "PYTHONUNBUFFERED": "1", "TENSORMILL_GPU": "1"}
    os.environ["TENSORMILL_TEST_DEVICE"] = "/cpu:1" if args.cpu else "/gpu:0"
    if args.simulator:
        os.environ["TENSORMILL_GPU_LIBRARY"] = str(args.simulator.resolve())
    find_nvidia()

    ending, devices = captured([sys.executable, "-X", "faulthandler", "-c", LIST_DEVICES], time.monotonic() + 30)
    print(f"Devices: {devices.strip()[-1500:]} {ending or ''}", flush=True)
    if ending or not (args.cpu or "GPU:0" in devices):
        return "There is no GPU to check."
    summary, has_failed = args.logs / "summary.txt", False
    summary.write_text("")
    for stage in args.stages or STAGES:
        (function, limit), log, start = STAGES[stage], args.logs.resolve() / f"{stage}.log", time.monotonic()
        log.write_text("")
        outcome = function(log, min(start + (args.limit or limit), end), args)
        has_failed |= bool(outcome.failures)
        description = describe(stage, outcome, time.monotonic() - start)
        print(description, flush=True)
        summary.write_text(f"{read(summary)}{description}\n")
    print(f"{'FAILED' if has_failed else 'Passed'}. The logs are in {args.logs}.")
    return int(has_failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}; by default all")
    parser.add_argument("--logs", type=Path, default=Path("logs"), help="the folder for logs")
    parser.add_argument("--seconds", type=float, default=TOTAL_SECONDS, help="the time limit of the whole run")
    parser.add_argument("--limit", type=float, help="the time limit of each stage, in place of its own")
    parser.add_argument("-k", default="", help="only the tests whose names contain this")
    parser.add_argument("--stride", default="1", metavar="N", help="only every Nth case of the op table")
    parser.add_argument("--bench", default="", help="arguments for compare_peers.py, as in --bench='--alone mlp_train'")
    parser.add_argument("--simulator", type=Path, metavar="LIBRARY", help="try the bundle on this simulated GPU")
    parser.add_argument("--cpu", action="store_true", help="try the bundle on a second CPU device")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"no such stage: {', '.join(unknown)}")
    sys.exit(main(arguments))
