import json

import numpy as np
import pytest

import tensormill as tf
from tensormill.python.client import device_lib, timeline


@pytest.mark.usefixtures("without_gpus")
def test_a_traced_step_names_its_nodes_in_order(session):
    x = tf.placeholder(tf.float32, [None, 64])
    y = tf.unique(tf.reshape(tf.tanh(tf.matmul(x, x, name="product"), name="squash"), [-1]), name="distinct").y
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    session.run(y, {x: np.ones((64, 64))}, options, metadata)

    (device,) = metadata.step_stats.dev_stats
    assert device.device == device_lib.list_local_devices()[0].name
    assert [node.node_name for node in device.node_stats] == ["product", "squash", "distinct"]
    starts = [node.all_start_micros for node in device.node_stats]
    assert starts == sorted(starts)
    events = json.loads(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == ["MatMul", "Tanh", "Unique"]


def test_an_untraced_step_leaves_the_metadata_empty(session):
    metadata = tf.RunMetadata()
    session.run(tf.random_uniform([]), options=tf.RunOptions(), run_metadata=metadata)
    assert not metadata.step_stats.dev_stats


def test_work_done_a_slice_at_a_time_shows_each_node_in_order(session):
    x = tf.placeholder(tf.float32, [None, 64])
    y = tf.tanh(tf.matmul(x, np.ones((64, 16), np.float32), name="product"), name="squash")
    metadata = tf.RunMetadata()
    session.run(y, {x: np.ones((20011, 64))}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)

    nodes = metadata.step_stats.dev_stats[0].node_stats
    assert {node.node_name for node in nodes} == {"product", "squash"}
    assert len(nodes) <= 5
    assert [node.all_start_micros for node in nodes] == sorted(node.all_start_micros for node in nodes)
