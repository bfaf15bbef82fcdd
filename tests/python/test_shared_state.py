"""State that names no task is in one place for every session of a cluster."""

from contextlib import ExitStack

import pytest

import tensormill as tf
from tensormill.jobs.tasks import free_addresses


@pytest.mark.parametrize("device", ["", "/cpu:0", "/job:worker"])
def test_two_workers_see_one_variable_and_one_queue(device, cluster_key):
    ps, *workers = free_addresses("127.0.0.1", 3)
    cluster = {"ps": [ps], "worker": workers}
    with tf.device(device):
        counter, queue = tf.Variable(0), tf.FIFOQueue(1, tf.int32, shared_name="queue")
    with ExitStack() as cleanup:
        servers = [tf.train.Server(cluster, job, task) for job, task in (("ps", 0), ("worker", 0), ("worker", 1))]
        for server in servers:
            cleanup.callback(server.stop)
        first, second = (cleanup.enter_context(tf.Session(server.target)) for server in servers[1:])
        first.run([counter.initializer, queue.enqueue([7])])
        assert second.run([counter.assign_add(1), queue.size()]) == [1, 1]
