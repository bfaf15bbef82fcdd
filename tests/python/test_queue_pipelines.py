"""Queue runners, readers and batching."""

import gzip
import threading
import time
import zlib
from contextlib import contextmanager

import numpy as np
import pytest

import tensormill as tf
from input_files import plain, tfrecords, until_the_end, written


@contextmanager
def running(tf):
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coord)
        try:
            yield session
        finally:
            coord.request_stop()
            coord.join(threads)


def drained(tf, fetch):
    with running(tf) as session:
        return until_the_end(tf, session, fetch)


def file_queue(tf, paths):
    """A closed queue of these names, and what fills it."""
    queue = tf.FIFOQueue(-1, tf.string, [[]])
    with tf.control_dependencies([queue.enqueue_many([paths])]):
        return queue, queue.close()


# Kinds of queue.


def test_padding_priority_and_shuffle_queues_agree_with_tensorflow(on_both):
    def program(tf):
        padding = tf.PaddingFIFOQueue(5, [tf.int32, tf.string], [[None, 2, None], [None]])
        priority = tf.PriorityQueue(5, [tf.string], [[]])
        shuffled = tf.RandomShuffleQueue(20, 3, tf.int32, [[]], seed=7)
        with tf.Session() as session:
            for rows, columns in (1, 3), (2, 1), (0, 2):
                numbers = np.arange(rows * 2 * columns).reshape(rows, 2, columns) + 1
                session.run(padding.enqueue([numbers, ["x"] * columns]))
            session.run(priority.enqueue_many([[3, -1, 2], ["c", "a", "b"]]))
            session.run(shuffled.enqueue_many([np.arange(12)]))
            fetches = [padding.dequeue_many(3), priority.dequeue_many(3), shuffled.dequeue_many(9)]
            return plain(session.run(fetches)), str(fetches[0][0].shape.as_list())

    ours, theirs = on_both(program)
    assert ours == theirs


def test_a_shuffle_queue_keeps_its_reserve_until_it_is_closed(session):
    queue = tf.RandomShuffleQueue(10, 2, tf.int32)
    session.run(queue.enqueue_many([[1, 2, 3]]))
    first = session.run(queue.dequeue())
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=20))
    session.run(queue.close())
    assert sorted([first, *until_the_end(tf, session, queue.dequeue())]) == [1, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="min_after_dequeue"):
        session.run(tf.RandomShuffleQueue(2, 2, tf.int32).size())


def test_from_list_chooses_a_queue_in_each_step(session):
    queues, index = [tf.FIFOQueue(2, tf.int32) for _ in range(3)], tf.placeholder(tf.int32, [])
    enqueue = tf.QueueBase.from_list(index, queues).enqueue([index])
    for place in 2, 0, 2:
        session.run(enqueue, {index: place})
    assert session.run([queue.size() for queue in queues]) == [1, 0, 2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(enqueue, {index: 3})


# Readers.

RECORDS = [b"one", b"", b"three" * 9]
READERS = {
    "lines": (lambda tf: tf.TextLineReader(skip_header_lines=1), b"head\na,1\r\n\nb,2"),
    "whole": (lambda tf: tf.WholeFileReader(), b"all\nof\0it"),
    "identity": (lambda tf: tf.IdentityReader(), b""),
    "records": (lambda tf: tf.TFRecordReader(), tfrecords(RECORDS)),
    "gzip": (lambda tf: tf.TFRecordReader(options=tf.io.TFRecordOptions("GZIP")), gzip.compress(tfrecords(RECORDS))),
    "zlib": (lambda tf: tf.TFRecordReader(options=tf.io.TFRecordOptions("ZLIB")), zlib.compress(tfrecords(RECORDS))),
    "fixed": (lambda tf: tf.FixedLengthRecordReader(3, 2, 1), b"HHaaabbbccF"),
    "overlapping": (lambda tf: tf.FixedLengthRecordReader(3, hop_bytes=2), b"abcdefgh"),
    "spaced": (lambda tf: tf.FixedLengthRecordReader(2, 1, 1, 3, encoding="GZIP"), gzip.compress(b"Hab.cd.efF")),
}


@pytest.mark.parametrize("kind", READERS)
def test_readers_agree_with_tensorflow(kind, on_both, tmp_path):
    make, contents = READERS[kind]
    paths = [written(tmp_path / name, contents) for name in "ab"]

    def program(tf):
        reader, (queue, fill) = make(tf), file_queue(tf, paths)
        with tf.Session() as session:
            session.run(fill)
            records = until_the_end(tf, session, reader.read(queue))
            counts = [reader.num_records_produced(), reader.num_work_units_completed()]
            before = session.run(counts)
            session.run(reader.reset())
            return records, before, session.run(counts)

    ours, theirs = on_both(program)
    assert ours == theirs
    assert ours[0]


def test_read_up_to_delivers_the_records_before_a_damaged_one(session, tmp_path):
    path = written(tmp_path / "records", tfrecords([b"a", b"b", b"bad", b"c"]).replace(b"bad", b"BAD"))
    queue, fill = file_queue(tf, [path])
    _, values = tf.TFRecordReader().read_up_to(queue, 10)
    session.run(fill)
    assert list(session.run(values)) == [b"a", b"b"]
    with pytest.raises(tf.errors.DataLossError, match=f"offset 34 of {path}"):
        session.run(values)
    assert until_the_end(tf, session, values) == [[b"c"]]


def test_a_reader_passes_any_number_of_empty_files_and_waits_for_more(session, tmp_path):
    queue = tf.FIFOQueue(-1, tf.string)
    _, line = tf.TextLineReader().read(queue)
    session.run(queue.enqueue_many([[written(tmp_path / "empty", b"")] * 5000]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(line, options=tf.RunOptions(timeout_in_ms=20))
    assert session.run([line, queue.enqueue([written(tmp_path / "full", b"x")])])[0] == b"x"


# Producers and batches.


def counted(tf, count=7):
    return tf.train.range_input_producer(count, num_epochs=1, shuffle=False).dequeue()


def sparse_example(tf, n):
    n = tf.cast(n, tf.int64)
    return tf.SparseTensor([[n]], [n * 10], [n + 1])


PIPELINES = {
    "strings": lambda tf: tf.train.string_input_producer(["a", "b"], 2, shuffle=False).dequeue(),
    "rows": lambda tf: tf.train.input_producer([[1, 2], [3, 4]], num_epochs=2, shuffle=False).dequeue(),
    "seeded": lambda tf: tf.train.slice_input_producer([np.arange(6), list("abcdef")], 2, seed=3),
    "limit": lambda tf: tf.train.limit_epochs(tf.constant(4), 3),
    "batch": lambda tf: tf.train.batch([counted(tf)], 3),
    "smaller": lambda tf: tf.train.batch({"n": counted(tf), "c": "x"}, 3, allow_smaller_final_batch=True),
    "many": lambda tf: tf.train.batch([tf.fill([2], counted(tf))], 3, enqueue_many=True),
    "padded": lambda tf: tf.train.batch([tf.range(counted(tf))], 3, dynamic_pad=True),
    "sparse": lambda tf: tf.train.batch([sparse_example(tf, counted(tf)), 1.0], 3),
    "join": lambda tf: tf.train.batch_join([[counted(tf), 0.5]], 2),
    "maybe": lambda tf: tf.train.maybe_batch([n := counted(tf)], n > 2, 2),
    "maybe_rows": lambda tf: tf.train.maybe_batch_join(
        [[n := counted(tf) + np.arange(2)]], n > 2, 2, enqueue_many=True
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines_agree_with_tensorflow(name, on_both):
    def program(tf):
        fetch = PIPELINES[name](tf)
        names = [item.name for key in ("local_variables", "summaries") for item in tf.get_collection(key)]
        return drained(tf, fetch), names

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize(
    "function", ["shuffle_batch", "shuffle_batch_join", "maybe_shuffle_batch", "maybe_shuffle_batch_join"]
)
def test_shuffled_batches_hold_each_example_once(function):
    n = counted(tf, 200)
    arguments = {"batch_size": 7, "capacity": 50, "min_after_dequeue": 20, "allow_smaller_final_batch": True}
    if "maybe" in function:
        arguments["keep_input"] = n < 150
    source = {"tensors_list": [[n, -n]] * 3} if "join" in function else {"tensors": [n, -n], "num_threads": 3}
    numbers, negatives = np.concatenate(drained(tf, getattr(tf.train, function)(**source, **arguments)), axis=1)
    assert sorted(numbers) == list(range(150 if "maybe" in function else 200)) != list(numbers)
    assert (numbers == -negatives).all()


def test_mistakes_in_batching_are_reported_at_once():
    with pytest.raises(ValueError, match="fully defined"):
        tf.train.batch([tf.placeholder(tf.float32, [None])], 2)
    with pytest.raises(ValueError, match="bigger than min_after_dequeue"):
        tf.train.shuffle_batch([1], 2, 5, 5)
    with pytest.raises(ValueError, match="non-null"):
        tf.train.string_input_producer([])


# What goes wrong with queue runners.


def test_a_step_says_which_queue_runners_were_never_started(session, caplog):
    batch = tf.train.batch([tf.constant(1)], 2, name="examples")
    tf.train.batch([tf.constant(1)], 2, name="unrelated")

    def start_once_warned():
        deadline = time.monotonic() + 30
        while not caplog.records and time.monotonic() < deadline:
            time.sleep(0.05)
        tf.train.start_queue_runners(session)

    threading.Thread(target=start_once_warned).start()
    assert list(session.run(batch)) == [1, 1]
    (message,) = caplog.messages
    assert "'examples/fifo_queue'" in message and "tf.train.start_queue_runners" in message


@pytest.mark.parametrize("has_coordinator", [True, False])
def test_num_epochs_without_the_local_initializer_is_not_the_end_of_the_data(has_coordinator, session):
    _, name = tf.IdentityReader().read(tf.train.string_input_producer(["a"], num_epochs=1))
    batch = tf.train.shuffle_batch([name], 1, 4, 1, num_threads=2)
    coord = tf.train.Coordinator() if has_coordinator else None
    threads = tf.train.start_queue_runners(session, coord)
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value input_producer/limit_epochs"):
        session.run(batch)
    for thread in threads:
        thread.join()
    if coord:
        with pytest.raises(tf.errors.FailedPreconditionError):
            coord.join()


def test_closing_the_session_ends_its_runners_quietly(caplog):
    queue = tf.FIFOQueue(1, tf.int32)
    runner = tf.train.QueueRunner(queue, [queue.enqueue(1)] * 2)
    tf.train.add_queue_runner(runner)
    with tf.Session() as session:
        threads = tf.train.start_queue_runners()
        assert runner.create_threads(session) == []
        assert session.run(queue.dequeue()) == 1
    for thread in threads:
        thread.join()
    assert not runner.exceptions_raised and not caplog.records


def test_a_coordinator_raises_the_first_failure_and_names_stragglers():
    coord, release = tf.train.Coordinator(), threading.Event()
    with coord.stop_on_exception():
        raise KeyError("first")
    coord.request_stop(ValueError("second"))
    with pytest.raises(KeyError):
        coord.join()
    coord.clear_stop()
    assert not coord.should_stop() and not coord.joined

    straggler = threading.Thread(target=release.wait, name="straggler")
    straggler.start()
    coord.request_stop(tf.errors.OutOfRangeError(None, None, "a clean end"))
    with pytest.raises(RuntimeError, match="still running: straggler"):
        coord.join([straggler], stop_grace_period_secs=0.01)
    release.set()


@pytest.mark.parametrize("interval", [None, 0.001])
def test_a_looper_runs_until_the_stop(interval):
    coord, calls = tf.train.Coordinator(), []

    def work(item):
        calls.append(item)
        if len(calls) == 3:
            coord.request_stop()

    tf.train.LooperThread.loop(coord, interval, work, ["x"])
    coord.join()
    assert calls == ["x"] * 3
