"""Ten times the size costs about ten times the CPU time and memory. Each workload prepares, and gives the work."""

import gc
import time

import numpy as np
import pytest

import tensormill as tf
from endurance import IS_FULL
from endurance.processes import forget_peak, in_child, status_bytes

# A square would give 100. The larger size falls out of the processor's caches, which is worth up to a factor of two.
MOST_TIME, MOST_MEMORY = 25, 13
UNSEEN_BYTES = 8 << 20  # What the smaller size may find already resident.


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        return session.run(fetches, feeds)


def deep_network(layers):
    state = x = tf.placeholder_with_default(np.ones((4, 16), np.float32), [None, 16])
    for _ in range(layers):
        state = tf.layers.dense(state, 16, tf.tanh) + x
    return tf.train.AdamOptimizer().minimize(tf.reduce_sum(state), name="train")


def graph_of_layers(layers, folder):
    return lambda: run(deep_network(layers))


def graph_of_towers(towers, folder):
    def work():
        feeds = {tf.placeholder(tf.float32, [2]): [i, 1] for i in range(towers)}
        results = [x * tf.Variable(2.0) for x in feeds]
        joined, total, *_ = run([tf.concat(results, 0), tf.add_n(results), results], feeds)
        assert joined[-2] == 2 * (towers - 1) and total[1] == 2 * towers

    return work


def graph_of_loops(loops, folder):
    def work():
        y = x = tf.constant(1.0)
        for _ in range(loops):
            y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + x), (0, y))[1]
        assert run([y, tf.gradients(y, x)[0]]) == [2 * loops + 1] * 2

    return work


def stored_graph(layers, folder):
    deep_network(layers)

    def work():
        tf.train.export_meta_graph(folder / "graph.meta")
        with tf.Graph().as_default() as graph:
            tf.train.import_meta_graph(folder / "graph.meta")
        assert graph.get_operation_by_name("train")

    return work


def keras_model(layers, folder):
    def work():
        model = tf.keras.Sequential([tf.keras.layers.Dense(8, "tanh", input_shape=[8]) for _ in range(layers)])
        model.compile("sgd", "mse")
        model.train_on_batch(np.eye(8), np.eye(8))
        model.save(folder / "model.h5")
        assert len(tf.keras.models.load_model(folder / "model.h5").layers) == layers

    return work


def saving_and_restoring(variables, folder):
    def work():
        saver = tf.train.Saver()
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            prefix = saver.save(session, folder / "model")
        with tf.Session() as session:
            saver.restore(session, prefix)
            assert session.run(tf.reduce_min(variables[-1])) == 1
        tf.train.remove_checkpoint(prefix)

    return work


def checkpoint_of_megabytes(megabytes, folder):
    return saving_and_restoring([tf.Variable(tf.ones([megabytes << 16])) for _ in range(4)], folder)


def checkpoint_of_variables(count, folder):
    return saving_and_restoring([tf.Variable(tf.ones([16])) for _ in range(count)], folder)


def reading(dataset, count):
    return lambda: np.testing.assert_equal(run(dataset.reduce(0, lambda total, x: total + tf.size(x))), count)


def input_of_records(count, folder):
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [1.0] * 32}}}}).SerializeToString()
    with tf.io.TFRecordWriter(folder / "records") as writer:
        for _ in range(count):
            writer.write(example)
    records = tf.data.TFRecordDataset(str(folder / "records")).shuffle(count // 10).batch(128)
    features = {"x": tf.FixedLenFeature([32], tf.float32)}
    return reading(records.map(lambda batch: tf.parse_example(batch, features)["x"]), 32 * count)


def input_of_files(count, folder):
    for i in range(count):
        (folder / f"{i}.csv").write_text("1,2\n" * 10)
    lines = tf.data.Dataset.list_files(f"{folder}/*.csv").interleave(tf.data.TextLineDataset, 4).batch(128)
    return reading(lines.map(lambda batch: tf.decode_csv(batch, [0, 0])[1]), 10 * count)


def vocabulary(words, folder):
    (folder / "words").write_text("".join(f"word{i}\n" for i in range(words)))
    last = tf.contrib.lookup.index_table_from_file(str(folder / "words")).lookup(tf.constant(f"word{words - 1}"))
    return lambda: np.testing.assert_equal(run(last), words - 1)


def batch_of_images(count, folder):
    images = tf.placeholder(tf.float32, [None, 28, 28, 1])
    features = tf.layers.max_pooling2d(tf.layers.conv2d(images, 16, 3, activation=tf.nn.relu), 2, 2)
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.dense(tf.layers.flatten(features), 10) ** 2))
    return lambda: run(train, {images: np.ones((count, 28, 28, 1), np.float32)})


def cost(workload, amount, folder):
    """CPU seconds, and the bytes that the peak adds. A small run first loads the modules and the kernels."""
    for scale in max(amount // 100, 10), amount:
        (place := folder / f"{amount} {scale}").mkdir(exist_ok=True)
        with tf.Graph().as_default():
            work = workload(scale, place)
            gc.collect()
            forget_peak()
            resident, start = status_bytes("VmRSS"), time.process_time()
            work()
    return time.process_time() - start, status_bytes("VmHWM") - resident


@pytest.mark.parametrize(
    ("workload", "usual"),
    [
        (graph_of_layers, 200),
        (graph_of_towers, 1000),
        (graph_of_loops, 100),
        (stored_graph, 200),
        (keras_model, 100),
        (checkpoint_of_megabytes, 200),
        (checkpoint_of_variables, 2000),
        (input_of_records, 200_000),
        (input_of_files, 2000),
        (vocabulary, 500_000),
        (batch_of_images, 1000),
    ],
)
def test_cost_grows_in_proportion(workload, usual, tmp_path):
    if not IS_FULL:  # Quick tests are never timed.
        return workload(10, tmp_path)()
    (short, little), (long, much) = (
        in_child(cost, workload, amount, tmp_path, TENSORMILL_NUM_THREADS="1")  # An idle thread spins for a while.
        for amount in (usual, 10 * usual)
    )
    print(f"{usual} and ten times that: {short:.3f} and {long:.3f} s, {little >> 20} and {much >> 20} MB")
    assert long < MOST_TIME * short
    assert much < MOST_MEMORY * (little + UNSEEN_BYTES)
