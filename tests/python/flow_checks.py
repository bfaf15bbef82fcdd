"""Two ways to check a graph: beside real TensorFlow, and against finite differences."""

import numpy as np

import tensormill
from tensorflow_peer import in_tensorflow

TWO_CPUS = {"CPU": 2}


def _outcome(tf, program):
    """A program gives nested fetches, and the feeds of each step. Variables last from one step to the next."""
    fetches, steps = program(tf)
    leaves = [leaf for leaf in tf.nest.flatten(fetches) if leaf is not None]
    tensors = [tf.convert_to_tensor(leaf) for leaf in leaves]
    kinds = [type(leaf).__name__.replace("Symbolic", "") for leaf in tf.nest.flatten(fetches)]
    shapes = [tensor.shape for tensor in tensors]
    with tf.Session(config=tf.ConfigProto(device_count=TWO_CPUS)) as session:
        session.run(tf.global_variables_initializer())
        values = [session.run(tensors, feeds) for feeds in steps]
    return kinds, [None if shape.rank is None else shape.as_list() for shape in shapes], values


def assert_matches_tensorflow(program):
    """Kinds of result and values are TensorFlow's, and static shapes are at least as well known."""
    expected_kinds, expected_shapes, expected = in_tensorflow(_outcome, program)
    with tensormill.Graph().as_default():
        kinds, shapes, actual = _outcome(tensormill, program)
    assert kinds == expected_kinds
    for shape, wanted in zip(map(tensormill.TensorShape, shapes), expected_shapes, strict=True):
        assert shape.merge_with(wanted) == shape, (shapes, expected_shapes)
    for step, wanted_step in zip(actual, expected, strict=True):
        for value, wanted, shape in zip(step, wanted_step, shapes, strict=True):
            assert tensormill.TensorShape(shape).is_compatible_with(np.shape(value))
            np.testing.assert_allclose(value, wanted, rtol=1e-5, atol=1e-6, strict=True)


def assert_derivatives(function, point, order=2):
    """Checks each derivative of `function`, along a random direction, against differences of the one before."""
    tf = tensormill
    random = np.random.default_rng(0)
    point = np.asarray(point, np.float64)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float64, point.shape)
        y = tf.reduce_sum(function(x))
        for _ in range(order):
            direction = random.normal(size=point.shape)
            [gradient] = tf.gradients(y, x, unconnected_gradients="zero")
            slope = tf.reduce_sum(tf.convert_to_tensor(gradient) * direction)
            ahead, behind = (session.run(y, {x: point + step * direction}) for step in (1e-6, -1e-6))
            np.testing.assert_allclose(session.run(slope, {x: point}), (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)
            y = slope
