"""A whole random program: inputs, values, gradients and updates, and its runs."""

import numpy as np

from random_graphs.builder import RUNS, Builder, fixed, product
from random_graphs.rules import grow


def _first_shape(b):
    def batch(*extents):
        return b.changing(lambda: b.pick(*extents)) if b.chance(0.8) else fixed(b.pick(*extents))[0]

    if b.is_large:
        return b.pick(
            lambda: (batch(1, 16, 50, 64, 128, 257, 600, 1000), *fixed(b.width())),
            lambda: (batch(1, 3, 8), batch(7, 32, 100), *fixed(b.width())),
            lambda: (batch(1, 2, 4), batch(12, 14, 28), *fixed(b.pick(13, 16, 28), b.pick(3, 16, 32, 32, 64))),
        )()
    return tuple(
        batch(1, 2, 3, 5, 6) if b.chance(0.4) else fixed(b.pick(1, 2, 3, 4, 6, 8))[0]
        for _ in range(b.pick(1, 2, 2, 3, 4))
    )


def _updates(b, tf, gradients, rate):
    """Of every variable, by an optimizer or by a chain of writes."""
    pairs = [
        (gradient, variable) for gradient, variable in zip(gradients, b.variables, strict=True) if gradient is not None
    ]
    # See `gatherable`. A sparse update would leave the momentum of other rows as it is.
    pairs = [(tf.convert_to_tensor(g) if variable in b.nested_variables else g, variable) for g, variable in pairs]
    if pairs and b.chance(0.7):
        optimizer = b.pick(
            lambda: tf.train.GradientDescentOptimizer(rate),
            lambda: tf.train.MomentumOptimizer(rate, 0.5, use_nesterov=b.chance(0.5)),
            lambda: tf.train.AdamOptimizer(0.02, epsilon=0.1),
            lambda: tf.train.AdagradOptimizer(0.02, 1.0),
        )()
        return [optimizer.apply_gradients(pairs)]
    return [_writes(b, tf, variable) for variable in b.variables]


def _writes(b, tf, variable):
    """Each follows the last, and reads what that left."""
    dims, last = variable.shape.as_list(), tf.no_op()

    def scatter():
        rows = b.indices(fixed(3), fixed(dims[0])[0])
        return tf.scatter_add(variable, rows, b.normal([3, *dims[1:]], 0.05))

    def cubed(matrix):
        return tf.matmul(tf.matmul(tf.tanh(matrix), matrix, transpose_b=True), matrix)

    def in_loop():
        def iterate(i):
            with tf.control_dependencies([i]), tf.control_dependencies([variable.assign(variable.read_value() * 0.9)]):
                return i + 1

        return tf.while_loop(lambda i: i < 2, iterate, [0], parallel_iterations=1)

    writes = [lambda: variable.assign_sub(tf.sin(variable.read_value()) * 0.1), in_loop]
    if dims:
        writes += [scatter, lambda: variable.assign(tf.reverse(variable.read_value(), [0]) * 0.9)]
        writes.append(lambda: variable.assign_add(tf.roll(variable.read_value(), 1, len(dims) - 1) * 0.1))
    if len(dims) == 2:
        writes.append(lambda: variable.assign(tf.reshape(tf.transpose(variable.read_value()), dims) * 0.9))
        writes.append(lambda: variable.assign_sub(cubed(variable.read_value()) / (4 * dims[0] * dims[1])))
    for _ in range(b.pick(0, 1, 2)):
        with tf.control_dependencies([last]):
            last = tf.group(b.pick(*writes)())
    return last


class Program:
    def __init__(self, tf, seed, widened=False):
        self.tf = tf
        self.graph = tf.Graph()
        b = self.builder = Builder(tf, seed, widened)
        with self.graph.as_default():
            b.values.append(b.input(_first_shape(b)))
            grow(b, b.random.randint(3, 12))
            outputs = [b.values[-1], *b.random.sample(b.values[1:-1], b.pick(0, 1, 2))]
            tensors = [y.tensor for y in outputs] if b.chance(0.7) else []
            gradients = [None] * len(b.variables)
            if b.chance(0.75):
                loss = tf.add_n([tf.reduce_sum(y.tensor * b.input(y.shape).tensor) for y in outputs])
                if b.has_second_derivative and b.chance(0.25):
                    slope = tf.gradients(loss, b.values[0].tensor)[0]
                    loss += (
                        0
                        if slope is None
                        else tf.reduce_sum(tf.convert_to_tensor(slope) * b.input(b.values[0].shape).tensor)
                    )
                first, *gradients = tf.gradients(loss, [b.values[0].tensor, *b.variables.values()])
                tensors += [g for g in [first, *gradients] if g is not None and b.chance(0.6)]
            # TensorFlow's fetch of a view would race with the update of its variable, as would any later reader.
            self.fetches = [tf.convert_to_tensor(tensor) * 1 for tensor in tensors or [outputs[0].tensor]]
            self.fetches += b.side_results
            readers = [*self.fetches, *(getattr(g, "values", g) for g in gradients if g is not None)]
            with tf.control_dependencies(list(b.variables.values()) if b.uses_resources else readers):
                rate = 0.02 / max(max(product(y.shape)) for y in outputs) ** 0.5
                self.updates = _updates(b, tf, gradients, rate)
            some = b.random.sample(self.fetches, b.random.randint(1, len(self.fetches)))
            self.steps = [
                b.pick(*[(self.fetches, self.updates)] * 3, (some, self.updates), (some, [])) for _ in range(RUNS)
            ]
            self.state = tf.global_variables()
            self.initializer = tf.global_variables_initializer()

    def run(self, prepare=np.asarray, config=None):
        """The fetches of each run, and then the variables. Each feed passes through `prepare`."""
        results = []
        with self.tf.Session(graph=self.graph, config=config) as session:
            session.run(self.initializer)
            for run, step in enumerate(self.steps):
                feeds = {tensor: prepare(arrays[run]) for tensor, arrays in self.builder.feeds.items()}
                results += session.run(step, feeds)[0]
            results += session.run(self.state)
        return [np.asarray(result) for result in results]
