"""tf.TensorArray, and the maps, scans and folds that are built on it."""

import numpy as np
import pytest

import tensormill as tf
from flow_checks import assert_derivatives, assert_matches_tensorflow


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


DATA = np.float32([[0.5, 1], [2, -1], [0.25, 3]])


def reads_and_writes(tf):
    x = tf.constant(DATA)
    array = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)
    array = array.write(3, array.read(0) * array.read(2))
    ys = [array.stack(), array.gather([3, 1]), array.concat(), array.read(1)]
    return [ys, array.size(), [tf.gradients(y * y, x) for y in ys]], [{}]


def ragged_parts(tf):
    x = tf.constant(DATA)
    array = tf.TensorArray(tf.float32, 3, infer_shape=False, clear_after_read=False).split(x, [2, 0, 1])
    ys = [array.read(0), array.read(1), array.concat()]
    return [ys, tf.gradients(ys[0] ** 2, x), tf.gradients(ys[2] ** 3, x)], [{}]


def growing_in_a_loop(tf):
    n, x = tf.placeholder(tf.int32, []), tf.constant([1.5, 2.0])
    start = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2])
    _, array = tf.while_loop(
        lambda i, _: i < n, lambda i, a: (i + 1, a.write(i, x ** tf.cast(i, tf.float32))), (0, start)
    )
    y = array.stack()
    return [y, tf.gradients(y, x)], [{n: 4}, {n: 1}]


def maps(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    sums, signs = tf.map_fn(lambda pair: (pair[0] * pair[1], pair[0] > 0), (x, x + 1), dtype=(tf.float32, tf.bool))
    nested = tf.map_fn(lambda row: tf.map_fn(tf.sin, row), x)
    return [sums, tf.cast(signs, tf.int32), nested, tf.gradients([sums, nested], x)], [{x: DATA}, {x: DATA[:1]}]


def scans_and_folds(tf):
    def step(total, row):
        return tf.tanh(total) * row

    x = tf.constant(DATA)
    ys = [tf.scan(step, x), tf.scan(step, x, x[1], reverse=True), tf.foldl(step, x), tf.foldr(step, x, x[1])]
    return [ys, [tf.gradients(y, x) for y in ys]], [{}]


@pytest.mark.parametrize("program", [reads_and_writes, ragged_parts, growing_in_a_loop, maps, scans_and_folds])
def test_matches_tensorflow(program):
    assert_matches_tensorflow(program)


def test_second_derivatives():
    def function(x):
        array = tf.TensorArray(tf.float64, 3).unstack(tf.scan(lambda total, row: tf.sin(total) * row, x))
        return tf.foldl(lambda y, i: y * array.read(i), tf.range(3), x[0]) * array.gather([2, 2, 0])

    assert_derivatives(function, DATA)


def test_mapping_over_nothing():
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.map_fn(tf.square, x)
    assert [t.eval({x: DATA[:0]}).shape for t in (y, *tf.gradients(y, x))] == [(0, 2), (0, 2)]


def test_a_write_leaves_the_earlier_array_and_a_feed_is_copied(session):
    x = tf.placeholder(tf.float32, [])
    before = tf.TensorArray(tf.float32, 2).write(0, x)
    after = before.write(0, 5.0).write(1, 6.0)
    assert np.array(session.run([before.stack(), after.stack()], {x: 1})).tolist() == [[1, 0], [5, 6]]


def test_mistakes():
    array = tf.TensorArray(tf.float32, 2, infer_shape=False)
    for tensor, message in [
        (array.read(2), "outside a list"),
        (array.write(-1, 1.0).size(), "outside a list"),
        (array.read(0), "never written"),
        (array.write(0, [1.0]).write(1, [1.0, 2.0]).stack(), "Incompatible shapes"),
        (array.split([1.0, 2.0], [1, 2]).size(), "do not add up"),
        (tf.TensorArray(tf.float32, -1).size(), "-1 elements"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tensor.eval()
    with pytest.raises(ValueError, match="Inconsistent shapes"):
        tf.TensorArray(tf.float32, 2).write(0, [1.0]).write(1, 1.0)
