"""tf.data gives the elements, types and static shapes that TensorFlow does."""

import gzip
import zlib
from collections import namedtuple

import numpy as np
import pytest

import tensormill as tf
from input_files import plain, tfrecords, until_the_end, written

Pair = namedtuple("Pair", "left right")


def ragged(tf, count=7):
    return tf.data.Dataset.range(count).map(lambda n: tf.fill([n % 5], n))


def sparse(tf):
    return tf.data.Dataset.range(1, 6).map(lambda n: tf.SparseTensor([[n - 1]], [n * 10], [n]))


def repeats(D):
    return lambda n: D.from_tensors(n).repeat(n % 4)


def generate(count):
    for n in range(count):
        yield n, {"word": "é" * n, "row": [0.5] * n}


def bucketed(tf, X, **options):
    buckets = X.bucket_by_sequence_length(lambda x: tf.shape(x)[0], [2, 4, 6], [2, 3, 2, 1], **options)
    return ragged(tf, 14).apply(buckets)


def failing(tf, D):
    return D.range(-2, 5).map(lambda n: tf.gather([1, 2, 3], n))


DATASETS = {
    "tensors": lambda tf, D, X: D.from_tensors(([1, 2], {"b": "x", "a": Pair(1.0, True)})),
    "slices": lambda tf, D, X: D.from_tensor_slices((np.eye(3), {"s": ["a", "b", "c"]}, np.zeros((3, 0)))),
    "ranges": lambda tf, D, X: D.range(3).concatenate(D.range(9, 2, -3)).concatenate(D.range(4, 4)),
    "enumerate": lambda tf, D, X: D.range(5).enumerate(2),
    "zip": lambda tf, D, X: D.zip((D.range(5), {"r": ragged(tf, 3)})),
    "generator": lambda tf, D, X: D.from_generator(
        generate, (tf.int32, {"word": tf.string, "row": tf.float32}), ([], {"word": [], "row": [None]}), [3]
    ).repeat(2),
    "repeat": lambda tf, D, X: D.range(2).repeat(2).concatenate(D.range(0).repeat()).concatenate(D.range(3).repeat(0)),
    "take_skip": lambda tf, D, X: D.range(4).repeat().skip(3).take(6).take(-1).concatenate(D.range(3).skip(-1)),
    "shard": lambda tf, D, X: D.range(11).shard(3, 1).prefetch(2).cache().repeat(2).prefetch(X.AUTOTUNE),
    "map": lambda tf, D, X: (
        D.range(4).map(lambda n: [n, n * n]).map(lambda a, b: Pair(a, [b, b])).map(lambda p: p.right)
    ),
    "captures": lambda tf, D, X: (lambda k: D.range(3).flat_map(lambda n: D.range(2).map(lambda m: m + n * k)))(
        tf.constant(5, tf.int64) * 2
    ),
    "control_flow": lambda tf, D, X: D.range(5).map(
        lambda n: tf.cond(n > 2, lambda: tf.while_loop(lambda x: x < 20, lambda x: x + n, [n]), lambda: -n)
    ),
    "parallel_map": lambda tf, D, X: D.range(99).map(lambda n: tf.py_func(lambda x: x * 2, [n], tf.int64), 4),
    "filter": lambda tf, D, X: D.range(9).filter(lambda n: tf.equal(n % 3, 1)),
    "interleave": lambda tf, D, X: D.range(12).interleave(repeats(D), 3, 2),
    "interleave_in_parallel": lambda tf, D, X: D.range(12).interleave(repeats(D), 3, 2, X.AUTOTUNE),
    "parallel_interleave": lambda tf, D, X: D.range(12).apply(X.parallel_interleave(repeats(D), 4)),
    "batch": lambda tf, D, X: D.from_tensor_slices((np.eye(5), list("abcde"))).batch(2),
    "whole_batches": lambda tf, D, X: D.range(13).batch(2, True).batch(4, drop_remainder=True),
    "unbatch": lambda tf, D, X: ragged(tf).apply(X.unbatch()).batch(4).unbatch(),
    "map_and_batch": lambda tf, D, X: D.range(7).apply(X.map_and_batch(lambda n: n + 1, 3, drop_remainder=True)),
    "padded": lambda tf, D, X: ragged(tf).map(lambda x: (x, {"s": ["a"]})).padded_batch(3, ([None], {"s": [2]})),
    "padding_values": lambda tf, D, X: (
        ragged(tf)
        .map(lambda x: tf.cast(x[:, None] * x, tf.float32))
        .padded_batch(3, tf.TensorShape([None, 5]), -1.0, True)
    ),
    "windows": lambda tf, D, X: D.range(9).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
    "whole_windows": lambda tf, D, X: D.range(9).enumerate().window(2, 3, 1, True).flat_map(lambda a, b: D.zip((a, b))),
    "groups": lambda tf, D, X: D.range(11).apply(X.group_by_window(lambda n: n % 3, lambda _, w: w.batch(9), 2)),
    "buckets": lambda tf, D, X: bucketed(tf, X),
    "bucket_boundaries": lambda tf, D, X: bucketed(tf, X, pad_to_bucket_boundary=True),
    "scan": lambda tf, D, X: D.range(4).apply(X.scan(np.zeros(0, np.int64), lambda s, n: (tf.concat([s, [n]], 0), s))),
    "counter": lambda tf, D, X: (
        X.Counter(3, 2, tf.int32).apply(X.take_while(lambda n: n < 9)).apply(X.enumerate_dataset(1))
    ),
    "choose": lambda tf, D, X: X.choose_from_datasets([D.range(2), D.range(5, 8)], D.range(2).repeat(4)),
    "ignore_errors": lambda tf, D, X: failing(tf, D).apply(X.ignore_errors()),
    "failed_batches": lambda tf, D, X: failing(tf, D).batch(2).apply(X.ignore_errors()),
    "sparse": lambda tf, D, X: sparse(tf).batch(2),
    "sparse_rows": lambda tf, D, X: sparse(tf).batch(3).map(lambda x: x).unbatch(),
    "sparse_slices": lambda tf, D, X: D.from_tensor_slices(tf.SparseTensor([[0, 1], [2, 0]], ["a", "b"], [3, 2])),
}


def described(tf, dataset):
    shapes = tf.nest.map_structure(
        lambda s: str(s.as_list() if s.ndims is not None else None), tf.data.get_output_shapes(dataset)
    )
    types = tf.nest.map_structure(lambda dtype: dtype.name, tf.data.get_output_types(dataset))
    classes = tf.nest.map_structure(lambda cls: cls.__name__, tf.data.get_output_classes(dataset))
    with tf.Session() as session:
        return until_the_end(tf, session, tf.data.make_one_shot_iterator(dataset).get_next()), shapes, types, classes


@pytest.mark.parametrize("name", DATASETS)
def test_datasets_agree_with_tensorflow(name, on_both):
    ours, theirs = on_both(lambda tf: described(tf, DATASETS[name](tf, tf.data.Dataset, tf.data.experimental)))
    assert ours == theirs
    assert ours[0]


def test_files_agree_with_tensorflow(on_both, tmp_path):
    records = tfrecords([b"a", b"", b"long" * 5000])
    paths = {
        name: written(tmp_path / name, contents)
        for name, contents in {
            "1.txt": b"n,word\n1,a\n\n2,\r\n",
            "2.txt": b'n,word\n3,"b,c"\n4,',
            "text.gz": gzip.compress(b"x\ny\n") + gzip.compress(b"z\n"),
            "records": records,
            "records.z": zlib.compress(records),
            "fixed": b"HaabbccFF",
        }.items()
    }

    def program(tf):
        texts = tf.data.Dataset.list_files(str(tmp_path / "*.txt"), shuffle=False)
        datasets = [
            texts,
            tf.data.TextLineDataset(texts),
            tf.data.TextLineDataset([paths["1.txt"], paths["2.txt"]], num_parallel_reads=2),
            tf.data.TextLineDataset(paths["text.gz"], "GZIP"),
            tf.data.TFRecordDataset([paths["records"]] * 2, buffer_size=8),
            tf.data.TFRecordDataset(tf.constant(paths["records.z"]), "ZLIB"),
            tf.data.FixedLengthRecordDataset(paths["fixed"], 2, 1, 2),
            tf.data.experimental.CsvDataset(paths["2.txt"], [tf.int32, "none"], header=True),
        ]
        return [described(tf, dataset) for dataset in datasets]

    ours, theirs = on_both(program)
    assert ours == theirs


def test_examples_are_parsed_as_in_tensorflow(on_both):
    def program(tf):
        def example(n):
            feature = tf.train.Feature(int64_list=tf.train.Int64List(value=range(n)))
            return tf.train.Example(features=tf.train.Features(feature={"n": feature})).SerializeToString()

        records, features = (
            tf.data.Dataset.from_tensor_slices([example(n) for n in range(4)]),
            {"n": tf.VarLenFeature(tf.int64)},
        )
        singly = records.map(lambda record: tf.parse_single_example(record, features)).batch(3)
        together = records.batch(3).apply(tf.data.experimental.parse_example_dataset(features))
        return described(tf, singly), described(tf, together)

    ours, theirs = on_both(program)
    assert ours == theirs


def test_iterators_and_reductions_agree_with_tensorflow(on_both):
    def program(tf):
        D, limit, handle = tf.data.Dataset, tf.placeholder(tf.int64, []), tf.placeholder(tf.string, [])
        offset = tf.Variable(tf.constant(100, tf.int64))
        fed = tf.data.make_initializable_iterator(D.range(limit).map(lambda n: n + offset + limit))
        shared = tf.data.Iterator.from_structure(tf.int64, tf.TensorShape([]))
        chosen = tf.data.Iterator.from_string_handle(handle, fed.output_types, fed.output_shapes).get_next()
        results = []
        with tf.Session() as session:
            with pytest.raises(tf.errors.FailedPreconditionError, match="not been initialized"):
                session.run(fed.get_next())
            session.run(offset.initializer)
            for count in 2, 3:
                session.run([fed.initializer, shared.make_initializer(D.range(-count, 0))], {limit: count})
                for name in session.run([fed.string_handle(), shared.string_handle()]) * 2:
                    results.append(until_the_end(tf, session, chosen, {handle: name}))
            total = D.range(5).reduce((np.int64(0), [1.0]), lambda s, n: (s[0] + n, tf.concat([s[1], [2.0]], 0)))
            single = tf.data.experimental.get_single_element(D.range(3).batch(3))
            return results, plain(session.run([total, single])), total[1].shape.as_list()

    ours, theirs = on_both(program)
    assert ours == theirs


def elements(dataset):
    return described(tf, dataset)[0]


def test_shuffling():
    numbers = tf.data.Dataset.range(50)
    first, second = elements(numbers.apply(tf.data.experimental.shuffle_and_repeat(50, 2, seed=1)).batch(50))
    assert sorted(first) == sorted(second) == list(range(50)) and first != second
    assert elements(numbers.shuffle(50, seed=1)) == first != elements(numbers.shuffle(50, seed=2))
    assert elements(numbers.shuffle(50)) != elements(numbers.shuffle(50))
    first, second = elements(numbers.shuffle(50, reshuffle_each_iteration=False).repeat(2).batch(50))
    assert first == second != sorted(first)
    assert all(value < place + 5 for place, value in enumerate(elements(numbers.shuffle(5, tf.constant(0)))))
    orders = [tuple(order) for order in elements(tf.data.Dataset.range(3).shuffle(3, 4).repeat(600).batch(3))]
    assert len(set(orders)) == 6 and all(60 < orders.count(order) < 140 for order in set(orders))


def test_sampling_follows_the_weights():
    sources = [tf.data.Dataset.from_tensors(n).repeat() for n in range(3)]
    (draws,) = elements(tf.data.experimental.sample_from_datasets(sources, [0.2, 0, 0.8], 1).batch(1000).take(1))
    assert 150 < draws.count(0) < 250 and draws.count(1) == 0


def test_the_older_names_and_options():
    old, options = tf.contrib.data, tf.data.Options()
    options.experimental_deterministic = False
    options.experimental_threading.private_threadpool_size = 2
    dataset = tf.data.Dataset.range(1, 4).with_options(options).apply(old.sloppy_interleave(tf.data.Dataset.range, 1))
    assert dataset.options().experimental_threading.private_threadpool_size == 2
    dataset = dataset.apply(old.batch_and_drop_remainder(2)).apply(old.padded_batch_and_drop_remainder(2, [3]))
    assert elements(dataset.apply(old.prefetch_to_device("/cpu:0"))) == [[[0, 0, 0], [1, 0, 0]]]
    with pytest.raises(AttributeError):
        options.experimental_determinism = True


MISTAKES = {
    "lengths": (ValueError, "not compatible", lambda D: D.from_tensor_slices(([1, 2], [1]))),
    "scalar": (ValueError, "rank >= 1", lambda D: D.from_tensor_slices(1)),
    "predicate": (ValueError, "scalar bool", lambda D: D.range(2).filter(lambda n: n)),
    "no_dataset": (TypeError, "must return a `Dataset`", lambda D: D.range(2).flat_map(lambda n: n)),
    "types": (TypeError, "int64", lambda D: D.range(2).concatenate(D.from_tensors(1.0))),
    "padded_shape": (ValueError, "padded shape", lambda D: D.from_tensors([1, 2]).padded_batch(2, [1])),
    "placeholder": (ValueError, "make_initializable_iterator", lambda D: D.range(tf.placeholder(tf.int64))),
    "batch_size": (tf.errors.InvalidArgumentError, "batch_size", lambda D: D.range(2).batch(0)),
    "step": (tf.errors.InvalidArgumentError, "non-zero", lambda D: D.range(1, 2, 0)),
    "shard": (tf.errors.InvalidArgumentError, "num_shards", lambda D: D.range(2).shard(2, 2)),
    "uneven": (tf.errors.InvalidArgumentError, "different shapes", lambda D: ragged(tf).batch(2)),
    "too_long": (tf.errors.DataLossError, "smaller size", lambda D: ragged(tf).padded_batch(7, [2])),
    "yield": (tf.errors.InvalidArgumentError, "of shape", lambda D: D.from_generator(lambda: [[1]], tf.int32, [])),
    "no_match": (tf.errors.InvalidArgumentError, "No files matched", lambda D: D.list_files("no such file*")),
    "no_file": (tf.errors.NotFoundError, "no such file", lambda D: tf.data.TextLineDataset("no such file")),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_have_clear_errors(name):
    error, message, build = MISTAKES[name]
    with pytest.raises(error, match=message):
        elements(build(tf.data.Dataset))
