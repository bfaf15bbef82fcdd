"""The order of a step's reads and writes of reference variables.

TensorFlow 1.14 gives these answers too, except where a comment says otherwise.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf

pytestmark = pytest.mark.usefixtures("session")


def initialized(value, **options):
    variable = tf.Variable(value, **options)
    variable.initializer.run()
    return variable


def test_a_write_follows_the_writes_that_it_depends_on():
    v = initialized(1.0)
    with tf.control_dependencies([tf.assign_add(v, 10.0)]):
        overwrite = tf.assign(v, 5.0)
    with tf.control_dependencies([overwrite]):
        last = tf.assign_sub(v, 2.0)
    assert last.eval() == 3


def test_unordered_updates_all_count(session):
    v = initialized([1.0, 2.0])
    rows = tf.scatter_add(v, [1, 1], [100.0, 200.0], use_locking=True)
    session.run(
        [tf.assign_add(v, [10.0, 10.0], use_locking=True), tf.assign_sub(v, [1.0, 1.0], use_locking=True), rows]
    )
    assert v.eval().tolist() == [10, 311]


# TensorFlow races here.
@pytest.mark.parametrize("update_is_older", [False, True])
def test_an_unordered_assign_comes_before_an_update(session, update_is_older):
    v = initialized(1.0)
    makers = [lambda: tf.assign(v, 5.0), lambda: tf.assign_add(v, 10.0)]
    session.run([make() for make in (makers[::-1] if update_is_older else makers)])
    assert v.eval() == 15


# TensorFlow races here.
def test_unordered_assigns_go_in_the_order_of_their_nodes(session):
    v = initialized(0)
    older, newer = tf.assign(v, 1), tf.assign(v, 2)
    session.run([newer, older])
    assert v.eval() == 2


# TensorFlow races here.
def test_clipping_beside_training_does_not_erase_the_training(session):
    w = initialized(4.0)
    train = tf.train.GradientDescentOptimizer(0.125).minimize(w * w)
    session.run([train, tf.assign(w, tf.minimum(w, 2.0))])
    assert w.eval() == 2 - 0.125 * 8


@pytest.mark.parametrize(
    "alias_of",
    [
        pytest.param(lambda v: v.value(), id="read"),
        pytest.param(lambda v: tf.identity(tf.identity(v)), id="identity"),
        pytest.param(lambda v: tf.raw_ops.Switch(data=v, pred=tf.placeholder_with_default(True, []))[1], id="switch"),
        pytest.param(lambda v: tf.assign_add(v, [0.0]), id="write"),
    ],
)
def test_an_alias_shows_a_later_write(alias_of):
    v = initialized([1.0])
    alias = alias_of(v)
    with tf.control_dependencies([alias]):
        write = tf.assign_add(v, [10.0])
    with tf.control_dependencies([write]):
        doubled = alias * 2
    assert doubled.eval() == [22]


# In TensorFlow it is an alias.
def test_reshape_takes_a_snapshot():
    v = initialized([1.0])
    snapshot = tf.reshape(v, [1, 1])
    with tf.control_dependencies([snapshot]):
        write = tf.assign_add(v, [10.0])
    with tf.control_dependencies([write]):
        doubled = snapshot * 2
    assert doubled.eval() == [[2]]


def test_a_consumer_sees_the_last_write_that_it_depends_on(session):
    v = initialized(1.0)
    seen = [v * 2]
    for _ in range(2):
        with tf.control_dependencies([seen[-1]]):
            write = tf.assign_add(v, 10.0)
        with tf.control_dependencies([write]):
            seen.append(v * 2)
    assert session.run(seen) == [2, 22, 42]


# TensorFlow races here.
def test_a_consumer_does_not_see_writes_that_it_does_not_depend_on(session):
    v = initialized(1.0)
    first = tf.assign_add(v, 10.0)
    with tf.control_dependencies([first]):
        second = tf.assign_add(v, 100.0)
    assert session.run([v * 2, first * 2, second * 2]) == [2, 22, 222]


# TensorFlow races here.
def test_the_loss_fetched_with_training_is_that_before_the_update(session):
    w = initialized(4.0)
    loss = w * w
    train = tf.train.GradientDescentOptimizer(0.125).minimize(loss)
    assert [session.run([train, loss])[1] for _ in range(2)] == [16, 9]


# TensorFlow races here.
def test_two_variables_can_swap(session):
    a, b = initialized([1, 2, 3]), initialized([4, 5, 6])
    session.run([tf.assign(a, b), tf.assign(b, a)])
    assert (a.eval().tolist(), b.eval().tolist()) == ([4, 5, 6], [1, 2, 3])


def test_conds_can_return_variables_that_each_others_writes_replace(session):
    a, b, taken = initialized(1), initialized(2), tf.placeholder(tf.bool, [])
    results = []
    for written, read in (a, b), (b, a):
        with tf.control_dependencies([tf.assign(written, 0)]):
            results.append(tf.cond(taken, read.value, read.value))
    assert session.run(results, {taken: True}) == [2, 1]


def test_a_variable_can_take_its_own_elements_in_another_order():
    start = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    v = initialized(start)
    np.testing.assert_array_equal(tf.assign_add(v, tf.transpose(v)[::-1]).eval(), start + start.T[::-1])


def test_each_iteration_of_a_loop_sees_the_writes_that_it_depends_on():
    v = initialized(0)

    def body(i, total):
        with tf.control_dependencies([total]):
            write = tf.assign_add(v, i + 1)
        with tf.control_dependencies([write]):
            return i + 1, total * 10 + v

    _, total = tf.while_loop(lambda i, _: i < 3, body, [0, 0], parallel_iterations=1)
    assert total.eval() == 136
    assert v.eval() == 6


@pytest.mark.parametrize("taken", [False, True])
def test_a_dead_write_does_not_count(taken):
    v = initialized(1.0)
    condition = tf.placeholder(tf.bool, [])
    with tf.control_dependencies([tf.cond(condition, lambda: tf.assign(v, 5.0), lambda: tf.constant(0.0))]):
        doubled = v * 2
    assert doubled.eval({condition: taken}) == (10 if taken else 2)


def test_a_cond_on_a_variable_sees_the_write_that_it_depends_on():
    flag = initialized(False)
    with tf.control_dependencies([tf.assign(flag, True)]):
        chosen = tf.cond(flag, lambda: 1, lambda: 0)
    assert chosen.eval() == 1


def test_a_cond_takes_one_branch_while_another_thread_changes_its_predicate(session):
    flag, x = initialized(False), tf.constant(1)
    flip = tf.assign(flag, tf.logical_not(flag)).op
    chosen = tf.cond(flag, lambda: x + 1, lambda: x - 1)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(session.run, [flip, chosen] * 2000)) <= {None, 0, 2}


def test_fetching_an_alias_gives_the_value_at_the_end_of_the_step(session):
    w, step = initialized(4.0), initialized(0, trainable=False)
    train = tf.train.GradientDescentOptimizer(0.125).minimize(w * w, global_step=step)
    assert session.run([train, step, tf.identity(step), w])[1:] == [1, 1, 3]


def test_fetching_an_earlier_write_gives_the_value_at_the_end_of_the_step(session):
    v = initialized(0.0)
    first = tf.assign_add(v, 1.0)
    with tf.control_dependencies([first]):
        second = tf.assign_add(v, 10.0)
    assert session.run([first, second]) == [11, 11]


def test_fetched_and_fed_arrays_do_not_share_the_variables_memory(session):
    v = initialized([0.0, 0.0])
    value = tf.placeholder(tf.float32, [2])
    fed = np.array([1, 2], np.float32)
    fetched = session.run(tf.assign(v, value), {value: fed})
    session.run(tf.assign_add(v, [10.0, 10.0]))
    assert fed.tolist() == fetched.tolist() == [1, 2]


def test_a_read_stays_after_a_blocking_op_that_its_consumer_depends_on(session):
    v = initialized(1.0)
    started, resumed = tf.FIFOQueue(1, tf.int32, [[]]), tf.FIFOQueue(1, tf.int32, [[]])
    with tf.control_dependencies([started.enqueue(0)]):
        wait = resumed.dequeue()
    with tf.control_dependencies([wait]):
        doubled = v * 2
    meanwhile = [started.dequeue(), tf.assign_add(v, 10.0), resumed.enqueue(0)]
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(session.run, doubled)
        for op in meanwhile:
            session.run(op)
        assert result.result() == 22


# TensorFlow manages a chain of two variables, but not this one.
def test_an_initializer_runs_after_those_of_the_variables_that_it_reads(session):
    a = tf.Variable(2.0)
    b = tf.Variable(a * 3)
    c = tf.Variable(a + b)
    session.run(tf.variables_initializer([c, b, a]))
    assert session.run([a, b, c]) == [2, 6, 8]


def test_an_initializer_leaves_the_variables_that_it_reads_as_they_are():
    a = initialized(2.0)
    b = tf.Variable(a.initialized_value() * 3)
    tf.assign(a, 5.0).eval()
    b.initializer.run()
    assert (a.eval(), b.eval()) == (5, 15)


def test_locked_updates_from_several_threads_are_atomic(session):
    v = initialized(np.zeros(1000, np.int32))
    increment = tf.assign_add(v, np.ones(1000, np.int32), use_locking=True).op
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session.run, [increment] * 2000))
    np.testing.assert_array_equal(v.eval(), 2000)


def test_unlocked_updates_from_several_threads_lose_at_most_some_of_each_other(session):
    v = initialized(np.zeros(100_000, np.int32))
    increment = tf.assign_add(v, tf.ones_like(v)).op
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session.run, [increment] * 400))
    assert 1 <= v.eval().min() <= v.eval().max() <= 400


def test_a_variable_can_change_its_shape():
    v = initialized([1], validate_shape=False)
    grow = tf.assign(v, tf.concat([v, v + 1], 0), validate_shape=False)
    total = tf.reduce_sum(v)
    assert [(grow.eval().size, total.eval()) for _ in range(3)] == [(2, 3), (4, 8), (8, 20)]


# TensorFlow races here.
def test_other_threads_see_a_whole_value_while_the_shape_changes(session):
    v = initialized(tf.fill([1], 1), validate_shape=False)
    size = tf.placeholder(tf.int32, [])
    resize = tf.assign(v, tf.fill([size], size), validate_shape=False).op
    negated = -v

    def resize_and_read(turn):
        session.run(resize, {size: 1 + 997 * (turn % 5)})
        value = session.run(negated)
        return (value == -value.size).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(resize_and_read, range(400)))


# TensorFlow keeps the updates that came before the bad index.
def test_a_scatter_with_a_bad_index_changes_nothing():
    v = initialized([1.0, 2.0])
    indices = tf.placeholder(tf.int32, [2])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.scatter_add(v, indices, [10.0, 10.0]).eval({indices: [0, 2]})
    assert v.eval().tolist() == [1, 2]


def test_variables_swap_through_loops_that_write_them():
    a, b = initialized(1.0), initialized(10.0)

    def add_twice(target, source):
        def body(i):
            with tf.control_dependencies([tf.assign_add(target, source)]):
                return i + 1

        return tf.while_loop(lambda i: i < 2, body, [0])

    session = tf.get_default_session()
    session.run([add_twice(a, b), add_twice(b, a)])
    assert session.run([a, b]) == [21, 12]
