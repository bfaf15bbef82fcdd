"""Random streams over several runs and sessions, and where their seeds come from."""

import numpy as np
import pytest

import tensormill as tf

SAMPLERS = {
    "uniform": lambda tf, n: tf.random_uniform([n], seed=5),
    "integers": lambda tf, n: tf.random_uniform([n], 0, 1000, tf.int64, seed=5),
    "normal": lambda tf, n: tf.random_normal([n], dtype=tf.float64, seed=5),
    "truncated": lambda tf, n: tf.truncated_normal([n], seed=5),
    "shuffle": lambda tf, n: tf.random_shuffle(tf.range(n), seed=5),
}


def runs(tensor, count=2):
    with tf.Session() as session:
        return np.array([session.run(tensor) for _ in range(count)])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_later_runs_of_changing_sizes_give_tensorflows_numbers(on_both, sampler):
    def draw(tf):
        with tf.Session() as session:
            size = tf.placeholder(tf.int32, [])
            numbers = SAMPLERS[sampler](tf, size)
            return np.concatenate([session.run(numbers, {size: n}) for n in (7, 7, 0, 1, 130, 2, 7)])

    np.testing.assert_allclose(*on_both(draw), rtol=1e-6)


@pytest.mark.parametrize("graph_seed", [None, 0, 7, -1, 2**40])
def test_seeds_are_derived_as_in_tensorflow(on_both, graph_seed):
    def seeds(tf):
        tf.set_random_seed(graph_seed)
        return [tf.get_seed(op_seed) for op_seed in (None, 0, 3, None, -3, 2**35, None)]

    ours, theirs = on_both(seeds)
    assert ours == theirs


def test_other_ops_do_not_move_a_seeded_graphs_numbers():
    def draw(extra_ops):
        with tf.Graph().as_default():
            tf.set_random_seed(7)
            for _ in range(extra_ops):
                tf.constant(0)
            return runs([tf.random_uniform([4]), tf.random_uniform([4])])

    np.testing.assert_array_equal(draw(0), draw(3))


@pytest.mark.parametrize("sample", [tf.random_uniform, tf.random_normal, tf.truncated_normal])
def test_unseeded_numbers_differ_between_ops_runs_and_sessions(sample):
    pair = [sample([8]), sample([8])]
    rows = np.concatenate([runs(pair), runs(pair)]).reshape(-1, 8)
    assert len(np.unique(rows, axis=0)) == 8


def test_a_stream_goes_on_whichever_fetches_use_it():
    numbers = tf.random_uniform([3], seed=1)
    with tf.Session() as session:
        mixed = [session.run(numbers), -session.run(-numbers), session.run(numbers)]
    np.testing.assert_array_equal(mixed, runs(numbers, 3))


def test_every_consumer_in_a_run_sees_the_same_numbers():
    numbers = tf.random_normal([37, 5])
    with tf.Session() as session:
        plain, transposed, total = session.run([numbers, tf.transpose(numbers), tf.reduce_sum(numbers, 0)])
    np.testing.assert_array_equal(transposed, plain.T)
    np.testing.assert_allclose(total, plain.sum(0, np.float64), atol=1e-5)
