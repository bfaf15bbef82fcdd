import numpy as np
import pytest

import tensormill as tf


def derivatives(tf):
    x, unwatched = tf.constant([3.0, 4.0]), tf.constant(7.0)
    v, frozen = (tf.Variable(2.0, trainable=each, use_resource=True) for each in (True, False))
    before = v * x
    with tf.GradientTape(persistent=True) as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            middle = x * v * unwatched
            y = middle * x * before * frozen
        slope = inner.gradient(y, x)
        with outer.stop_recording():
            hidden = x * 3
        z = hidden * x
    results = [
        outer.gradient(y, {"x": x, "v": v, "middle": middle, "others": [unwatched, frozen, before]}),
        outer.gradient(slope, [x, v]),
        outer.gradient([y, z], x, [x, x * 2]),
        outer.gradient(z, [v, unwatched], unconnected_gradients="zero"),
        outer.gradient(y * 2, x),
        outer.jacobian(y, [x, v, unwatched]),
        outer.jacobian(z, v, unconnected_gradients="zero"),
    ]
    assert outer.watched_variables() == (v,)
    with pytest.raises(RuntimeError, match="only be"):
        inner.gradient(y, x)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        flat = [each for result in results for each in (result.values() if isinstance(result, dict) else [result])]
        flat = [each for result in flat for each in (result if isinstance(result, list) else [result])]
        return [None if each is None else session.run(each).tolist() for each in flat]


def test_as_in_tensorflow(on_both):
    ours, theirs = on_both(derivatives)
    assert ours == theirs


def test_reference_variables_loops_and_new_layers(session):
    scale = tf.Variable(2.0)
    with tf.GradientTape() as tape, tf.GradientTape(watch_accessed_variables=False) as blind:
        x = tf.while_loop(lambda x: x < 5, lambda x: x * scale, [1.0])
        loss = tf.layers.dense(tf.fill([1, 1], x), 1, kernel_initializer=tf.ones_initializer())
    assert blind.gradient(loss, scale) is None
    found = tape.gradient(loss, tf.trainable_variables())
    session.run(tf.global_variables_initializer())
    assert [np.sum(each) for each in session.run(found)] == [12, 8, 1]
