"""tf.distributions against TensorFlow's, and the samplers against their moments."""

import numpy as np
import pytest

import tensormill as tf

A, B = np.array([[1.5], [3.0]]), np.array([0.7, 2.0, 4.0])
SHARES = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])
FAMILIES = {  # The parameters, and a point.
    "Normal": ({"loc": A, "scale": B}, np.array([-30, 0.3, 0.9])),
    "Laplace": ({"loc": A, "scale": B}, 2.0),
    "StudentT": ({"df": np.float32(A * B + 4), "loc": np.float32(A + B), "scale": np.float32(B)}, 2.0),
    "Uniform": ({"low": -A, "high": B}, 1.0),
    "Gamma": ({"concentration": B, "rate": A}, 0.4),
    "Exponential": ({"rate": B}, 0.4),
    "Beta": ({"concentration1": A * B, "concentration0": A + B}, SHARES),
    "Dirichlet": ({"concentration": B + 1}, SHARES),
    "Bernoulli": ({"logits": A - B}, np.int32([0, 1, 1])),
    "Categorical": ({"logits": A * B}, np.int32([[0], [2], [1]])),
    "Multinomial": ({"total_count": np.array([4.0, 4.0]), "logits": SHARES}, np.array([1.0, 0, 3])),
    "DirichletMultinomial": ({"total_count": np.array(4.0), "concentration": A * B}, np.array([1.0, 0, 3])),
}
AT_A_POINT = ["prob", "log_prob", "cdf", "log_cdf", "survival_function", "log_survival_function"]
STATISTICS = ["mean", "variance", "stddev", "covariance", "mode", "entropy", "batch_shape_tensor", "event_shape_tensor"]
SAME_SAMPLES = {"Normal", "Laplace", "Uniform", "Exponential", "Bernoulli", "Categorical"}


def facts(engine, family):
    parameters, point = FAMILIES[family]
    with engine.Graph().as_default(), engine.Session() as session:
        p = getattr(engine.distributions, family)(**parameters)
        q = p.copy(**{key: value * 1.5 for key, value in parameters.items()})
        calls = {**dict.fromkeys(AT_A_POINT, (point,)), **dict.fromkeys(STATISTICS, ())}
        calls |= {"kl_divergence": (q,), "cross_entropy": (q,), "quantile": ([[[1e-30]], [[0.5]], [[0.9]], [[1]]],)}
        results = {"sample": p.sample([2, 3], seed=5)} if family in SAME_SAMPLES else {}
        for method, arguments in calls.items():
            try:
                results[method] = getattr(p, method)(*arguments)
            except NotImplementedError:
                continue
        return session.run(results), p.sample(7).shape.as_list()


@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_tensorflow(family, tensorflow):
    (ours, our_shape), (theirs, their_shape) = facts(tf, family), facts(tensorflow, family)
    assert (ours.keys(), our_shape) == (theirs.keys(), their_shape)
    for method, want in theirs.items():
        assert (ours[method].shape, ours[method].dtype) == (want.shape, want.dtype), method
        np.testing.assert_allclose(ours[method], want, 1e-4 if want.dtype == np.float32 else 1e-7, 1e-9, err_msg=method)


def assert_moments(samples, mean, variance):
    assert np.all(np.abs(samples.mean(0) - mean) <= 5 * np.sqrt(variance / len(samples)))
    np.testing.assert_allclose(samples.var(0), variance, 0.12)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - SAME_SAMPLES))
def test_samples_have_the_moments(family):
    p = getattr(tf.contrib.distributions, family)(**FAMILIES[family][0], validate_args=True)
    assert_moments(*tf.Session().run([p.sample(20000, seed=1), p.mean(), p.variance()]))


def test_poisson_has_the_moments():
    rates = np.array([0, 0.5, 9, 10, 1e4])
    assert_moments(tf.Session().run(tf.random_poisson(rates, [20000], tf.int64, seed=1)), rates, rates)


def test_gamma_samples_follow_their_parameter():
    alpha = tf.constant([0.3, 5.0])
    (slope,) = tf.gradients(tf.reduce_mean(tf.random_gamma([20000], alpha, 2.0, seed=1), 0), alpha)
    np.testing.assert_allclose(tf.Session().run(slope), 0.5, 0.05)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.Normal(0.0, -1.0, validate_args=True).stddev(),
        lambda d: d.Gamma(0.5, 1.0, allow_nan_stats=False).mode(),
        lambda d: d.Categorical(probs=[0.5, 0.6], validate_args=True).entropy(),
        lambda d: d.Categorical([0.0, 1.0]).log_prob(2),
    ],
)
def test_bad_arguments_fail_the_step(make):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(make(tf.distributions))


def test_a_subclass_registers_its_divergence():
    d = tf.distributions

    class Point(d.Distribution):
        def __init__(self):
            super().__init__(tf.float32, d.NOT_REPARAMETERIZED, False, True)

    with pytest.raises(NotImplementedError):
        d.kl_divergence(Point(), d.Exponential(1.0))
    d.RegisterKL(Point, d.Gamma)(lambda a, b, name=None: b.rate)
    assert tf.Session().run(d.kl_divergence(Point(), d.Exponential(3.0))) == 3
    assert d.Exponential(1.0).reparameterization_type is d.FULLY_REPARAMETERIZED
    assert isinstance(Point().reparameterization_type, d.ReparameterizationType)
