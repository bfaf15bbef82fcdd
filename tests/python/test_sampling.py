"""The random ops of tf.nn whose draws are not TensorFlow's."""

import numpy as np
import pytest

import tensormill as tf


def test_fixed_unigrams_follow_their_distorted_counts(session, tmp_path):
    (tmp_path / "vocabulary").write_text("a,16\r\nb,0\r\nc,d,1\r\ne,9\r\n")
    sampler = tf.random.fixed_unigram_candidate_sampler(
        [[1]], 1, 8000, False, 5, str(tmp_path / "vocabulary"), distortion=0.5, num_reserved_ids=1, seed=1
    )
    candidates, true_count, counts = session.run(sampler)
    expected = np.array([0, 4000, 0, 1000, 3000])
    np.testing.assert_allclose(np.bincount(candidates), expected, rtol=0.1)
    np.testing.assert_allclose(counts, expected[candidates])
    assert true_count == 4000


def test_more_unique_candidates_than_can_be_drawn_is_an_error(session):
    sampler = tf.nn.fixed_unigram_candidate_sampler([[0]], 1, 3, True, 4, unigrams=[1, 1, 1, 1], num_shards=2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="can draw 2 classes"):
        session.run(sampler)


def test_learned_unigrams_count_the_true_classes(session):
    sampler = tf.random.learned_unigram_candidate_sampler([[2, 2, 0]], 3, 6, False, 3)
    np.testing.assert_allclose(session.run(sampler.true_expected_count), [[2, 2, 2]])
    np.testing.assert_allclose(session.run(sampler.true_expected_count), [[3, 3, 2]])


@pytest.mark.parametrize("loss", [tf.nn.nce_loss, tf.nn.sampled_softmax_loss])
def test_a_sampled_loss_teaches_a_classifier(loss, session):
    tf.set_random_seed(1)
    weights, biases = tf.Variable(tf.zeros([12, 12])), tf.Variable(tf.zeros([12]))
    losses = loss(weights, biases, np.arange(12)[:, None], np.eye(12, dtype=np.float32), 4, 12)
    step = tf.train.GradientDescentOptimizer(0.3).minimize(tf.reduce_sum(losses))
    session.run(tf.global_variables_initializer())
    for _ in range(100):
        session.run(step)
    assert session.run(tf.argmax(tf.transpose(weights) + biases, 1)).tolist() == list(range(12))


@pytest.mark.parametrize("pseudo_random", [False, True])
def test_fractional_cells_are_nearly_equal_and_change_unless_deterministic(pseudo_random, session):
    x = np.random.default_rng(0).standard_normal((1, 50, 7, 1))
    ratios = [1, 1.44, 1.7, 1]
    pooling = tf.nn.fractional_max_pool(x, ratios, pseudo_random)
    y, rows, columns = session.run(pooling)
    assert (len(rows), rows[0], rows[-1], set(np.diff(rows))) == (35, 0, 50, {1, 2})
    np.testing.assert_array_equal(y, np.maximum.reduceat(np.maximum.reduceat(x, rows[:-1], 1), columns[:-1], 2))

    def variety(pooling):
        return len({tuple(session.run(pooling.row_pooling_sequence)) for _ in range(12)})

    assert variety(pooling) > 1
    assert variety(tf.nn.fractional_avg_pool(x, ratios, pseudo_random, deterministic=True)) == 1
