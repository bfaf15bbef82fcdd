"""Memory stays flat. Each workload gives an action, which a new process repeats."""

import itertools

import numpy as np
import pytest

import tensormill as tf
from endurance import size
from endurance.processes import holdings, in_child

# What the whole run may add once its caches are full. The full runs leave less than a byte for each step.
ALLOWED = {"resident": 4 << 20, "heap": 128 << 10, "objects": 200, "files": 0, "threads": 0}


def classifier(x, labels):
    hidden = tf.nn.dropout(tf.layers.dense(x, 16, tf.nn.relu), rate=0.1)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(hidden, 3))
    return loss, tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())


def started():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    return session


def training_steps():
    x, labels = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.int32, [None])
    loss, train = classifier(x, labels)
    session = started()
    return lambda i: session.run({"loss": loss, "train": train}, {x: np.eye(4), labels: [0, 1, 2, i % 3]})


def steps_with_kernels():
    """An iterator, strings, a table, a queue, a branch, a loop with its gradient, Python and a summary."""
    words = tf.data.Dataset.range(10).map(tf.as_string).shuffle(5).repeat().batch(2)
    ids = tf.contrib.lookup.index_table_from_tensor(["1", "2"]).lookup(tf.data.make_one_shot_iterator(words).get_next())
    queue, rate = tf.FIFOQueue(1, tf.float32, [[2]]), tf.Variable(0.5)
    with tf.control_dependencies([queue.enqueue(tf.cast(ids, tf.float32))]):
        x = queue.dequeue()
    total = tf.scan(lambda state, item: state * rate + item, x)[-1]
    slope = tf.cond(
        total > 0, lambda: tf.gradients(total, rate)[0], lambda: tf.py_func(np.negative, [total], tf.float32)
    )
    summary = tf.summary.scalar("slope", slope)
    session = started()
    return lambda i: session.run(summary)


def failing_steps():
    index = tf.placeholder(tf.int32, [])
    session, item = tf.Session(), tf.gather([1.0, 2.0], index)

    def fail(i):
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(item, {index: i + 2})

    return fail


def sessions_of_one_graph():
    """Each has a thread that reads ahead. Every other one is dropped, and not closed."""
    batches = tf.data.Dataset.from_tensors((np.eye(4, dtype=np.float32), [0, 1, 2, 0])).repeat().prefetch(1)
    step = classifier(*tf.data.make_one_shot_iterator(batches).get_next())
    initializer = tf.global_variables_initializer()

    def use_a_session(i):
        session = tf.Session()
        session.run(initializer)
        session.run(step)
        if i % 2:
            session.close()

    return use_a_session


def sessions_of_new_graphs():
    def use_a_graph(i):
        with tf.Graph().as_default(), tf.Session() as session:
            weights = tf.get_variable(f"weights_{i}", initializer=[float(i), 1.0])
            train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(weights * weights))
            session.run(weights.initializer)
            session.run(train)

    return use_a_graph


def distinct_shapes():
    x = tf.placeholder(tf.float32, [None, None, 4])
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_logsumexp(tf.layers.dense(x, 8, tf.tanh)))
    shapes = np.random.default_rng(0).permutation([*itertools.product(range(1, 121), range(1, 101), [4])])
    session = started()
    return lambda i: session.run(train, {x: np.ones(shapes[i], np.float32)})


def growth(workload, warm_up, count):
    action = workload()
    for i in range(warm_up):
        action(i)
    holdings()  # Its first call loads things.
    before = holdings()
    for i in itertools.chain(range(warm_up, warm_up + count), range(warm_up)):  # So the caches end as they began.
        action(i)
    return before, {name: held - before[name] for name, held in holdings().items()}


@pytest.mark.parametrize(
    ("workload", "warm_up", "count"),
    [
        (training_steps, 1000, size(10_000, 1_000_000)),
        (steps_with_kernels, 1000, size(3000, 1_000_000)),
        (failing_steps, 100, size(2000, 100_000)),
        (sessions_of_one_graph, 50, size(100, 10_000)),
        (sessions_of_new_graphs, 1000, size(100, 10_000)),  # Python's own caches of names fill slowly.
        (distinct_shapes, 2000, size(500, 10_000)),  # A region keeps 1,024 bindings.
    ],
)
def test_memory_stays_flat(workload, warm_up, count):
    before, added = in_child(growth, workload, warm_up, count, TENSORMILL_CACHE_DIR="")  # LLVM loads in the warm-up.
    print(f"{count} times, from {before['resident'] >> 20} MB resident, added {added}")
    assert not {name: amount for name, amount in added.items() if amount > ALLOWED[name]}
