"""Keras's optimizers and schedules."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, numbers, recorded

OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 0.1, "decay": 0.5}),
    "momentum": ("SGD", {"learning_rate": 0.1, "momentum": 0.8}),
    "nesterov": ("SGD", {"learning_rate": 0.1, "momentum": 0.8, "nesterov": True}),
    "rmsprop": ("RMSprop", {"learning_rate": 0.1, "epsilon": 0.1}),
    "centered": ("RMSprop", {"learning_rate": 0.1, "epsilon": 0.1, "centered": True}),
    "rmsprop with momentum": ("RMSprop", {"learning_rate": 0.1, "epsilon": 0.1, "momentum": 0.5}),
    "centered with momentum": ("RMSprop", {"learning_rate": 0.1, "epsilon": 0.1, "momentum": 0.5, "centered": True}),
    "adam": ("Adam", {"learning_rate": 0.1, "epsilon": 0.01, "decay": 0.1}),
    "amsgrad": ("Adam", {"learning_rate": 0.3, "beta_2": 0.5, "amsgrad": True}),
    "adamax": ("Adamax", {"learning_rate": 0.1, "beta_2": 0.8}),
    "nadam": ("Nadam", {"learning_rate": 0.1, "schedule_decay": 2.0}),
    "adagrad": ("Adagrad", {"learning_rate": 0.1, "epsilon": 0.1}),
    "adadelta": ("Adadelta", {"learning_rate": 1.0, "epsilon": 0.01}),
    "ftrl": ("Ftrl", {"learning_rate": 0.3, "l1_regularization_strength": 0.2, "l2_regularization_strength": 0.1}),
    "shrinkage": ("Ftrl", {"learning_rate": 0.3, "l2_shrinkage_regularization_strength": 0.2}),
}


def train(tf, optimizer, rows=([0, 2, 0], [1, 2, 2], [0, 1, 1], [2, 2, 2])):
    """Some steps on a dense and a sparse gradient. Gives the variables."""
    dense = tf.keras.backend.variable(numbers(2), name="dense")
    table = tf.keras.backend.variable(numbers(4, 2, seed=1), name="table")
    indices = tf.placeholder(tf.int32, [3])
    updates = optimizer.get_updates(tf.reduce_sum(tf.sin(tf.gather(table, indices) * 2 + dense)), [dense, table])
    session = tf.keras.backend.get_session()
    for each in rows:
        session.run(updates, {indices: each})
    return session.run([dense, table])


@recorded(cases=OPTIMIZERS)
def test_steps(tf, case):
    optimizer = getattr(tf.keras.optimizers, case[0])(**case[1])
    variables = train(tf, optimizer)
    config = None if case[0] == "Ftrl" else optimizer.get_config()  # That one fails in TensorFlow 1.14.
    names = [weight.name.split("/")[-1] for weight in optimizer.weights]
    return variables, names, [np.sum(value) for value in optimizer.get_weights()], config


@pytest.mark.parametrize("name", list(OPTIMIZERS))
def test_a_config_gives_the_same_optimizer(name):
    optimizers = tensormill.keras.optimizers
    stored = optimizers.serialize(getattr(optimizers, OPTIMIZERS[name][0])(**OPTIMIZERS[name][1], clipnorm=2))
    assert optimizers.serialize(optimizers.get(stored)) == stored
    assert stored["config"]["clipnorm"] == 2


@recorded(cases={"norm": {"clipnorm": 0.5}, "value": {"clipvalue": 0.5}})
def test_clipping(tf, limits):
    return train(tf, tf.keras.optimizers.SGD(0.1, **limits), [[0, 1, 3]])


def test_a_limit_holds_for_a_row_that_comes_twice():
    _, table = train(tensormill, tensormill.keras.optimizers.SGD(1.0, clipvalue=0.01), [[2, 2, 2]])
    np.testing.assert_allclose(np.abs(table - numbers(4, 2, seed=1))[2], 0.01, rtol=1e-4)


@recorded
def test_schedules(tf):
    schedules, experimental = tf.keras.optimizers.schedules, tf.keras.experimental
    every = [
        schedules.ExponentialDecay(0.1, 4, 0.5, staircase=True),
        schedules.InverseTimeDecay(0.1, 4, 0.5),
        schedules.PolynomialDecay(0.1, 4, 0.01, 2.0, cycle=True),
        schedules.PiecewiseConstantDecay([2, 6], [0.3, 0.2, 0.1]),
        experimental.CosineDecay(0.1, 8, 0.1),
        experimental.CosineDecayRestarts(0.1, 2, m_mul=0.5),
        experimental.LinearCosineDecay(0.1, 8),
        experimental.NoisyLinearCosineDecay(0.1, 8, 0.0),
    ]
    stored = [schedules.serialize(schedule) for schedule in every]
    rates = [schedules.deserialize(config)(tf.constant(5)) for config in stored]
    return stored, tf.Session().run(rates), train(tf, tf.keras.optimizers.Adam(every[1]))


@recorded
def test_hyperparameters_are_variables(tf):
    backend, optimizer = tf.keras.backend, tf.keras.optimizers.get("sgd")
    x = backend.variable([3.0, 4.0], constraint=lambda value: tf.maximum(value, 0.5))
    step = optimizer.minimize(lambda: tf.reduce_sum(x * x), [x])
    seen = []
    for change in (lambda: None, lambda: backend.set_value(optimizer.lr, 0.2), lambda: setattr(optimizer, "lr", 0.4)):
        change()
        backend.get_session().run(step)
        seen.append(backend.batch_get_value([x, optimizer.learning_rate, optimizer.iterations]))
    return seen


@recorded
def test_a_subclass(tf):
    class Signs(tf.keras.optimizers.Optimizer):
        def __init__(self, learning_rate=0.1, name="Signs", **kwargs):
            super().__init__(name, **kwargs)
            self._set_hyper("learning_rate", learning_rate)
            self._set_hyper("decay", self._initial_decay)

        def _create_slots(self, var_list):
            for var in var_list:
                self.add_slot(var, "count", "ones")

        def _resource_apply_dense(self, grad, var):
            count = self.get_slot(var, "count").assign_add(tf.ones_like(grad))
            return var.assign_sub(self._decayed_lr(var.dtype.base_dtype) * tf.sign(grad) / count)

        def _resource_apply_sparse(self, grad, var, indices):
            return self._resource_scatter_add(var, indices, -self._get_hyper("learning_rate") * tf.sign(grad))

        def get_config(self):
            return dict(super().get_config(), learning_rate=self._serialize_hyperparameter("learning_rate"))

    stored = tf.keras.optimizers.serialize(Signs(0.05))
    return train(tf, Signs(decay=0.5)), train(tf, tf.keras.optimizers.deserialize(stored, {"Signs": Signs}))


@recorded
def test_an_optimizer_of_tf_train(tf):
    optimizer = tf.keras.optimizers.get(tf.train.AdamOptimizer(0.1))
    return train(tf, optimizer), tf.keras.backend.get_value(optimizer.iterations)


@recorded
def test_errors(tf):
    optimizers, x = tf.keras.optimizers, tf.keras.backend.variable([1.0], name="x")
    return (
        error_of(lambda: optimizers.get("nonsense"), "Unknown optimizer: nonsense"),
        error_of(lambda: optimizers.get(3)),
        error_of(lambda: optimizers.SGD(speed=1), "speed"),
        error_of(lambda: optimizers.SGD(momentum=2), "momentum"),
        error_of(lambda: optimizers.Adam(clipnorm=-1), "clipnorm"),
        error_of(lambda: optimizers.Adam().get_updates(tf.round(x), [x]), "x:0", "`None` for gradient"),
        error_of(lambda: optimizers.Adam().set_weights([1, 2])),
    )
