"""Runs checks of the device that TENSORMILL_TEST_DEVICE names, in a process apart from pytest's.

One fault leaves a GPU unusable for the rest of a process. So the process is replaced after a check that crashes, hangs
or spoils the device, and only that check fails.
"""

import faulthandler
import multiprocessing
import os
import signal
import traceback

import numpy as np
import pytest

import tensormill as tf

DEVICE = os.environ.get("TENSORMILL_TEST_DEVICE", "/cpu:0")
SECONDS_A_CHECK = 40


class DeviceProcess:
    def __init__(self):
        self._process = None
        self._why_unusable = None

    def check(self, function, *arguments):
        """Fails the test unless `function(*arguments)` returns. Every test fails if the device is missing."""
        if self._process is None and not self._why_unusable:
            self._start()
            self._why_unusable = self._call(_try_device)
        if self._why_unusable:
            pytest.fail(f"{DEVICE} is unusable: {self._why_unusable}", pytrace=False)
        if failure := self._call(function, *arguments):
            if self._process is not None and self._call(_try_device):
                self.stop()
                failure = f"[spoils the device] {failure}"
            pytest.fail(failure, pytrace=False)

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=[theirs], daemon=True)
        self._process.start()
        theirs.close()

    def _call(self, function, *arguments):
        """None, or what went wrong."""
        process = self._process
        try:
            self._connection.send((function, arguments))
            if self._connection.poll(SECONDS_A_CHECK + 2):
                return self._connection.recv()
            failure = f"No answer in {SECONDS_A_CHECK} s"
        except (EOFError, ConnectionError):
            process.join(5)
            code = process.exitcode or 0
            failure = f"The process died: {signal.strsignal(-code) if code < 0 else f'status {code}'}"
        self.stop()
        return failure


def device_config():
    """Strings and other work that only the host can do may leave the device."""
    return tf.ConfigProto(allow_soft_placement=True, device_count={"CPU": 2})


def _try_device():
    with tf.Graph().as_default(), tf.Session(config=device_config()) as session:
        wanted, names = tf.DeviceSpec.from_string(DEVICE), [device.name for device in session.list_devices()]
        if not any(name.endswith(f":{wanted.device_type}:{wanted.device_index or 0}") for name in names):
            raise LookupError(f"The session has only {', '.join(names)}")
        with tf.device(DEVICE):
            x = tf.placeholder(tf.float32, [4096])
            values = np.arange(4096, dtype=np.float32)
            np.testing.assert_array_equal(session.run(x + x, {x: values}), 2 * values)


def _serve(connection):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for pytest, which then stops this process.
    faulthandler.enable()
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        faulthandler.dump_traceback_later(SECONDS_A_CHECK)
        try:
            function(*arguments)
            connection.send(None)
        except Exception as error:
            calls = "".join(traceback.format_tb(error.__traceback__.tb_next))
            connection.send(f"{type(error).__name__}: {str(error).strip()}\n\n{calls}")
        faulthandler.cancel_dump_traceback_later()
