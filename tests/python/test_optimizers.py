"""The optimizers, against TensorFlow's numbers and names."""

import numpy as np
import pytest

import tensormill as tf

OPTIMIZERS = {
    "sgd": lambda tf: tf.train.GradientDescentOptimizer(0.1),
    "momentum": lambda tf: tf.train.MomentumOptimizer(0.05, 0.9),
    "nesterov": lambda tf: tf.train.MomentumOptimizer(tf.constant(0.05), 0.9, use_nesterov=True),
    "adam": lambda tf: tf.train.AdamOptimizer(lambda: 0.05, 0.8, 0.9, 1e-3),
}


def model(tf, dtype):
    """A lookup, whose gradient is sparse, under a dense layer."""
    rng = np.random.default_rng(0)
    ids = tf.placeholder(tf.int32, [None])
    table = tf.Variable(rng.standard_normal((6, 3)).astype(dtype), name="table")
    with tf.name_scope("layer"):
        weights = tf.Variable(rng.standard_normal((3, 2)).astype(dtype), name="weights")
    tf.Variable(1.0, name="unused")
    return ids, tf.reduce_mean(tf.square(tf.tanh(tf.matmul(tf.gather(table, ids), weights)) - 0.5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_matches_tensorflow(on_both, name, dtype):
    def program(tf):
        ids, loss = model(tf, dtype)
        optimizer = OPTIMIZERS[name](tf)
        train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
        names = train.name, optimizer.get_slot_names(), [v.name for v in optimizer.variables()]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for batch in [0, 1, 1, 4], [2], [4, 0, 4], [5, 1]:
                session.run(train, {ids: batch})
            return names, session.run({v.name: v for v in tf.global_variables()})

    (our_names, ours), (their_names, theirs) = on_both(program)
    assert (our_names, list(ours)) == (their_names, list(theirs))
    for key in theirs:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=2e-5, atol=1e-7, err_msg=key, strict=True)


def test_gradients_can_be_changed_before_they_are_applied(session):
    v, frozen, unused = tf.Variable(3.0), tf.Variable(2.0), tf.Variable(0.0)
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    (gradient, _), nothing = optimizer.compute_gradients(v * frozen, [v, unused])
    assert nothing == (None, unused)
    train = optimizer.apply_gradients(zip([gradient / 4, None], [v, unused], strict=True))
    assert (train.name, tf.get_collection(tf.GraphKeys.TRAIN_OP)) == ("GradientDescent", [train])
    tf.global_variables_initializer().run()
    train.run()
    assert session.run([v, frozen]) == [2.5, 2]


def test_an_optimizer_reuses_its_slots():
    v = tf.Variable([1.0])
    optimizer = tf.train.AdamOptimizer()
    optimizer.minimize(v * v), optimizer.minimize(v * 2)
    assert tf.global_variables()[3:] == [optimizer.get_slot(v, "m"), optimizer.get_slot(v, "v")]
    assert tf.trainable_variables() == [v]


def test_a_constraint_follows_the_update(session):
    v = tf.Variable(1.0, constraint=lambda value: tf.maximum(value, 0.25))
    train = tf.train.GradientDescentOptimizer(0.5).minimize(v * 1)
    v.initializer.run()
    assert [session.run([train, v])[1] for _ in range(2)] == [0.5, 0.25]


def test_nothing_to_optimize():
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    with pytest.raises(ValueError, match="No variables"):
        optimizer.minimize(tf.constant(1.0))
    tf.Variable(1.0, name="ignored")
    with pytest.raises(ValueError, match=r"No gradients.*ignored"):
        optimizer.minimize(tf.constant(1.0))
    with pytest.raises(ValueError, match="int32"):
        optimizer.minimize(tf.constant(1))
