"""tf.cond, and what is built on it."""

import numpy as np
import pytest

import tensormill as tf
from flow_checks import assert_derivatives, assert_matches_tensorflow


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def both_ways(p):
    return [{p: value} for value in (True, False, True)]


def nested_structures(tf):
    p, x = tf.placeholder(tf.bool, []), tf.constant([1.0, 2.0])
    return tf.cond(p, lambda: {"a": x, "b": (1, x * 2)}, lambda: {"a": -x, "b": (2, tf.zeros([3]))}), both_ways(p)


def nested_conds(tf):
    x = tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: tf.cond(x > 1, lambda: x * x * x, lambda: tf.sin(x)), lambda: tf.constant(7.0))
    [first] = tf.gradients(y, x)
    return [y, first, tf.gradients(first, x)], [{x: value} for value in (2, 0.5, -1)]


def assignments(tf):
    p, a, b = tf.placeholder(tf.bool, []), tf.Variable(0.0), tf.Variable(10.0)
    result = tf.cond(p, lambda: tf.assign_add(a, 1.0), lambda: tf.assign(b, b * 2))
    with tf.control_dependencies([result]):
        return [a.read_value() + 0, b.read_value() + 0], both_ways(p)


def operations_as_results(tf):
    p, count = tf.placeholder(tf.bool, []), tf.Variable(0)
    done = tf.cond(p, lambda: tf.assign_add(count, 1).op, tf.no_op)
    with tf.control_dependencies([done]):
        return count.read_value() + 0, both_ways(p)


def outer_dependencies(tf):
    p, v = tf.placeholder(tf.bool, []), tf.Variable(1.0)
    with tf.control_dependencies([tf.assign_add(v, 1.0)]):
        return tf.cond(p, lambda: v.read_value() * 2, lambda: v.read_value() * 3), both_ways(p)


def variables_in_one_branch(tf):
    p, x = tf.placeholder(tf.bool, []), tf.placeholder(tf.float32, [None, 2])
    w, table = tf.Variable([[1.0], [2.0]]), tf.Variable([[1.0], [2.0], [3.0]])
    y = tf.cond(p, lambda: tf.matmul(x, w), lambda: tf.gather(table, [2, 0, 2]) ** 2)
    return [y, tf.gradients(y, [x, w, table])], [{p: value, x: [[1, 2], [3, 4]]} for value in (True, False)]


def gradient_inside_a_branch(tf):
    p, x = tf.placeholder(tf.bool, []), tf.constant(3.0)
    return tf.cond(p, lambda: (lambda inner: tf.gradients(inner * inner, inner))(x + 1), lambda: x), both_ways(p)


def static_shapes(tf):
    p, x, shape = tf.placeholder(tf.bool, []), tf.range(6.0), tf.constant([2, 3])
    return tf.cond(p, lambda: tf.reshape(x, shape), lambda: tf.zeros([2, 5])), both_ways(p)


def two_devices(tf):
    x = tf.placeholder(tf.float32, [])
    with tf.device("/cpu:1"):
        w = tf.Variable(2.0)

    def far():
        with tf.device("/cpu:1"):
            product = w * x
        return tf.exp(product)

    y = tf.cond(x > 0, far, lambda: x * x)
    return [y, tf.gradients(y, [x, w], colocate_gradients_with_ops=True)], [{x: 0.5}, {x: -3}]


def cases(tf):
    x = tf.placeholder(tf.float32, [])
    y = tf.case([(x < 0, lambda: -x), (x < 1, lambda: x * x)], default=lambda: 3 * x)
    return [y, tf.gradients(y, x)], [{x: value} for value in (-2, 0.5, 4)]


def tuples(tf):
    count = tf.Variable(0)
    first, nothing = tf.tuple([tf.constant(1.0), None], control_inputs=[tf.assign_add(count, 1)])
    with tf.control_dependencies([first]):
        return [first, nothing, count.read_value() + 0], [{}, {}]


def bare_switch_and_merge(tf):
    p, x = tf.placeholder(tf.bool, []), tf.constant([1.0, 3.0])
    if_false, if_true = tf.raw_ops.Switch(data=x, pred=p)
    y, index = tf.raw_ops.Merge(inputs=[-if_false, if_true * if_true])
    return [y, index, tf.gradients(y, x)], both_ways(p)


@pytest.mark.parametrize(
    "program",
    [
        nested_structures,
        nested_conds,
        assignments,
        operations_as_results,
        outer_dependencies,
        variables_in_one_branch,
        gradient_inside_a_branch,
        static_shapes,
        two_devices,
        cases,
        tuples,
        bare_switch_and_merge,
    ],
)
def test_matches_tensorflow(program):
    assert_matches_tensorflow(program)


@pytest.mark.parametrize("point", [[0.3, 0.9], [-0.4, 0.2]])
def test_higher_derivatives(point):
    def function(x):
        return tf.cond(x[0] > 0, lambda: tf.gather(x, [1, 1]) ** 3 * x, lambda: tf.exp(x * x[1]))

    assert_derivatives(function, point, order=3)


def test_names():
    p, x = tf.placeholder(tf.bool, [], "p"), tf.constant(1.0, name="x")
    tf.cond(p, lambda: -x, lambda: tf.constant(2.0))
    names = {op.name for op in tf.get_default_graph().get_operations()} - {"p", "x"}
    parts = ["Switch", "switch_t", "switch_f", "pred_id", "Neg/Switch", "Neg", "Const", "Merge"]
    assert names == {f"cond/{part}" for part in parts}


def test_a_gradient_inside_a_branch_reaches_outer_variables(session):
    p, w = tf.placeholder(tf.bool, []), tf.Variable(3.0)
    loss = w * w
    step = tf.cond(p, lambda: tf.train.GradientDescentOptimizer(0.25).minimize(loss), tf.no_op)
    session.run(w.initializer)
    for value in (True, False, True):
        session.run(step, {p: value})
    assert w.eval() == 0.75


def test_a_variable_made_in_a_branch_is_initialized_whichever_runs(session):
    tf.cond(tf.constant(False), lambda: tf.Variable(lambda: tf.ones([])), lambda: 2.0)
    session.run(tf.global_variables_initializer())
    assert session.run(tf.global_variables()) == [1]
    with pytest.raises(ValueError, match="lambda"):
        tf.cond(tf.constant(False), lambda: tf.Variable(tf.ones([])), lambda: 2.0)


def test_the_other_branch_does_not_fail():
    index = tf.placeholder(tf.int32, [])
    y = tf.cond(index < 2, lambda: tf.gather([5, 6], index), lambda: -1)
    assert [y.eval({index: i}) for i in (1, 9)] == [6, -1]


def test_fetching_from_the_other_branch_fails():
    p, inner = tf.placeholder(tf.bool), []
    tf.cond(p, lambda: inner.append(tf.constant(1)) or inner[0], lambda: 2)
    assert inner[0].eval({p: True}) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        inner[0].eval({p: False})
    with pytest.raises(tf.errors.InvalidArgumentError):
        inner[0].eval({p: [True, False]})


@pytest.mark.parametrize(
    ("error", "predicate", "if_true", "if_false"),
    [
        (TypeError, 1, 1, 2),
        (TypeError, True, 1, 2),
        (ValueError, [True, False], 1, 2),
        (ValueError, np.True_, 1, 2.0),
        (ValueError, np.True_, [1, 2], 3),
        (ValueError, np.True_, None, None),
        (TypeError, np.True_, [1, 2], (1, 2)),
    ],
)
def test_mistakes_leave_the_scope_as_it_was(error, predicate, if_true, if_false):
    with pytest.raises(error):
        tf.cond(predicate, lambda: if_true, lambda: if_false)
    after = tf.constant(1, name="after")
    assert (after.name, after.op.control_inputs) == ("after:0", [])


def test_assert(session):
    x = tf.placeholder(tf.int32, [None])
    with tf.control_dependencies([tf.Assert(x[0] > 0, ["x is", x], summarize=2)]):
        y = x + 1
    assert y.eval({x: [1]}) == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"assertion failed: \[x is\] \[0 5 ?\.\.\.\]"):
        y.eval({x: [0, 5, 6]})


def test_an_exclusive_case_needs_exactly_one_condition():
    x = tf.placeholder(tf.int32, [])
    y = tf.case({x > 0: lambda: 1, x > 5: lambda: 2}, exclusive=True)
    assert y.eval({x: 3}) == 1
    for value in (0, 6):
        with pytest.raises(tf.errors.InvalidArgumentError, match="condition"):
            y.eval({x: value})
