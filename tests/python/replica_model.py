"""A small model with dense and sparse gradients, and the result of training it in one process on combined batches."""

import numpy as np

import tensormill as tf

STEPS = 6
ROWS = 4  # For each replica in a step.


def batch(step, replica):
    random = np.random.default_rng([step, replica])
    return random.integers(12, size=(ROWS, 2)), random.normal(size=ROWS)


class Model:
    def __init__(self, seed=0):
        random = np.random.default_rng(seed)
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            shapes = {"table": (12, 3), "hidden": (3, 5), "bias": (5,), "output": (5, 1)}
            self.variables = [
                tf.get_variable(name, initializer=random.normal(size=shape), use_resource=name == "hidden")
                for name, shape in shapes.items()
            ]
        table, hidden, bias, output = self.variables
        self.ids, self.targets = tf.placeholder(tf.int64, [None, 2]), tf.placeholder(tf.float64, [None])
        x = tf.tanh(tf.reduce_sum(tf.nn.embedding_lookup(table, self.ids), 1) @ hidden + bias)
        self.loss = tf.reduce_mean(tf.square((x @ output)[:, 0] - self.targets))
        self.step = tf.train.get_or_create_global_step()

    def feeds(self, step, *replicas):
        ids, targets = zip(*(batch(step, replica) for replica in replicas), strict=True)
        return {self.ids: np.concatenate(ids), self.targets: np.concatenate(targets)}

    def values(self, session):
        return np.concatenate([value.ravel() for value in session.run(self.variables)]).tolist()


def optimizer():
    return tf.train.MomentumOptimizer(0.05, 0.5)


def trained_alone(replicas, steps=STEPS):
    with tf.Graph().as_default(), tf.Session() as session:
        model = Model()
        train = optimizer().minimize(model.loss, model.step)
        session.run(tf.global_variables_initializer())
        for step in range(steps):
            session.run(train, model.feeds(step, *replicas))
        return model.values(session)
