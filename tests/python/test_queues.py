"""FIFO queues, and the ways in which a step that waits, or never ends, is stopped."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from tensorflow_peer import in_tensorflow

PATIENCE = 60  # Seconds, after which a test has hung.


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=PATIENCE * 1000)) as session:
        yield session


@pytest.fixture
def background():
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit


def briefly():
    return tf.RunOptions(timeout_in_ms=50)


def wait_for_size(queue, size):
    measure, deadline = queue.size(), time.monotonic() + PATIENCE
    while measure.eval() != size:
        assert time.monotonic() < deadline
        time.sleep(0.002)


def endless_loop():
    return tf.while_loop(lambda x: x >= 0, lambda x: x * 0.5, [1.0])


def life_of_a_queue(tf):
    """The name, static shapes and outcome of each op, in a story that never waits."""
    queue = tf.FIFOQueue(5, [tf.int32, tf.string], shapes=[[2], []], names=["pair", "word"])
    loose = tf.FIFOQueue(-1, tf.float32, name="loose")
    unknown = tf.placeholder_with_default([1, 2, 3], None)
    steps = [
        queue.enqueue({"pair": [1, 2], "word": "one"}),
        queue.enqueue_many({"pair": [[3, 4], [5, 6], [7, 8], [9, 0]], "word": ["a", "b", "c", "d"]}),
        queue.size(), queue.dequeue(), queue.dequeue_many(0), queue.dequeue_many(2),
        queue.enqueue({"pair": unknown, "word": "wrong"}),
        queue.is_closed(), queue.close(), queue.is_closed(), queue.close(), queue.close(cancel_pending_enqueues=True),
        queue.enqueue({"pair": [0, 0], "word": "late"}),
        queue.dequeue_many(3), queue.size(), queue.dequeue_up_to(3), queue.dequeue_up_to(3), queue.dequeue(),
        loose.enqueue(1.0), loose.enqueue([[2.0, 3.0]]), loose.dequeue_many(1), loose.dequeue(), loose.dequeue(),
    ]  # fmt: skip
    story = []
    with tf.Session() as session:
        for step in steps:
            parts = tf.nest.flatten(step)
            try:
                outcome = [np.asarray(value).tolist() for value in session.run(parts)]
            except tf.errors.OpError as error:
                outcome = type(error).__name__
            shapes = [part.shape.as_list() for part in parts if getattr(part, "shape", None)]
            story.append((parts[0].name, shapes, outcome))
    return story


def test_matches_tensorflow():
    assert life_of_a_queue(tf) == in_tensorflow(life_of_a_queue)


def test_elements_are_copies_of_feeds_and_variables(session):
    queue, x, v = tf.FIFOQueue(2, tf.float32), tf.placeholder(tf.float32), tf.Variable([1.0])
    array = np.float32([5])
    session.run(v.initializer)
    session.run(queue.enqueue(x), {x: array})
    session.run(queue.enqueue(v))
    array[0] = 0
    session.run(v.assign_add([1.0]))
    assert [queue.dequeue().eval()[0] for _ in range(2)] == [5, 1]


def test_batches_larger_than_the_queue_pass_within_one_step(session):
    queue = tf.FIFOQueue(2, tf.int32, shapes=[()])
    batch, _ = session.run([queue.dequeue_many(9), queue.enqueue_many([tf.range(9)])])
    assert batch.tolist() == list(range(9))


def summing_loop(queue, count):
    return tf.while_loop(lambda i, _: i < count, lambda i, total: (i + 1, total + queue.dequeue()), (0, 0))[1]


def test_two_loops_of_one_step_feed_each_other(session):
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])

    def produce(i):
        with tf.control_dependencies([queue.enqueue(i)]):
            return i + 1

    assert session.run([summing_loop(queue, 50), tf.while_loop(lambda i: i < 50, produce, [0])]) == [1225, 50]


def test_another_thread_feeds_a_loop(session, background):
    queue, x = tf.FIFOQueue(1, tf.int32, shapes=[()]), tf.placeholder(tf.int32, [])
    put = queue.enqueue(x)
    total = background(session.run, summing_loop(queue, 20))
    for value in range(20):
        session.run(put, {x: value})
    assert total.result() == 190


def test_a_dequeue_in_the_other_branch_takes_nothing():
    queue, p = tf.FIFOQueue(1, tf.int32, shapes=[()]), tf.placeholder(tf.bool, [])
    y = tf.cond(p, queue.dequeue, lambda: -1)
    queue.enqueue(7).run()
    assert [y.eval({p: value}) for value in (False, True, False)] == [-1, 7, -1]


def test_many_producers_and_consumers_lose_nothing(session, background):
    queue, x = tf.FIFOQueue(3, tf.int32, shapes=[()]), tf.placeholder(tf.int32, [None])
    put, take = queue.enqueue_many([x]), queue.dequeue_up_to(5)

    def consume():
        taken = []
        with pytest.raises(tf.errors.OutOfRangeError):
            while True:
                taken.extend(session.run(take))
        return taken

    consumers = [background(consume) for _ in range(3)]
    for producer in [background(session.run, put, {x: range(start, start + 7)}) for start in range(0, 700, 7)]:
        producer.result()
    queue.close().run()
    assert sorted(value for consumer in consumers for value in consumer.result()) == list(range(700))


def test_a_dequeue_that_times_out_gives_back_what_it_took(session):
    queue = tf.FIFOQueue(5, tf.int32, shapes=[()])
    queue.enqueue_many([[1, 2]]).run()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue_many(3), options=briefly())
    queue.enqueue(3).run()
    assert queue.dequeue_many(3).eval().tolist() == [1, 2, 3]


def test_timeouts_that_race_with_enqueues_lose_nothing(session, background):
    queue, x = tf.FIFOQueue(-1, tf.int32, shapes=[()]), tf.placeholder(tf.int32, [])
    put, take, close = queue.enqueue(x), queue.dequeue(), queue.close()

    def produce():
        for value in range(1000):
            time.sleep(value % 20 / 10_000)
            session.run(put, {x: value})
        session.run(close)

    producer, taken = background(produce), []
    with pytest.raises(tf.errors.OutOfRangeError):
        while not (producer.done() and producer.exception()):
            with suppress(tf.errors.DeadlineExceededError):
                taken.append(session.run(take, options=tf.RunOptions(timeout_in_ms=1)))
    assert taken == list(range(1000))


def test_an_enqueue_that_times_out_adds_nothing_later(session):
    queue = tf.FIFOQueue(1, tf.int32)
    queue.enqueue(1).run()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.enqueue(2), options=briefly())
    assert (queue.dequeue().eval(), queue.size().eval()) == (1, 0)


def test_an_endless_loop_times_out(session):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(endless_loop(), options=briefly())
    assert tf.constant(1).eval() == 1


def test_a_failure_elsewhere_in_the_step_ends_a_wait(session):
    queue = tf.FIFOQueue(1, tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="on purpose"):
        session.run([queue.dequeue(), tf.Assert(False, ["on purpose"])])
    queue.enqueue(1).run()
    assert queue.size().eval() == 1


def test_closing_lets_earlier_enqueues_finish(session, background):
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])
    producer = background(session.run, queue.enqueue_many([[1, 2, 3]]))
    wait_for_size(queue, 1)
    closer = background(session.run, queue.close())
    assert queue.dequeue_up_to(9).eval().tolist() == [1, 2, 3]
    assert (producer.result(), closer.result()) == (None, None)


def test_closing_can_cancel_earlier_enqueues(session, background):
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])
    producer = background(session.run, queue.enqueue_many([[1, 2, 3]]))
    wait_for_size(queue, 1)
    queue.close(cancel_pending_enqueues=True).run()
    assert isinstance(producer.exception(), tf.errors.CancelledError)
    assert queue.dequeue_up_to(9).eval().tolist() == [1]


@pytest.mark.parametrize("is_loop", [False, True])
def test_closing_the_session_ends_its_steps(session, background, is_loop):
    started = tf.FIFOQueue(1, tf.int32)
    with tf.control_dependencies([started.enqueue(1)]):
        forever = endless_loop() if is_loop else tf.FIFOQueue(1, tf.int32).dequeue()
    step = background(session.run, forever)
    wait_for_size(started, 1)
    session.close()
    assert isinstance(step.exception(), tf.errors.CancelledError)


INTERRUPTED = """
import threading
import tensormill as tf
session = tf.InteractiveSession()
started, empty = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
with tf.control_dependencies([started.enqueue(1)]):
    forever = {forever}
signal = started.dequeue()
threading.Thread(target=lambda: print(session.run(signal), flush=True)).start()
try:
    session.run(forever)
except KeyboardInterrupt:
    print("interrupted", session.run([empty.enqueue(5), empty.dequeue()])[1])
"""


@pytest.mark.parametrize("forever", ["empty.dequeue()", "tf.while_loop(lambda x: x >= 0, lambda x: x * 0.5, [1.0])"])
def test_ctrl_c(forever):
    environment = {**os.environ, "PYTHONPATH": str(Path(tf.__file__).parents[1])}
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED.format(
        forever=forever
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, env=environment) as child:
        try:
            assert child.stdout.readline() == "1\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=PATIENCE)[0] == "interrupted 5\n"
        finally:
            child.kill()


def test_a_shared_name_is_one_queue():
    first, second = (tf.FIFOQueue(2, tf.int32, shared_name="shared") for _ in range(2))
    first.enqueue(4).run()
    assert second.dequeue().eval() == 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="shared"):
        tf.FIFOQueue(2, tf.float32, shared_name="shared").size().eval()


def test_mistakes():
    queue, n = tf.FIFOQueue(2, [tf.int32, tf.int32], shapes=[[], []]), tf.placeholder(tf.int32)
    for mistake in (
        lambda: queue.enqueue([1]),
        lambda: queue.enqueue([[1], 2]),
        lambda: queue.enqueue({"a": 1}),
        lambda: queue.enqueue_many([[1], [1, 2]]),
        lambda: tf.FIFOQueue(2, tf.int32, shapes=[[None]]),
        lambda: tf.FIFOQueue(2, tf.int32, shapes=[[], []]),
    ):
        with pytest.raises(ValueError):
            mistake()
    for step, value in [(queue.dequeue_many(n)[0].op, -1), (queue.enqueue_many([n, [1]]), [1, 2])]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            step.run({n: value})
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds"):
        tf.raw_ops.QueueDequeueV2(queue.queue_ref, [tf.float32])[0].eval()
