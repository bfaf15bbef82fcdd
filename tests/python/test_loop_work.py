"""The work that loops and recurrences save, and that saving it changes no result."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from flow_checks import assert_derivatives, assert_matches_tensorflow
from tensormill._core import counters

RNG = np.random.default_rng(0)


def repeat(count, step, state, tf=tf):
    return tf.while_loop(lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (0, state))[1]


def calls(session, fetches, feeds=None):
    """How often each type of op ends a call in a step."""
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=metadata)
    nodes = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    return Counter(session.graph.get_operation_by_name(node.node_name).type for node in nodes)


def cost_of(name, action):
    before = counters()[name]
    action()
    return counters()[name] - before


def unrolled(count, step, state, tf=tf):
    for i in range(count):
        state = step(i, state)
    return state


@pytest.mark.parametrize("recur", [repeat, unrolled])
@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("batch", [2, None])
@pytest.mark.usefixtures("without_gpus")
def test_shared_weights_get_their_gradient_from_one_product(session, recur, use_resource, batch):
    x, w = tf.placeholder(tf.float32, [batch, 80]), tf.Variable(tf.eye(80), use_resource=use_resource)
    [gradient] = tf.gradients(recur(6, lambda _, y: tf.matmul(y, w), x), w)
    session.run(w.initializer)
    rows = RNG.integers(-3, 4, (2, 80))
    np.testing.assert_array_equal(session.run(gradient, {x: rows}), 6 * rows.T @ np.ones((2, 80)))
    assert calls(session, gradient, {x: rows})["MatMul"] <= 6 + 6 + 1


@pytest.mark.parametrize("recur", [repeat, unrolled])
def test_derivatives_of_joined_products(recur):
    x = RNG.normal(size=(2, 8))

    def step(w, y):
        return tf.tanh(tf.matmul(y, w) + tf.matmul(tf.sin(y), w, transpose_b=True) + w[0])

    assert_derivatives(lambda w: recur(4, lambda _, y: step(w, y), tf.constant(x)), RNG.normal(size=(8, 8)) / 3)


def test_derivatives_of_joined_products_in_nested_loops():
    def nest(w):
        return repeat(3, lambda i, y: tf.sin(repeat(i, lambda _, z: tf.tanh(tf.matmul(z, w)), y)), w[:2])

    assert_derivatives(nest, RNG.normal(size=(72, 72)) / 8)


def recurrence(tf):
    n, x = tf.placeholder(tf.int32, []), tf.placeholder(tf.float64, [None, 80])
    w = tf.constant(np.random.default_rng(0).normal(size=(80, 80)) / 9)
    y = repeat(n, lambda _, y: tf.tanh(tf.matmul(y, w) + x * y), x, tf)
    return tf.gradients(y, [w, x]), [{n: count, x: np.ones((rows, 80))} for count, rows in [(3, 2), (0, 2), (2, 0)]]


def test_a_recurrence_matches_tensorflow():
    assert_matches_tensorflow(recurrence)


def test_tensorflow_runs_the_gradient_of_a_recurrence(tensorflow, session):
    gradients, steps = recurrence(tf)
    with tensorflow.Graph().as_default(), tensorflow.Session() as theirs:
        tensorflow.import_graph_def(tensorflow.GraphDef.FromString(session.graph_def.SerializeToString()), name="")
        for feeds in steps:
            got = theirs.run([g.name for g in gradients], {x.name: value for x, value in feeds.items()})
            for actual, expected in zip(got, session.run(gradients, feeds), strict=True):
                np.testing.assert_allclose(actual, expected, atol=1e-12, strict=True)


def test_a_loop_keeps_no_factors_far_larger_than_its_history():
    x, w = tf.placeholder(tf.float32, [2, 16]), tf.placeholder(tf.float32, [16, 4000])
    tf.gradients(repeat(3, lambda _, y: y + tf.reduce_sum(tf.matmul(y, w)), x), w)
    pushed = [op.inputs[1] for op in tf.get_default_graph().get_operations() if op.type == "TensorListPushBack"]
    assert [tensor.shape for tensor in pushed] == [[2, 16]]


def test_a_loop_keeps_only_the_shape_of_what_its_gradient_measures(session):
    x = tf.placeholder(tf.float32, [None, None])
    [gradient] = tf.gradients(repeat(3, lambda _, y: 2 * y + x, x), x)
    kept = [op.inputs[1].op.type for op in session.graph.get_operations() if op.type == "TensorListPushBack"]
    assert set(kept) == {"Shape"}
    np.testing.assert_array_equal(session.run(gradient, {x: np.ones((2, 3))}), np.full((2, 3), 15))


@pytest.mark.parametrize("as_variable", [False, True])
@pytest.mark.usefixtures("without_gpus")
def test_an_invariant_is_computed_once(session, as_variable):
    value = RNG.integers(-2, 3, (32, 32)).astype(np.float32)
    a = tf.Variable(value) if as_variable else tf.placeholder(tf.float32, [32, 32])
    feeds = {} if as_variable else {a: value}
    y = repeat(5, lambda _, y: y + tf.matmul(a, a), tf.zeros([32, 32]))
    session.run(tf.global_variables_initializer())
    np.testing.assert_array_equal(session.run(y, feeds), 5 * value @ value)
    assert calls(session, y, feeds)["MatMul"] == 1


@pytest.mark.usefixtures("without_gpus")
def test_a_loop_with_an_invariant_still_iterates_in_place(session):
    n, a = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [None])
    y = repeat(n, lambda _, y: y + tf.reduce_sum(a), 0.0)
    assert session.run(y, {n: 900, a: np.ones(3)}) == 2700
    assert cost_of("allocations", lambda: session.run(y, {n: 900, a: np.ones(3)})) < 20


def test_an_invariant_fails_only_if_an_iteration_needs_it(session):
    n, a = tf.placeholder(tf.int32, []), tf.placeholder(tf.float32, [None, None])
    y = repeat(n, lambda i, y: tf.cond(i >= 2, lambda: y + tf.reduce_sum(tf.matrix_inverse(a)), lambda: y), 0.0)
    assert [session.run(y, {n: count, a: [[0]]}) for count in (0, 2)] == [0, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        session.run(y, {n: 3, a: [[0]]})
    assert session.run(y, {n: 5, a: [[0.5]]}) == 6
    assert calls(session, y, {n: 5, a: [[0.5]]})["MatrixInverse"] == 1


def test_the_invariants_of_an_inner_loop_follow_the_outer_one(session):
    x = tf.placeholder(tf.float32, [40, 40])
    y = repeat(3, lambda _, w: repeat(2, lambda _, z: tf.matmul(tf.matmul(z, w), w + 1) % 7, x), x)
    expected = value = RNG.integers(0, 7, (40, 40))
    for _ in range(3):
        expected = value @ np.linalg.matrix_power(expected @ (expected + 1), 2) % 7
    np.testing.assert_array_equal(session.run(y, {x: value}), expected)


def test_a_loop_sees_what_another_step_writes_meanwhile(session):
    v = tf.Variable(tf.zeros([1000]))
    bump = v.assign_add(tf.ones([1000]))

    def step(i, total):
        with tf.control_dependencies([tf.py_func(lambda i: i % 2 and session.run(bump.op), [i], [])]):
            return total + tf.reduce_max(v)

    session.run(v.initializer)
    assert session.run(repeat(6, step, 0.0)) == 0 + 1 + 1 + 2 + 2 + 3


def test_steps_that_overlap_keep_their_own_invariant_weights(session):
    w = tf.placeholder(tf.float32, [64, 64])
    y = repeat(200, lambda _, y: tf.matmul(y, w, transpose_b=True), tf.eye(32, 64))

    def check(shift):
        turn = np.roll(np.eye(64), shift, 0)
        np.testing.assert_array_equal(session.run(y, {w: turn}), np.roll(np.eye(32, 64), 200 * shift, 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(24)))


@pytest.mark.usefixtures("without_gpus")
def test_a_body_with_lists_is_one_region(session):
    x = tf.placeholder(tf.float32, [3])
    step = tf.gradients(repeat(4, lambda _, y: tf.sin(y), x), x)
    # The step has a region before each loop, and each loop has a first test and a body.
    assert cost_of("bindings", lambda: session.run(step, {x: [1, 2, 3]})) <= 6


SUBSCRIPTS = [
    lambda i: np.s_[:, i],
    lambda i: np.s_[-1 - i, ..., None, i % 3],
    lambda i: np.s_[i : i + 2],
    lambda i: np.s_[1, i : i + 3 : 2, ::-1],
    lambda i: np.s_[i : i - 4 : -1, i],
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS)
def test_a_slice_that_moves_costs_a_binding_only_for_a_new_shape(session, subscript):
    value = RNG.normal(size=(40, 40, 3))
    i, x = tf.placeholder(tf.int32, []), tf.constant(value)
    part = tf.square(x[subscript(i)])
    fetches = [part, *tf.gradients(part, x)]

    def check(places):
        for place in places:
            expected = np.zeros_like(value)
            expected[subscript(place)] = 2 * value[subscript(place)]
            squares, gradient = session.run(fetches, {i: place})
            np.testing.assert_array_equal(squares, value[subscript(place)] ** 2, strict=True)
            np.testing.assert_array_equal(gradient, expected)

    check([0, 4, 39, -1, -40])
    assert cost_of("bindings", lambda: check(range(5, 30))) == 0


def test_a_box_that_moves_in_a_loop(session):
    value = RNG.normal(size=(3, 50))
    n, x = tf.placeholder(tf.int32, []), tf.constant(value)
    y = repeat(n, lambda i, y: y + tf.reduce_sum(tf.slice(x, [1, i], [-1, 2])), np.float64(0))
    fetches = [y, *tf.gradients(y, x)]
    session.run(fetches, {n: 2})
    assert cost_of("bindings", lambda: session.run(fetches, {n: 49})) == 0
    total, gradient = session.run(fetches, {n: 49})
    np.testing.assert_array_equal(gradient, np.outer([0, 1, 1], [1, *[2] * 48, 1]))
    assert total == pytest.approx(np.sum(gradient * value))
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit axis 1"):
        session.run(y, {n: 50})


@pytest.mark.parametrize("value", [[[1, 2], [3, 4]], [[b"a", b"b"], [b"c", b"d"]]])
def test_an_index_that_moves_is_checked(session, value):
    i, v = tf.placeholder(tf.int64, []), tf.Variable(value)
    column, rest = v[:, i], v[i:]
    copy = v[i].assign(value[0])
    session.run(v.initializer)
    for place in (2, -3, 2**62):
        for step in (column, copy):
            with pytest.raises(
                tf.errors.InvalidArgumentError, match=f"slice index {place} of dimension . out of bounds"
            ):
                session.run(step, {i: place})
    assert session.run(rest, {i: 1}).tolist() == value[1:]
    assert session.run(column, {i: -1}).tolist() == [value[0][1], value[1][1]]
    assert session.run(copy, {i: 1}).tolist() == [value[0], value[0]]
