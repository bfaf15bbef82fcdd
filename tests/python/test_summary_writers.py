import numpy as np
import pytest

import tensormill as tf


def written(tf, folder):
    events = [event for path in folder.iterdir() for event in tf.train.summary_iterator(str(path))]
    return [(event.step, value) for event in events for value in event.summary.value]


def test_contrib_records_only_when_told(session, tmp_path):
    summary = tf.contrib.summary
    step = tf.train.get_or_create_global_step()
    assert not session.run(summary.scalar("without_a_writer", 1.0))
    with summary.create_file_writer(tmp_path).as_default():
        summary.scalar("off", 1.0)
        with summary.record_summaries_every_n_global_steps(2), tf.name_scope("train"):
            summary.scalar("loss", step * 10)
            with summary.never_record_summaries():
                assert summary.should_record_summaries() is False
        with summary.always_record_summaries():
            others = [
                summary.histogram("h", [1.0, 2.0], family="f", step=7),
                summary.image("i", tf.ones([1, 2, 2, 3]), step=7),
                summary.audio("a", tf.zeros([1, 8]), 8000.0, 1, step=7),
            ]
        tf.summary.initialize(session.graph, session)
        flush = summary.flush()
    assert summary.all_summary_ops() == tf.summary.all_v2_summary_ops()
    session.run(step.initializer)
    for number in range(3):
        assert session.run(summary.all_summary_ops()[:2]) == [False, number % 2 == 0]
        session.run(step.assign_add(1))
    session.run(others)
    session.run(flush)
    values = written(tf, tmp_path)
    assert [(step, value.tag, value.simple_value) for step, value in values[:2]] == [
        (0, "train/loss", 0),
        (2, "train/loss", 20),
    ]
    kinds = {(step, value.tag, value.WhichOneof("value")) for step, value in values[2:]}
    assert kinds == {(7, "f/f/h", "histo"), (7, "i/image/0", "image"), (7, "a/audio", "audio")}
    assert any(event.graph_def for event in tf.train.summary_iterator(str(next(tmp_path.iterdir()))))


def test_v2_records_unless_told(session, tmp_path):
    summary = tf.compat.v2.summary
    wanted = tf.placeholder(tf.bool, [])
    writer = summary.create_file_writer(tmp_path)
    with writer.as_default(), tf.name_scope("s"):
        summary.scalar("a rate", 3, step=1, description="why")
        with summary.record_if(wanted):
            summary.text("t", "hello", step=2)
            summary.histogram("h", [1.0], step=2)
            summary.image("i", np.full([1, 2, 2, 1], 2.0, np.float32), step=2, max_outputs=1)
        with pytest.raises(ValueError, match="needs a step"):
            summary.scalar("b", 1)
    session.run(writer.init())
    for each in False, True:
        assert session.run(tf.summary.all_v2_summary_ops(), {wanted: each}) == [True, each, each, each]
    session.run(writer.close())
    values = written(tf, tmp_path)
    assert sorted((step, value.tag) for step, value in values) == [
        *[(1, "s/a rate")] * 2,
        *((2, tag) for tag in ("s/h", "s/i/image", "s/t")),
    ]
    assert (values[0][1].simple_value, values[0][1].metadata.summary_description) == (3, "why")
