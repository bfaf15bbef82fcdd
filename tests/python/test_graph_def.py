"""Real TensorFlow imports and runs the GraphDefs that Tensormill exports."""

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


@pytest.mark.parametrize("build", [constants, network, branch, loop, nested_loops_and_branch, second_derivative])
def test_tensorflow_computes_the_same(session, build):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    fetches = [tensor.name for tensor in build(x, tf.Variable(X[:3] / 2))]
    session.run(tf.global_variables_initializer())
    serialized = session.graph.as_graph_def(add_shapes=True).SerializeToString()
    for ours, theirs in zip(
        session.run(fetches, {x: X}), in_tensorflow(run_graph_def, serialized, fetches), strict=True
    ):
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
