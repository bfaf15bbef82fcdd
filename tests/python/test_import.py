"""Importing the package and leaving the interpreter, each in a process of its own."""

import subprocess
import sys

import pytest

import tensormill as tf


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120, check=True)


def test_importing_is_light():
    program = """
import os, sys, numpy
threads = len(os.listdir("/proc/self/task"))
import tensormill
print(len(os.listdir("/proc/self/task")) - threads, [m for m in ("google.protobuf", "ml_dtypes") if m in sys.modules])
"""
    assert run_python(program).stdout == "0 []\n"


def test_namespaces_can_be_imported():
    program = """
import tensormill.compat.v1 as v1
import tensormill.train
from tensormill.compat.v1.train import AdamOptimizer
from tensormill.compat.v1.errors import OpError
from tensormill.nn import relu
v1.disable_v2_behavior()
print(v1 is tensormill, AdamOptimizer is v1.train.AdamOptimizer, OpError is v1.OpError, relu is v1.compat.v1.nn.relu)
"""
    assert run_python(program).stdout == "True True True True\n"


@pytest.mark.parametrize("order", ["tensormill, tensorflow", "tensorflow, tensormill"])
def test_it_works_beside_tensorflow(order):
    program = f"""
import {order}
for tf in tensormill, tensorflow.compat.v1:
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto()) as session:
        x = tf.placeholder(tf.float32)
        print(session.run(x * x, {{x: 3}}))
"""
    assert run_python(program).stdout == "9.0\n9.0\n"


def test_only_the_init_function_is_exported():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--just-symbols", tf._core.__file__])
    assert symbols.split() == [b"PyInit__core"]


def test_exit_is_quiet_while_daemon_threads_run_steps():
    program = """
import threading, tensormill as tf
session = tf.Session()
started = threading.Semaphore(0)
def work(fetch):
    started.release()
    while True:
        session.run(fetch)
for fetch in tf.constant(1), tf.FIFOQueue(1, tf.float32).dequeue():
    threading.Thread(target=work, args=[fetch], daemon=True).start()
    started.acquire()
"""
    assert run_python(program).stderr == ""


def test_text_conversions():
    assert tf.compat.as_bytes("é") == tf.compat.as_bytes("é".encode()) == b"\xc3\xa9"
    assert tf.compat.as_str(b"\xc3\xa9") == tf.compat.as_text("é") == "é"
    assert tf.compat.as_str_any(3) == "3"
    with pytest.raises(TypeError):
        tf.compat.as_bytes(3)
