"""Random nests of loops and branches, with their gradients, pass between TensorFlow and Tensormill in both directions.

TENSORMILL_TEST_SEEDS sets how many.
"""

import os
import random

import numpy as np
import pytest

import tensormill

X = np.array([0.5, -0.75, 0.25])
SEEDS = range(int(os.environ.get("TENSORMILL_TEST_SEEDS", "4")))


def formula(tf, seed, values, depth):
    """A vector from some of `values`. Each part has a seed of its own, since an engine may trace it twice."""
    choices = random.Random(seed)
    a, b, n = choices.choice(values), values[-1], choices.randrange(3)

    def part(number, *more):
        return formula(tf, f"{seed}.{number}", [*values, *more], depth - 1)

    match choices.choice(["loop", "cond", "scan", "chain"]) if depth else None:
        case "loop":
            return tf.while_loop(lambda i, _: i < n + 1, lambda i, y: (i + 1, part(0, y)), (0, a))[1] + b
        case "cond":
            return tf.cond(b[n] > 0.1, lambda: part(0), lambda: part(1) if n else a)
        case "scan":
            return tf.reduce_mean(tf.scan(lambda y, row: part(0, row, y), tf.stack([a, b]), b), 0)
        case "chain":
            return part(1, part(0))
    return tf.sin(a * b + n)


def build(tf, seed, wrap=lambda function: function, order=1):
    """The graph of a formula, the graph with its derivatives too, and the names of them all."""
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float64, [3], "x")
        y = tf.identity(wrap(lambda x: formula(tf, seed, [x], depth=3))(x), "y")
        forward = graph.as_graph_def(add_shapes=bool(seed % 2))
        names = [tensor.name for tensor in derivatives(tf, y, x, order)]
        return forward, graph.as_graph_def(add_shapes=bool(seed % 2)), names


def derivatives(tf, y, x, order):
    return [y, *derivatives(tf, tf.gradients(y * y, x)[0], x, order - 1)] if order else [y]


def run(tf, graph_def, names=None, order=1):
    """The named tensors; or else y, and its derivatives as the importer takes them."""
    with tf.Graph().as_default(), tf.Session(config=plain_config(tf)) as session:
        stored = tf.GraphDef.FromString(graph_def.SerializeToString())
        x, y = tf.import_graph_def(stored, return_elements=["x:0", "y:0"], name="")
        return session.run(names or derivatives(tf, y, x, order), {x: X})


def plain_config(tf):
    """TensorFlow would spend most of the test optimizing."""
    config = tf.ConfigProto()
    if tf is not tensormill:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("as_functions", [False, True])
def test_tensorflows_graphs_run_and_are_differentiated(tensorflow, seed, as_functions):
    forward, whole, names = build(tensorflow, seed, *([tensorflow.function] if as_functions else []))
    expected = run(tensorflow, whole, names)
    np.testing.assert_allclose(run(tensormill, whole, names), expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(run(tensormill, forward), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_our_graphs_run_in_both_and_are_differentiated_again(tensorflow, seed):
    forward, whole, names = build(tensormill, seed, order=2)
    expected = run(tensorflow, whole, names)
    np.testing.assert_allclose(run(tensormill, whole, names), expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(run(tensormill, forward, order=2), expected, rtol=1e-9, atol=1e-12)
