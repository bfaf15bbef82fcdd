"""Tests whose expected results were recorded from TensorFlow 1.14, for what later versions have dropped.

    @recorded(atol=1e-4)
    def test_dense(tf):
        y = tf.layers.dense(tf.constant(numbers(2, 3)), 4)
        return variables(tf), evaluate(tf, y)

The function runs in a new graph, and returns nested lists, dicts, strings, numbers, arrays, shapes and dtypes.
`python tests/python/recorded/record.py PYTHON_WITH_1_14 tests/python/test_x.py` writes `answers/test_x.json`. The test
module must therefore load on Python 3.7; `pytest`, `hypothesis` and `tensormill` are stand-ins there.
"""

import functools
import json
import math
import zlib
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).parent / "answers"


def recorded(program=None, *, cases=None, rtol=1e-4, atol=1e-5):
    """Makes a test of `program(tf)`; or, given a dict of `cases`, one test of `program(tf, case)` for each."""
    if program is None:
        return functools.partial(recorded, cases=cases, rtol=rtol, atol=atol)
    import pytest

    name = program.__name__
    runs = {name: ()} if cases is None else {f"{name}[{key}]": (case,) for key, case in cases.items()}

    def check(key):
        import tensormill

        answers = _answers(program.__module__.rpartition(".")[2])
        assert key in answers, f"{key} has no answer yet: run tests/python/recorded/record.py"
        _compare(result_of(tensormill, program, runs[key]), answers[key], rtol, atol, "result")

    if cases is None:

        def test():
            check(name)
    else:

        def test(key):
            check(key)

        test.pytestmark = [pytest.mark.parametrize("key", list(runs), ids=[str(key) for key in cases]).mark]
    test.recording = program, runs
    return test


def numbers(*shape, seed=0):
    """Float32 values in (-1, 1), the same in every version of NumPy."""
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32)


def variables(tf):
    """The name, shape and dtype of each global variable, in order, and whether it is trained."""
    trained = {v.name for v in tf.trainable_variables()}
    return [
        f"{v.name} {v.shape.as_list()} {v.dtype.base_dtype.name}{' trained' * (v.name in trained)}"
        for v in tf.global_variables()
    ]


def load_weights(tf, session):
    """Initializes all variables, then gives the trainable ones values that depend only on their names and shapes."""
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    for v in tf.trainable_variables():
        v.load(numbers(*v.shape.as_list(), seed=zlib.crc32(v.name.encode())) / 2, session)


def evaluate(tf, fetches, feeds=None):
    """Runs `fetches` once, after `load_weights`."""
    with tf.Session() as session:
        load_weights(tf, session)
        return session.run(fetches, feeds)


def with_gradients(tf, results, feeds=None, inputs=()):
    """The variables, the static shapes and values of `results`, and a digest of each gradient."""
    leaves = tf.nest.flatten(results)
    loss = tf.add_n([tf.reduce_sum(tf.sin(x)) for x in leaves if x.dtype.is_floating])
    gradients = [g for g in tf.gradients(loss, [*inputs, *tf.trainable_variables()]) if g is not None]
    digests = [tf.reduce_sum(tf.sin(tf.convert_to_tensor(g) + 1)) for g in gradients]
    return variables(tf), [x.shape for x in leaves], evaluate(tf, [results, digests], feeds)


def error_of(action, *phrases):
    """The type of what `action()` raises, and which of `phrases` its message has; or None."""
    try:
        action()
    except Exception as error:
        return [type(error).__name__, *(phrase for phrase in phrases if phrase in str(error))]
    return None


def result_of(tf, program, arguments):
    with tf.Graph().as_default():
        return _plain(tf, program(tf, *arguments))


def _plain(tf, value):
    if isinstance(value, tf.TensorShape):
        return None if value.ndims is None else value.as_list()
    if isinstance(value, tf.Dimension):
        return value.value
    if isinstance(value, tf.DType):
        return value.name
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(tf, value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(tf, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(tf, item) for item in value]
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, complex):
        return _plain(tf, [value.real, value.imag])
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if value is None or isinstance(value, (str, int)):
        return value
    raise TypeError(f"Cannot record {value!r}")


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.7)
def _answers(module):
    path = ANSWERS / f"{module}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _compare(ours, theirs, rtol, atol, where):
    message = f"{where} is\n  {ours!r}\nbut TensorFlow 1.14 gave\n  {theirs!r}"
    if isinstance(theirs, dict):
        assert isinstance(ours, dict) and ours.keys() == theirs.keys(), message
        for key, item in theirs.items():
            _compare(ours[key], item, rtol, atol, f"{where}[{key!r}]")
    elif isinstance(theirs, list):
        assert isinstance(ours, list) and len(ours) == len(theirs), message
        for index, item in enumerate(theirs):
            _compare(ours[index], item, rtol, atol, f"{where}[{index}]")
    elif isinstance(theirs, float) and isinstance(ours, float):
        both_nan = math.isnan(ours) and math.isnan(theirs)
        assert both_nan or math.isclose(ours, theirs, rel_tol=rtol, abs_tol=atol), message
    else:
        assert type(ours) is type(theirs) and ours == theirs, message
