"""On a real Spark in local mode, where PySpark is installed."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from replica_model import ROWS, STEPS, batch, trained_alone
from tensormill import spark as tensormill_spark

pyspark = pytest.importorskip("pyspark")
pytestmark = pytest.mark.usefixtures("cluster_key")


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", f"{Path(__file__).parent}:{Path(tf.__file__).parents[1]}")
        settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
        with pyspark.sql.SparkSession.builder.master("local[3]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.mark.parametrize("ps", [0, 1])
def test_workers_match_one_process_with_the_combined_batch(spark, ps):
    def work(worker):
        from replica_model import Model, optimizer

        setter = tf.train.replica_device_setter(
            cluster=worker.cluster, worker_device=f"/job:worker/task:{worker.index}"
        )
        with tf.device(setter):
            model = Model()
            wrap = (
                (lambda inner: tf.train.SyncReplicasOptimizer(inner, 2)) if ps else tf.collectives.DistributedOptimizer
            )
            train = (wrapper := wrap(optimizer())).minimize(model.loss, model.step)
        hooks = [wrapper.make_session_run_hook(worker.is_chief, 0)] if ps else []
        with tf.train.MonitoredTrainingSession(worker.target, worker.is_chief or not ps, hooks=hooks) as session:
            for rows in worker.batches(ROWS):
                session.run(train, {model.ids: rows["ids"], model.targets: rows["target"]})
            return model.values(session)

    parts = [[batch(step, replica) for replica in (0, 1)] for step in range(STEPS)]
    rows = [(ids[i].tolist(), float(targets[i])) for pair in parts for i in range(ROWS) for ids, targets in pair]
    frame = spark.createDataFrame(rows, "ids array<long>, target double")
    np.testing.assert_allclose(tensormill_spark.train(frame, work, 2, ps), [trained_alone([0, 1])] * 2, 1e-9)


def test_workers_get_every_row_in_equally_many_batches(spark):
    def work(worker):
        return [rows["id"].tolist() for rows in worker.batches(2, seed=1)]

    shares = tensormill_spark.train(spark.range(7), work, 3)
    assert [len(batches) for batches in shares] == [2] * 3
    assert sorted(row for batches in shares for rows in batches for row in rows) == list(range(7))


def test_a_failing_worker_fails_the_job(spark):
    with pytest.raises(Exception, match="ZeroDivisionError"):
        tensormill_spark.train(spark.range(2), lambda worker: 1 / worker.index, 2)


def test_a_saved_model_adds_columns(spark, session, tmp_path):
    x, word = tf.placeholder(tf.float32, [None, 2, 2]), tf.placeholder(tf.string, [None])
    outputs = {"sums": tf.reduce_sum(x * tf.Variable(2.0), 2), "length": tf.strings.length(word)}
    session.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x, "word": word}, outputs)

    frame = spark.createDataFrame(
        [([i, 0.0, 1.0, 1.0], "é" * int(i)) for i in map(float, range(7))], ["pixels", "word"]
    )
    rows = tensormill_spark.predict(frame, tmp_path / "model", {"x": "pixels"}, batch_size=2).collect()
    assert [(row.word, row.length, row.sums) for row in rows] == [("é" * i, 2 * i, [2 * i, 4]) for i in range(7)]
    with pytest.raises(ValueError, match="no column 'x'"):
        tensormill_spark.predict(frame, tmp_path / "model")
    with pytest.raises(Exception, match="'word' has a null"):
        tensormill_spark.predict(frame.replace("é", None), tmp_path / "model", {"x": "pixels"}).collect()
