"""The Variable class, its collections and the global step."""

import numpy as np
import pytest

import tensormill as tf


def test_nodes_and_collections_match_tensorflow(on_both):
    def program(tf):
        v = tf.Variable([1.0, 2.0])
        with tf.name_scope("layer"):
            tf.Variable(0, trainable=False, name="count"), tf.Variable(lambda: tf.constant(1.0), name="lazy")
            tf.Variable(1.0, trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES])
            tf.train.get_or_create_global_step()
        v.assign([3, 4]), tf.assign_add(v, [1, 1]), v.assign_sub([1, 1]), v.read_value()
        tf.is_variable_initialized(v), tf.global_variables_initializer(), tf.local_variables_initializer()
        nodes = [(op.name, op.type, [x.name for x in op.inputs]) for op in tf.get_default_graph().get_operations()]
        groups = tf.global_variables(), tf.trainable_variables(), tf.local_variables(), tf.global_variables("layer")
        return nodes, [[repr(variable) for variable in group] for group in groups]

    ours, theirs = on_both(program)
    assert ours == theirs


def test_values_last_between_steps_of_one_session(session):
    v = tf.Variable([1.0, 2.0])
    assert not tf.is_variable_initialized(v).eval()
    tf.global_variables_initializer().run()
    assert v.assign_add([10, 10]).eval().tolist() == [11, 12]
    assert v.assign_sub([1, 2]).eval().tolist() == [10, 10]
    v.load([5, 6])
    assert v.eval().tolist() == [5, 6]
    with tf.Session() as other:
        assert not other.run(tf.is_variable_initialized(v))


def test_a_variable_does_not_follow_the_array_that_it_was_fed(session):
    v, array = tf.Variable(np.zeros(1000, np.float32)), np.ones(1000, np.float32)
    v.load(array)
    array[:] = 2
    assert (v.eval() == 1).all()


def test_variables_have_the_operators_of_tensors(session):
    v = tf.Variable([1.0, 2.0])
    v.initializer.run()
    results = session.run([v + 1, 1 - v, np.float32([2, 3]) * v, v / v, -v, v**2, v > 1, v[::-1]])
    assert np.array(results).tolist() == [[2, 3], [0, -1], [2, 6], [1, 1], [-1, -2], [1, 4], [0, 1], [2, 1]]


def test_an_initializer_may_read_another_variable(session):
    first = tf.Variable(2.0)
    second = tf.Variable(first.initialized_value() * 3)
    third = tf.Variable(second + first)
    tf.global_variables_initializer().run()
    assert session.run([first, second, third]) == [2, 6, 8]


def test_a_variable_ignores_the_control_dependencies_around_it(session):
    with tf.control_dependencies([tf.placeholder(tf.float32)]):
        v = tf.Variable(1.0)
    v.initializer.run()
    assert (v + 1).eval() == 2


def test_validate_shape(session):
    x = tf.placeholder(tf.float32)
    with pytest.raises(ValueError, match="shape"):
        tf.Variable(x)
    with pytest.raises(ValueError):
        tf.Variable([1.0]).assign([1.0, 2.0])
    v = tf.Variable(x, validate_shape=False)
    v.initializer.run({x: [1]})
    tf.assign(v, [1.0, 2.0], validate_shape=False).eval()
    assert (v * 2).eval().tolist() == [2, 4]


def test_only_variables_can_be_assigned():
    with pytest.raises(TypeError):
        tf.assign(tf.constant(1.0), 2.0)
    with pytest.raises(TypeError):
        tf.Variable(1).assign(1.5)


def test_the_global_step(session):
    assert tf.train.get_global_step() is None
    step = tf.train.get_or_create_global_step()
    assert tf.train.get_or_create_global_step() is step
    step.load(2**40)
    assert tf.train.global_step(session, step) == 2**40
    with pytest.raises(ValueError):
        tf.train.create_global_step()
