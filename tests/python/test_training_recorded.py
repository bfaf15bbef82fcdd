"""Optimizers, schedules, averages and custom gradients, against TensorFlow 1.14's names and numbers."""

import importlib

import numpy as np
import pytest

from recorded import error_of, evaluate, numbers, recorded, variables

OPTIMIZERS = {
    "adagrad": lambda tf: tf.train.AdagradOptimizer(0.3, 0.2),
    "adadelta": lambda tf: tf.train.AdadeltaOptimizer(0.9, 0.8, 1e-2),
    "rmsprop": lambda tf: tf.train.RMSPropOptimizer(0.1, 0.8, 0.5),
    "centered": lambda tf: tf.train.RMSPropOptimizer(lambda: 0.1, centered=True),
    "ftrl": lambda tf: tf.train.FtrlOptimizer(0.5, -0.6, 0.2, 0.01, 0.1, accum_name="A", linear_name="L"),
    "shrinkage": lambda tf: tf.train.FtrlOptimizer(0.5, l2_shrinkage_regularization_strength=0.1),
    "dual": lambda tf: tf.train.AdagradDAOptimizer(0.5, tf.train.get_global_step(), 0.2, 0.001, 0.1),
    "proximal": lambda tf: tf.train.ProximalGradientDescentOptimizer(0.5, 0.1, 0.2),
    "proximal_adagrad": lambda tf: tf.train.ProximalAdagradOptimizer(0.5, 0.2, 0.05, 0.2),
    "lazy_adam": lambda tf: tf.contrib.opt.LazyAdamOptimizer(0.1, epsilon=1e-3),
    "nadam": lambda tf: tf.contrib.opt.NadamOptimizer(0.1, epsilon=1e-3),
    "averaging": lambda tf: tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.5), 0.5),
}
# In TensorFlow these race with the forward pass, so they get constant gradients.
DECAYING = {
    "adam_w": lambda tf: tf.contrib.opt.AdamWOptimizer(0.1, 0.05, epsilon=1e-3),
    "momentum_w": lambda tf: tf.contrib.opt.MomentumWOptimizer(0.1, 0.05, 0.9),
    "extended": lambda tf: tf.contrib.opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(
        0.1, learning_rate=0.2
    ),
}


def moving_averages(tf):
    return importlib.import_module(
        "tensormill.training.moving_averages"
        if tf.__name__ == "tensormill"
        else "tensorflow.python.training.moving_averages"
    )


def trained(tf, make_optimizer, resource):
    step = tf.train.get_or_create_global_step()
    ids = tf.placeholder(tf.int32, [None])
    table = tf.get_variable("table", initializer=numbers(5, 2), use_resource=resource)
    weights = tf.get_variable("weights", initializer=numbers(2, 1, seed=1), use_resource=resource)
    loss = tf.reduce_sum(tf.square(tf.matmul(tf.gather(table, ids), weights) - 0.5))
    train = make_optimizer(tf).minimize(loss, step)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for batch in [0, 1, 3], [2], [3, 0]:
            session.run(train, {ids: batch})
        return variables(tf), session.run(tf.global_variables())


@recorded(cases=OPTIMIZERS)
def test_optimizer(tf, make_optimizer):
    return trained(tf, make_optimizer, resource=True)


@recorded(cases={"reference": False, "resource": True})
def test_a_subclass(tf, resource):
    class Leaky(tf.train.Optimizer):
        def _create_slots(self, var_list):
            for var in var_list:
                self._get_or_make_slot(var, tf.ones(var.shape), "scale", self._name)
                self._get_or_make_slot_with_initializer(
                    var, tf.constant_initializer(2), var.shape, var.dtype.base_dtype, "two", self._name
                )

        def _prepare(self):
            self.rate = self._call_if_callable(lambda: 0.1)

        def _apply_dense(self, grad, var):
            return tf.assign_sub(var, self.rate * grad * self.get_slot(var, "scale"))

        def _resource_apply_dense(self, grad, var):
            return var.assign_sub(self.rate * grad * self.get_slot(var, "two"))

        def _apply_sparse(self, grad, var):
            return tf.scatter_sub(var, grad.indices, self.rate * grad.values)

        def _resource_apply_sparse(self, grad, var, indices):
            return tf.scatter_sub(var, indices, 3 * self.rate * grad)

    return trained(tf, lambda tf: Leaky(False, "Leaky"), resource)


@recorded(cases={key: OPTIMIZERS[key] for key in ("adagrad", "centered", "ftrl", "lazy_adam", "nadam")})
def test_repeated_rows_are_summed(tf, make_optimizer):
    table = tf.Variable(numbers(4, 2))
    optimizer = make_optimizer(tf)
    train = optimizer.apply_gradients([(tf.IndexedSlices(tf.constant(numbers(3, 2)), tf.constant([2, 0, 2])), table)])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        return optimizer.get_slot_names(), session.run(tf.global_variables())


@recorded(cases=DECAYING)
def test_weight_decay(tf, make_optimizer):
    table, dense, exempt = tf.Variable(numbers(3, 2)), tf.Variable([1.0, 2.0]), tf.Variable(3.0)
    gradients = tf.IndexedSlices(tf.constant(numbers(2, 2)), tf.constant([2, 0])), tf.ones([2]), tf.constant(2.0)
    pairs = [(gradients[0], table), (gradients[1], dense), (gradients[2], exempt)]
    train = make_optimizer(tf).apply_gradients(pairs, decay_var_list=[table, dense])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train), session.run(train)
        return variables(tf), session.run(tf.global_variables())


def test_gradients_see_the_weights_before_their_decay(session):
    import tensormill as tf

    x, y = tf.Variable(10.0), tf.Variable(3.0)
    train = tf.contrib.opt.MomentumWOptimizer(0.1, 0.5, 0.0).minimize(x * y)
    session.run(tf.global_variables_initializer())
    session.run(train)
    assert session.run([x, y]) == pytest.approx([9 - 1.5, 2.7 - 5])


@recorded
def test_names_inside_scopes(tf):
    with tf.variable_scope("a"), tf.name_scope("n"):
        v = tf.get_variable("v", [4, 2])
        parts = tf.get_variable("p", [4, 2], partitioner=tf.fixed_size_partitioner(2))
        loss = tf.identity(tf.reduce_sum(v) + tf.reduce_sum(parts), "loss")
        tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
        tf.train.ExponentialMovingAverage(0.9, zero_debias=True).apply([v, loss])
        for _ in range(2):
            moving_averages(tf).assign_moving_average(v, v * 2, 0.9)
    for _ in range(2):
        with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
            tf.train.RMSPropOptimizer(0.1).minimize(loss, var_list=[v])
        tf.train.AdagradOptimizer(0.1).minimize(loss)
    return variables(tf), [v._save_slice_info and v._save_slice_info.full_name for v in tf.global_variables()]


@recorded
def test_bad_hyperparameters(tf):
    return [
        error_of(lambda: tf.train.AdagradOptimizer(0.1, 0)),
        error_of(lambda: tf.train.FtrlOptimizer(0.1, 0.5)),
        error_of(lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=-1)),
        error_of(lambda: tf.train.piecewise_constant(1, [1, 2], [0.1, 0.2])),
        error_of(lambda: tf.train.piecewise_constant(tf.constant(1), [1.5], [0.1, 0.2])),
        error_of(lambda: tf.train.ExponentialMovingAverage(0.5).apply([tf.Variable(1)])),
    ]


SCHEDULES = {
    "exponential": lambda train, step: train.exponential_decay(0.1, step, 4, 0.5),
    "stairs": lambda train, step: train.exponential_decay(0.1, step, 4, 0.5, staircase=True, name="rate"),
    "natural": lambda train, step: train.natural_exp_decay(0.1, step, 4, 0.5, staircase=True),
    "inverse": lambda train, step: train.inverse_time_decay(0.1, step, 4, 0.5),
    "polynomial": lambda train, step: train.polynomial_decay(0.1, step, 10, 0.01, 2.0),
    "cycle": lambda train, step: train.polynomial_decay(0.1, step, 4, 0.01, 0.5, cycle=True),
    "cosine": lambda train, step: train.cosine_decay(0.1, step, 10, 0.2),
    "restarts": lambda train, step: train.cosine_decay_restarts(0.1, step, 3, 2.0, 0.5, 0.1),
    "even_restarts": lambda train, step: train.cosine_decay_restarts(0.1, step, 3, 1.0),
    "linear_cosine": lambda train, step: train.linear_cosine_decay(0.1, step, 10, 1.5, 0.1, 0.01),
    "noiseless": lambda train, step: train.noisy_linear_cosine_decay(0.1, step, 10, 0.0),
    "piecewise": lambda train, step: train.piecewise_constant(step, [1, 7], [1.0, 0.5, 0.1]),
    "piecewise_decay": lambda train, step: train.piecewise_constant_decay(step, [4], [3, 2]),
}


@recorded(cases=SCHEDULES, atol=1e-7)
def test_schedule(tf, schedule):
    step = tf.placeholder(tf.int64, [])
    rate = schedule(tf.train, step)
    with tf.Session() as session:
        return rate.dtype, rate.shape, [session.run(rate, {step: value}) for value in (0, 1, 2, 4, 7, 8, 10, 25)]


def test_the_noise_of_a_schedule_decays(session):
    import tensormill as tf

    tf.set_random_seed(1)
    rate = tf.train.noisy_linear_cosine_decay(1.0, 3, 10**6, initial_variance=4.0, variance_decay=2.0)
    assert np.std([session.run(rate) for _ in range(500)]) == pytest.approx(0.5, rel=0.15)


@recorded(cases={"plain": {}, "counted": {"num_updates": 2}, "debiased": {"zero_debias": True}})
def test_exponential_moving_average(tf, options):
    v, other = tf.Variable([1.0, 2.0], name="v"), tf.Variable(3.0, name="other")
    tf.Variable(0, trainable=False, name="count")
    double = tf.multiply(v, 2, "double")
    ema = tf.train.ExponentialMovingAverage(0.75, **options)
    update = ema.apply([v, double])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for value in [3, 5], [0, 1]:
            v.load(value)
            session.run(update)
        values = session.run([ema.average(v), ema.average(double)])
    restored = {key: var.name for key, var in ema.variables_to_restore().items()}
    return variables(tf), values, restored, ema.average(other), ema.average_name(other), update.name


@recorded
def test_weighted_moving_average(tf):
    average = moving_averages(tf).weighted_moving_average(tf.constant([2.0, 4.0]), 0.5, tf.constant(3.0))
    return variables(tf), evaluate(tf, average)


@recorded
def test_custom_gradient(tf):
    @tf.custom_gradient
    def pair(x, y):
        return (x * y, x + y), lambda product, total: (product * 10 + total, total - product)

    @tf.custom_gradient
    def scaled(x):
        w = tf.get_variable("w", [2], use_resource=True)
        return x * w, lambda dy, variables: (dy * 7, [dy * x * len(variables)])

    x, y = tf.constant([1.0, 2.0]), tf.constant([3.0, 5.0])
    product, total = pair(x, y)
    z = scaled(total) + product * product
    return evaluate(tf, [z, tf.gradients(z, [x, y, *tf.trainable_variables()]), tf.gradients(product, x)])


@recorded
def test_clip_by_average_norm(tf):
    return evaluate(tf, [tf.clip_by_average_norm(numbers(2, 3), limit) for limit in (0.01, 5.0)])


@recorded
def test_add_check_numerics_ops(tf):
    x = tf.placeholder(tf.float32)
    tf.square(tf.log(x, "first_fault"))
    check = tf.add_check_numerics_ops()
    outcomes = [error_of(lambda value=value: evaluate(tf, check, {x: value}), "first_fault:0") for value in (1, -1)]
    tf.cond(x > 0, lambda: x, lambda: -x)
    return outcomes, error_of(tf.add_check_numerics_ops)


@recorded
def test_hparams(tf):
    def make():
        return tf.contrib.training.HParams(rate=0.1, size=3, name="a", on=False, sizes=[1, 2], free=None)

    hparams = make().parse("rate=1,name=b c,on=true, sizes=[4, 5,6]").parse_json('{"size": 7, "free": "x"}')
    hparams.add_hparam("new", b"bytes")
    hparams.del_hparam("new")
    faults = ["size=1.5", "nope=1", "size=1,size=2", "sizes=3", "size=[1]", "on=maybe", "=3"]
    changes = [{"size": 1.5}, {"on": 1}, {"name": 3}, {"rate": "x"}, {"nope": 1}, {"rate": 2}]
    return [
        hparams.values(),
        hparams.to_json(sort_keys=True),
        ["rate" in hparams, "nope" in hparams, hparams.get("rate", 2), hparams.get("nope", 2)],
        [error_of(lambda text=text: make().parse(text)) for text in faults],
        [error_of(lambda change=change: make().override_from_dict(change)) for change in changes],
        error_of(lambda: hparams.add_hparam("rate", 1)),
        tf.contrib.training.parse_values("a[1]=2,a[3]=4", {"a": int}),
    ]


@recorded
def test_bucket_by_sequence_length(tf):
    lengths = tf.FIFOQueue(9, tf.int32, [[]])
    length = lengths.dequeue()
    batch = tf.contrib.training.bucket_by_sequence_length(
        length, [tf.range(length), length], 2, [3], dynamic_pad=True, keep_input=length < 9
    )
    batches = []
    with tf.Session() as session:
        session.run(lengths.enqueue_many([[1, 4, 9, 3, 2, 5]]))
        session.run(lengths.close())
        coord = tf.train.Coordinator()
        tf.train.start_queue_runners(session, coord)
        for _ in range(2):
            batches.append(session.run(batch))
        end = error_of(lambda: session.run(batch))
        coord.request_stop()
        coord.join()
    return sorted(batches, key=lambda each: each[0][0]), end, batch[0].shape, batch[1][0].shape


def test_scipy_optimizer(session):
    import tensormill as tf

    x, y, unused = tf.Variable([3.0, 4.0]), tf.Variable([[2.0]]), tf.Variable(5.0)
    target = tf.placeholder(tf.float32)
    loss = tf.reduce_sum(tf.square(x - target)) + tf.square(y[0, 0] + 1)
    free = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={y: (0, 9)}, options={"maxiter": 50})
    held = tf.contrib.opt.ScipyOptimizerInterface(loss, [x], [x[0] - x[1]], [1 - x[0]], method="SLSQP")
    session.run(tf.global_variables_initializer())
    losses, steps = [], []
    free.minimize(session, {target: [1, 2]}, [loss], steps.append, losses.append)
    np.testing.assert_allclose([*x.eval(), y.eval()[0, 0], unused.eval()], [1, 2, 0, 5], atol=1e-3)
    assert (losses[0], losses[-1], steps[-1].shape) == (17, pytest.approx(1, abs=1e-4), (4,))
    held.minimize(feed_dict={target: [1, 2]})
    np.testing.assert_allclose(x.eval(), [1, 1], atol=1e-3)
    with pytest.raises(ValueError, match="bounds"):
        tf.contrib.opt.ScipyOptimizerInterface(loss, bounds=[]).minimize()
