"""Sessions with GPUs: where nodes run, that results are the CPU's, and what the host waits for."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensormill as tf
from gpu_process import GPUS, counting, gpu_environment, needs_counters, needs_two_gpus, on_gpu  # noqa: F401
from tensormill._core import counters
from tensormill.client.devices import session_options
from tensormill.python.client import device_lib

F32 = np.float32


def config(gpus=GPUS, **gpu_options):
    return tf.ConfigProto(device_count={"GPU": gpus}, gpu_options=tf.GPUOptions(**gpu_options))


def started(**options):
    session = tf.Session(config=config(**options))
    session.run(tf.global_variables_initializer())
    return session


def numbers(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(F32) / 2


def devices_used(session, fetches, feeds=None):
    metadata = tf.RunMetadata()
    session.run(fetches, feeds, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    stats = metadata.step_stats.dev_stats
    return {node.node_name: device.device.split("device:")[1] for device in stats for node in device.node_stats}


def python(program, **environment):
    command = [sys.executable, "-c", f"import tensormill as tf\n{program}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True, timeout=60)


# Devices and options.


@on_gpu
def test_gpus_are_listed_after_the_cpus():
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        devices = session.list_devices()
    assert [device.device_type for device in devices] == ["CPU"] * 2 + ["GPU"] * GPUS
    assert devices[2].name == "/job:localhost/replica:0/task:0/device:GPU:0"
    assert "compute capability" in devices[2].physical_device_desc
    assert device_lib.list_local_devices()[1:] == devices[2:]
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    assert tf.test.is_gpu_available(min_cuda_compute_capability=(3, 5))
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(99, 0))


@on_gpu
def test_options_limit_the_gpus():
    assert len(device_lib.list_local_devices(config(gpus=0))) == 1
    assert len(device_lib.list_local_devices(config(gpus=1))) == 2
    _, last = device_lib.list_local_devices(config(visible_device_list=str(GPUS - 1)))
    assert last.name.endswith("GPU:0") and last.physical_device_desc.startswith(f"device: {GPUS - 1},")
    half = device_lib.list_local_devices(config(per_process_gpu_memory_fraction=0.5))[1]
    assert half.memory_limit == device_lib.list_local_devices()[1].memory_limit // 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"visible_device_list": "0;1"}, "numbers with commas"),
        ({"visible_device_list": "0,"}, "numbers with commas"),
        ({"visible_device_list": "99"}, "names GPU 99, but"),
        ({"visible_device_list": "0, 0"}, "GPU 0 twice"),
        ({"per_process_gpu_memory_fraction": -1}, "from 0 to 1"),
    ],
)
@on_gpu
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        tf.Session(config=config(**options))


@on_gpu
def test_products_keep_every_bit_unless_tf32_is_allowed():
    x, value = tf.placeholder(tf.float32, [256, 256]), np.full((256, 256), 1 + 2**-20, F32)
    with tf.Session() as session:
        np.testing.assert_array_equal(session.run(x @ np.eye(256, dtype=F32), {x: value}), value)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    allowed = session_options(None).gpus.allows_tf32
    tf.config.experimental.enable_tensor_float_32_execution(False)
    assert allowed and not session_options(None).gpus.allows_tf32


@on_gpu
def test_nodes_run_on_the_first_gpu_unless_placed_or_host_work():
    x = tf.placeholder(tf.float32, [4])
    unplaced = tf.exp(x, name="unplaced")
    with tf.device("/cpu:0"):
        placed = tf.tanh(unplaced, name="placed")
    with tf.device("/gpu:0"):
        text = tf.as_string(placed, name="text")
    mapped = tf.data.Dataset.range(1).map(lambda i: tf.sqrt(tf.cast(i, tf.float32) + 4)).make_one_shot_iterator()
    with tf.Session() as session:
        used = devices_used(session, [text, mapped.get_next()], {x: numbers(4)})
    assert {name for name, device in used.items() if device != "CPU:0"} == {"unplaced"}
    assert used["unplaced"] == "GPU:0" and {"placed", "text"} <= used.keys()


def test_a_gpu_that_is_not_there_is_replaced_with_one_notice():
    done = python(
        "for index in 64, 65:\n"
        "    with tf.device(f'/gpu:{index}'):\n"
        "        print(tf.Session().run(tf.constant(2.0) * 3))"
    )
    assert done.stdout.split() == ["6.0", "6.0"]
    assert len(done.stderr.splitlines()) == 1 and "will use GPU:" in done.stderr


def test_an_unusable_driver_gets_one_line_and_the_cpu(tmp_path):
    program = "print(tf.Session().run(tf.constant(2.0) * 3), tf.test.is_gpu_available())"
    done = python(program, TENSORMILL_GPU_LIBRARY=str(tmp_path / "missing.so"), CUDA_VISIBLE_DEVICES="0")
    assert done.stdout.split() == ["6.0", "False"]
    assert len(done.stderr.splitlines()) == 1 and "missing.so" in done.stderr


def test_the_driver_is_loaded_only_when_asked_for(without_gpus):
    program = "tf.Session(); print('libtensormill_cuda' in open('/proc/self/maps').read())"
    unasked = python(program, TENSORMILL_GPU="")
    assert (unasked.stdout, unasked.stderr) == ("False\n", "")
    assert python(program, TENSORMILL_GPU="1").stdout == "True\n"


def test_a_forked_child_uses_the_cpu():
    done = python(
        "import os, sys\n"
        "count = tf.Variable(1.0)\n"
        "step = count.assign_add(1.0)\n"
        "session = tf.Session()\n"
        "session.run(count.initializer)\n"
        "if os.fork() == 0:\n"
        "    with tf.Session() as own:\n"
        "        own.run(count.initializer)\n"
        "        print(len(own.list_devices()), own.run(step))\n"
        "    sys.exit()\n"
        "print(os.wait()[1], session.run(step))"
    )
    assert done.stdout.split() == ["1", "2.0", "0", "2.0"]


# Programs, each of which gives a loss to minimize and its feeds.


def classifier():
    x, labels = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.int32, [None])
    hidden = tf.nn.relu(tf.matmul(x, tf.Variable(numbers(6, 8))) + tf.Variable(numbers(8)))
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=hidden)
    return tf.reduce_mean(loss), {x: numbers(5, 6), labels: [1, 7, 0, 3, 3]}


def embedding(partitions=1):
    ids = tf.placeholder(tf.int64, [None, 2])
    table = [tf.Variable(numbers(9000 + part, 2)[:9000]) for part in range(partitions)]
    return tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2), {ids: [[5, 8001], [5, 2], [7, 2]]}


def partitioned_embedding():
    return embedding(partitions=2)


def segments():
    table, ids = tf.Variable(numbers(50, 3)), tf.placeholder(tf.int32, [None])
    parts = [reduce(table, ids, [0, 0, 0, 2]) for reduce in (tf.sparse_segment_mean, tf.sparse_segment_sqrt_n)]
    parts += [reduce(table[:4], [0, 0, 2, 2]) for reduce in (tf.segment_sum, tf.segment_max, tf.segment_min)]
    return tf.reduce_sum(tf.add_n(parts) ** 2), {ids: [7, 49, 7, 3]}


def sparse_product():
    matrix = tf.sparse_placeholder(tf.float32)
    product = tf.sparse_tensor_dense_matmul(matrix, tf.Variable(numbers(4, 3)))
    return tf.reduce_sum(product**2), {matrix: ([[0, 1], [0, 3], [2, 1]], numbers(3), [3, 4])}


def recurrent(steps=4):
    x, lengths = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    cell = tf.nn.rnn_cell.LSTMCell(4, initializer=tf.constant_initializer(numbers(7, 16)))
    outputs, _ = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
    return tf.reduce_sum(outputs**2), {x: numbers(2, steps, 3), lengths: [steps, 2]}


def windows(steps=4):
    v, count = tf.Variable(numbers(12, 12)), tf.placeholder(tf.int32, [])

    def body(i, total):
        parts = v[::-2, i : i + 2], tf.slice(v, [i, 1], [2, 3]), v[:, i]
        return i + 1, total + tf.add_n([tf.reduce_sum(part**2) for part in parts])

    return tf.while_loop(lambda i, _: i < count, body, (0, 0.0))[1] / 10, {count: steps}


def tensor_arrays():
    rows = tf.TensorArray(tf.float32, 4, element_shape=[3]).unstack(tf.Variable(numbers(3, 3)) * 2)
    read_twice = rows.read(1) * rows.read(1) + rows.read(0)
    return tf.reduce_sum(read_twice) + tf.reduce_sum(rows.gather([2, 3]) ** 2) + tf.reduce_sum(rows.concat() ** 3), {}


def branches_in_a_loop():
    v = tf.Variable(numbers(3))

    def body(i, x):
        x = tf.cond(tf.equal(i % 2, 0), lambda: x * v, lambda: x + v)
        return i + 1, tf.cond(x[0] > 0, lambda: tf.sin(x), lambda: -x)

    return tf.reduce_sum(tf.while_loop(lambda i, _: i < 4, body, (0, tf.ones(3)))[1]), {}


def host_kernels():
    v = tf.Variable(numbers(3, 3) + 2 * np.eye(3, dtype=F32))
    count = tf.py_func(lambda x: np.int32((x > 0).sum() // 2), [v * 2], tf.int32, stateful=False)
    largest = tf.nn.top_k(tf.reshape(tf.linalg.inv(v), [-1]), tf.reshape(count, [])).values
    return tf.reduce_sum(largest * tf.cast(tf.range(count), tf.float32)), {}


def complex_numbers():
    z = tf.complex(tf.Variable(numbers(4)), numbers(2, 4))
    return tf.reduce_sum(tf.abs(z * z) + tf.real(tf.sin(z)) + tf.imag(tf.fft(z))), {}


def towers():
    with tf.device("/cpu:0"):
        shared = tf.Variable(numbers(4, 4))
    with tf.device("/gpu:0"):
        first = tf.Variable(numbers(4))
    x, losses = tf.placeholder(tf.float32, [2, 3, 4]), []
    for index in range(2):
        with tf.device(f"/gpu:{index}"), tf.name_scope(f"tower{index}"):
            losses.append(tf.reduce_mean(tf.tanh(tf.matmul(x[index], shared) + first) ** 2))
    with tf.device("/cpu:0"):
        return tf.add_n(losses), {x: numbers(2, 3, 4)}


def training(program, **arguments):
    loss, feeds = program(**arguments)
    return loss, tf.train.AdagradOptimizer(0.1).minimize(loss, colocate_gradients_with_ops=True), feeds


@pytest.mark.parametrize(
    "program",
    [
        *(classifier, embedding, partitioned_embedding, segments, sparse_product, recurrent, windows, tensor_arrays),
        *(branches_in_a_loop, host_kernels, complex_numbers, towers),
    ],
)
@on_gpu
def test_training_gives_what_the_cpu_does(program):
    loss, train, feeds = training(program)

    def outcome(gpus):
        with started(gpus=gpus) as session:
            return [[session.run([loss, train], feeds)[0] for _ in range(3)], *session.run(tf.global_variables())]

    for ours, expected in zip(outcome(GPUS), outcome(0), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-5)


@needs_two_gpus
@on_gpu
def test_towers_run_on_their_own_gpus():
    loss, feeds = towers()
    with started() as session:
        used = devices_used(session, loss, feeds)
    for index in range(2):
        assert {device for name, device in used.items() if name.startswith(f"tower{index}/")} == {f"GPU:{index}"}


# State.


@on_gpu
def test_a_variable_takes_values_from_anywhere():
    v = tf.Variable(np.zeros(2, F32), validate_shape=False)
    fed = tf.placeholder(tf.float32)
    from_kernel = tf.py_func(lambda: np.arange(4, dtype=F32), [], tf.float32)
    double = v.assign_add(v)
    with started() as session:
        for value, expected in (fed, [1, 2, 3]), (from_kernel, [0, 1, 2, 3]), (tf.constant(7.0), 7):
            session.run(tf.assign(v, value, validate_shape=False), {fed: [1, 2, 3]})
            np.testing.assert_array_equal(session.run(double), np.multiply(expected, 2))


@on_gpu
def test_one_op_updates_variables_of_two_devices():
    v = tf.Variable([1.0, 2.0])
    with tf.device("/cpu:0"):
        velocity = tf.Variable([0.0, 0.0])
    step = tf.raw_ops.ApplyMomentum(var=v, accum=velocity, lr=1.0, grad=[1.0, 2.0], momentum=0.5)
    with started() as session:
        session.run(step)
        session.run(step)
        np.testing.assert_array_equal(session.run([v, velocity]), [[-1.5, -3], [1.5, 3]])


@on_gpu
def test_interpreted_updates_reach_a_variable():
    z, name = tf.Variable([1 + 1j, 2 - 1j]), tf.Variable("a")
    step = [z.assign(tf.asinh(z)), name.assign(name + "b")]
    with started() as session:
        session.run(step)
        np.testing.assert_allclose(session.run(z), np.arcsinh([1 + 1j, 2 - 1j]))
        assert session.run(name) == b"ab"


@on_gpu
def test_a_loop_that_runs_in_place_leaves_its_feed_alone():
    x, value = tf.placeholder(tf.float32, [3]), np.array([1, 2, 3], F32)
    [result] = tf.nest.flatten(tf.while_loop(lambda x: tf.reduce_sum(x) < 100, lambda x: x * 2, [x]))
    with started() as session:
        np.testing.assert_array_equal(session.run(result, {x: value}), [32, 64, 96])
    np.testing.assert_array_equal(value, [1, 2, 3])


@on_gpu
def test_checkpoints_pass_between_the_gpu_and_the_cpu(tmp_path):
    v = tf.Variable(numbers(40, 50))
    step, saver = v.assign(v * 2), tf.train.Saver()
    with started() as session:
        saver.save(session, str(tmp_path / "model"))
    for gpus in 0, 1, 1:
        with tf.Session(config=config(gpus)) as session:
            saver.restore(session, str(tmp_path / "model"))
            session.run(step)
            saver.save(session, str(tmp_path / "model"))
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "model"), v.op.name), numbers(40, 50) * 8)


@on_gpu
def test_a_queue_keeps_the_value_that_it_was_given():
    v, queue = tf.Variable([1.0, 2.0]), tf.FIFOQueue(4, tf.float32, shapes=[2])
    with tf.control_dependencies([queue.enqueue(v)]), tf.control_dependencies([queue.enqueue(v * 10)]):
        step = v.assign_add([1.0, 1.0])
    with started() as session:
        session.run(step)
        session.run(step)
        np.testing.assert_array_equal(session.run(-queue.dequeue_many(4))[:, 0], [-1, -10, -2, -20])


@on_gpu
def test_steps_from_several_threads_all_count():
    total, x = tf.Variable(np.zeros(64, F32)), tf.placeholder(tf.float32, [64])
    step = [tf.reduce_sum(x), total.assign_add(x, use_locking=True).op]
    with started() as session, ThreadPoolExecutor(4) as threads:
        sums = list(threads.map(lambda i: session.run(step, {x: np.full(64, i, F32)})[0], range(200)))
        np.testing.assert_array_equal(session.run(total), sum(range(200)))
    assert sums == [64 * i for i in range(200)]


# Errors.


@pytest.mark.parametrize("computed", [False, True])
@on_gpu
def test_a_bad_index_gets_the_message_of_the_cpu_and_changes_nothing(computed):
    table, steps = tf.Variable(numbers(5, 2)), tf.Variable(0)
    fed = tf.placeholder(tf.int32, [None])
    ids = fed + tf.Variable(0) if computed else fed
    step = [tf.scatter_add(table, ids, tf.ones([2, 2]), name="update"), steps.assign_add(1)]
    messages = []
    for gpus in 0, 1:
        with started(gpus=gpus) as session:
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"= 5 is not in \[0, 5\)") as caught:
                session.run(step, {fed: [1, 5]})
            messages.append((caught.value.op.name, caught.value.message))
            np.testing.assert_array_equal(session.run(table), numbers(5, 2))
            assert session.run(step, {fed: [1, 4]})[1] == 1
    assert messages[0] == messages[1]


@on_gpu
def test_running_out_of_memory_names_the_node():
    share = 2**25 / device_lib.list_local_devices()[1].memory_limit
    size, v = tf.placeholder(tf.int32, [1]), tf.Variable([1.0], validate_shape=False)
    grow = tf.assign(v, tf.fill(size, 2.0), validate_shape=False, name="grow")
    with started(per_process_gpu_memory_fraction=share) as session:
        with pytest.raises(tf.errors.ResourceExhaustedError, match="16777216") as caught:
            session.run(grow.op, {size: [2**24]})
        assert caught.value.op.name == "grow"
        assert session.run(v).tolist() == [1]
        assert session.run(grow, {size: [2]}).tolist() == [2, 2]


# What the host waits for.


def warm_counts(fetches, feeds):
    with started() as session:
        for _ in range(3):
            session.run(fetches, feeds)
        with counting() as counts:
            session.run(fetches, feeds)
    return counts


@needs_counters
@pytest.mark.parametrize("program", [classifier, sparse_product])
@on_gpu
def test_a_plain_step_is_one_region_and_waits_only_for_its_fetch(program):
    loss, train, feeds = training(program)
    with started() as session:
        bindings = counters()["bindings"]
        session.run([loss, train], feeds)
        assert counters()["bindings"] == bindings + 1
    alone, with_loss = warm_counts(train, feeds), warm_counts([loss, train], feeds)
    assert (alone["waits"], with_loss["waits"], with_loss["downloads"]) == (0, 1, 0), (alone, with_loss)


@needs_counters
@pytest.mark.parametrize("program", [embedding, partitioned_embedding, segments, recurrent, windows, tensor_arrays])
@on_gpu
def test_sparse_updates_loops_and_lists_do_not_wait(program):
    _, train, feeds = training(program)
    counts = warm_counts(train, feeds)
    assert counts["waits"] == 0 and counts["launches"] + counts["replays"] > 0, counts


@needs_counters
@on_gpu
def test_a_loop_uploads_its_invariants_once():
    matrix = tf.placeholder(tf.float32, [40, 40])
    _, x = tf.while_loop(lambda i, _: i < 20, lambda i, x: (i + 1, tf.tanh(x + matrix)), (0, tf.zeros([40, 40])))
    counts = warm_counts(x, {matrix: numbers(40, 40)})
    assert (counts["uploads"], counts["waits"]) == (1, 1), counts


@needs_counters
@on_gpu
def test_a_loop_that_indexes_with_its_own_results_waits_only_for_their_checks():
    table, first = tf.Variable([2, 0, 1]), tf.placeholder(tf.int32, [])
    _, last = tf.while_loop(lambda i, _: i < 6, lambda i, index: (i + 1, tf.gather(table, index)), (0, first))
    counts = warm_counts(last, {first: 0})
    assert (counts["downloads"], counts["waits"]) == (1, 1 + 5), counts


@needs_counters
@on_gpu
def test_the_host_fetches_neither_what_it_measures_nor_what_an_untaken_branch_reads():
    x, is_fine = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.bool, [])
    y = tf.exp(x)
    with tf.device("/cpu:0"):
        size = tf.size(y)
    report = tf.cond(is_fine, tf.no_op, lambda: tf.Assert(is_fine, [y]))
    assert warm_counts([size, report], {x: numbers(9), is_fine: True})["waits"] == 0


@needs_counters
@on_gpu
def test_saving_downloads_a_variable_without_copying_it_first(tmp_path):
    v = tf.Variable(numbers(40, 50))
    save = tf.raw_ops.SaveV2(prefix=str(tmp_path / "v"), tensor_names=["v"], shape_and_slices=[""], tensors=[v])
    counts = warm_counts(save, {})
    assert +counts == {"downloads": 1, "waits": 1}, counts


@on_gpu
def test_a_slice_that_moves_is_bound_once():
    _, train, feeds = training(windows, steps=3)
    with started() as session:
        session.run(train, feeds)
        bindings = counters()["bindings"]
        session.run(train, dict.fromkeys(feeds, 9))
        assert counters()["bindings"] == bindings
