"""All-reduce over loopback, with a thread and a session for each worker."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from replica_model import STEPS, Model, optimizer, trained_alone
from tensormill import collectives
from tensormill.collectives import membership
from tensormill.jobs.tasks import free_addresses

pytestmark = pytest.mark.usefixtures("cluster_key")


@pytest.fixture(autouse=True)
def no_membership(monkeypatch):
    monkeypatch.setattr(membership, "_membership", None)


class Workers:
    """`build(rank)` gives what each worker runs."""

    def __init__(self, count, build, timeout=60):
        self.addresses = free_addresses("127.0.0.1", count)
        self.sessions, self.built = [], []
        for rank in range(count):
            collectives.init(self.addresses, rank, timeout)
            with tf.Graph().as_default():
                self.built.append(build(rank))
                self.sessions.append(tf.Session())

    def start(self, rank, action=tf.Session.run):
        pool = ThreadPoolExecutor(1)
        future = pool.submit(action, self.sessions[rank], self.built[rank])
        pool.shutdown(wait=False)
        return future

    def run(self, action=tf.Session.run):
        return [future.result() for future in [self.start(rank, action) for rank in range(len(self.sessions))]]

    def connect(self, rank):
        host, port = self.addresses[rank].split(":")
        while True:
            try:
                return socket.create_connection((host, int(port)))
            except ConnectionRefusedError:
                time.sleep(0.005)


def one(rank):
    return collectives.allreduce(1.0, average=False)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_sums_gathers_and_broadcasts(count):
    def values(rank):
        random = np.random.default_rng(rank)
        sizes = {"float32": 1_500_001, "float64": 1, "int32": 7, "int64": 0, "float16": 5}
        return [random.integers(-99, 99, size).astype(dtype) for dtype, size in sizes.items()]

    def build(rank):
        return (
            [collectives.allreduce(value, average=False) for value in values(rank)],
            collectives.allreduce(float(rank)),
            collectives.allgather(np.full([rank, 2], rank, np.uint8)),
            collectives.broadcast([rank == count - 1, False], count - 1),
        )

    for sums, mean, gathered, shared in Workers(count, build).run():
        for total, *parts in zip(sums, *map(values, range(count)), strict=True):
            np.testing.assert_array_equal(total, sum(parts), strict=True)
        assert mean == (count - 1) / 2
        assert gathered.tolist() == [[rank] * 2 for rank in range(count) for _ in range(rank)]
        assert shared.tolist() == [True, False]


def test_a_fed_array_and_a_variable_are_not_overwritten():
    def build(rank):
        x, v = tf.placeholder(tf.float32, [3]), tf.Variable([1.0, 1.0])
        return x, v, [collectives.allreduce(each, average=False) for each in (x, v)]

    def run(session, built):
        x, v, sums = built
        fed = np.ones(3, np.float32)
        session.run(v.initializer)
        return [part.tolist() for part in (*session.run(sums, {x: fed}), fed, session.run(v))]

    assert Workers(2, build).run(run) == [[[2] * 3, [2] * 2, [1] * 3, [1] * 2]] * 2


@pytest.mark.parametrize(("bucket_bytes", "computes"), [(1 << 20, True), (100, True), (1, False)])
def test_workers_match_one_process_with_the_combined_batch(bucket_bytes, computes):
    def build(rank):
        model, wrapper = Model(seed=rank), collectives.DistributedOptimizer(optimizer(), bucket_bytes=bucket_bytes)
        if computes:
            train = wrapper.minimize(model.loss, model.step)
        else:
            train = wrapper.apply_gradients(
                zip(tf.gradients(model.loss, model.variables), model.variables, strict=True)
            )
        return rank, model, train, [tf.global_variables_initializer(), collectives.broadcast_global_variables(0)]

    def run(session, built):
        rank, model, train, starts = built
        for start in starts:
            session.run(start)
        for step in range(STEPS):
            session.run(train, model.feeds(step, rank))
        return model.values(session)

    first, *others = Workers(3, build).run(run)
    assert others == [first] * 2
    np.testing.assert_allclose(first, trained_alone([0, 1, 2]), 1e-9)


def test_a_bucket_starts_before_the_rest_of_the_backward_pass():
    def build(rank):
        x = tf.placeholder_with_default(tf.ones([8, 8]), [8, 8])
        for layer in range(3):
            x = tf.tanh(tf.matmul(x, tf.Variable(tf.eye(8)), name=f"layer{layer}"))
        train = collectives.DistributedOptimizer(optimizer(), bucket_bytes=1).minimize(tf.reduce_sum(x))
        return tf.global_variables_initializer(), train

    def run(session, built):
        session.run(built[0])
        session.run(built[1], None, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), trace := tf.RunMetadata())
        return [node.node_name for node in trace.step_stats.dev_stats[0].node_stats]

    names = Workers(2, build).run(run)[0]
    starts = [i for i, name in enumerate(names) if name.endswith("/start")]
    products = [names.index(f"gradients/layer{layer}_grad/MatMul_1") for layer in (1, 0)]
    assert starts[0] < products[0] < starts[1] < products[1] < starts[2]


def test_a_peer_that_has_gone_is_an_error_that_names_it():
    workers = Workers(3, one)
    assert workers.run() == [3] * 3
    workers.sessions[1].close()
    errors = [future.exception() for future in [workers.start(0), workers.start(2)]]
    assert all(isinstance(error, tf.errors.UnavailableError) for error in errors)
    assert any(f"Lost rank 1 at {workers.addresses[1]}" in error.message for error in errors)


def test_waits_for_an_absent_or_idle_peer_end():
    workers = Workers(2, one, timeout=0.1)
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"rank 0 at .* did not join .* refused"):
        workers.start(1).result()

    workers = Workers(2, one)
    workers.run()
    with pytest.raises(tf.errors.DeadlineExceededError):
        workers.sessions[0].run(workers.built[0], options=tf.RunOptions(timeout_in_ms=20))
    # The step may have counted for one and not for the other, so neither may go on.
    assert isinstance(workers.start(0).exception(), tf.errors.AbortedError)
    with pytest.raises(tf.errors.UnavailableError):
        for _ in range(2):
            workers.start(1).result()


def test_workers_that_disagree_get_no_result():
    workers = Workers(2, lambda rank: collectives.allreduce(np.ones([2 + rank, 3 - rank])))
    errors = [future.exception() for future in [workers.start(0), workers.start(1)]]
    assert all(errors)
    assert any("out of step" in error.message for error in errors)


def test_only_a_peer_with_the_key_joins(tmp_path, monkeypatch):
    workers = Workers(2, one)
    first = workers.start(0)
    with workers.connect(0), workers.connect(0) as plain, workers.connect(0) as keyless:  # The first stays silent.
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", plain.getpeername()[1]))
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
        with pytest.raises(ssl.SSLError, match="certificate required"), client.wrap_socket(keyless) as secured:
            secured.recv(1)

        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
        collectives.init(workers.addresses, 1)
        with tf.Session() as session, pytest.raises(tf.errors.PermissionDeniedError, match="cluster key"):
            session.run(one(1))
        assert [workers.start(1).result(), first.result()] == [2, 2]


def test_tf_config_gives_the_ranks(monkeypatch):
    config = '{"cluster": {"chief": ["a:1"], "worker": ["b:1", "c:1"]}, "task": {"type": "%s", "index": 1}}'
    assert (collectives.rank(), collectives.size()) == (0, 1)
    monkeypatch.setenv("TF_CONFIG", config % "worker")
    assert (collectives.rank(), collectives.size()) == (2, 3)
    monkeypatch.setenv("TF_CONFIG", config % "ps")
    with pytest.raises(ValueError, match="TF_CONFIG"):
        collectives.rank()


def test_a_workers_meta_graph_runs_what_needs_no_collective(tmp_path):
    collectives.init(free_addresses("127.0.0.1", 2), 0)
    model = Model()
    collectives.DistributedOptimizer(optimizer()).minimize(model.loss)
    start = tf.global_variables_initializer()
    tf.train.export_meta_graph(str(tmp_path / "model.meta"))
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(str(tmp_path / "model.meta"))
        session.run(start.name)
        assert session.run("table:0").shape == (12, 3)
