"""Each mistake raises TensorFlow's exception, briefly, naming the node and the user's line. The session survives."""

import inspect
import pickle
from contextlib import contextmanager

import numpy as np
import pytest

import tensormill as tf


def this_line():
    return f"test_errors.py:{inspect.currentframe().f_back.f_lineno}"


@contextmanager
def raises(error, *fragments):
    with pytest.raises(error) as caught:
        yield caught
    message = str(caught.value)
    assert [fragment for fragment in fragments if fragment not in message] == [], message
    assert len(message.splitlines()) <= 4


@pytest.fixture(autouse=True)
def session_stays_usable(session):
    yield
    x = tf.placeholder(tf.float32)
    assert session.run(x * 2, {x: 2.0}) == 4


def test_a_wrong_shape_while_building():
    build, line = lambda: tf.matmul(np.ones((2, 3)), np.ones((4, 5)), name="product"), this_line()
    with raises(ValueError, "product", "[2,3]", "[4,5]", line):
        build()


def test_a_wrong_dtype_while_building():
    with raises(TypeError, "product", "float32", "int32", "test_errors.py:"):
        tf.matmul(tf.constant([[1.0]]), tf.constant([[1]]), name="product")
    with raises(TypeError, "quotient", "int32", "int64", "test_errors.py:"):
        tf.truediv(tf.constant(1), tf.constant(1, tf.int64), name="quotient")
    with raises(TypeError, "'sum'", "int32", "1.5", "test_errors.py:"):
        tf.add(tf.constant(1), 1.5, name="sum")


def test_a_wrong_shape_while_running(session):
    x = tf.placeholder(tf.float32)
    product, line = tf.matmul(x, x, name="product"), this_line()
    with raises(tf.errors.InvalidArgumentError, "product", "[2,3]", line) as caught:
        session.run(product, {x: np.ones((2, 3))})
    error = caught.value
    assert (error.op, error.node_def.name, error.message) == (product.op, "product", str(error))
    assert error.error_code == tf.errors.INVALID_ARGUMENT
    assert pickle.loads(pickle.dumps(error)).message == error.message
    assert session.run(product, {x: [[3]]}) == 9


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [
        (np.ones(3, np.int32), ValueError, "(3,)"),
        (1, ValueError, "shape ()"),
        ([[1], [2, 3]], ValueError, "sequence"),
        (["a", "b"], ValueError, "'a'"),
        ([2**32 + 5, 0], ValueError, "does not fit"),
        ([2**70, 0], ValueError, "does not fit"),
        (np.array([np.nan, 0]), ValueError, "does not fit"),
        ([1j, 0], TypeError, "Complex"),
        (None, TypeError, "None"),
    ],
)
def test_a_wrong_feed(session, value, error, cause):
    x, line = tf.placeholder(tf.int32, [2], "x"), this_line()
    with raises(error, "'x:0'", line, cause):
        session.run(x, {x: value})


def test_a_tensor_as_a_feed(session):
    x = tf.placeholder(tf.int32, name="x")
    with raises(TypeError, "'x:0'", "tf.Tensor"):
        session.run(x, {x: tf.constant(1)})


def test_wrong_keys_and_fetches(session):
    x = tf.constant(1)
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    for key in "absent:0", "Const", x.op, foreign, 3:
        with raises(TypeError, "feed_dict key"):
            session.run(x, {key: 1})
    for fetch in "absent:0", "absent", foreign, foreign.op:
        with raises(ValueError, "Fetch argument"):
            session.run([fetch])
    for fetch in None, 1.0, np.ones(2):
        with raises(TypeError, "Fetch argument"):
            session.run({"key": fetch})
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        session.run(endless)


def test_a_missing_feed(session):
    x, line = tf.placeholder(tf.float32, name="hungry"), this_line()
    with raises(tf.errors.InvalidArgumentError, "must feed", "hungry", line) as caught:
        session.run(x + 1)
    assert caught.value.op is x.op


def test_an_uninitialised_variable(session):
    v, line = tf.Variable(1.0, name="weights"), this_line()
    with raises(tf.errors.FailedPreconditionError, "uninitialized", "weights", line):
        session.run(v)
    with raises(tf.errors.FailedPreconditionError, "uninitialized", "weights", "test_errors.py:"):
        session.run(v + 1)
    session.run(v.initializer)
    assert session.run(v + 1) == 2


@pytest.mark.parametrize("op", [tf.floordiv, tf.gather])
def test_a_bad_value_inside_a_fused_kernel_names_its_node(session, op):
    x = tf.placeholder(tf.int32, [None])
    result = op(x * 2, x + 1, name="culprit") + 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit") as raised:
        session.run(result, {x: [1, 1, -1, 3]})
    assert raised.value.op.name == "culprit"


def test_an_impossible_allocation(session):
    shape = tf.placeholder(tf.int64, [2])
    huge, line = tf.fill(shape, 1.0, name="huge"), this_line()
    with raises(tf.errors.ResourceExhaustedError, "huge", line):
        session.run(huge, {shape: [2**24, 2**24]})
    assert session.run(huge, {shape: [1, 2]}).tolist() == [[1, 1]]
    with raises(tf.errors.ResourceExhaustedError, "[16777216,16777216]"):
        tf.constant(1.0, shape=[2**24, 2**24])


def test_a_damaged_checkpoint(session, tmp_path):
    v = tf.Variable(np.arange(100.0), name="weights")
    saver, line = tf.train.Saver(), this_line()
    session.run(v.initializer)
    prefix = saver.save(session, str(tmp_path / "model"))
    (data,) = tmp_path.glob("*.data-*")
    data.write_bytes(data.read_bytes()[::-1])
    with raises(tf.errors.DataLossError, "save/RestoreV2", "weights", line):
        saver.restore(session, prefix)
    assert session.run(v).tolist() == list(range(100))


def test_codes_and_types_match_tensorflow(tensorflow):
    for code in range(1, 17):
        ours = tf.errors.exception_type_from_error_code(code)
        assert getattr(tensorflow.errors, ours.__name__)(None, None, "").error_code == code
        assert ours(None, None, "message").error_code == tf.errors.error_code_from_exception_type(ours) == code
