"""Steps that span the tasks of a cluster give what they give in one process."""

import os
import random
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from cluster_tasks import PS0, PS1, WORKER0, WORKER1, Cluster, config, wait_until
from tensormill._core import counters


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(ps=2, worker=2) as cluster:
        cluster.enter_context(pytest.MonkeyPatch.context()).setenv(
            "XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("key"))
        )
        cluster.processes = [cluster.spawn(*task) for task in [("ps", 0), ("ps", 1), ("worker", 1)]]
        cluster.serve_here("worker")
        yield cluster


@pytest.fixture
def here(cluster):
    """The target of a server in this process, on a cluster that holds nothing yet."""
    tf.Session.reset(cluster.target("worker"), config=config())
    return cluster.target("worker")


@pytest.fixture(params=["in its process", "from afar"])
def target(request, cluster, here):
    return here if request.param == "in its process" else cluster.target("worker", 1)


@pytest.fixture
def new_cluster(cluster_key):
    with Cluster(ps=1, worker=1) as cluster:
        yield cluster


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def perceptron():
    hidden = tf.tanh(tf.constant(normal(16, 200)) @ tf.Variable(normal(200, 100) / 9) + tf.Variable(normal(100)))
    loss = tf.reduce_mean(tf.square(hidden @ tf.Variable(normal(100, 3), use_resource=True)))
    step = tf.train.get_or_create_global_step()
    return [loss, step], tf.train.AdamOptimizer(0.01).minimize(loss, step)


def branches():
    count, weight = tf.Variable(0), tf.Variable(2.0)
    loss = tf.cond(
        count % 2 < 1, lambda: tf.square(weight), lambda: tf.cond(count > 2, lambda: -weight, lambda: weight)
    )
    update = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with tf.control_dependencies([update]):
        return [loss, tf.cond(weight > 1.5, lambda: count.assign_add(1), lambda: count.assign_add(3))], update


def recurrence():
    table = tf.Variable(normal(10, 4))
    inputs = tf.nn.embedding_lookup(table, [[1, 2, 3], [3, 9, 0]])
    with tf.variable_scope("rnn", initializer=tf.constant_initializer(0.1)):
        outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(5), inputs, dtype=tf.float32)
    loss = tf.reduce_sum(tf.square(outputs))
    return loss, tf.train.AdagradOptimizer(0.1).minimize(loss)


def loop_that_writes():
    total = tf.Variable(0.0)

    def body(i, last):
        return i + 1, last + total.assign_add(tf.cast(i, tf.float32))

    return tf.while_loop(lambda i, _: i < 4, body, [0, 0.0])[1], tf.no_op()


def nested_loops():
    weight = tf.Variable(0.9)

    def power(x, times, body):
        return tf.while_loop(lambda i, _: i < times, lambda i, y: (i + 1, body(y)), [0, x])[1]

    loss = power(1.0, 2, lambda x: power(x, 3, lambda y: tf.sin(y * weight)))
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def swap():
    a, b = tf.Variable(normal(20_000)), tf.Variable(normal(20_000) + 1)
    return tf.reduce_sum(a - 2 * b), tf.group(a.assign(b * 2), b.assign(a))


def input_pipeline():
    queue = tf.FIFOQueue(4, [tf.string])
    rows = tf.data.Dataset.range(100).map(lambda x: x * x).make_one_shot_iterator().get_next()
    with tf.control_dependencies([queue.enqueue(tf.as_string(rows))]):
        text = queue.dequeue()
    return [tf.string_to_number(text), tf.random_uniform([2], seed=3)], tf.no_op()


def outcomes(program, target="", devices=None):
    with tf.Graph().as_default(), tf.device(devices):
        fetches, update = program()
        with tf.Session(target, config=config(isolate_session_state=True)) as session:
            session.run(tf.global_variables_initializer())
            steps = [session.run([fetches, update])[0] for _ in range(4)]
            return tf.nest.flatten([steps, session.run(tf.global_variables())])


def assert_alike(ours, expected):
    for value, reference in zip(ours, expected, strict=True):
        np.testing.assert_allclose(value, reference, rtol=2e-4, atol=2e-5)


PROGRAMS = [perceptron, branches, recurrence, loop_that_writes, nested_loops, swap, input_pipeline]


@pytest.mark.parametrize("program", PROGRAMS)
def test_any_placement_gives_the_result_of_one_process(program, here):
    expected = outcomes(program)
    setter = tf.train.replica_device_setter(2, worker_device=WORKER0)
    far_setter = tf.train.replica_device_setter(2, worker_device=WORKER1)
    choices = random.Random(0)
    for devices in None, setter, far_setter, PS1, lambda op: op.device or choices.choice([PS0, PS1, WORKER0, WORKER1]):
        assert_alike(outcomes(program, here, devices), expected)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_client_in_another_process_gets_the_same(program, cluster):
    setter = tf.train.replica_device_setter(2, worker_device=WORKER1)
    assert_alike(outcomes(program, cluster.target("worker", 1), setter), outcomes(program))


@pytest.mark.parametrize("transport", ["auto", "tls", "grpc", "tcp"])
def test_every_kind_of_tensor_crosses_every_transport(transport, monkeypatch, cluster_key):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", transport)
    values = [normal(3 << 19), np.zeros((0, 3)), np.array([b"a\0b", b""], object), np.array(True), normal(9000) + 1j]
    with Cluster(ps=1, worker=1) as cluster:
        cluster.spawn("ps")
        fed = [tf.placeholder(value.dtype) for value in values]
        with tf.device(PS0):
            stored = [tf.Variable(each, validate_shape=False) for each in fed]
        with tf.Session(cluster.serve_here("worker").target, config=config()) as session:
            session.run(tf.global_variables_initializer(), dict(zip(fed, values, strict=True)))
            for _ in range(3):
                for result, value in zip(session.run(stored), values, strict=True):
                    np.testing.assert_array_equal(result, value)


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9, reason="needs 12 GB of memory")
def test_a_tensor_over_2_gb_crosses_between_machines(new_cluster, monkeypatch):
    monkeypatch.setenv("TENSORMILL_TRANSPORT", "tls")
    new_cluster.spawn("ps")
    with tf.device(PS0):
        huge = tf.range(2**28 + 5, dtype=tf.int64)
    with tf.Session(new_cluster.serve_here("worker").target, config=config()) as session:
        np.testing.assert_array_equal(session.run(huge)[3 :: 2**20], np.arange(3, 2**28 + 5, 2**20))


def test_variables_and_shared_queues_outlast_their_sessions(target, here):
    with tf.device(PS0):
        count = tf.Variable(5)
        shared, private = tf.FIFOQueue(3, [tf.int32], shared_name="work"), tf.FIFOQueue(3, [tf.int32])
    with tf.Session(target, config=config()) as session:
        session.run([count.initializer, shared.enqueue(7), private.enqueue(8)])
    with tf.Session(here, config=config()) as session:
        assert session.run([count, shared.dequeue(), private.size()]) == [5, 7, 0]
    with tf.Session(target, config=config(isolate_session_state=True)) as session:
        assert not session.run(tf.is_variable_initialized(count))


def test_updates_from_several_sessions_all_count(cluster, here):
    with tf.device(PS0):
        total = tf.Variable(np.zeros(20_000, np.int32))
    add = tf.assign_add(total, tf.ones_like(total), use_locking=True).op
    sessions = [tf.Session(each, config=config()) for each in (here, here, cluster.target("worker", 1))]
    sessions[0].run(total.initializer)
    threads = [threading.Thread(target=lambda s=s: [s.run(add) for _ in range(50)]) for s in sessions]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert set(sessions[0].run(total)) == {150}


def test_reset_clears_its_containers_and_ends_the_sessions(target):
    with tf.device(PS1):
        kept = tf.Variable(1)
        with tf.container("trial"):
            cleared = tf.Variable(2)
    old = tf.Session(target, config=config())
    old.run(tf.global_variables_initializer())
    tf.Session.reset(target, ["trial"], config())
    with pytest.raises(tf.errors.AbortedError, match="reset"):
        old.run(kept)
    with tf.Session(target, config=config()) as session:
        assert session.run([kept, tf.is_variable_initialized(cleared)]) == [1, False]


def test_a_resource_variable_is_checked_and_destroyed_where_it_is(here):
    with tf.device(PS0):
        variable = tf.Variable(1.0, use_resource=True)
    with tf.Session(here, config=config()) as session:
        session.run(variable.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match="shapes of both tensors"):
            session.run(variable.assign(tf.placeholder_with_default([1.0, 2.0], None)))
        session.run(tf.raw_ops.DestroyResourceOp(resource=variable.handle))
        assert not session.run(variable.is_initialized())


def test_a_graph_may_grow_between_steps(target):
    queue = tf.FIFOQueue(3, [tf.float32])
    with tf.device(PS0):
        weight = tf.Variable(2.0)
    power = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * weight), [0, 1.0])[1]
    with tf.Session(target, config=config()) as session:
        session.run(weight.initializer)
        session.run(queue.enqueue(power))
        assert session.run(tf.gradients(power, weight)) == [12]
        assert session.run(tf.cond(power > 0, queue.dequeue, lambda: 0.0)) == 8
        assert session.run(power + 1) == 9


def test_an_error_elsewhere_names_its_node_and_task_and_spoils_nothing(target):
    index = tf.placeholder(tf.int32, [])
    with tf.device(PS1):
        picked = tf.gather([1.0, 2.0], index, name="pick")
    with tf.device(PS0):
        doubled = picked * 2
    with tf.Session(target, config=config()) as session:
        for _ in range(3):
            with pytest.raises(
                tf.errors.InvalidArgumentError, match=r"(?s)'pick'.*on /job:ps/replica:0/task:1"
            ) as caught:
                session.run(doubled, {index: 5})
            assert caught.value.op is picked.op
            assert session.run(doubled, {index: 1}) == 4


def test_a_wait_that_times_out_names_the_task_and_takes_no_later_element(target):
    with tf.device(PS0):
        queue = tf.FIFOQueue(1, [tf.int32])
    take, give = queue.dequeue(), queue.enqueue(3)
    with tf.Session(target, config=config()) as session:
        session.run(queue.size())
        with pytest.raises(tf.errors.DeadlineExceededError, match="waiting for /job:ps/replica:0/task:0"):
            session.run(take, options=tf.RunOptions(timeout_in_ms=100))
        session.run(give)
        assert session.run(take) == 3


def test_closing_a_session_ends_its_wait_elsewhere(target):
    with tf.device(PS0):
        queue = tf.FIFOQueue(1, [tf.int32], shared_name="idle")
        has_begun = tf.Variable(0)
    with tf.control_dependencies([has_begun.initializer]):
        take = queue.dequeue()
    is_waiting, give = tf.is_variable_initialized(has_begun), queue.enqueue(3)
    waiter, other = tf.Session(target, config=config()), tf.Session(target, config=config())
    closer = threading.Thread(target=lambda: (wait_until(lambda: other.run(is_waiting)), waiter.close()))
    closer.start()
    with pytest.raises(tf.errors.CancelledError):
        waiter.run(take)
    closer.join()
    assert other.run(give) is None


def test_filters_hide_tasks(target):
    with tf.device(PS1):
        hidden = tf.constant(1) + tf.random_uniform([], 0, 1, tf.int32)
    with tf.Session(target, config=config(device_filters=[PS0])) as session:
        tasks = [device.name.split("/device")[0] for device in session.list_devices() if device.device_type == "CPU"]
        assert tasks[1:] == ["/job:ps/replica:0/task:0"]
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
            session.run(hidden)
    with tf.Session(target, config=config(device_filters=[PS0], allow_soft_placement=True)) as session:
        assert session.run(hidden) == 1


def devices_by_node(session, fetches, feeds=None):
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    return [(node.node_name, each.device) for each in metadata.step_stats.dev_stats for node in each.node_stats]


def test_a_sharded_embedding_is_read_and_updated_where_it_is(target):
    ids = tf.placeholder(tf.int32, [None])
    with tf.device(tf.train.replica_device_setter(2)):
        table = tf.get_variable(
            "table", [1000, 8], initializer=tf.ones_initializer(), partitioner=tf.fixed_size_partitioner(2)
        )
        train = tf.train.GradientDescentOptimizer(0.5).minimize(
            tf.reduce_sum(tf.nn.embedding_lookup(table, ids, "div"))
        )
    whole = tf.convert_to_tensor(table)
    with tf.Session(target, config=config()) as session:
        session.run(tf.global_variables_initializer())
        events = devices_by_node(session, train, {ids: [3, 700, 3]})
        updates = {device for name, device in events if "update_table" in name}
        assert updates == {f"/job:ps/replica:0/task:{index}/device:CPU:0" for index in (0, 1)}
        np.testing.assert_array_equal(session.run(whole)[[3, 4, 700], 0], [0, 1, 0.5])


def test_each_task_writes_its_own_shard_of_a_checkpoint(here, tmp_path):
    with tf.device(tf.train.replica_device_setter(2)):
        variables = [tf.Variable(normal(size), name=f"v{size}") for size in (3, 20_000, 5)]
        saver = tf.train.Saver(sharded=True)
    with tf.Session(here, config=config()) as session:
        session.run(tf.global_variables_initializer())
        prefix = saver.save(session, tmp_path / "model", write_meta_graph=False)
    shards = [f"model.data-0000{index}-of-00002" for index in (0, 1)]
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", *shards, "model.index"]
    np.testing.assert_array_equal(tf.train.load_variable(prefix, "v5"), normal(5))

    tf.Session.reset(here, config=config())
    with tf.Session(here, config=config()) as session:
        saver.restore(session, prefix)
        assert_alike(session.run(variables), [normal(size) for size in (3, 20_000, 5)])
        session.run(variables[0].assign([0, 0, 0]))
        (tmp_path / shards[1]).write_bytes(b"")
        with pytest.raises(tf.errors.DataLossError):
            saver.restore(session, prefix)
        assert not session.run(variables[0]).any()


def test_large_shards_are_all_checked_before_any_is_restored(here, tmp_path):
    with tf.device(tf.train.replica_device_setter(2)):
        variables = [tf.Variable(normal(300_000 + index), use_resource=index < 2) for index in range(4)]
        saver = tf.train.Saver(sharded=True)
    erase = [each.assign(tf.zeros_like(each)) for each in variables]
    with tf.Session(here, config=config()) as session:
        session.run(tf.global_variables_initializer())
        prefix = saver.save(session, tmp_path / "model", write_meta_graph=False)
        session.run(erase)
        saver.restore(session, prefix)
        assert_alike(session.run(variables), [normal(300_000 + index) for index in range(4)])
        session.run(erase)
        with open(f"{prefix}.data-00001-of-00002", "r+b") as shard:
            shard.seek(-4, os.SEEK_END)
            shard.write(b"torn")
        with pytest.raises(tf.errors.DataLossError):
            saver.restore(session, prefix)
        assert not any(value.any() for value in session.run(variables))


@pytest.mark.parametrize("model", ["dense", "sparse"])
def test_a_servers_peak_is_little_more_than_its_variables_and_slots(model, new_cluster, tmp_path):
    status = Path(f"/proc/{new_cluster.spawn('ps').pid}/status")

    def peak_bytes():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) << 10

    with tf.device(tf.train.replica_device_setter(1)):
        parts = [tf.Variable(np.full((1 << 18, 16), index + 1, np.float32)) for index in range(4)]
        values = parts if model == "dense" else [tf.nn.embedding_lookup(parts, list(range(8)))]
        train = tf.train.AdamOptimizer(0.25).minimize(tf.add_n([tf.reduce_sum(each) for each in values]))
    savers, corners = [tf.train.Saver(), tf.train.Saver(sharded=True)], [part[1, 0] for part in parts]
    with tf.Session(new_cluster.serve_here("worker").target, config=config()) as session:
        session.run(tf.is_variable_initialized(parts[0]))
        runtime = peak_bytes()
        session.run(tf.global_variables_initializer())
        for saver in savers:
            session.run(train)
            saver.restore(session, saver.save(session, tmp_path / "model", write_meta_graph=False))
        np.testing.assert_allclose(session.run(corners), [0.5, 1.5, 2.5, 3.5], rtol=1e-4)
    assert 1 <= (peak_bytes() - runtime) / (12 << 24) <= 1.3


def test_python_functions_run_in_the_sessions_process(here, cluster):
    with tf.device(PS0):
        pid = tf.py_func(lambda: np.int64(os.getpid()), [], tf.int64) + 0
    with tf.Session(here, config=config()) as session:
        assert session.run(pid) == os.getpid()
    with tf.Session(cluster.target("worker", 1)) as session, pytest.raises(tf.errors.NotFoundError, match="the client"):
        session.run(pid)


def test_placement_is_logged_once(here, capfd):
    with tf.device(PS1):
        weight = tf.Variable(1.0, name="weight")
    doubled = tf.multiply(weight, 2.0, name="doubled")
    with tf.Session(here, config=config(log_device_placement=True)) as session:
        session.run(weight.initializer)
        session.run(doubled)
    lines = capfd.readouterr().out.splitlines()
    assert sum(line.startswith("weight: (VariableV2): /job:ps/replica:0/task:1/device:") for line in lines) == 1
    assert any(line.startswith("doubled: (Mul): /job:worker/replica:0/task:0/device:") for line in lines)


def tasks_in_log(capfd, name):
    return re.findall(rf"^{name}: \(\w+\): /job:(\w+)/replica:0/task:(\d)", capfd.readouterr().out, re.MULTILINE)


def test_free_work_goes_where_it_costs_least(target):
    with tf.device(PS1):
        table = tf.Variable(normal(1000, 500))
    free = tf.reduce_sum(tf.square(table), name="free")
    with tf.colocate_with(tf.no_op()):
        tied = tf.reduce_max(table, name="tied")
    with tf.Session(target, config=config()) as session:
        session.run(table.initializer)
        assert dict(devices_by_node(session, free))["free"] == "/job:ps/replica:0/task:1/device:CPU:0"
        assert dict(devices_by_node(session, tied))["tied"].startswith("/job:worker/")
        assert_alike(session.run([free, tied]), [np.square(normal(1000, 500)).sum(), normal(1000, 500).max()])


def test_heavy_branches_spread_over_the_workers_of_the_step(here, capfd):
    def branch(name):
        x = y = tf.placeholder(tf.float32, [500, 500])
        for _ in range(4):
            y = tf.tanh(y @ x)
        return x, tf.reduce_sum(y, 0, name=name)

    (a, first), (b, second) = branch("first"), branch("second")
    with tf.device(WORKER1):
        errand = tf.random_uniform([])
    feeds = {a: normal(500, 500) / 20, b: normal(500, 500).T / 20}
    with tf.Session(here, config=config(log_device_placement=True)) as session:
        alone = session.run([first, second], feeds)
        spread = session.run([first, second, errand], feeds)[:2]
    assert tasks_in_log(capfd, "second") == [("worker", "0"), ("worker", "1")]
    np.testing.assert_allclose(spread, alone, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("count", "tasks"), [(10, [("worker", "0"), ("ps", "1")]), (50_000, [("worker", "0")])])
def test_measured_shapes_revise_a_placement_once(here, capfd, count, tasks):
    with tf.device(PS1):
        table = tf.Variable(normal(20_000, 32))
    ids = tf.placeholder(tf.int32, [None])
    rows = tf.gather(table, tf.boolean_mask(ids, ids >= 0), name="rows")
    with tf.Session(here, config=config(log_device_placement=True)) as session:
        session.run(table.initializer)
        plans = counters()["plans"]
        for length in count, count, 50_000, 10, 10:
            chosen = np.arange(length) % 20_000
            np.testing.assert_array_equal(session.run(rows, {ids: chosen}), normal(20_000, 32)[chosen])
        assert counters()["plans"] == plans + 2
    assert tasks_in_log(capfd, "rows") == tasks


def test_specs_and_setters_are_tensorflows(on_both):
    def program(tf):
        spec = tf.train.ClusterSpec({"worker": {1: "a:1", 3: "b:2"}, "ps": ["c:1", "d:1"], "idle": []})
        facts = [spec.as_dict(), spec.job_tasks("worker"), spec.num_tasks("worker"), spec.task_indices("worker")]
        facts += [repr(spec), spec.as_cluster_def().SerializeToString(deterministic=True)]
        facts += [tf.train.ClusterSpec(spec.as_cluster_def()) == spec, tf.train.replica_device_setter(cluster={})]
        with tf.device(tf.train.replica_device_setter(cluster=spec, worker_device="/job:worker/task:3")):
            for inner in "", "", "/job:worker/task:1", "/cpu:0", "/job:ps/task:7", "":
                with tf.device(inner):
                    facts += [tf.Variable(1.0).device, tf.constant(1).device]
        return facts

    ours, theirs = on_both(program)
    assert ours == theirs
