"""Products keep their own form of the weights that a step does not change."""

import numpy as np
import pytest

import tensormill as tf

RNG = np.random.default_rng(0)
ROWS = RNG.integers(-3, 4, (64, 100)).astype(np.float32)
FIRST, SECOND = RNG.integers(-3, 4, (2, 100, 200)).astype(np.float32)


@pytest.mark.parametrize("use_resource", [False, True])
def test_every_kind_of_write_shows_in_the_next_product(session, use_resource):
    weights = tf.Variable(FIRST, use_resource=use_resource)
    x = tf.placeholder(tf.float32)
    y = tf.matmul(x, weights)

    def add_one(i):
        with tf.control_dependencies([weights.assign_add(tf.ones_like(FIRST))]):
            return i + 1

    writes = [
        weights.initializer,
        weights.assign(SECOND),
        weights.assign_sub(FIRST),
        tf.scatter_update(weights, [3], FIRST[:1]),
        tf.train.GradientDescentOptimizer(1.0).apply_gradients([(tf.constant(FIRST), weights)]),
        tf.while_loop(lambda i: i < 3, add_one, [0]),
    ]
    for write in writes:
        session.run(write)
        for _ in range(2):
            np.testing.assert_array_equal(session.run(y, {x: ROWS}), ROWS @ session.run(weights))


def test_a_fed_array_may_change_between_runs(session):
    weights = tf.placeholder(tf.float32)
    y = tf.matmul(tf.nn.relu(ROWS), weights) + tf.matmul(ROWS, weights)
    fed = FIRST.copy()
    for _ in range(3):
        fed += 1
        np.testing.assert_array_equal(session.run(y, {weights: fed}), (np.maximum(ROWS, 0) + ROWS) @ fed)


@pytest.mark.usefixtures("without_gpus")
def test_batch_sizes_share_one_copy(session):
    weights = np.ones((1000, 1000), np.float32)
    x = tf.placeholder(tf.float32)
    y = tf.matmul(x, weights)
    in_use = tf.raw_ops.BytesInUse()
    before = session.run(in_use)
    for batch in range(40, 60):
        assert session.run(y, {x: np.ones((batch, 1000), np.float32)}).min() == 1000
    assert weights.nbytes <= session.run(in_use) - before < 2 * weights.nbytes
