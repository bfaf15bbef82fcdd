"""GraphDefs with the function libraries that TensorFlow writes."""

import numpy as np
import pytest

import tensormill as tf

X = np.array([0.5, -1.5, 2.0], np.float32)


def nested_calls(tf, x):
    inner = tf.function(lambda a, b: (a * b, tf.sin(a)))
    outer = tf.function(lambda a: tf.add_n(inner(a, inner(a, a)[1])))
    return outer(x) + outer(2 * x)


def branches(tf, x):
    choose = tf.function(lambda a, i: tf.cond(a[i] > 0, lambda: a * a, lambda: tf.exp(a)))
    return choose(x, 0) * choose(x, 1)


def cases(tf, x):
    @tf.function
    def choose(a, index):
        return tf.switch_case(index, [lambda: a * 2, lambda: a * a, lambda: tf.sin(a), lambda: -a, lambda: a * a * a])

    return tf.stack([choose(x, tf.constant(index)) for index in (-1, 0, 1, 2, 3, 4, 9)])


def loop_with_branch_and_array(tf, x):
    @tf.function
    def run(a):
        def body(i, y, steps):
            y = tf.cond(i % 2 > 0, lambda: y * a, lambda: tf.tanh(y))
            return i + 1, y, steps.write(i, y)

        return tf.while_loop(lambda i, *_: i < 4, body, (0, a, tf.TensorArray(tf.float32, 4)))[2].stack()

    return run(x)


def weights_in_a_loop(tf, x):
    w = tf.Variable(X / 2, use_resource=True)
    step = tf.function(lambda y: tf.tanh(y * w))
    return tf.function(lambda a: tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), (0, a))[1])(x)


def branch_on_rank(tf, x):
    @tf.function(input_signature=[tf.TensorSpec(None)])
    def square(a):
        return tf.cond(tf.equal(tf.rank(a), 2), lambda: tf.matmul(a, a), lambda: a * a)

    return square(x)


def truth_of_any_tensor(tf, x):
    spec = tf.TensorSpec([3])
    yes, no = (tf.function(body).get_concrete_function(spec) for body in (lambda a: a, lambda a: -a))
    tests = [0, 2.5, "", "a", [0], np.zeros((2, 0))]
    return tf.stack(
        [tf.raw_ops.If(cond=test, input=[x], Tout=[tf.float32], then_branch=yes, else_branch=no)[0] for test in tests]
    )


def effects_in_order(tf, x):
    total = tf.Variable(X, use_resource=True)

    @tf.function
    def double():
        total.assign(total * 2)

    @tf.function
    def run(a):
        def add():
            total.assign_add(a)

        def body(i):
            tf.cond(i > 0, add, double)
            return [i + 1]

        before = total + 0
        tf.while_loop(lambda i: i < 3, body, [0])
        after = total + 0
        double()
        return tf.stack([before, after])

    result = run(x)
    with tf.control_dependencies([result]):
        return tf.concat([result, [total.read_value()]], 0)


def calls_by_name(tf, x):
    from tensorflow.python.framework.function import Defun

    square = Defun(tf.float32, func_name="square")(lambda a: a * a)
    slope = Defun(tf.float32, tf.float32, func_name="slope")(lambda a, dy: dy * 100 + a)
    steep = Defun(tf.float32, func_name="steep", grad_func=slope)(lambda a: a + 1)
    return tf.reshape(steep(square(x)), [3])


def dataset(tf, x):
    pairs = tf.data.Dataset.range(9).filter(lambda i: i % 2 > 0).map(lambda i: tf.cast(i, tf.float32) * x).batch(2)
    return pairs.reduce(np.zeros(3, np.float32), lambda total, batch: total + tf.reduce_sum(batch, 0))


SMOOTH = [nested_calls, branches, cases, loop_with_branch_and_array, weights_in_a_loop, calls_by_name]


def run(engine, graph_def, fetches):
    with engine.Graph().as_default(), engine.Session() as session:
        engine.import_graph_def(engine.GraphDef.FromString(graph_def.SerializeToString()), name="")
        session.run("init")
        return session.run(fetches, {"x:0": X})


@pytest.mark.parametrize("program", [*SMOOTH, branch_on_rank, truth_of_any_tensor, effects_in_order, dataset])
def test_functions_give_tensorflows_values_and_gradients(tensorflow, session, program):
    with tensorflow.Graph().as_default() as graph:
        x = tensorflow.placeholder(tensorflow.float32, [3], "x")
        y = tensorflow.identity(program(tensorflow, x), "y")
        tensorflow.global_variables_initializer()
        forward = graph.as_graph_def(add_shapes=True)
        fetches = ["y:0", *(g.name for g in (tensorflow.gradients(y * y, x) if program in SMOOTH else []))]
        whole = graph.as_graph_def()
    assert forward.library.function
    expected = run(tensorflow, whole, fetches)

    x, y = tf.import_graph_def(forward, return_elements=["x:0", "y:0"], name="")
    ours = ["y:0", *(g.name for g in (tf.gradients(y * y, x) if program in SMOOTH else []))]
    session.run("init")
    exported = session.graph.as_graph_def()
    for results in session.run(ours, {x: X}), run(tf, whole, fetches), run(tensorflow, exported, ours):
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6)


def test_a_call_keeps_its_name_and_is_inlined(tensorflow, session):
    with tensorflow.Graph().as_default() as graph:
        y = nested_calls(tensorflow, tensorflow.placeholder(tensorflow.float32, [3], "x"))
    tf.import_graph_def(graph.as_graph_def(), name="")
    assert not session.graph.as_graph_def().library.function
    assert session.run(y.name, {tensor.name: X for tensor in y.op.inputs}).tolist() == (2 * X).tolist()
