"""With mixed precision, float32 products round their operands and results to bfloat16, and nothing else does."""

import ml_dtypes
import numpy as np
import pytest

import tensormill as tf

RNG = np.random.default_rng(0)


def config(field="auto_mixed_precision_onednn_bfloat16", toggle="ON"):
    result = tf.ConfigProto()
    rewrites = result.graph_options.rewrite_options
    setattr(rewrites, field, getattr(rewrites, toggle))
    return result


@pytest.fixture
def mixed():
    with tf.Session(config=config()) as session:
        yield session


def rounded(x):
    return np.float32(x).astype(ml_dtypes.bfloat16).astype(np.float32)


def near_integers(*shape):
    """Numbers that round to small integers, so that their products sum exactly in any order."""
    return np.float32(RNG.integers(-3, 4, shape) * (1 + RNG.uniform(-1e-3, 1e-3, shape)))


def rounds(session_config, dtype=np.float32):
    x = tf.placeholder(dtype, [1, 2])
    with tf.Session(config=session_config) as session:
        return session.run(tf.matmul(x, x, transpose_b=True), {x: [[1 + 2**-10, 0]]}).item() == 1


def test_it_is_off_unless_asked_for(monkeypatch):
    assert not rounds(None)
    assert not rounds(config(toggle="OFF"))
    assert not rounds(config("auto_mixed_precision"))
    assert rounds(config())
    assert rounds(config("auto_mixed_precision_mkl"))
    monkeypatch.setenv("TENSORMILL_BFLOAT16", "1")
    assert rounds(None)


def test_tensorflow_reads_the_same_config(tensorflow):
    for field in "auto_mixed_precision_onednn_bfloat16", "auto_mixed_precision_mkl":
        theirs = tensorflow.ConfigProto.FromString(config(field).SerializeToString())
        assert getattr(theirs.graph_options.rewrite_options, field) == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.complex64])
def test_other_dtypes_keep_their_precision(dtype):
    assert not rounds(config(), dtype)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("source", ["fed", "variable", "constant", "bfloat16"])
def test_products_round_their_operands_and_results(mixed, source, transposed):
    weights, x = near_integers(150, 300), tf.placeholder(tf.float32, [None, 150])
    stored = weights.T.copy() if transposed else weights
    w = {
        "fed": lambda: tf.placeholder_with_default(stored, stored.shape),
        "variable": lambda: tf.Variable(stored),
        "constant": lambda: tf.constant(stored),
        "bfloat16": lambda: tf.cast(tf.Variable(stored.astype(ml_dtypes.bfloat16)), tf.float32),
    }[source]()
    y = tf.matmul(x, w, transpose_b=transposed) + 2**-10
    mixed.run(tf.global_variables_initializer())
    for count in 1, 7, 400:
        rows = near_integers(count, 150)
        result = mixed.run(y, {x: rows} | ({w: stored} if source == "fed" else {}))
        np.testing.assert_array_equal(result, rounded(rounded(rows) @ rounded(weights)) + np.float32(2**-10))


def test_kept_weights_follow_their_variable_and_leave_it_float32(mixed):
    w, x = tf.Variable(np.zeros((150, 300), np.float32)), tf.placeholder(tf.float32, [1, 150])
    y = tf.matmul(x, w)
    for special in np.inf, np.nan, 1 + 2**-8, 1 + 3 * 2**-8:
        weights = near_integers(150, 300)
        weights[:, 5] = [special] + [0] * 149
        w.load(weights, mixed)
        np.testing.assert_array_equal(mixed.run(y, {x: np.ones((1, 150))})[0], rounded(rounded(weights).sum(0)))
        np.testing.assert_array_equal(mixed.run(w), weights)


@pytest.mark.parametrize("convolve", [tf.nn.conv2d, tf.nn.depthwise_conv2d])
@pytest.mark.parametrize("stride", [1, 2])
def test_every_pass_of_a_convolution_rounds(mixed, session, convolve, stride):
    images, weights = near_integers(2, 6, 6, 5), near_integers(3, 3, 5, 2)
    x, w = tf.placeholder(tf.float32, images.shape), tf.Variable(weights)
    y = convolve(x, w, [1, stride, stride, 1], "SAME")
    fetches = [y, *tf.gradients(y, [x, w])]
    mixed.run(w.initializer)
    w.load(rounded(weights), session)
    for ours, exact in zip(mixed.run(fetches, {x: images}), session.run(fetches, {x: rounded(images)}), strict=True):
        np.testing.assert_allclose(ours, rounded(exact), atol=1e-4)


def test_training_converges_as_it_does_in_float32(mixed, session):
    random = np.random.default_rng(1)
    images = random.standard_normal((128, 6, 6, 3), np.float32)
    labels = images.mean((1, 2)).argmax(1)
    filters, weights = (tf.Variable(0.1 * random.standard_normal(s, np.float32)) for s in [(3, 3, 3, 8), (288, 3)])
    hidden = tf.nn.relu(tf.nn.conv2d(images, filters, 1, "SAME"))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.reshape(hidden, [128, 288]) @ weights)
    train = tf.train.AdamOptimizer(0.01).minimize(loss)

    def losses(of):
        of.run(tf.global_variables_initializer())
        return [of.run([loss, train])[0] for _ in range(60)]

    ours, exact = losses(mixed), losses(session)
    assert ours != exact
    assert ours[-1] < ours[0] / 20
    np.testing.assert_allclose(ours, exact, rtol=0.05)
