"""Runs each measurement in a process of its own, without paying for a framework's import every time.

A worker imports its modules once and then only forks. No measurement inherits another's threads, heap or compiled code.
"""

import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


class Worker:
    """A Python with `modules` imported. It is idle between calls, and ends when this process does.

    A call that takes more than `limit` seconds fails, unless that is 0.
    """

    def __init__(self, label, python, modules, environment=None, limit=0):
        self.label, self._limit = label, limit
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (it lives as long as the worker)
        self._process = subprocess.Popen(
            [python, __file__, *modules],
            env=os.environ | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._receive()

    def call(self, function, *arguments):
        """What "module.function", of this folder, returns in a new process. None, and a message, if it fails."""
        pickle.dump((function, arguments, self._limit), self._process.stdin)
        self._process.stdin.flush()
        result, error = self._receive()
        if error:
            print(f"{function} failed on {self.label}: {error[:500]}", file=sys.stderr)
        return result

    def _receive(self):
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            self._log.seek(0)
            sys.exit(f"{self.label} stopped:\n{self._log.read()[-1000:]}")


def peak_megabytes():
    """This process's peak resident memory. Pages of libraries that only the worker's import touched do not count."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def _run(function, arguments, limit):
    signal.setitimer(signal.ITIMER_REAL, limit)
    module, name = function.rsplit(".", 1)
    try:
        return getattr(importlib.import_module(module), name)(*arguments), None
    except Exception as error:  # As text, since the caller cannot import a framework's exceptions.
        return None, f"{type(error).__name__}: {error}"


def _serve(modules):
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a framework prints stays out of the replies.
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # Or a fork's first collection would copy every page of the imported objects.
    reply = None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
            done = fork.submit(_run, *request)
            reply = (None, "its process died, or ran out of time") if done.exception() else done.result()


if __name__ == "__main__":
    _serve(sys.argv[1:])
