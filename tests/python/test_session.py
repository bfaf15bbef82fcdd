"""Fetches, feeds, and the life of a session."""

import collections
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tensormill as tf
from tensormill._core import counters

Pair = collections.namedtuple("Pair", "first second")


def blocked_dequeue():
    return tf.FIFOQueue(1, tf.float32, shapes=[[]]).dequeue()


def test_results_have_the_structure_of_the_fetches(on_both):
    def program(tf):
        x, v = tf.constant([1, 2], name="x"), tf.Variable(3.0)
        slices = tf.IndexedSlices(x, tf.constant([0, 4]))
        ordered = collections.OrderedDict(z=x, a=Pair(v, tf.no_op("nothing")))
        with tf.Session() as session:
            session.run(v.initializer)
            return repr(session.run([x, (x, "x:0", "nothing"), {"k": [v], "e": ()}, ordered, slices, [], x.op]))

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (40, 50)])
@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefdFD", ml_dtypes.bfloat16])
def test_every_dtype_goes_in_and_out(session, dtype, shape):
    value = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    x = tf.placeholder(value.dtype)
    result = session.run(tf.identity(x), {x: value})
    assert isinstance(result, np.ndarray if shape else np.generic)
    np.testing.assert_array_equal(result, value, strict=True)


def test_large_integers_are_fed_exactly(session):
    x = tf.placeholder(tf.uint64)
    assert session.run(x, {x: [1, 2**63 + 1]}).tolist() == [1, 2**63 + 1]


def test_strings_come_back_as_bytes(session):
    x = tf.placeholder(tf.string)
    assert session.run(x, {x: "é"}) == "é".encode()
    result = session.run(tf.identity(x), {x: [["a", b"b\0"]]})
    assert (result.dtype, result.tolist()) == (object, [[b"a", b"b\0"]])


@pytest.mark.parametrize(
    "value",
    [
        [[1, 2], [3, 4]],
        np.array([[1, 2], [3, 4]], np.float64),
        np.array([[1, 2], [3, 4]], ">f4"),
        np.array([[1, 3], [2, 4]], np.float32).T,
        np.array([[1, 0, 2], [3, 0, 4]], np.float32)[:, ::2],
        np.frombuffer(b"\0" + np.float32([1, 2, 3, 4]).tobytes(), np.float32, offset=1).reshape(2, 2),
    ],
    ids=["list", "float64", "big-endian", "transposed", "strided", "unaligned"],
)
def test_feeds_of_any_layout(session, value):
    x = tf.placeholder(tf.float32, [2, 2])
    assert session.run(x + 1, {x: value}).tolist() == [[2, 3], [4, 5]]


def test_feed_keys(session):
    a, b, c = (tf.placeholder(tf.int32, [], name) for name in "abc")
    v = tf.Variable(0)
    total = a + 10 * b + 100 * c + 1000 * v
    assert session.run(total, {"a:0": 1, (b, Pair(c, v)): [2, (3, 4)]}) == 4321
    assert session.run(a, {a: 1, "a:0": 2}) == 2
    assert session.run(a, collections.ChainMap({a: 1})) == 1


def test_any_tensor_can_be_fed(session):
    middle = tf.placeholder(tf.float32) + 1
    default = tf.placeholder_with_default(5.0, [])
    assert session.run(middle * default, {middle: 2.0}) == 10
    assert session.run(middle * default, {middle: 2.0, default: 3.0}) == 6


@pytest.mark.parametrize("size", [2, 10_000])
def test_results_share_memory_with_nothing(session, size):
    x, v = tf.placeholder(tf.float32), tf.Variable(np.ones(size, np.float32))
    doubled = x * 2
    fetches = [x, tf.identity(x), doubled, doubled, v, tf.constant(np.ones(size, np.float32))]
    session.run(v.initializer)
    fed = np.ones(size, np.float32)
    kept = session.run(fetches, {x: fed})
    for result, expected in zip(session.run(fetches, {x: fed}), [1, 1, 2, 2, 1, 1], strict=True):
        assert (result == expected).all()
        result[:] = -1
    assert [result.min() for result in [fed, *kept]] == [1, 1, 1, 2, 2, 1, 1]
    assert [result.min() for result in session.run(fetches, {x: fed})] == [1, 1, 2, 2, 1, 1]


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9, reason="needs 12 GB of memory")
@pytest.mark.usefixtures("without_gpus")
def test_a_step_over_more_than_2_gb(session):
    huge, x = np.zeros(2**31 + 5, np.uint8), tf.placeholder(tf.uint8, [None])
    huge[-1] = 7
    fetches = [
        tf.reduce_max(x + 1),
        tf.gather(x, np.int64(2**31 + 4)),
        tf.reverse(x, [0])[0],
        tf.size(x, None, tf.int64),
    ]
    assert session.run(fetches, {x: huge}) == [8, 7, 7, huge.size]


@pytest.mark.usefixtures("without_gpus")
def test_a_warm_step_allocates_only_its_result(session):
    x = tf.placeholder(tf.float32, [None])
    y, feeds = x * x + x, {x: np.ones(10_000, np.float32)}
    session.run(y, feeds)
    gc.collect()  # Or the garbage of earlier tests might be freed during the step.
    before = counters()
    result = session.run(y, feeds)
    growth = {name: count - before[name] for name, count in counters().items() if count != before[name]}
    assert growth == {"allocations": 1, "bytes_in_use": result.nbytes}
    assert not result.flags.owndata  # It was not copied.


def test_eval_and_run_use_the_default_session():
    x = tf.placeholder(tf.int32)
    with pytest.raises(ValueError, match="default session"):
        x.eval({x: 1})
    session = tf.InteractiveSession()
    assert (tf.get_default_session(), x.eval({x: 1})) == (session, 1)
    with tf.Graph().as_default(), pytest.raises(ValueError, match="graph"):
        tf.no_op().run()
    session.close()
    assert tf.get_default_session() is None


def test_make_callable(session):
    x = tf.placeholder(tf.int32, name="x")
    step = session.make_callable({"y": x + 1}, ["x:0"])
    assert step(2) == {"y": 3}
    with pytest.raises(TypeError):
        step()


def test_a_closed_session_refuses_to_run():
    with tf.Session() as session:
        x = tf.constant(1)
    with pytest.raises(RuntimeError, match="closed"):
        session.run(x)


def test_config_gives_devices():
    with tf.device("/cpu:1"):
        x = tf.placeholder_with_default(1.0, []) + 1
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2, "GPU": 0})) as session:
        assert [device.device_type for device in session.list_devices()] == ["CPU", "CPU"]
        assert session.run(x) == 2
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        assert session.run(x) == 2
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="CPU:1"):
        session.run(x)


def test_threads_share_a_session(session):
    x = tf.placeholder(tf.float32)
    y = x * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: session.run(y, {x: np.full(i, i)}).sum(), range(200))) == [
            2 * i * i for i in range(200)
        ]


def test_timeouts():
    waiting = blocked_dequeue()
    with tf.Session() as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(waiting, options=tf.RunOptions(timeout_in_ms=20))
    config = tf.ConfigProto(operation_timeout_in_ms=20)
    with tf.Session(config=config) as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(waiting)


@pytest.mark.usefixtures("without_gpus")
def test_a_heavy_loop_in_place_checks_its_deadline_after_each_iteration(session):
    count = tf.Variable(0)
    count.initializer.run()

    def body(i, x):
        with tf.control_dependencies([tf.assign_add(count, 1)]):
            return i + 1, tf.tanh(x) + 1

    loop = tf.while_loop(lambda i, _: i >= 0, body, (0, tf.ones([1 << 22])))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(loop, options=tf.RunOptions(timeout_in_ms=100))
    assert count.eval() < 1024  # The length of a light loop's burst.


@pytest.mark.usefixtures("without_gpus")
def test_a_signal_handler_can_assign_a_variable_that_the_step_has_locked():
    program = """if True:
        import signal, sys
        import tensormill as tf
        v, x = tf.Variable(0.0), tf.random_normal([500, 500])

        def body(i):
            with tf.control_dependencies([tf.assign(v, tf.reduce_sum(x @ (x + v * 0)), use_locking=True)]):
                return i + 1

        forever, reset = tf.while_loop(lambda i: i >= 0, body, [0]), tf.assign(v, 3.0, use_locking=True)
        with tf.Session() as session:
            session.run(v.initializer)
            signal.signal(signal.SIGALRM, lambda *_: sys.exit(int(session.run(reset))))
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            session.run(forever)
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 3


def test_ctrl_c_interrupts_a_step(session):
    waiting = blocked_dequeue()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()  # It needs the GIL.
            session.run(waiting)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert session.run(tf.constant(1)) == 1
