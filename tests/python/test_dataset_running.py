"""Datasets with real files, threads, state and interruptions."""

import gc
import gzip
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tensormill as tf
from input_files import tfrecords, until_the_end, written

Dataset = tf.data.Dataset


def elements(dataset):
    with tf.Session() as session:
        return until_the_end(tf, session, dataset.make_one_shot_iterator().get_next())


# Files as they come.

SAVED_AS = {
    "clean": b"a,1\n\nb,2\n",
    "byte_order_mark": b"\xef\xbb\xbfa,1\n\nb,2\n",
    "windows": b"a,1\r\n\r\nb,2\r\n",
    "classic_mac": b"a,1\r\rb,2\r",
    "no_final_newline": b"a,1\n\nb,2",
    "blank_last_lines": b"a,1\n\nb,2\n\r\n\n",
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_text_reads_like_a_clean_file(style, session, tmp_path):
    path = written(tmp_path / "text", SAVED_AS[style])
    assert elements(tf.data.TextLineDataset([path, path])) == [b"a,1", b"", b"b,2"] * 2
    queue = tf.FIFOQueue(1, tf.string)
    session.run(queue.enqueue(path))
    keys, lines = session.run(tf.TextLineReader().read_up_to(queue, 9))
    assert list(lines) == [b"a,1", b"", b"b,2"] and keys[-1].decode() == f"{path}:3"


def test_lines_cross_the_buffers(tmp_path):
    lines = [b"x" * size for size in (1, 16381, 300_000, 0, 2)]
    for name, compress in ("", bytes), ("GZIP", gzip.compress):
        assert (
            elements(tf.data.TextLineDataset(written(tmp_path / "text", compress(b"\r\n".join(lines))), name)) == lines
        )


@pytest.mark.parametrize(
    ("contents", "cause"),
    [("a,1".encode(codec), "UTF-16") for codec in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")]
    + [(gzip.compress(b"a,1", mtime=0), "compression_type='GZIP'")],
)
def test_the_error_names_the_cause_of_unreadable_text(contents, cause, tmp_path):
    path = written(tmp_path / "text", contents)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{path} .*{cause}"):
        elements(tf.data.TextLineDataset(path))


@pytest.mark.parametrize("parallel_calls", [None, 2])
def test_a_bad_cell_is_located(parallel_calls, tmp_path):
    path = written(tmp_path / "table.csv", b"a,b\n1,2\n3,x\n5,6\n")
    rows = tf.data.TextLineDataset(path).skip(1).map(lambda line: tf.decode_csv(line, [0, 0]), parallel_calls)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)x.*in the record at {path}:3"):
        elements(rows)


def test_a_damaged_record_is_located_and_alone_is_skipped(tmp_path, capfd):
    path = written(tmp_path / "records", tfrecords([b"one", b"two", b"three"]).replace(b"two", b"TWO"))
    with pytest.raises(tf.errors.DataLossError, match=f"offset 19 of {path}"):
        elements(tf.data.TFRecordDataset(path))
    tolerant = tf.data.TFRecordDataset([path, "missing", path]).prefetch(1).apply(tf.data.experimental.ignore_errors())
    assert elements(tolerant) == [b"one", b"three"] * 2
    assert "3 skipped in all" in capfd.readouterr().err


def test_every_truncation_of_a_compressed_file_is_data_loss(tmp_path):
    whole = gzip.compress(tfrecords([b"one", b"two"]))
    paths = [written(tmp_path / str(size), whole[:size]) for size in range(1, len(whole))]
    name = tf.placeholder(tf.string)
    count = tf.data.TFRecordDataset(name, "GZIP").reduce(0, lambda n, _: n + 1)
    with tf.Session() as session:
        for path in paths:
            with pytest.raises(tf.errors.DataLossError, match=path):
                session.run(count, {name: path})
    with pytest.raises(tf.errors.DataLossError, match="GZIP"):
        elements(tf.data.TFRecordDataset(written(tmp_path / "whole", whole)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="whole records of 2"):
        elements(tf.data.FixedLengthRecordDataset(written(tmp_path / "odd", b"abc"), 2))


def test_zipped_datasets_stay_paired_past_an_error():
    inverses = Dataset.range(-1, 2).map(lambda n: 1 // n)
    assert elements(Dataset.zip((inverses, Dataset.range(-1, 2))).apply(tf.data.experimental.ignore_errors())) == [
        [-1, -1],
        [1, 1],
    ]


# State.


def test_functions_share_resource_variables_and_tables(session):
    total = tf.Variable(tf.constant(0, tf.int64), use_resource=True)
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([1, 2], tf.int64)), -1
    )
    words = Dataset.from_tensor_slices([["a", "b"], ["b", "b"]]).flat_map(
        lambda row: Dataset.from_tensor_slices(row).map(lambda word: total.assign_add(table.lookup(word)))
    )
    iterator = words.map(lambda n: (n, total + 0)).make_initializable_iterator()
    session.run([iterator.initializer, total.initializer, tf.tables_initializer()])
    assert until_the_end(tf, session, iterator.get_next()) == [[1, 1], [3, 3], [5, 5], [7, 7]]
    assert session.run(total) == 7


def test_a_function_runs_its_assertions_and_keeps_its_summaries_to_itself():
    def checked(n):
        tf.Assert(n < 2, [n])
        tf.summary.scalar("n", n)
        return n

    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        elements(Dataset.range(3).map(checked))
    assert tf.summary.merge_all() is None


def test_a_fed_array_may_change_after_the_initializer(session):
    array, fed = np.arange(3, dtype=np.int32), tf.placeholder(tf.int32)
    iterator = Dataset.from_tensor_slices(fed).map(lambda n: n + fed[0]).make_initializable_iterator()
    session.run(iterator.initializer, {fed: array})
    array += 9
    assert until_the_end(tf, session, iterator.get_next()) == [0, 1, 2]


def test_a_cache_reads_its_input_once_and_generators_are_closed():
    events = []

    def generate():
        try:
            events.append("started")
            yield from range(3)
        finally:
            events.append("closed")

    numbers = Dataset.from_generator(generate, tf.int32)
    assert elements(numbers.cache().repeat(3).concatenate(numbers.take(1))) == [0, 1, 2] * 3 + [0]
    assert events == ["started", "closed"] * 2


def test_a_file_cache_appears_only_when_whole_and_outlasts_the_session(tmp_path):
    def cached(count):
        return Dataset.range(count).map(lambda n: (n, tf.fill([n], "x"))).cache(str(tmp_path / "rows"))

    assert elements(cached(9).take(1)) == [[0, []]]
    assert not list((tmp_path / "rows.cache").iterdir())
    assert elements(cached(2)) == elements(cached(9)) == [[0, []], [1, [b"x"]]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds elements of"):
        elements(Dataset.range(2).cache(str(tmp_path / "rows")))


# Threads.


def test_parallel_calls_overlap():
    barrier = threading.Barrier(3, timeout=20)

    def meet(n):
        return tf.py_func(lambda n: (barrier.wait(), n)[1], [n], tf.int64)

    assert elements(Dataset.range(9).map(meet, num_parallel_calls=3)) == list(range(9))
    assert elements(Dataset.range(3).interleave(lambda n: Dataset.from_tensors(n).map(meet), 3, 1, 3)) == [0, 1, 2]


def test_a_slow_function_goes_parallel_in_order():
    def slow(n):
        return n + tf.cast(tf.reduce_sum(tf.sin(tf.fill([200_000], tf.cast(n, tf.float32)))) > 1e9, tf.int64)

    assert elements(Dataset.range(60).map(slow, tf.data.experimental.AUTOTUNE)) == list(range(60))


def test_steps_that_share_an_iterator_each_get_their_own_elements(session):
    element, seen = Dataset.range(2000).prefetch(7).make_one_shot_iterator().get_next(), []
    threads = [threading.Thread(target=lambda: seen.extend(until_the_end(tf, session, element))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(2000))


STAGES = {"inline": lambda d: d, "prefetched": lambda d: d.prefetch(2), "parallel": lambda d: d.map(lambda n: n, 2)}


@pytest.mark.parametrize("stage", STAGES)
def test_a_blocked_step_answers_timeouts_signals_and_close_and_loses_nothing(stage, session):
    queue = tf.FIFOQueue(9, tf.int64, [[]])
    sums = STAGES[stage](Dataset.range(9).map(lambda n: n + queue.dequeue()))
    iterator = Dataset.zip((Dataset.range(9), sums)).batch(2).make_initializable_iterator()
    batch, enqueue = iterator.get_next(), queue.enqueue(100)
    session.run([iterator.initializer, enqueue])
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(batch, options=tf.RunOptions(timeout_in_ms=100))
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(batch)
    session.run(enqueue)
    assert [list(part) for part in session.run(batch)] == [[0, 1], [100, 101]]
    threading.Timer(0.05, session.close).start()
    with pytest.raises((tf.errors.CancelledError, RuntimeError)):
        session.run(batch)


def test_an_endless_search_answers_a_timeout(session):
    nothing = Dataset.range(1).repeat().skip(2**62).make_one_shot_iterator().get_next()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(nothing, options=tf.RunOptions(timeout_in_ms=20))


def test_a_generator_that_never_returns_does_not_keep_the_session_open():
    release = threading.Event()
    element = (
        Dataset.from_generator(lambda: iter(release.wait, True), tf.bool)
        .prefetch(1)
        .make_one_shot_iterator()
        .get_next()
    )
    with tf.Session() as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(element, options=tf.RunOptions(timeout_in_ms=200))
    release.set()


def test_closing_or_dropping_a_session_ends_its_threads():
    def threads():
        return len(os.listdir("/proc/self/task"))

    numbers = Dataset.from_generator(lambda: iter(int, 1), tf.int32).map(
        lambda n: n + tf.random_uniform([], 0, 1, tf.int32), 8
    )
    element = numbers.prefetch(1000).make_one_shot_iterator().get_next()
    for end in tf.Session.close, id:
        session = tf.Session()
        session.run(element)
        running = threads()
        end(session)
        del session
        gc.collect()
        assert threads() <= running - 9


def test_the_interpreter_exits_while_datasets_are_working():
    program = """
import tensormill as tf
zeros = tf.data.Dataset.from_generator(lambda: iter(int, 1), tf.int64)
from_python = zeros.map(lambda n: tf.py_func(abs, [n], tf.int64), 3)
native = tf.data.Dataset.range(2**60).map(lambda n: n * 2)
session = tf.Session()
session.run([d.prefetch(10**6).make_one_shot_iterator().get_next() for d in (from_python, native)])
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
