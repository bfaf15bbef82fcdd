"""Summaries match TensorFlow's, and TensorBoard loads the event files."""

import subprocess
import sys

import numpy as np
import pytest

import tensormill as tf
from tensorflow_peer import in_tensorflow


def merged_summary(tf):
    values = np.random.RandomState(0).standard_cauchy(1000)
    with tf.name_scope("scope"):
        for name in "a b:c", "/x", "x":
            tf.summary.scalar(name, 1.5)
        tf.summary.scalar("step", np.int64(2**40), family="family")
        tf.summary.scalar("hidden", 0.0, collections=[])
    for case in values, values.astype(np.float32), np.float16([0.1]), [0, 1, -1], np.zeros(0), [3e38, -3e38, 1e-20]:
        tf.summary.histogram("histogram", case)
    merged = tf.summary.merge_all()
    with tf.Session() as session:
        return merged.name, session.run(merged)


def test_summaries_are_those_of_tensorflow():
    with tf.Graph().as_default():
        assert tf.summary.merge_all() is None
        name, summary = merged_summary(tf)
    expected_name, expected = in_tensorflow(merged_summary)
    assert name == expected_name
    assert tf.Summary.FromString(summary) == tf.Summary.FromString(expected)


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda: tf.summary.scalar("loss", [1.0, 2.0]), "one value for each tag"),
        (lambda: tf.summary.histogram("weights", [np.nan]), "Nan in summary histogram for: weights"),
        (lambda: tf.summary.histogram("weights", [np.inf]), "Infinity in summary histogram"),
        (lambda: tf.summary.merge([tf.summary.scalar("loss", 1.0)] * 2), "Duplicate tag loss"),
        (lambda: tf.summary.merge([b"\xff"]), "not a serialized Summary"),
    ],
)
def test_bad_summaries_fail_when_run(build, text):
    with tf.Session(graph=tf.Graph()) as session:
        summary = build()
        with pytest.raises(tf.errors.InvalidArgumentError, match=text):
            session.run(summary)


def load_in_tensorboard(tf, directory):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(directory, {"histograms": 0}).Reload()
    return (
        [(event.step, event.value) for event in events.Scalars("loss")],
        [event.histogram_value.sum for event in events.Histograms("spread")],
        [node.name for node in events.Graph().node],
    )


def test_tensorboard_loads_the_events_of_writers_reopened_at_once(tmp_path):
    directory = str(tmp_path / "logs" / "run")
    with tf.Session(graph=tf.Graph()) as session:
        loss = tf.placeholder(tf.float32, (), "x")
        merged = tf.summary.merge([tf.summary.scalar("loss", loss), tf.summary.histogram("spread", loss)])
        for step in range(12):
            with tf.summary.FileWriter(directory, session.graph) as writer:
                writer.add_summary(session.run(merged, {loss: step / 2}), np.int64(step))
    scalars, sums, nodes = in_tensorflow(load_in_tensorboard, directory)
    assert scalars == [(step, step / 2) for step in range(12)]
    assert sums == [step / 2 for step in range(12)]
    assert nodes == [op.name for op in session.graph.get_operations()]


def steps_in(directory):
    events = [event for path in sorted(directory.iterdir()) for event in tf.train.summary_iterator(path)]
    return [event.step for event in events if event.HasField("summary")]


def write_events(tf, directory):
    with tf.summary.FileWriter(directory) as writer:
        for step in range(3):
            writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="loss", simple_value=1)]), step)


def test_tensorflows_events_are_read_and_damage_names_the_file(tmp_path):
    in_tensorflow(write_events, str(tmp_path))
    assert steps_in(tmp_path) == [0, 1, 2]
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tf.errors.DataLossError, match=path.name):
        steps_in(tmp_path)


def test_a_closed_writer_drops_nothing(tmp_path):
    writer = tf.summary.FileWriter(tmp_path, filename_suffix=".train")
    for step in range(3):
        writer.add_summary(tf.Summary(), step)
        writer.close()
    assert steps_in(tmp_path) == [0, 1, 2]
    assert all(path.suffix == ".train" for path in tmp_path.iterdir())


def test_a_killed_writer_loses_nothing(tmp_path):
    program = (
        "import os, sys, tensormill as tf; writer = tf.summary.FileWriter(sys.argv[1]);"
        "writer.add_summary(tf.Summary(), 5); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -9
    assert steps_in(tmp_path) == [5]
