"""Records a second through two input pipelines: `python benchmarks/input_pipelines.py tensormill`, or `tensorflow`.

Each record is an Example with a label and 32 floats. Both pipelines read, parse each record, shuffle and batch.
"""

import argparse
import importlib
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

WIDTH = 32
BATCH = 128
SHUFFLE = 1000


def write_records(tf: Any, path: str, count: int = 2000) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for index in range(count):
            example = tf.train.Example()
            example.features.feature["label"].int64_list.value.append(index)
            example.features.feature["x"].float_list.value.extend([index / 2] * WIDTH)
            writer.write(example.SerializeToString())


def parse(tf: Any, record: Any) -> Any:
    features = {"label": tf.FixedLenFeature([], tf.int64), "x": tf.FixedLenFeature([WIDTH], tf.float32)}
    return tf.parse_single_example(record, features)


def dataset_pipeline(tf: Any, path: str, parallel_calls: int | None = None) -> Any:
    examples = tf.data.TFRecordDataset(path).repeat().map(lambda record: parse(tf, record), parallel_calls)
    return tf.data.make_one_shot_iterator(examples.shuffle(SHUFFLE).batch(BATCH).prefetch(2)).get_next()


def autotuned_dataset_pipeline(tf: Any, path: str) -> Any:
    return dataset_pipeline(tf, path, tf.data.experimental.AUTOTUNE)


def queue_pipeline(tf: Any, path: str) -> Any:
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([path]))
    return tf.train.shuffle_batch(parse(tf, record), BATCH, SHUFFLE + 3 * BATCH, SHUFFLE, num_threads=2)


def records_per_second(tf: Any, batch: Any, seconds: float) -> float:
    """The median of three rounds, after one to warm up."""
    rates = []
    with tf.Session() as session:
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coord)
        values = session.run(batch)
        if not (values["x"] == values["label"][:, None] / 2).all():
            raise AssertionError("The pipeline has mixed up its records")
        for _ in range(4):
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < seconds:
                count += len(session.run(batch)["label"])
            rates.append(count / elapsed)
        coord.request_stop()
        coord.join(threads)
    return statistics.median(rates[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", help="the module to import")
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a round")
    arguments = parser.parse_args()
    tf = importlib.import_module(arguments.engine).compat.v1
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory) / "examples.tfrecord")
        write_records(tf, path)
        for pipeline in dataset_pipeline, autotuned_dataset_pipeline, queue_pipeline:
            with tf.Graph().as_default():
                results[pipeline.__name__] = round(records_per_second(tf, pipeline(tf, path), arguments.seconds))
    print(json.dumps({"engine": arguments.engine, "records_per_second": results}))


if __name__ == "__main__":
    main()
