"""tf.gradients itself. The rule of each op is in the op table."""

import numpy as np
import pytest

import tensormill as tf
from flow_checks import assert_derivatives, assert_matches_tensorflow


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def shared_subexpressions(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    w = tf.Variable([[0.1, 0.2], [0.3, -0.4]])
    h = tf.tanh(tf.matmul(x, w))
    return tf.gradients([h * h + h, tf.matmul(h, w)], [x, w, h]), [{x: [[0.1, 0.2], [0.3, -0.4], [0, 1]]}]


def given_and_stopped(tf):
    a = tf.constant([1.0, 2.0])
    b = 2 * a
    ys = [a * b, b]
    return [
        tf.gradients(ys, [a, b], grad_ys=[tf.constant([3.0, 5.0]), None]),
        tf.gradients(ys, [a, b], stop_gradients=b),
        tf.gradients(tf.stop_gradient(b) * a, [a, b]),
    ], [{}]


def unconnected(tf):
    x, other = tf.constant([1.5, 2.5]), tf.constant([[1.0]])
    through_integers = tf.cast(tf.cast(x, tf.int32), tf.float32)
    return [
        tf.gradients(x * x, [x, other]),
        tf.gradients(x * x, [other], unconnected_gradients="zero"),
        tf.gradients(through_integers, x),
    ], [{}]


def sparse_sums(tf):
    table = tf.Variable(np.arange(8.0).reshape(4, 2))
    first, second = tf.gather(table, [0, 3, 0]), tf.gather(table, np.int64([3]))
    return [tf.gradients([first * first, second], table), tf.gradients([first, table * table], table)], [{}]


def hessians(tf):
    x = tf.Variable([[0.5, 1.0], [2.0, -1.0]])
    return tf.hessians(tf.reduce_sum(tf.matmul(x, x) * tf.sin(x)), x), [{}]


def overridden(tf):
    @tf.RegisterGradient("Tripled")
    def _(op, gradient):
        return 3 * gradient * op.inputs[0]

    x = tf.constant([0.3, 1.7])
    with tf.get_default_graph().gradient_override_map({"Identity": "Tripled", "Round": "Identity"}):
        inside = [tf.identity(x), tf.round(x)]
    return [tf.gradients(y, x) for y in (*inside, tf.identity(x))], [{}]


@pytest.mark.parametrize(
    "program", [shared_subexpressions, given_and_stopped, unconnected, sparse_sums, hessians, overridden]
)
def test_matches_tensorflow(program):
    assert_matches_tensorflow(program)


def test_any_order():
    assert_derivatives(lambda x: tf.tanh(tf.matmul(x, x)) * tf.gather(x, [1, 1]), [[0.1, 0.5], [-0.3, 0.2]], order=4)


def test_names_and_devices():
    x = tf.constant(2.0)
    with tf.device("/cpu:1"):
        y = tf.negative(x, name="minus")
    [first], [second] = tf.gradients(y, x), tf.gradients(y, x, colocate_gradients_with_ops=True)
    assert (first.name, first.device) == ("gradients/minus_grad/Neg:0", "")
    assert (second.name, second.device) == ("gradients_1/minus_grad/Neg:0", "/device:CPU:1")


def test_a_deep_graph_needs_no_deep_stack():
    x = y = tf.constant(1.0)
    for _ in range(50_000):
        y = tf.raw_ops.Neg(y)
    size = tf.get_default_graph().version
    assert tf.gradients(y, x)[0].op.type == "Neg"
    assert tf.get_default_graph().version - size < 50_010


def test_a_missing_rule_matters_only_on_the_path():
    x, other = tf.constant(1.0), tf.constant(2.0)
    y = tf.raw_ops.PreventGradient(x, message="on purpose") * other
    assert tf.gradients(y, other)[0].eval() == 1
    with pytest.raises(LookupError, match="on purpose"):
        tf.gradients(y, x)
    with tf.get_default_graph().gradient_override_map({"Neg": "Unheard"}):
        z = -x
    with pytest.raises(LookupError, match="Unheard"):
        tf.gradients(z, x)


def test_bad_arguments():
    x = tf.constant([1.0, 2.0])
    with pytest.raises(ValueError, match="2 grad_ys for 1 ys"):
        tf.gradients(-x, x, [x, x])
    with pytest.raises(TypeError, match="float64"):
        tf.gradients(-x, x, tf.cast(x, tf.float64))
    with pytest.raises(ValueError, match="shape"):
        tf.gradients(-x, x, tf.constant([1.0, 2.0, 3.0]))
    with pytest.raises(ValueError, match="maybe"):
        tf.gradients(-x, x, unconnected_gradients="maybe")
    with tf.Graph().as_default():
        stranger = tf.constant(1.0)
    with pytest.raises(ValueError, match="another graph"):
        tf.gradients(-x, stranger)
