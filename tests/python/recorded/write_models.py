"""Writes the model files that the tests read: `PYTHON_WITH_1_14 write_models.py`."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import tensorflow as tf

FOLDER = Path(__file__).resolve().parent / "models"


def write_training_run():
    """A checkpoint and its MetaGraph, with a queue, a branch and a loop."""
    queue = tf.FIFOQueue(2, tf.float32, [2])
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue([[1.0, -2.0]])]))
    x, w = queue.dequeue(), tf.Variable([0.5, 0.25], name="w")
    b = tf.Variable(0.125, name="b", use_resource=True)
    y = tf.cond(x[0] > 0, lambda: x * w, lambda: x)
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(y * w)), (0, y))[1]
    loss = tf.square(tf.reduce_sum(y) + b - 1, name="loss")
    tf.add_to_collection("loss", loss)
    train = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_or_create_global_step())
    with tf.train.SingularMonitoredSession() as session:
        session.run(train)
        tf.get_collection("savers")[0].save(session.raw_session(), "run/model", write_state=False)


def write_served_model():
    """A SavedModel with a vocabulary and a partitioned variable."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("words.txt").write_text("red\ngreen\nblue\n")
        words = tf.placeholder(tf.string, [None])
        ids = tf.contrib.lookup.index_table_from_file("words.txt", default_value=0).lookup(words)
        partitioner = tf.fixed_size_partitioner(2)
        table = tf.get_variable(
            "table", [3, 2], initializer=tf.random_normal_initializer(seed=1), partitioner=partitioner
        )
        outputs = {"vectors": tf.nn.embedding_lookup(table, ids, partition_strategy="div")}
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            tf.saved_model.simple_save(
                session, str(FOLDER / "served"), {"words": words}, outputs, tf.tables_initializer()
            )


def write_wide_and_deep():
    """The last checkpoint of an estimator."""
    sys.path.append(str(FOLDER.parents[1]))
    from estimator_models import input_fn, wide_and_deep

    with tempfile.TemporaryDirectory() as scratch:
        prefix = wide_and_deep(tf, scratch).train(input_fn(tf, [1, 1, 0, 0, 1, 0])).latest_checkpoint()
        (FOLDER / "wide_and_deep").mkdir()
        for path in tf.gfile.Glob([prefix + ".index", prefix + ".data-*"]):
            shutil.copy(path, str(FOLDER / "wide_and_deep"))
    (FOLDER / "wide_and_deep" / "checkpoint").write_text(f'model_checkpoint_path: "{Path(prefix).name}"\n')


def write_keras_model():
    """A model in training, as HDF5 and as a checkpoint, and what its next step gives."""
    sys.path += [str(FOLDER.parents[1]), str(FOLDER.parents[1] / "keras")]
    sys.modules["pytest"] = MagicMock()
    from test_keras_file_layout import X, Y, nested

    (FOLDER / "keras").mkdir()
    model = nested(tf.keras)
    model.fit(X, Y, epochs=2, verbose=0)
    model.save(str(FOLDER / "keras" / "model.h5"))
    model.save_weights(str(FOLDER / "keras" / "weights"))
    (FOLDER / "keras" / "checkpoint").unlink()
    model.reset_metrics()
    results = [float(x) for x in model.train_on_batch(X, Y)], model.predict(X).tolist()
    (FOLDER / "keras" / "next_step.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "run").mkdir(parents=True)
    os.chdir(FOLDER)
    for write in write_training_run, write_served_model, write_wide_and_deep, write_keras_model:
        with tf.Graph().as_default():
            write()
