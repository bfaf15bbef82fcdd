"""What steps cost, in counts."""

import multiprocessing

import numpy as np
import pytest

import tensormill as tf
from tensormill._core import counters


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
