import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import tensormill as tf


def test_values_agree_with_tensorflow(on_both):
    def program(tf):
        def function(x, word, words):
            return x * 2, word + b"!", [w.decode().upper() for w in words], len(words), 0.5

        types = [tf.float32, tf.string, tf.string, tf.int64, tf.float64]
        nested = tf.numpy_function(lambda: [[1, 2]], [], tf.int64)
        outputs = tf.py_func(function, [tf.ones([2, 1]), "é", ["a", "b"]], types)
        single = tf.py_func(np.negative, [3.0], tf.float32, stateful=False)
        assert single.shape.ndims is None
        with tf.Session() as session:
            return [np.asarray(v).tolist() for v in session.run([*outputs, single, nested])], single.name

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize("kind", [ValueError, TypeError, StopIteration, MemoryError, NotImplementedError, KeyError])
def test_exceptions_have_tensorflow_s_codes(kind, on_both):
    def fail():
        raise kind("because")

    def program(tf):
        with tf.Session() as session, pytest.raises(tf.errors.OpError, match="because") as raised:
            session.run(tf.py_func(fail, [], tf.float32))
        return raised.value.error_code

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize(
    ("result", "message"), [(1.0, "is float64, but expects float32"), ((1, 2), "returns 2 values"), ({}, "is object")]
)
def test_wrong_results_are_errors(result, message, session):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(tf.py_func(lambda: result, [], tf.float32))


def test_a_function_cannot_change_a_variable_or_an_earlier_result(session):
    kept = np.zeros(1000, np.float32)

    def scribble(x):
        x += 1
        return kept

    variable = tf.Variable(tf.zeros([1000]))
    session.run(variable.initializer)
    result = session.run(tf.py_func(scribble, [variable], tf.float32))
    kept += 1
    assert not result.any() and not session.run(variable).any()


def test_calls_overlap_and_may_run_steps(session):
    barrier, two = threading.Barrier(3, timeout=10), tf.constant(2)
    calls = []
    op = tf.py_func(lambda: (barrier.wait(), calls.append(session.run(two))), [], [])
    threads = [threading.Thread(target=session.run, args=[op]) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert calls == [2, 2, 2]


def test_keyboard_interrupt_passes_through(session):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session.run(tf.py_func(interrupt, [], []))
    assert session.run(tf.constant(1)) == 1


def test_a_function_lives_as_long_as_its_graph():
    with tf.Graph().as_default() as graph:

        def function(graph=graph):
            return 1

        output, watcher = tf.py_func(function, [], tf.int64), weakref.ref(function)
    del function
    gc.collect()
    with tf.Session(graph=graph) as session:
        assert session.run(output) == 1
    del graph, output, session
    gc.collect()
    assert watcher() is None


def test_the_interpreter_exits_while_threads_are_in_python():
    program = """
import threading, time, tensormill as tf
session, started = tf.Session(), threading.Event()
op = tf.py_func(lambda: (started.set(), time.sleep(0.001)), [], [])
def spin():
    while True:
        session.run(op)
for _ in range(4):
    threading.Thread(target=spin, daemon=True).start()
started.wait()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
