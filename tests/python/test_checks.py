"""tf.assert_* and the rest of tf.debugging."""

import numpy as np
import pytest

import tensormill as tf
from tensormill.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("name", "others", "good", "bad"),
    [
        ("equal", [2], [2, 2], [2, 3]),
        ("none_equal", [2], [1, 3], [1, 2]),
        ("less", [2], [0, 1], [1, 2]),
        ("less_equal", [2], [1, 2], [1, 3]),
        ("greater", [2], [3, 4], [3, 2]),
        ("greater_equal", [2], [3, 2], [3, np.nan]),
        ("near", [1], [1 + 1e-6], [1.001]),
        ("negative", [], [-1], [0]),
        ("non_negative", [], [0], [-1]),
        ("positive", [], [], [0]),
        ("non_positive", [], [0], [1]),
        ("rank", [1], [0], 0),
        ("rank_at_least", [1], [[0]], 0),
        ("rank_in", [(0, 2)], [[0]], [0]),
    ],
)
def test_an_assertion_fails_the_step_or_sooner(session, name, others, good, bad):
    check, x = getattr(tf, f"assert_{name}"), tf.placeholder(tf.float32)
    assert check is getattr(tf.debugging, f"assert_{name}")
    op = check(x, *others, message="Mind this")
    session.run([op, check(np.float32(good), *others)], {x: good})
    with pytest.raises(InvalidArgumentError, match="Mind this"):
        session.run(op, {x: bad})
    with pytest.raises(ValueError if "rank" in name else InvalidArgumentError, match="Mind this"):
        check(np.float32(bad), *others, message="Mind this")


def test_a_failure_shows_the_data(session):
    x = tf.placeholder(tf.int32)
    with pytest.raises(InvalidArgumentError, match=r"\[seen\] \[1 2 \.\.\.\]"):
        session.run(tf.assert_equal(x, 1, data=["seen", x], summarize=2), {x: [1, 2, 3]})


def test_shapes_share_their_symbols(session):
    x, y = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    op = tf.debugging.assert_shapes([(x, ("N", 3)), (y, (..., None, "N")), (7, (1,))])
    session.run(op, {x: np.zeros((2, 3)), y: np.zeros((4, 5, 2))})
    for shapes in ((2, 4), (5, 2)), ((2, 3), (5, 3)), ((2, 3), (2,)), ((1, 2, 3), (5, 2)):
        with pytest.raises(InvalidArgumentError, match="must have shape"):
            session.run(op, {x: np.zeros(shapes[0]), y: np.zeros(shapes[1])})
    with pytest.raises(ValueError, match="must have shape"):
        tf.debugging.assert_shapes({tf.zeros([2, 3]): "NN"})


def test_types_are_checked_as_the_graph_is_built():
    real, whole = tf.constant(1.0), tf.constant([1])
    assert tf.assert_type(real, tf.float32).type == tf.assert_integer(whole).type == "NoOp"
    assert tf.assert_same_float_dtype([real, None]) == tf.assert_same_float_dtype() == tf.float32
    assert tf.assert_scalar(real) is real
    assert [tf.is_numeric_tensor(x) for x in (real, 1, tf.constant("a"))] == [True, False, False]
    tf.assert_proper_iterable([real])
    for error, check, *arguments in [
        (TypeError, tf.assert_type, real, tf.int32),
        (TypeError, tf.assert_integer, real),
        (TypeError, tf.assert_proper_iterable, whole),
        (ValueError, tf.assert_same_float_dtype, [real], tf.float64),
        (ValueError, tf.assert_same_float_dtype, [whole]),
        (ValueError, tf.assert_scalar, whole),
    ]:
        with pytest.raises(error):
            check(*arguments)


def test_monotony(session):
    tests = [[tf.is_non_decreasing(x), tf.is_strictly_increasing(x)] for x in (1, [[1, 2], [2, 3]], [2, 1])]
    assert session.run(tests) == [[True, True], [True, False], [False, False]]


def test_the_first_tensor_that_is_not_finite_is_named(session):
    x = tf.placeholder(tf.float32)
    y = tf.log(x, name="culprit") + 1
    every, last = tf.add_check_numerics_ops(), tf.verify_tensor_all_finite(y, "at the end")
    assert session.run([every, last], {x: 1})[1] == 1
    for op, text in (every, "culprit:0"), (last, "at the end"):
        with pytest.raises(InvalidArgumentError, match=text):
            session.run(op, {x: -1})
