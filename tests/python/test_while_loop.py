"""tf.while_loop and its gradients."""

import random
from collections import namedtuple

import numpy as np
import pytest

import tensormill as tf
from flow_checks import assert_derivatives, assert_matches_tensorflow


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


Pair = namedtuple("Pair", "left right")


def repeat(tf, count, step, state, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, state: (i + 1, step(i, state)), (0, state), **options)[1]


def trip_counts(tf):
    n, x = tf.placeholder(tf.int32, []), tf.constant([1.5, 0.5])
    y = repeat(tf, n, lambda _, y: y * x + 1, x)
    return [y, tf.gradients(y, x)], [{n: count} for count in (3, 0, 1, 7)]


def nested_structures(tf):
    def step(i, state):
        return {"pair": Pair(state["pair"].right, state["pair"].left + state["pair"].right), "same": state["same"]}

    x = tf.constant(1.0)
    result = repeat(tf, 6, step, {"pair": Pair(x, 2 * x), "same": x})
    return [result["pair"].right, tf.gradients([result["pair"].left, result["same"]], x)], [{}]


def one_variable(tf):
    x = tf.constant(1.5)
    y = tf.while_loop(lambda y: y < 100, lambda y: y * y, [x])
    limited = tf.while_loop(lambda y: True, lambda y: y * x, [x], maximum_iterations=3)
    frozen = tf.while_loop(lambda y: y < 100, lambda y: y * y, [x], back_prop=False)
    return [y, limited, tf.gradients(y, x), tf.gradients(limited, x), tf.gradients(frozen, x)], [{}]


def growing_shapes(tf):
    x = tf.constant([[0.5, 2.0]])
    invariants = (tf.TensorShape([]), tf.TensorShape([None, 2]))
    y = repeat(tf, 3, lambda _, y: tf.concat([y, y * x], 0), x, shape_invariants=invariants)
    return [y, tf.gradients(y * y, x)], [{}]


def recurrent_network(tf):
    x = tf.placeholder(tf.float32, [None, None, 2])
    w, b = tf.Variable([[0.5, -0.2], [0.3, 0.8]]), tf.Variable([0.1, -0.1])
    h = repeat(tf, tf.shape(x)[0], lambda t, h: tf.tanh(tf.matmul(h, w) + x[t] + b), x[0])
    data = np.random.default_rng(0).normal(size=(5, 3, 2))
    return [h, tf.gradients(h, [x, w, b])], [{x: data}, {x: data[:2, :1]}]


def embeddings(tf):
    n, table = tf.placeholder(tf.int32, []), tf.Variable(np.linspace(1, 2, 8).reshape(4, 2))
    y = repeat(tf, n, lambda i, y: y * tf.gather(table, [i % 3]), tf.ones([1, 2], tf.float64))
    return [y, tf.gradients(y, table)], [{n: 5}, {n: 1}]


def nested_loops(tf):
    x = tf.constant([0.3, 0.7])
    y = repeat(tf, 4, lambda i, y: repeat(tf, i, lambda _, z: tf.sin(z) * x + y, y), x)
    return [y, tf.gradients(y, x)], [{}]


def cond_in_a_loop(tf):
    x, w = tf.constant([0.3, 0.7]), tf.Variable(1.5)
    y = repeat(tf, 5, lambda i, y: tf.cond(i % 2 > 0, lambda: tf.tanh(y * w) * y, lambda: y + x), x)
    return [y, tf.gradients(y, [x, w])], [{}]


def loop_in_a_cond(tf):
    x = tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: repeat(tf, 3, lambda _, y: y * x, x), lambda: 2 * x)
    return [y, tf.gradients(y, x)], [{x: 1.5}, {x: -1}]


def assignments(tf):
    total = tf.Variable(0)

    def step(i, seen):
        with tf.control_dependencies([seen]):
            added = tf.assign_add(total, i + 1)
        with tf.control_dependencies([added]):
            return seen + total.read_value()

    return repeat(tf, 4, step, 0, parallel_iterations=1), [{}, {}]


def outer_dependencies(tf):
    count = tf.Variable(0)
    once = tf.assign_add(count, 1)

    def step(_, y):
        with tf.control_dependencies([once]):
            return y + count.read_value()

    return repeat(tf, 3, step, 0), [{}, {}]


def two_devices(tf):
    with tf.device("/cpu:1"):
        w = tf.Variable([0.5, 1.5])

    def step(_, y):
        with tf.device("/cpu:1"):
            product = y * w
        with tf.device("/cpu:0"):
            return tf.sin(product) + y

    x = tf.constant([1.0, 2.0])
    y = repeat(tf, 4, step, x)
    return [y, tf.gradients(y, [x, w])], [{}]


def only_some_variables_depend(tf):
    a, b = tf.constant(2.0), tf.constant(3.0)
    first, second = repeat(tf, 3, lambda _, state: (state[0] * a, state[1] * b), (1.0, 1.0))
    return [tf.gradients(first, a), tf.gradients(second, b), tf.gradients(first + second, [a, b])], [{}]


def unneeded_variables(tf):
    unfed, count = tf.placeholder(tf.float32, []), tf.Variable(0.0)

    def step(_, state):
        inner = repeat(tf, 2, lambda _, pair: (pair[0] * 2, pair[1] + unfed), state)
        return inner[0], inner[1] + tf.assign_add(count, 1.0)

    return [repeat(tf, 3, step, (1.0, 1.0))[0], count.read_value()], [{}, {}]


@pytest.mark.parametrize(
    "program",
    [
        trip_counts,
        nested_structures,
        one_variable,
        growing_shapes,
        recurrent_network,
        embeddings,
        nested_loops,
        cond_in_a_loop,
        loop_in_a_cond,
        assignments,
        outer_dependencies,
        two_devices,
        only_some_variables_depend,
        unneeded_variables,
    ],
)
def test_matches_tensorflow(program):
    assert_matches_tensorflow(program)


def random_expression(choose, values, counter, depth):
    """Smooth in `values`, since its branches and trip counts depend only on integers."""

    def inner(*more, counter=counter):
        return random_expression(choose, [*values[-2:], values[0], *more], counter, depth - 1)

    kind = choose.randrange(4) if depth > 0 else None
    if kind == 0:
        return tf.cond((counter + choose.randrange(2)) % 2 > 0, inner, inner)
    if kind == 1:
        return repeat(tf, counter % 3 + choose.randrange(2), lambda i, y: inner(y, counter=i + counter) * y, values[-1])
    if kind == 2:
        return tf.sin(inner(inner()))
    if kind == 3:
        return inner() * tf.gather(choose.choice(values), [1, 1])
    return choose.choice(values) if choose.random() < 0.3 else tf.cos(choose.choice(values)) * values[-1]


@pytest.mark.parametrize("seed", range(30))
def test_first_and_second_derivatives_of_random_nests(seed):
    def function(x):
        return random_expression(random.Random(seed), [x], tf.placeholder_with_default(seed, []), depth=3)

    assert_derivatives(function, [0.8, -0.6])


def test_a_loop_that_never_runs_looks_up_no_rows(session):
    table = tf.ones([4, 2])
    [gradient] = tf.gradients(repeat(tf, 0, lambda i, y: y * tf.gather(table, [i]), tf.ones([1, 2])), table)
    assert session.run(gradient).values.shape == (0, 2)


def test_a_colocated_gradient_spans_the_same_devices():
    def step(_, y):
        with tf.device("/cpu:1"):
            return tf.cond(y > 5, lambda: y * y, lambda: y * x)

    x = tf.constant(2.0)
    [gradient] = tf.gradients(repeat(tf, 3, step, x), x, colocate_gradients_with_ops=True)
    assert tf.get_default_graph().get_operation_by_name("gradients/while/cond/mul_grad/Mul").device == "/device:CPU:1"
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        assert session.run(gradient) == 6 * 2**5


def test_third_derivative():
    assert_derivatives(lambda x: repeat(tf, 3, lambda _, y: tf.sin(y) * x, x), [0.8, -0.6], order=3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gradient_inside_a_loop_passes_through_branches_and_loops_outside_it(sign):
    def function(x):
        def power():
            return tf.cond(x[1] > 0, lambda: repeat(tf, 2, lambda _, y: y * x, x), lambda: tf.exp(2 * x))

        y = tf.cond(x[0] > 0, power, lambda: tf.sin(x * x))
        return repeat(tf, 2, lambda _, total: total * tf.gradients(y, x, total)[0], x)

    assert_derivatives(function, [0.8 * sign, 0.6], order=1)


@pytest.mark.parametrize(("reads_first", "expected"), [(True, 2 * 3 * 4), (False, 3 * 4 * 5)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_gradient_sees_what_a_variable_held_in_each_iteration(session, reads_first, expected, is_nested):
    x, v = tf.constant(1.0), tf.Variable(2.0)

    def step(_, y):
        with tf.control_dependencies([] if reads_first else [v.assign_add(1.0)]):
            y = repeat(tf, 1, lambda _, z: z * v, y) if is_nested else y * v
        with tf.control_dependencies([v.assign_add(1.0)] if reads_first else []):
            return tf.identity(y)

    y = repeat(tf, 3, step, x)
    session.run(v.initializer)
    assert session.run([y, *tf.gradients(y, x)]) == [expected, expected]


def test_a_gradient_takes_the_branches_that_a_changing_variable_chose(session):
    x, flag = tf.constant(2.0), tf.Variable(True)

    def step(_, y):
        y = tf.cond(flag, lambda: y * y, lambda: 3 * y)
        with tf.control_dependencies([flag.assign(~flag)]):
            return tf.identity(y)

    y = repeat(tf, 3, step, x)
    session.run(flag.initializer)
    assert session.run([y, *tf.gradients(y, x)]) == [9 * 2**4, 36 * 2**3]


def test_training_inside_a_loop(session):
    w = tf.Variable(8.0)

    def step(i):
        with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.25).minimize(w * w)]):
            return i + 1

    train = tf.while_loop(lambda i: i < 3, step, [0])
    session.run(w.initializer)
    session.run(train)
    assert w.eval() == 1


def test_a_loop_still_runs_as_planned_after_it_is_differentiated():
    x = tf.placeholder(tf.float32, [])
    y = repeat(tf, 3, lambda _, y: y * x, x)
    assert y.eval({x: 2}) == 16
    first, again = tf.gradients(y, x)[0], tf.gradients(2 * y, x)[0]
    assert [tensor.eval({x: 2}) for tensor in (y, first, again)] == [16, 32, 64]


def test_only_what_changes_is_kept_for_the_gradient():
    x, w = tf.placeholder(tf.float32, [2, 2]), tf.Variable(np.eye(2, dtype=np.float32))
    y = repeat(tf, 3, lambda _, y: tf.matmul(y, w) * 2 + x, x)
    tf.gradients(y, [x, w])
    kept = [op.inputs[1].op.type for op in tf.get_default_graph().get_operations() if op.type == "TensorListPushBack"]
    assert kept == ["_Arg"]


def test_each_iteration_draws_new_numbers_and_its_gradient_sees_them(session):
    x = tf.constant(1.0)
    y, last = repeat(tf, 4, lambda _, state: (lambda r: (state[0] * r, r))(tf.random_uniform([], 1, 2)), (x, x))
    product, factor, [gradient] = session.run([y, last, tf.gradients(y, x)])
    assert gradient == pytest.approx(product)
    assert product != pytest.approx(factor**4)


def test_a_long_loop_and_its_gradient():
    x = tf.constant(1.0, tf.float64)
    y = repeat(tf, 200_000, lambda _, y: y * x, x)
    assert tf.gradients(y, x)[0].eval() == 200_001


def test_an_error_in_the_body_names_its_node():
    n = tf.placeholder(tf.int32, [])
    y = repeat(tf, n, lambda i, y: y + tf.gather([1, 2], i, name="lookup"), 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="while/lookup"):
        y.eval({n: 3})
    assert y.eval({n: 2}) == 3


def test_what_is_inside_stays_inside():
    x, inner = tf.constant(1.0), []
    y = repeat(tf, 2, lambda _, y: inner.append(y * 2) or inner[0], x)
    for misuse in (
        lambda: inner[0] + 1,
        lambda: tf.group(inner[0]),
        lambda: tf.gradients(y, inner[0]),
        lambda: repeat(tf, 2, lambda _, z: z + inner[0], x),
    ):
        with pytest.raises(ValueError, match="outside the while loop"):
            misuse()
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        inner[0].eval()
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        y.eval({inner[0]: 1})


def test_mistakes():
    x = tf.ones([2])
    with pytest.raises(ValueError, match=r"enters the loop with shape .2.*shape_invariants"):
        repeat(tf, 2, lambda _, y: tf.concat([y, y], 0), x)
    with pytest.raises(ValueError, match="shape invariant"):
        repeat(tf, 2, lambda _, y: y, x, shape_invariants=([], [3]))
    with pytest.raises(TypeError, match="int32"):
        repeat(tf, 2, lambda _, y: tf.cast(y, tf.int32), x)
    with pytest.raises(ValueError, match="same structure"):
        repeat(tf, 2, lambda _, y: (y, y), x)
    with pytest.raises(ValueError, match="rank 0"):
        tf.while_loop(lambda y: y > 0, lambda y: y, [x])
    with pytest.raises(ValueError, match="maximum_iterations"):
        repeat(tf, 2, lambda _, y: y, x, maximum_iterations=[1, 2])
    with pytest.raises(ValueError, match="at least one variable"):
        tf.while_loop(lambda: True, list, [])
    assert (x + 1).eval().tolist() == [2, 2]
