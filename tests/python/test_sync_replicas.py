"""SyncReplicasOptimizer, with threads of one session as its replicas."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from replica_model import STEPS, Model, optimizer, trained_alone


class Replica:
    def __init__(self, index, aggregated, total, num_tokens=0):
        self.index, self.model = index, Model()
        self.optimizer = tf.train.SyncReplicasOptimizer(optimizer(), aggregated, total)
        self.train = self.optimizer.minimize(self.model.loss, self.model.step)
        self.hook = self.optimizer.make_session_run_hook(index == 0, num_tokens)
        self.hook.begin()

    def run(self, session, steps):
        return [int(session.run(self.train, self.model.feeds(step, self.index))) for step in steps]


def started(session, *arguments):
    replicas = [Replica(index, *arguments) for index in range(arguments[1])]
    session.run(tf.global_variables_initializer())
    for replica in replicas:
        replica.hook.after_create_session(session, tf.train.Coordinator())
    return replicas


def together(session, replicas, steps):
    with ThreadPoolExecutor(len(replicas)) as pool:
        return list(pool.map(lambda replica: replica.run(session, steps), replicas))


def test_replicas_match_one_process_with_the_combined_batch(session):
    replicas = started(session, 3, 3)
    assert together(session, replicas, range(60)) == [list(range(1, 61))] * 3
    np.testing.assert_allclose(replicas[0].model.values(session), trained_alone([0, 1, 2], 60), 1e-9)


def test_a_backup_holds_nobody_up_and_its_stale_gradient_is_dropped(session):
    *quick, late = started(session, 2, 3)
    together(session, quick, [0])
    assert late.run(session, [0]) == [1]
    together(session, quick, [1])
    np.testing.assert_allclose(late.model.values(session), trained_alone([0, 1], 2), 1e-9)


def test_one_replica_may_give_several_gradients_to_a_step(session):
    (replica,) = started(session, 2, 1, 1)
    for step in range(STEPS):
        for part in 0, 1:
            session.run(replica.train, replica.model.feeds(step, part))
    assert session.run(replica.model.step) >= STEPS // 2
    with pytest.raises(ValueError, match="Too few tokens"):
        replica.optimizer.get_init_tokens_op(0)


def test_the_chief_sends_waiting_replicas_home(session):
    chief, other = started(session, 2, 2)
    together(session, [chief, other], [0])
    context = tf.train.SessionRunContext(None, session)
    fetches = other.train, other.hook.before_run(context).fetches
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(session.run, fetches, other.model.feeds(1, 1))
        chief.hook.end(session)
        other.hook.after_run(context, tf.train.SessionRunValues(waiting.result()[1], None, None))
    assert context.stop_requested


def counting(loss_of=lambda w: w, inner=None, **arguments):
    w = tf.Variable(0.0, name="w")
    sync = tf.train.SyncReplicasOptimizer(inner or tf.train.GradientDescentOptimizer(1.0), 1, **arguments)
    return w, sync, sync.minimize(loss_of(w), tf.train.get_or_create_global_step())


def test_a_monitored_session_closes_promptly_and_quietly(caplog):
    averages = tf.train.ExponentialMovingAverage(0.5)
    w, sync, train = counting(variable_averages=averages)
    hooks = [sync.make_session_run_hook(True, 0), tf.train.StopAtStepHook(2)]
    before = set(threading.enumerate())
    # Waiting out this grace period would fail the run.
    with tf.train.MonitoredTrainingSession(hooks=hooks, stop_grace_period_secs=1e6) as session:
        while not session.should_stop():
            session.run(train)
        assert session.run_step_fn(lambda step: step.session.run([w, averages.average(w)])) == [-2, -1.25]
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_a_supervisor_runs_the_chiefs_queue_runner():
    w, sync, train = counting()
    tokens = sync.get_init_tokens_op(0)
    supervisor = tf.train.Supervisor(
        local_init_op=sync.chief_init_op, ready_for_local_init_op=sync.ready_for_local_init_op, stop_grace_secs=1e6
    )
    with supervisor.managed_session() as session:
        session.run(tokens)
        supervisor.start_queue_runners(session, [sync.get_chief_queue_runner()])
        assert [session.run(train) for _ in range(3)] == [1, 2, 3]
        assert session.run(w) == -3


def test_a_failed_update_reaches_the_chief():
    _, sync, train = counting(inner=tf.train.GradientDescentOptimizer(tf.placeholder(tf.float32, [], "rate")))
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match="rate"),
        tf.train.MonitoredTrainingSession(hooks=[sync.make_session_run_hook(True, 0)]) as session,
    ):
        while not session.should_stop():
            session.run(train)


def test_mistakes_are_named():
    w, sync = tf.Variable(0.0), tf.train.SyncReplicasOptimizer(optimizer(), 2)
    with pytest.raises(ValueError, match="before get_chief_queue_runner"):
        sync.get_chief_queue_runner()
    with pytest.raises(ValueError, match="global step"):
        sync.minimize(w * w)


def test_accumulators_pass_between_the_engines(tensorflow):
    def build(tf):
        dense, sparse = tf.ConditionalAccumulator(tf.float32), tf.SparseConditionalAccumulator(tf.float32, [3])
        with tf.control_dependencies([dense.apply_grad(2.0), sparse.apply_grad([1], [5.0], [3])]):
            return [dense.take_grad(1).name, sparse.take_grad(1).values.name]

    for writer, reader in (tf, tensorflow), (tensorflow, tf):
        with writer.Graph().as_default() as graph:
            names = build(writer)
        with reader.Graph().as_default(), reader.Session() as session:
            reader.import_graph_def(reader.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name="")
            assert session.run(names) == [2, [5]]


def test_nccl_sums_between_devices():
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        parts = []
        for device in 0, 1:
            with tf.device(f"/cpu:{device}"):
                parts.append(tf.constant(2.0 + device))
        assert session.run([tf.contrib.nccl.all_sum(parts), tf.contrib.nccl.all_prod(parts)]) == [[5, 5], [6, 6]]
