"""Who may use a server, and where it listens."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from cluster_tasks import PATIENCE, PS0, WORKER0, Cluster, config
from tensormill.training.server import cluster_key_file

pytestmark = pytest.mark.usefixtures("cluster_key")


@pytest.fixture
def cluster():
    with Cluster(ps=1, worker=1) as cluster:
        yield cluster


def listening_addresses(pid):
    """Those of a process's TCP sockets, in the kernel's hexadecimal."""
    own = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for table in ("tcp", "tcp6") for line in Path(f"/proc/net/{table}").read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def use(target):
    with tf.device(PS0):
        value = tf.random_uniform([], 3, 4, tf.int32)
    with tf.Session(target, config=config()) as session:
        return session.run(value)


def test_the_key_is_made_once_and_is_private(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    show = "from tensormill.training.server import *; print(open(cluster_key_file()).read())"
    racers = [subprocess.Popen([sys.executable, "-c", show], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    path = Path(cluster_key_file())
    assert {racer.communicate()[0] for racer in racers} == {path.read_text() + "\n"}
    assert list((tmp_path / "tensormill").iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_key_file_that_is_missing_or_damaged_is_named(monkeypatch, tmp_path):
    key, path = Path(cluster_key_file()).read_text(), tmp_path / "key.pem"
    monkeypatch.setenv("TENSORMILL_CLUSTER_KEY_FILE", str(path))
    with pytest.raises(tf.errors.NotFoundError, match=r"key\.pem"):
        tf.train.Server.create_local_server()
    path.write_text(key[: len(key) // 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"key\.pem is not a cluster's key"):
        tf.train.Server.create_local_server()
    path.write_bytes(key.replace("\n", "\r\n").encode("utf-8-sig"))
    server = tf.train.Server.create_local_server()
    assert tf.Session(server.target).run(tf.constant(2)) == 2
    server.stop()


@pytest.mark.parametrize("transport", ["auto", "tls", "tcp"])
def test_a_server_listens_on_its_own_address_alone(cluster, monkeypatch, transport):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", transport)
    ps = cluster.spawn("ps")
    assert use(cluster.serve_here("worker").target) == 3
    addresses = listening_addresses(ps.pid)
    assert len(addresses) == (2 if transport == "tcp" else 1)
    assert all(address.partition(":")[0].endswith("0100007F") for address in addresses)


@pytest.mark.parametrize(
    ("transport", "server", "client", "words"),
    [
        *((transport, "own", "other", "another key") for transport in ("auto", "tls", "grpc", "tcp")),
        *((transport, "own", None, "requires a key") for transport in ("auto", "tcp")),
        ("auto", None, "own", "runs without a key"),
    ],
)
def test_a_peer_without_the_key_is_refused(cluster, monkeypatch, tmp_path, transport, server, client, words):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", transport)
    settings = {
        "own": {},
        "other": {"XDG_CONFIG_HOME": str(tmp_path / "other")},
        None: {"TENSORMILL_CLUSTER_INSECURE": "1"},
    }
    cluster.spawn("ps", **settings[server])
    for name, value in settings[client].items():
        monkeypatch.setenv(name, value)
    for target in cluster.target("ps"), cluster.serve_here("worker").target:
        with pytest.raises(tf.errors.PermissionDeniedError, match=f"{cluster.jobs['ps'][0]}: it.* {words}"):
            use(target)


def test_callers_who_say_nothing_hold_nobody_up_and_are_sent_away(cluster, monkeypatch):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", "tls")
    monkeypatch.setenv("TENSORMILL_PEER_TIMEOUT", "1")
    cluster.serve_here("ps")
    address = "127.0.0.1", int(cluster.jobs["ps"][0].split(":")[1])
    with socket.create_connection(address, PATIENCE) as silent:
        assert use(cluster.serve_here("worker").target) == 3
        assert silent.recv(1) == b""


def test_tasks_that_were_given_different_clusters_say_so(cluster):
    cluster.spawn("worker", jobs={"worker": cluster.jobs["ps"]})
    with pytest.raises(tf.errors.FailedPreconditionError, match="different clusters"):
        use(cluster.serve_here("worker").target)


def test_mistakes_in_starting_a_server(cluster, monkeypatch):
    with pytest.raises(ValueError, match="job_name"):
        tf.train.Server(cluster.jobs)
    with pytest.raises(ValueError, match="no task 4"):
        tf.train.Server(cluster.jobs, "ps", 4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="'localhost' is not an address"):
        tf.train.Server({"ps": ["localhost"]})
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(tf.errors.UnknownError, match="in use"):
        tf.train.Server({"ps": [f"localhost:{taken.getsockname()[1]}"]})
    with pytest.raises(tf.errors.NotFoundError, match="grpc://host:port"):
        tf.Session("localhost:2222")
    monkeypatch.setenv("TENSORMILL_TRANSPORT", "pigeon")
    with pytest.raises(tf.errors.InvalidArgumentError, match="auto, tls, grpc or tcp"):
        cluster.serve_here("ps")


def test_tensorflows_client_drives_a_cluster_without_a_key(cluster, monkeypatch, tensorflow):
    monkeypatch.setenv("TENSORMILL_CLUSTER_INSECURE", "1")
    cluster.spawn("ps")
    target = cluster.serve_here("worker").target

    def train(target):
        devices = tensorflow.train.replica_device_setter(1, worker_device=WORKER0) if target else None
        with tensorflow.Graph().as_default(), tensorflow.device(devices), tensorflow.Session(target) as session:
            x, weights = tensorflow.placeholder(tensorflow.float32, [2]), tensorflow.Variable([1.0, -2.0])
            session.run(weights.initializer)
            loss = tensorflow.reduce_sum(tensorflow.square(weights * x - 1))
            step = tensorflow.train.GradientDescentOptimizer(0.1).minimize(loss)
            for _ in range(3):
                session.run(step, {x: [1, 2]})
            with pytest.raises(tensorflow.errors.InvalidArgumentError, match="must feed"):
                session.run(loss)
            return session.run(weights), [device.name for device in session.list_devices()]

    (ours, devices), (theirs, _) = train(target), train("")
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    assert "/job:ps/replica:0/task:0/device:CPU:0" in devices
    tensorflow.Session.reset(target)
