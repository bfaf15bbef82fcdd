"""GraphDefs that TensorFlow wrote, with its loops of Enter, Merge, Switch, NextIteration and Exit."""

import numpy as np
import pytest
from google.protobuf import text_format

import tensormill as tf

X = np.array([0.5, -1.5, 2.0], np.float32)


def plain(tf, x):
    return tf.nn.softmax(
        tf.matmul(tf.stack([x, x * x]), tf.constant(np.ones((3, 4), np.float32) * [1, 2, 3, 4], tf.float32))
    )


def loop(tf, x):
    return tf.while_loop(lambda i, y: i < 4, lambda i, y: (i + 1, tf.tanh(y * x) + 1.0), (0, x))[1]


def nested_loops(tf, x):
    def body(i, y):
        return i + 1, tf.while_loop(lambda j, z: j <= i, lambda j, z: (j + 1, tf.sin(z + x)), (0, y))[1]

    return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]


def growing_loop(tf, x):
    shapes = [tf.TensorShape([None])]
    return tf.reduce_sum(tf.while_loop(lambda y: tf.size(y) < 20, lambda y: tf.concat([y, y * y], 0), [x], shapes))


def branches(tf, x):
    y = tf.sin(x)
    inner = tf.cond(x[0] > 0, lambda: tf.cond(x[1] > 0, lambda: y * x, lambda: y * y), lambda: tf.exp(x))
    return inner + tf.cond(x[1] > 0, lambda: tf.tanh(y), lambda: tf.ones([3]))


def branches_in_loops_in_branches(tf, x):
    def body(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y * x, lambda: y + 1.0)

    def looped():
        return tf.while_loop(lambda i, y: i < 5, body, (0, x))[1]

    return tf.cond(x[0] > 0, looped, lambda: x) + tf.cond(x[1] > 0, looped, lambda: -x)


def assigning_loop(tf, x):
    total = tf.Variable([0.0, 0.0, 0.0], use_resource=False)

    def body(i):
        with tf.control_dependencies([tf.assign_add(total, x)]):
            return i + 1

    with tf.control_dependencies([total.initializer]):
        count = tf.while_loop(lambda i: i < 3, body, [tf.constant(0)])
    with tf.control_dependencies([count]):
        return tf.assign_add(total, x)


SMOOTH = [plain, loop, nested_loops, growing_loop, branches, branches_in_loops_in_branches]


@pytest.mark.parametrize("add_shapes", [False, True])
@pytest.mark.parametrize("program", [*SMOOTH, assigning_loop])
def test_an_imported_graph_gives_tensorflows_values_and_gradients(tensorflow, session, program, add_shapes):
    def results(tf, session, x, y):
        return session.run([y, *(tf.gradients(y * y, x) if program in SMOOTH else [])], {x: X})

    with tensorflow.Graph().as_default() as graph, tensorflow.Session() as their_session:
        x = tensorflow.placeholder(tensorflow.float32, [3], "x")
        y = tensorflow.identity(program(tensorflow, x), "y")
        stored = graph.as_graph_def(add_shapes=add_shapes)
        expected = results(tensorflow, their_session, x, y)
    assert program in (plain, branches) or {"Enter", "NextIteration", "Exit"} <= {node.op for node in stored.node}

    x, y = tf.import_graph_def(tf.GraphDef.FromString(stored.SerializeToString()), return_elements=["x:0", "y:0"])
    assert y.name == "import/y:0"
    for ours, theirs in zip(results(tf, session, x, y), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_inputs_can_be_replaced_and_names_stay_apart(session):
    with tf.Graph().as_default() as graph:
        tf.square(tf.placeholder(tf.float32, name="x"), name="y")
    (once,) = tf.import_graph_def(graph.as_graph_def(), {"x": 3.0}, ["y:0"], name="")
    twice, op = tf.import_graph_def(graph.as_graph_def(), {"x:0": once}, ["y:0", "y"], name="")
    assert (once.name, op.name, session.run(twice)) == ("y:0", "y_1", 81)


ONE = 'node { name: "one" op: "Const" attr { key: "dtype" value { type: DT_INT32 } } '
ONE += 'attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }'
ENTER = 'node { name: "e" op: "Enter" input: "one" attr { key: "frame_name" value { s: "f" } } }'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('node { name: "a" op: "Neg" input: "b" } node { name: "b" op: "Neg" input: "a" }', "cycle"),
        ('node { name: "a" op: "Neg" input: "nowhere" }', "'nowhere' is not in the GraphDef"),
        ('node { name: "a" op: "Neg" input: "one:1" }', "'one:1' cannot be an input"),
        ('node { name: "one" op: "NoOp" }', "not unique"),
        ('node { name: "a" op: "Exit" input: "one" }', "not where a while loop has it"),
        (ENTER, "no LoopCond"),
        (ENTER + 'node { name: "a" op: "Add" input: "e" input: "one" }', "different loops"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(text, cause):
    with pytest.raises((ValueError, tf.errors.UnimplementedError), match=cause):
        tf.import_graph_def(text_format.Parse(ONE + text, tf.GraphDef()))
