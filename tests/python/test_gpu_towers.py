"""Copies and reductions between the GPUs of one process."""

import numpy as np
import pytest

import tensormill as tf
from gpu_process import counting, gpu_environment, needs_counters, needs_two_gpus, on_gpu  # noqa: F401
from test_gpu import python, started

pytestmark = needs_two_gpus
VALUES = np.array([[1, 0, 3, 7], [4, 5, 2, 7]])


def towers(values):
    """A tensor that is computed on each GPU."""
    parts = []
    for index, value in enumerate(values):
        with tf.device(f"/gpu:{index}"):
            parts.append(tf.add(tf.Variable(value - 1), 1))
    return parts


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.int16])
@on_gpu
def test_every_tower_gets_the_result(dtype):
    parts = towers(VALUES.astype(dtype))
    with started() as session:
        for name in "sum", "prod", "min", "max":
            results = getattr(tf.contrib.nccl, f"all_{name}")(parts)
            assert [result.device for result in results] == [part.device for part in parts]
            np.testing.assert_array_equal(session.run(results), [getattr(VALUES, name)(0)] * 2)
            np.testing.assert_array_equal(session.run(results[1]), getattr(VALUES, name)(0))


@on_gpu
def test_extremes_keep_nan():
    parts = towers(np.float32([[np.nan, 1], [2, np.nan]]))
    with started() as session:
        assert np.isnan(session.run([tf.contrib.nccl.all_min(parts), tf.contrib.nccl.all_max(parts)])).all()


@on_gpu
def test_gradients():
    parts = towers(VALUES.astype(np.float32))
    sums, products = tf.contrib.nccl.all_sum(parts), tf.contrib.nccl.all_prod(parts)
    with started() as session:
        np.testing.assert_array_equal(session.run(tf.gradients([sums[0], 2 * sums[1]], parts)), np.full((2, 4), 3))
        np.testing.assert_array_equal(session.run(tf.gradients(3 * products[1], parts)), 3 * VALUES[::-1])


@on_gpu
def test_parts_may_be_anywhere_but_must_have_one_shape():
    parts = []
    for index in range(2):
        with tf.device(f"/gpu:{index}"):
            parts.append(tf.placeholder(tf.float32))
    sums = tf.contrib.nccl.all_sum(parts)
    for gpus in range(3):
        with started(gpus=gpus) as session:
            np.testing.assert_array_equal(session.run(sums, dict(zip(parts, VALUES, strict=True))), [VALUES.sum(0)] * 2)
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(sums, {parts[0]: [1, 2], parts[1]: [1, 2, 3]})


@needs_counters
@pytest.mark.parametrize(("reduces", "expected"), [(True, {"all_reduces": 1}), (False, {"peer_copies": 2})])
@on_gpu
def test_the_host_takes_no_part(reduces, expected):
    parts = towers(VALUES.astype(np.float32))
    totals, updates = [], []
    for index, result in enumerate(tf.contrib.nccl.all_sum(parts) if reduces else parts[::-1]):
        with tf.device(f"/gpu:{index}"):
            totals.append(tf.Variable(tf.zeros(4)))
            updates.append(totals[-1].assign_add(result).op)
    with started() as session:
        session.run(updates)
        with counting() as counts:
            session.run(updates)
        np.testing.assert_array_equal(session.run(totals), [2 * VALUES.sum(0)] * 2 if reduces else 2 * VALUES[::-1])
    assert {name: count for name, count in counts.items() if count and name not in ("launches", "replays")} == expected


def test_without_gpus_the_graph_has_only_tensorflows_ops():
    program = """
parts = []
for index in range(2):
    with tf.device(f"/gpu:{index}"):
        parts.append(tf.constant(1.0))
tf.contrib.nccl.all_sum(parts)
print(*sorted({op.type for op in tf.get_default_graph().get_operations()}))
"""
    assert python(program, TENSORMILL_GPU_LIBRARY="/missing.so").stdout == "Add Const Identity\n"


@needs_counters
def test_without_nccl_there_is_one_line_and_the_same_result():
    program = """
parts = []
for index in range(2):
    with tf.device(f"/gpu:{index}"):
        parts.append(2 * tf.Variable([index + 1.0]))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for reduce in tf.contrib.nccl.all_sum, tf.contrib.nccl.all_prod:
        print(*session.run(reduce(parts)))
"""
    result = python(program, TENSORMILL_SIMULATOR_NO_TEAMS="1")
    assert result.stdout == "[6.] [6.]\n[8.] [8.]\n"
    assert result.stderr.count("without NCCL") == 1


@on_gpu
def test_a_keras_model_shares_its_batches():
    model = tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=(4,))])
    shared, x, start = tf.keras.utils.multi_gpu_model(model, 2), np.float32([*VALUES, VALUES[0]]), model.get_weights()
    results = []
    for each in model, shared:
        model.set_weights(start)
        each.compile("sgd", "mse")
        each.train_on_batch(x, x[:, :2])
        results.append(each.predict(x))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)
