"""Real TensorFlow, and Tensormill itself, import and run the GraphDefs that Tensormill exports."""

import numpy as np
import pytest

import tensormill as tf
from tensorflow_peer import in_tensorflow

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


def run_graph_def(tf, serialized, fetches):
    tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
    with tf.Session() as session:
        session.run("init")
        return session.run(fetches, {"x:0": X})


def constants(x, w):
    values = [True, -3, 2**40, 1.5, 1 + 2j, np.float16(0.1), np.uint8(200), np.uint32(2**31), np.uint64(2**63), b"\xff"]
    return [tf.constant(np.array(a)) for v in values for a in (v, [v] * 3, [v, v * 0])] + [
        tf.constant(np.zeros((0, 2)))
    ]


def network(x, w):
    image = tf.reshape(tf.matmul(x, w), [1, 4, 3, 1])
    pooled = tf.nn.max_pool(tf.nn.conv2d(image, tf.ones([2, 2, 1, 2]), [1, 1, 1, 1], "SAME"), 2, 2, "SAME")
    left, right = tf.split(pooled, 2, axis=3)
    loss = tf.reduce_mean(tf.nn.leaky_relu(left) * right[:, ::-1])
    return [loss, *tf.gradients(loss, [x, w])]


def branch(x, w):
    y = tf.cond(tf.reduce_sum(x) < 1, lambda: tf.matmul(x, w), lambda: x * 2)
    return [y, *tf.gradients(y, [x, w])]


def loop(x, w):
    _, y = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(tf.matmul(h, w))), (0, x))
    return [y, *tf.gradients(y, [x, w])]


def nested_loops_and_branch(x, w):
    def body(i, h):
        _, h = tf.while_loop(lambda j, _: j < i, lambda j, g: (j + 1, tf.concat(tf.split(g, 2)[::-1], 0) * 1.5), (0, h))
        return i + 1, tf.cond(i < 2, lambda: tf.matmul(h, w), lambda: h + 1)

    _, y = tf.while_loop(lambda i, _: i < 3, body, (0, x))
    return [y, *tf.gradients(y, [x, w])]


def second_derivative(x, w):
    _, y = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.cond(i > 0, lambda: h * x, lambda: h + 1)), (0, x))
    return tf.gradients(tf.gradients(y, x), x)


def recurrent_network(x, w):
    cell = tf.nn.rnn_cell.LSTMCell(2, initializer=tf.constant_initializer(np.linspace(-1, 1, 24)))
    y, state = tf.nn.dynamic_rnn(cell, tf.matmul(x, w)[..., None], [3, 1, 2, 3], dtype=tf.float32)
    return [y, state.c, *tf.gradients(y, [x, *tf.trainable_variables()])]


def arrays(x, w):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x).write(4, w[0])
    y = tf.map_fn(lambda row: row * rows.read(1), rows.gather([4, 0, 2]))
    return [y, rows.size(), rows.concat(), *tf.gradients(y, x)]


def assigning_loops(x, w):
    def add(j):
        with tf.control_dependencies([tf.cond(j > 0, lambda: tf.assign_add(w, x[:3]), lambda: tf.assign(w, -x[1:]))]):
            return j + 1

    def body(i, total):
        with tf.control_dependencies([tf.while_loop(lambda j: j <= i, add, [0])]):
            return i + 1, total + tf.assign_sub(w, tf.ones([3, 3]))

    count, total = tf.while_loop(lambda i, _: i < 3, body, (0, tf.zeros([3, 3])))
    with tf.control_dependencies([count, total]):
        return [total, tf.assign_add(w, total)]


def resource_in_a_loop(x, w):
    v = tf.Variable(X[0], use_resource=True)
    _, y = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, h * v.assign_add(x[i])), (0, x))
    with tf.control_dependencies([y]):
        return [y, v.read_value()]


def dataset(x, w):
    rows = tf.data.Dataset.from_tensor_slices(x).map(lambda row: row * w[0]).repeat(2).batch(3)
    kept = rows.filter(lambda batch: tf.size(batch) > 6).flat_map(tf.data.Dataset.from_tensor_slices).prefetch(1)
    first = tf.data.make_one_shot_iterator(tf.data.Dataset.range(5).skip(2).map(tf.square)).get_next()
    return [first, kept.reduce(tf.zeros([3]), lambda total, row: total * 2 + row)]


FEED_FORWARD = [constants, network, branch, arrays, dataset]
LOOPS = [loop, nested_loops_and_branch, second_derivative, recurrent_network, assigning_loops, resource_in_a_loop]


@pytest.mark.parametrize("build", FEED_FORWARD + LOOPS)
def test_tensorflow_and_an_import_compute_the_same(session, build):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    fetches = [tensor.name for tensor in build(x, tf.Variable(X[:3] / 2))]
    session.run(tf.global_variables_initializer())
    expected = session.run(fetches, {x: X})
    serialized = session.graph.as_graph_def(add_shapes=True).SerializeToString()
    with tf.Graph().as_default():
        imported = run_graph_def(tf, serialized, fetches)
    for ours, theirs in zip(expected * 2, in_tensorflow(run_graph_def, serialized, fetches) + imported, strict=True):
        if np.asarray(theirs).dtype == np.float32:
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def node_defs(tf):
    x = tf.placeholder(tf.float32, [None, 4], name="x")
    halves = tf.split(x, 2, axis=1)
    with tf.device("/job:ps/cpu:1"), tf.control_dependencies([tf.no_op("first")]):
        tf.squeeze(halves[1], name="y")
    tf.placeholder(tf.string)
    graph_def = tf.get_default_graph().as_graph_def(add_shapes=True)
    return {node.name: node.SerializeToString(deterministic=True) for node in graph_def.node}


def test_nodes_are_spelled_as_tensorflow_spells_them():
    ours, theirs = node_defs(tf), in_tensorflow(node_defs)
    for name in "x", "split", "y", "Placeholder":
        assert tf.NodeDef.FromString(ours[name]) == tf.NodeDef.FromString(theirs[name])
    assert tf.get_default_graph().get_operation_by_name("y").node_def.input == ["split:1", "^first"]
