"""Models with loops, for any engine to build, and what is asked of one that comes out of a MetaGraph."""

import numpy as np

X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(2, 4, 3)


def counted(tf, count, step, state):
    return tf.while_loop(lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (0, state))[1]


def plain_loop(tf, x, w):
    return counted(tf, 3, lambda i, h: tf.tanh(tf.matmul(h, w) + x[:, i]), x[:, 0])


def lstm(tf, x, w):
    cell = tf.nn.rnn_cell.LSTMCell(3)
    outputs, state = tf.nn.dynamic_rnn(cell, x, sequence_length=[4, 2], dtype=tf.float32)
    return tf.matmul(tf.reduce_sum(outputs, 1) + state.c, w)


def scan(tf, x, w):
    return tf.scan(lambda h, row: tf.sin(tf.matmul(h, w) * row), x)


def nested_loops(tf, x, w):
    def outer(i, h):
        return counted(tf, i + 1, lambda j, g: tf.tanh(tf.matmul(g, w) + h * x[:, j]), h)

    return counted(tf, 3, outer, x[:, 0])


def nested_maps(tf, x, w):
    return tf.map_fn(lambda rows: tf.map_fn(lambda row: tf.sin(row * w), rows), x)


def cond_in_loop(tf, x, w):
    def step(i, h):
        def even():
            return tf.cond(x[0, 0, 0] < 0, lambda: tf.matmul(h, w), lambda: h * h)

        return tf.cond(tf.equal(i % 2, 0), even, lambda: tf.sin(h) * x[:, i])

    return counted(tf, 4, step, x[:, 0])


def cond_in_map(tf, x, w):
    return tf.map_fn(lambda rows: tf.cond(rows[0, 0] > 0, lambda: tf.matmul(rows, w), lambda: tf.exp(rows)), x)


def write_in_cond(tf, x, w):
    def step(i, array):
        return tf.cond(i > 0, lambda: array.write(i, tf.matmul(x[:, i], w)), lambda: array)

    return counted(tf, 3, step, tf.TensorArray(tf.float32, 3).write(0, x[:, 0])).stack()


def read_array(tf, x, w):
    array = tf.TensorArray(tf.float32, 2, clear_after_read=False).unstack(x)
    return counted(tf, 3, lambda i, h: tf.tanh(tf.matmul(h * array.read(i % 2), w)), x[0])


def loop_in_cond_in_loop(tf, x, w):
    def step(i, h):
        return tf.cond(i > 0, lambda: counted(tf, 2, lambda j, g: tf.sin(g * h), h), lambda: h * h)

    return counted(tf, 3, step, tf.matmul(x[:, 0], w))


def loop_in_cond(tf, x, w):
    return tf.cond(x[0, 0, 0] < 0, lambda: plain_loop(tf, x, w), lambda: scan(tf, x, w)[:, 0])


def assigning_loop(tf, x, w):
    steps = tf.Variable(0, trainable=False)

    def step(i, h):
        with tf.control_dependencies([steps.assign_add(1)]):
            return tf.tanh(tf.matmul(h, w))

    return counted(tf, 3, step, x[:, 0])


MODELS = [
    plain_loop,
    lstm,
    scan,
    nested_loops,
    nested_maps,
    cond_in_loop,
    cond_in_map,
    write_in_cond,
    read_array,
    loop_in_cond_in_loop,
    loop_in_cond,
    assigning_loop,
]


def build(tf, model, use_resource=False, trained=False):
    """Names its input "x" and its result "loss"."""
    tf.set_random_seed(1)
    with tf.variable_scope(tf.get_variable_scope(), use_resource=use_resource, auxiliary_name_scope=False):
        x = tf.placeholder(tf.float32, [None, 4, 3], "x")
        loss = tf.reduce_sum(model(tf, x, tf.get_variable("w", [3, 3])) ** 2, name="loss")
    if trained:
        tf.train.GradientDescentOptimizer(0.01).minimize(loss, name="train")


def loss_and_new_gradients(tf, session):
    """For an input that takes each side of the conds."""
    x, loss = (session.graph.get_tensor_by_name(name) for name in ("x:0", "loss:0"))
    slopes = [tf.convert_to_tensor(each) for each in tf.gradients(loss, [x, *tf.trainable_variables()])]
    return np.concatenate([np.ravel(each) for at in (X, -X) for each in session.run([loss, *slopes], {x: at})])
