"""Tasks die, freeze and are cut off. Steps fail and name them, and training goes on from its checkpoints."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest

import cluster_trainer
import tensormill as tf
from cluster_tasks import PATIENCE, PS0, PS1, Cluster, Wire, config, wait_until


@pytest.fixture
def cluster(monkeypatch, cluster_key):
    monkeypatch.setenv("TENSORMILL_PEER_TIMEOUT", "2")
    with Cluster(ps=2, worker=2) as cluster:
        yield cluster


def later(action):
    timer = threading.Timer(0.1, action)
    timer.start()
    return timer


@pytest.mark.parametrize("absent", ["ps", "master"])
def test_a_deadline_covers_the_wait_for_an_absent_task(cluster, absent):
    target = cluster.serve_here("worker").target if absent == "ps" else cluster.target("ps")
    with tf.device(PS0):
        variable = tf.Variable(1)
    with tf.Session(target, config=config(operation_timeout_in_ms=50)) as session:
        with pytest.raises(tf.errors.DeadlineExceededError, match=f"waiting for .*{cluster.jobs['ps'][0]}"):
            session.run(variable.initializer)
        timer = later(lambda: os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            session.run(variable.initializer, options=tf.RunOptions(timeout_in_ms=PATIENCE * 1000))
        timer.join()
        cluster.spawn("ps")
        session.run(variable.initializer, options=tf.RunOptions(timeout_in_ms=PATIENCE * 1000))


@pytest.mark.parametrize(
    ("transport", "fault"),
    [*((transport, signal.SIGKILL) for transport in ("auto", "tls", "grpc", "tcp")), ("auto", signal.SIGSTOP)],
)
def test_losing_a_task_amid_transfers_fails_the_step_and_then_the_session(cluster, monkeypatch, transport, fault):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", transport)
    ps, target = cluster.spawn("ps"), cluster.serve_here("worker").target
    with tf.device(PS0):
        weights = tf.Variable(tf.zeros([1 << 20]))
    step = weights.assign(weights + 1).op
    session = tf.Session(target, config=config())
    session.run(weights.initializer)
    timer = later(lambda: ps.send_signal(fault))
    with pytest.raises((tf.errors.UnavailableError, tf.errors.AbortedError), match="Lost /job:ps/replica:0/task:0"):
        while True:
            session.run(step)
    timer.join()
    with pytest.raises(tf.errors.AbortedError, match="cannot use it again"):
        session.run(step)

    if fault == signal.SIGSTOP:
        ps.send_signal(signal.SIGCONT)
        with tf.Session(target, config=config()) as session:
            assert len(np.unique(session.run(weights))) <= 2  # The lost step's update may still be landing.


def test_a_lost_session_leaves_no_wait_behind(cluster):
    cluster.spawn("ps")
    master = cluster.spawn("worker", 1)
    with tf.device(PS0):
        queue = tf.FIFOQueue(1, [tf.int32], shared_name="tokens")
    take, give = queue.dequeue(), queue.enqueue(3)
    with tf.Session(cluster.target("worker", 1), config=config()) as doomed:
        doomed.run(queue.size())
        timer = later(master.kill)
        with pytest.raises(tf.errors.UnavailableError, match=cluster.jobs["worker"][1]):
            doomed.run(take)
        timer.join()
    with tf.Session(cluster.serve_here("worker").target, config=config()) as session:
        wait_until(lambda: (session.run(give), session.run(queue.size()))[1] == 1)
        assert session.run(take) == 3


def test_a_cut_between_two_other_tasks_fails_the_step(cluster, monkeypatch):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", "tls")
    wire = cluster.enter_context(contextlib.closing(Wire(cluster.jobs["ps"][1])))
    cluster.spawn("ps", 0, jobs={**cluster.jobs, "ps": [cluster.jobs["ps"][0], wire.address]})
    cluster.spawn("ps", 1)
    x = tf.placeholder(tf.float32)
    with tf.device(PS0):
        doubled = x * 2
    with tf.device(PS1):
        result = doubled + 1
    with tf.Session(cluster.serve_here("worker").target, config=config()) as session:
        assert session.run(result, {x: 1}) == 3
        wire.cut()
        with pytest.raises(tf.errors.UnavailableError, match="task:0 has lost /job:ps/replica:0/task:1"):
            session.run(result, {x: 2})
        wire.heal()
        assert session.run(result, {x: 3}) == 7


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_at_once_and_spoils_nothing(cluster):
    server, two = cluster.serve_here("worker"), tf.constant(2)
    if (child := os.fork()) == 0:
        try:
            server.stop()
            tf.Session(server.target)
        except tf.errors.FailedPreconditionError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    with tf.Session(server.target, config=config()) as session:
        assert session.run(two) == 2


def test_a_server_stops_when_asked_and_frees_its_port(cluster):
    ps, server = cluster.spawn("ps"), cluster.serve_here("worker")
    with tf.device(PS0):
        take = tf.FIFOQueue(1, [tf.int32]).dequeue()
    timer = later(server.stop)
    with pytest.raises(tf.errors.UnavailableError, match="stopped"):
        tf.Session(server.target, config=config()).run(take)
    server.join()
    timer.join()
    with tf.Session(cluster.serve_here("worker").target, config=config(device_filters=[PS0])) as session:
        assert len(session.list_devices()) >= 2
    ps.terminate()
    assert ps.wait(PATIENCE) == 0


class Training:
    """Workers that reach the first parameter server over a wire."""

    def __init__(self, cluster, folder, style):
        self.cluster, self.folder, self.style = cluster, folder, style
        self.wire = cluster.enter_context(contextlib.closing(Wire(cluster.jobs["ps"][0])))
        self.tasks = {}

    def start(self, job, index):
        if job == "ps":
            self.tasks[job, index] = self.cluster.spawn(job, index)
            return
        jobs = {**self.cluster.jobs, "ps": [self.wire.address, self.cluster.jobs["ps"][1]]}
        program = cluster_trainer.__file__, self.folder, self.style
        self.tasks[job, index] = self.cluster.spawn(job, index, program, jobs)

    def restart(self, job, index):
        self.tasks[job, index].kill()
        self.tasks[job, index].wait()
        self.start(job, index)

    def saved_step(self):
        prefix = tf.train.latest_checkpoint(self.folder)
        return int(prefix.rpartition("-")[2]) if prefix else -1

    def await_progress(self, workers):
        def steps(index):
            assert self.tasks["worker", index].poll() is None
            path = self.folder / f"steps-{index}"
            return path.stat().st_size if path.exists() else 0

        saved, counts = self.saved_step(), [steps(index) for index in workers]
        wait_until(lambda: all(steps(index) > count + 30 for index, count in zip(workers, counts, strict=True)))
        wait_until(lambda: self.saved_step() > saved + 30)

    def finish(self, workers):
        wait_until(lambda: self.saved_step() >= 120)  # Each step takes about an eighth off the error.
        (self.folder / "stop").touch()
        assert [self.tasks["worker", index].wait(PATIENCE) for index in workers] == [0] * len(workers)
        np.testing.assert_allclose(tf.train.load_variable(self.folder, "slopes"), cluster_trainer.SLOPES, atol=1e-4)


def test_monitored_training_survives_each_kind_of_loss(cluster, tmp_path):
    training = Training(cluster, tmp_path, "monitored")
    for task in ("ps", 0), ("ps", 1), ("worker", 0), ("worker", 1):
        training.start(*task)
    training.await_progress([0, 1])
    for task in ("worker", 1), ("worker", 0), ("ps", 1):
        saved = training.saved_step()
        training.restart(*task)
        training.await_progress([0, 1])
        assert training.saved_step() > saved

    with tf.Session(cluster.target("worker", 1), config=config()) as witness:
        witness.list_devices()
        with tf.device(PS0):
            probe = tf.random_uniform([])
        training.wire.cut()
        with pytest.raises((tf.errors.UnavailableError, tf.errors.AbortedError)):
            while True:
                witness.run(probe)
    training.wire.heal()
    training.await_progress([0, 1])
    training.finish([0, 1])


def test_a_supervisor_restores_a_parameter_server_that_restarts(cluster, tmp_path):
    training = Training(cluster, tmp_path, "supervisor")
    for task in ("ps", 0), ("ps", 1), ("worker", 0):
        training.start(*task)
    training.await_progress([0])
    training.restart("ps", 0)
    training.await_progress([0])
    training.finish([0])
