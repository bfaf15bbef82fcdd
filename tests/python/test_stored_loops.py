"""TensorFlow 1's loops over TensorArrays, with the gradients that it stored and with those taken after importing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(4, 3)


def scanned(tf, x):
    return tf.scan(lambda state, row: tf.tanh(state * row + x[0]), x)


def nested_maps(tf, x):
    return tf.map_fn(lambda row: tf.map_fn(lambda number: tf.sin(number * row), row), x)


def growing_array(tf, x):
    def body(i, array):
        return i + 1, array.write(i, tf.exp(x[: i + 1]))

    return tf.while_loop(lambda i, _: i < 3, body, (0, tf.TensorArray(x.dtype, 0, True, infer_shape=False)))[1].concat()


def branching_map(tf, x):
    return tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: tf.sin(row * row), lambda: tf.exp(row)), x)


def imported(tensorflow, program):
    """Our x, y and stored gradient, and TensorFlow's values of the last two."""
    with tensorflow.Graph().as_default() as graph, tensorflow.Session() as session:
        x = tensorflow.placeholder(tensorflow.float32, [None, 3])
        y = program(tensorflow, x) ** 2
        (slope,) = tensorflow.gradients(y, x)
        expected = session.run([y, slope], {x: X})
    stored = tf.GraphDef.FromString(graph.as_graph_def(add_shapes=True).SerializeToString())
    assert {"TensorArrayGradV3", "StackPopV2", "ControlTrigger"} <= {node.op for node in stored.node}
    return *tf.import_graph_def(stored, return_elements=[x.name, y.name, slope.name]), expected


@pytest.mark.parametrize("program", [scanned, nested_maps, growing_array, branching_map])
def test_stored_and_new_gradients_agree_with_tensorflow(tensorflow, session, program):
    x, y, stored_slope, (value, slope) = imported(tensorflow, program)
    np.testing.assert_allclose(session.run(y, {x: X}), value, rtol=1e-5)
    # All in one step, where each must have gradient arrays of its own.
    new_slopes = [] if program is branching_map else [tf.gradients(y, x)[0] for _ in range(2)]
    for ours in session.run([stored_slope, *new_slopes], {x: X}):
        np.testing.assert_allclose(ours, slope, rtol=1e-4, atol=1e-6)


def test_concurrent_steps_share_no_arrays_or_stacks(tensorflow, session):
    x, _, slope, _ = imported(tensorflow, scanned)
    inputs = [np.tile(X, (count, 1)) for count in range(1, 25)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda value: session.run(slope, {x: value}), inputs))
    for value, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, session.run(slope, {x: value}))


@pytest.mark.usefixtures("without_gpus")
def test_a_step_leaves_nothing_behind_even_if_it_fails(session):
    from tensormill.contrib.memory_stats import BytesInUse

    index = tf.placeholder(tf.int32, [])
    large = tf.random_uniform([1 << 20])
    handle, flow = tf.raw_ops.TensorArrayV3(size=1, dtype=tf.float32)
    stack = tf.raw_ops.StackV2(max_size=-1, elem_type=tf.float32)
    pushed = tf.raw_ops.StackPushV2(handle=stack, elem=large)
    flow = tf.raw_ops.TensorArrayWriteV3(handle=handle, index=0, value=pushed, flow_in=flow)
    total = tf.reduce_sum(tf.raw_ops.TensorArrayReadV3(handle=handle, index=index, flow_in=flow, dtype=tf.float32))
    in_use = BytesInUse()
    session.run(total, {index: 0})
    before = session.run(in_use)
    for _ in range(10):
        session.run(total, {index: 0})
        with pytest.raises(tf.errors.InvalidArgumentError, match="Index 1 is outside a TensorArray of 1 elements"):
            session.run(total, {index: 1})
    assert session.run(in_use) < before + (1 << 22)
