"""Sixteen threads use one session at once, from its first step, and NumPy checks every answer."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from endurance import size

THREADS = 16
ROUNDS = size(10, 1000)
WIDTH = 96

pytestmark = pytest.mark.usefixtures("without_gpus")


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def in_threads(work):
    """Gives what each `work(numbers)` does. They start together, each with its own random numbers."""
    barrier = threading.Barrier(THREADS)

    def run(thread):
        barrier.wait()
        return work(np.random.default_rng(thread))

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def small_integers(numbers, *shape):
    """Their products and sums are exact in any order."""
    return numbers.integers(-2, 3, shape).astype(np.float32)


def test_steps_of_many_kinds_and_shapes(session):
    numbers = np.random.default_rng(0)
    matrix, taps = small_integers(numbers, WIDTH, WIDTH), small_integers(numbers, 2, WIDTH, 8)
    x, n, weights = tf.placeholder(tf.float32, [None, WIDTH]), tf.placeholder(tf.int32, []), tf.Variable(matrix)
    hidden = tf.nn.relu(x @ weights)
    looped = tf.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + x), (0, hidden))[1]
    kinds = [
        (hidden @ weights, lambda x, n: np.maximum(x @ matrix, 0) @ matrix),
        (tf.gradients(x @ weights, weights)[0][:, 0], lambda x, n: x.sum(0)),
        (tf.nn.conv1d(x[None], taps, 1, "VALID")[0], lambda x, n: x[:-1] @ taps[0] + x[1:] @ taps[1]),
        (looped, lambda x, n: np.maximum(x @ matrix, 0) + n * x),
        (tf.gradients(looped - hidden, x)[0], lambda x, n: np.full_like(x, n)),
        (tf.cond(n > 2, lambda: tf.transpose(x), lambda: -x), lambda x, n: x.T if n > 2 else -x),
        (tf.sort(tf.boolean_mask(x, x > 0)), lambda x, n: np.sort(x[x > 0])),
        (tf.string_to_number(tf.as_string(x[0])), lambda x, n: x[0]),
        (tf.py_func(np.square, [x], tf.float32) + x, lambda x, n: x * x + x),
    ]
    out_of_range = tf.gather(x, n + 1000)
    session.run(weights.initializer)

    def work(numbers):
        for _ in range(ROUNDS):
            rows, count = small_integers(numbers, numbers.integers(2, 300), WIDTH), numbers.integers(6)
            chosen = [kinds[i] for i in numbers.choice(len(kinds), 2)]
            results = session.run([tensor for tensor, _ in chosen], {x: rows, n: count})
            for result, (_, formula) in zip(results, chosen, strict=True):
                assert np.array_equal(result, formula(rows, int(count)))
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"100{count} is not in"):
                session.run(out_of_range, {x: rows, n: count})

    in_threads(work)


def test_every_thread_sees_new_weights(session):
    """Products keep a packed copy of their weights between steps."""
    x, weights = tf.placeholder(tf.float32, [None, WIDTH]), tf.Variable(tf.zeros([WIDTH, WIDTH]))
    product, numbers = x @ weights, np.random.default_rng(0)

    def work(numbers):
        rows = small_integers(numbers, numbers.integers(1, 200), WIDTH)
        assert np.array_equal(session.run(product, {x: rows}), rows @ matrix)

    for _ in range(ROUNDS // 5):
        weights.load(matrix := small_integers(numbers, WIDTH, WIDTH), session)
        in_threads(work)


def test_shared_state_loses_and_repeats_nothing(session):
    item = tf.data.make_one_shot_iterator(tf.data.Dataset.range(THREADS * ROUNDS).prefetch(2)).get_next()
    queue, counts = tf.FIFOQueue(THREADS, tf.int64, [[]]), tf.Variable(np.zeros(THREADS * ROUNDS, np.int32))
    total = tf.Variable(np.zeros(1000, np.int64), use_resource=True)
    put, taken = queue.enqueue(item), queue.dequeue()
    updates = tf.scatter_add(counts, taken, 1, use_locking=True).op, total.assign_add(tf.fill([1000], taken)).op
    session.run(tf.global_variables_initializer())
    in_threads(lambda _: [session.run(step) for _ in range(ROUNDS) for step in (put, updates)])
    assert (session.run(counts) == 1).all()
    assert (session.run(total) == sum(range(THREADS * ROUNDS))).all()


def test_the_graph_grows_while_steps_run(session):
    x = tf.placeholder(tf.int64, [])

    def work(numbers):
        for factor, value in numbers.integers(1000, size=(ROUNDS // 5, 2)):
            with session.graph.as_default():
                y = tf.cond(x > 500, lambda factor=factor: x * factor, lambda: -x)
            assert session.run(y, {x: value}) == (value * factor if value > 500 else -value)

    in_threads(work)
