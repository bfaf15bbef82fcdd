"""Staging areas, critical sections and accumulators."""

import threading

import pytest

import tensormill as tf
from input_files import plain


def waits(session, fetch):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetch, options=tf.RunOptions(timeout_in_ms=20))


def test_a_staging_area_keeps_order_and_its_limits(session):
    area = tf.contrib.staging.StagingArea([tf.int32, tf.string], [[], None], ["n", "s"], capacity=2)
    n = tf.placeholder(tf.int32, [])
    put, get = area.put({"n": n, "s": "x"}), area.get()
    waits(session, get)
    session.run(put, {n: 1})
    session.run(put, {n: 2})
    waits(session, area.put({"n": 0, "s": ""}))
    assert session.run(area.peek(1)) == {"n": 2, "s": b"x"}
    assert session.run([put, get], {n: 3})[1]["n"] == 1
    assert session.run(area.size()) == 2
    session.run(area.clear())
    assert session.run(area.size()) == 0

    small = tf.contrib.staging.StagingArea(tf.float32, memory_limit=12)
    session.run(small.put([[1.0, 2.0]]))
    waits(session, small.put([[1.0, 2.0]]))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        session.run(small.put([tf.ones([4])]))


def test_a_critical_section_admits_one_step_at_a_time(session):
    section, total = tf.CriticalSection(), tf.Variable(tf.constant(0, tf.int64))

    def increment():
        return tf.assign(total, tf.py_func(lambda x: threading.Event().wait(0.0005) + x + 1, [total], tf.int64))

    step, seen = section.execute(increment), []
    session.run(total.initializer)
    threads = [threading.Thread(target=lambda: seen.extend([session.run(step) for _ in range(20)])) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(1, 81))


def test_a_critical_section_may_use_its_own_results_and_survives_failure(session):
    section, x = tf.CriticalSection(), tf.placeholder(tf.int32, [])
    first = section.execute(lambda: 6 // x)
    second = section.execute(lambda: {"n": first + 1, "op": tf.no_op()})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(second, {x: 0})
    assert session.run(second, {x: 2}, options=tf.RunOptions(timeout_in_ms=10000)) == {"n": 4, "op": None}
    with pytest.raises(ValueError, match="deadlock"):
        section.execute(lambda: section.execute(lambda: x))


@pytest.mark.parametrize("reduction", ["MEAN", "SUM"])
def test_accumulators_agree_with_tensorflow(reduction, on_both):
    def program(tf):
        dense = tf.ConditionalAccumulator(tf.float32, [2], reduction_type=reduction)
        sparse = tf.SparseConditionalAccumulator(tf.float64, [4, 2], reduction_type=reduction)
        assert isinstance(dense, tf.ConditionalAccumulatorBase)
        with tf.Session() as session:
            session.run([dense.set_global_step(2), sparse.set_global_step(2)])
            for step, rows in (1, [0]), (2, [0, 3]), (5, [1, 3]):
                session.run(dense.apply_grad([step, 1.0], step))
                values = tf.constant([[step, row] for row in rows], tf.float64)
                session.run(sparse.apply_indexed_slices_grad(tf.IndexedSlices(values, tf.constant(rows)), step))
            counts = session.run([dense.num_accumulated(), sparse.num_accumulated()])
            taken = session.run([dense.take_grad(2), sparse.take_grad(1)[:2]])
            session.run(dense.apply_grad([1.0, 1.0], 2))  # Now stale.
            return plain([counts, taken, session.run(dense.num_accumulated())])

    ours, theirs = on_both(program)
    assert ours == theirs


def test_an_accumulator_waits_for_enough_gradients_and_checks_them(session):
    dense, sparse = tf.ConditionalAccumulator(tf.float32), tf.SparseConditionalAccumulator(tf.float32, [2])
    session.run(dense.apply_grad([1.0]))
    waits(session, dense.take_grad(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Shape mismatch"):
        session.run(dense.apply_grad([1.0, 2.0]))
    assert session.run([dense.take_grad(2), dense.apply_grad([3.0])])[0] == [2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Index 2"):
        session.run(sparse.apply_grad([2], [1.0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Index 1"):
        session.run(tf.SparseConditionalAccumulator(tf.float32).apply_grad([1], [1.0], grad_shape=[1]))
    assert plain(session.run([sparse.take_indexed_slices_grad(1), sparse.apply_grad([1], [5.0])])[0]) == [[5], [1], [2]]
