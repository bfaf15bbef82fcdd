"""Slim's input, training loop and evaluation, from records on disk to a checkpoint and back."""

import numpy as np
import pytest

import tensormill as tf

slim = tf.contrib.slim

PIXELS = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)


def example(label, image, kind):
    def text(value):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    features = {"image/encoded": text(image), "image/format": text(kind)}
    features["label"] = tf.train.Feature(int64_list=tf.train.Int64List(value=[label]))
    for index, side in enumerate(["ymin", "xmin", "ymax", "xmax"]):
        features[f"box/{side}"] = tf.train.Feature(float_list=tf.train.FloatList(value=[index] * label))
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


@pytest.fixture
def dataset(session, tmp_path):
    images = {b"raw": PIXELS.tobytes(), b"png": session.run(tf.image.encode_png(PIXELS))}
    for label, (kind, image) in enumerate(images.items(), 1):
        with tf.python_io.TFRecordWriter(str(tmp_path / f"part-{label}")) as writer:
            writer.write(example(label, image, kind))
    features = {key: tf.FixedLenFeature([], tf.string) for key in ("image/encoded", "image/format")}
    features |= {f"box/{side}": tf.VarLenFeature(tf.float32) for side in ("ymin", "xmin", "ymax", "xmax")}
    features["label"] = tf.FixedLenFeature([1], tf.int64)
    decoding = slim.tfexample_decoder
    handlers = {
        "image": decoding.Image(shape=[2, 2, 3]),
        "boxes": decoding.BoundingBox(prefix="box/"),
        "label": decoding.Tensor("label", shape=[]),
        "twice": decoding.ItemHandlerCallback("label", lambda parsed: 2 * parsed["label"][0]),
    }
    decoder = decoding.TFExampleDecoder(features, handlers)
    return slim.dataset.Dataset(str(tmp_path / "part-*"), tf.TFRecordReader, decoder, 2, {}, num_classes=3)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_provider_gives_each_record_once(session, dataset, shuffle):
    provider = slim.dataset_data_provider.DatasetDataProvider(dataset, num_readers=2, shuffle=shuffle, num_epochs=1)
    items = slim.prefetch_queue.prefetch_queue(provider.get(["label", "twice", "image", "boxes"]), dynamic_pad=True)
    session.run(tf.local_variables_initializer())
    item = items.dequeue()
    with slim.queues.QueueRunners(session):
        records = sorted((session.run(item) for _ in range(provider.num_samples())), key=lambda record: record[0])
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(item)
    for label, record in enumerate(records, 1):
        np.testing.assert_equal(record, [label, 2 * label, PIXELS, [[0, 1, 2, 3]] * label])


def test_training_is_saved_and_evaluated(tmp_path):
    logdir = str(tmp_path)
    w = tf.Variable(1.0, name="w")
    train = slim.learning.create_train_op(w * w, tf.train.GradientDescentOptimizer(0.25))
    assert slim.learning.train(train, logdir, number_of_steps=3) == 0.25**2

    tf.reset_default_graph()
    w = tf.Variable(0.0, name="w")
    total = slim.local_variable(0.0)
    tf.summary.scalar("total", total)
    options = {"num_evals": 4, "eval_op": total.assign_add(w), "final_op": total}
    assert slim.evaluation.evaluate_once("", tf.train.latest_checkpoint(logdir), f"{logdir}/eval", **options) == 0.5
    [events] = (tmp_path / "eval").iterdir()
    last = list(tf.train.summary_iterator(str(events)))[-1]
    assert (last.step, last.summary.value[0].simple_value) == (3, 0.5)

    tf.reset_default_graph()
    options = {"final_op": tf.Variable(0.0, name="w"), "max_number_of_evaluations": 1}
    assert slim.evaluation.evaluation_loop("", logdir, f"{logdir}/loop", **options) == 0.125
