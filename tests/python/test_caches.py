"""What steps cost, in counts."""

import gc
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from tensormill._core import counters

pytestmark = pytest.mark.usefixtures("without_gpus")


def cost_of(action):
    before = counters()
    action()
    return {name: count - before[name] for name, count in counters().items()}


@pytest.fixture
def train(session):
    x, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int32, [None])
    h = x
    for units in (512, 256, 10):
        weights = tf.Variable(tf.random_normal([int(h.shape[1]), units], stddev=0.03))
        logits = tf.matmul(h, weights) + tf.Variable(tf.zeros([units]))
        h = tf.nn.relu(logits)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
    fetches = [loss, tf.train.AdamOptimizer().minimize(loss)]
    session.run(tf.global_variables_initializer())
    return lambda batch: session.run(fetches, {x: np.ones((batch, 784), np.float32), labels: np.zeros(batch, np.int32)})


def test_a_warm_training_step_allocates_only_its_result(train):
    train(128)
    cost = cost_of(lambda: train(128))
    assert cost == {**dict.fromkeys(cost, 0), "allocations": 1}


def test_200_batch_sizes_need_a_handful_of_kernels_and_one_binding_each(train):
    train(128)
    cost = cost_of(lambda: [train(batch) for _ in range(2) for batch in range(1, 201)])
    assert cost["kernels"] <= 6
    assert (cost["plans"], cost["bindings"]) == (0, 199)


def test_a_loop_of_one_region_allocates_nothing_for_an_iteration(session):
    count = tf.placeholder(tf.int32, [])
    _, a, b = tf.while_loop(lambda i, a, b: i < count, lambda i, a, b: (i + 1, b + 1.0, a * 1.0 - 0.5), (0, 0.0, 0.0))
    assert session.run([a, b], {count: 4}) == [1, 1]
    assert cost_of(lambda: session.run([a, b], {count: 1000}))["allocations"] < 10
    assert session.run([a, b], {count: 5000}) == [1250, 1250]


def test_plans_outlast_new_nodes(session):
    x = tf.placeholder(tf.float32)
    y = x + 1
    session.run(y, {x: 1})
    assert cost_of(lambda: [(x * step, session.run(y, {x: step})) for step in range(20)])["plans"] == 0


def test_a_new_op_in_each_step_costs_the_same_each_time_and_gives_one_warning(session, caplog):
    gc.collect()  # Freeing what earlier tests left would count as a cost.
    v = tf.Variable(0.0)
    v.initializer.run()

    def grow():
        for _ in range(400):
            session.run(tf.assign_add(v, 2.0))

    first = grow.__code__.co_firstlineno
    grow()
    assert not caplog.messages
    gc.collect()  # Or the garbage of earlier tests might be freed in one round, and count against its bytes.
    costs = [cost_of(grow) for _ in range(3)]
    assert costs[0] == costs[2] and costs[0]["kernels"] == 0
    (message,) = caplog.messages
    assert f"{__file__}:{first + 2}" in message and "AssignAdd" in message


def test_many_plans_of_a_finished_graph_give_no_warning_and_are_not_all_kept(session, caplog):
    constants = [tf.constant(i) for i in range(1100)]
    assert [session.run(constant) for constant in constants] == list(range(1100))
    assert [cost_of(constants[i].eval)["plans"] for i in (-1, 0)] == [0, 1]
    assert not caplog.messages


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_reading_rows_after_a_sparse_update_does_not_copy_the_table(session):
    table, rows = tf.Variable(tf.zeros([1 << 20, 32])), tf.placeholder(tf.int32, [2])
    updated_rows = tf.gather(tf.scatter_add(table, rows, tf.ones([2, 32])), rows)
    table.initializer.run()
    before = resident_bytes()
    assert (session.run(updated_rows, {rows: [7, 7]}) == 2).all()
    assert resident_bytes() - before < 64 << 20  # A copy would stay in the session's arena.


def test_a_cond_that_runs_for_its_effects_does_not_copy_its_result(session):
    table, taken = tf.Variable(tf.zeros([100])), tf.placeholder(tf.bool, [])
    update = tf.cond(taken, lambda: tf.scatter_add(table, [7], [1.0]), lambda: table).op
    table.initializer.run()
    feeds = {taken: np.array(True)}
    update.run(feeds)
    assert cost_of(lambda: update.run(feeds))["allocations"] == 0
    assert table.eval()[7] == 2


def test_a_seeded_program_gives_the_same_bits_whatever_the_caches_hold(tmp_path):
    program = """if True:
        import sys
        import tensormill as tf
        tf.set_random_seed(1)
        rows = tf.placeholder(tf.int32, [])
        x, w = tf.random_normal([rows, 300]), tf.Variable(tf.random_normal([300, 70]))
        train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.tanh(x @ w) ** 2))
        for size in sys.argv[1:]:
            with tf.Session() as session:
                session.run(tf.global_variables_initializer())
                for _ in range(3):
                    session.run(train, {rows: int(size)})
                result = session.run(w)
        sys.stdout.buffer.write(result.tobytes())
    """
    environment = {**os.environ, "TENSORMILL_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", program, *sizes], env=environment)
        for sizes in (["1000"], ["1", "37", "1000"])
    )
    assert len(cold) == 300 * 70 * 4 and cold == warm


def test_a_graph_deeper_than_the_stack_runs(session):
    y = x = tf.placeholder(tf.int32, [3])
    one = tf.constant(1)
    for _ in range(20_000):
        y = tf.raw_ops.AddV2(y, one)
    assert list(session.run(y, {x: [0, 1, 2]})) == [20_000, 20_001, 20_002]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_opens_its_own_session_but_cannot_use_its_parents(session):
    total = tf.reduce_sum(tf.random_uniform([1 << 20]) * 0 + 1)
    session.run(total)

    def child():
        with pytest.raises(tf.errors.FailedPreconditionError, match="fork"):
            session.run(total)
        assert tf.Session().run(total) == 1 << 20

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_slices_at_a_loop_counter_are_bound_once(session):
    x = tf.placeholder(tf.float32, [None, 2, None])

    def body(t, total):
        return t + 1, total + x[t][0, 0] + x[0, :, t][1] + tf.reduce_sum(tf.slice(x, [t, 0, 0], [1, -1, 1]))

    total = tf.while_loop(lambda t, _: t < tf.shape(x)[0], body, (0, 0.0))[1]
    fetches, feeds = [total, tf.reduce_sum(tf.gradients(total, x))], {x: np.ones((100, 2, 100))}
    assert cost_of(lambda: session.run(fetches, feeds))["bindings"] < 20
    assert session.run(fetches, feeds) == [400, 400]
