"""Runs each measurement in a process of its own, without paying for a framework's import every time.

A worker imports its modules once and then only forks. No measurement inherits another's threads, heap or compiled code.
CUDA does not survive a fork, and a mere import may start it, so what runs on a GPU is a Contender instead.
"""

import contextlib
import faulthandler
import functools
import gc
import importlib
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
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


class Contender:
    """A new Python that calls "module.function" on a job. Many can prepare at once, and then be timed in turn.

    The function stops in `job.wait_for_turn()` until `take_turn()`. Afterwards the process is idle until `stop()`.
    """

    LATE = NOT_READY, TOO_SLOW = "not ready", "too slow"

    def __init__(self, python, function, job, environment=None):
        self.result = self.error = None
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (it lives as long as the process)
        self._process = subprocess.Popen(
            [python, __file__, "--contend"],
            env=os.environ | (environment or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._send((function, job))

    def wait(self, deadline, lateness=NOT_READY):
        """Until it wants its turn, returns or fails. It is stopped if that is not by `deadline`, a monotonic time."""
        if select.select([self._process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            try:
                self.result, self.error = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError):
                self.error = f"died with status {self._process.wait()}"
        else:
            self.error = lateness
        if self.error:
            self.stop()

    def take_turn(self, seconds):
        if self.result is None and self.error is None:
            self._send(None)
            self.wait(time.monotonic() + seconds, self.TOO_SLOW)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def output(self):
        self._log.seek(0)
        return self._log.read()

    def _send(self, message):
        with contextlib.suppress(BrokenPipeError):  # The next wait() finds that it has died.
            os.write(self._process.stdin.fileno(), pickle.dumps(message))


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
        traceback.print_exc()
        return None, f"{type(error).__name__}: {error}"


def _open_replies():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a framework prints stays out of the replies.
    return replies


def _contend():
    faulthandler.enable()
    replies = _open_replies()

    def exchange(reply):
        pickle.dump(reply, replies)
        replies.flush()
        try:
            pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)

    function, job = pickle.load(sys.stdin.buffer)
    job.wait_for_turn = functools.cache(lambda: exchange((None, None)))
    exchange(_run(function, [job], 0))


def _serve(modules):
    replies = _open_replies()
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
    if sys.argv[1:] == ["--contend"]:
        _contend()
    else:
        _serve(sys.argv[1:])
