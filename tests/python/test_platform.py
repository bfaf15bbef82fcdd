"""tf.app, tf.flags, tf.logging, tf.test and the MNIST loader."""

import gzip
import logging
import os
import subprocess
import sys

import numpy as np
import pytest

import tensormill as tf
from tensormill.examples.tutorials.mnist import input_data

PROGRAM = """
import tensormill as tf
tf.app.flags.DEFINE_string(flag_name="log_dir", default_value="none", docstring="Where.")
tf.flags.DEFINE_integer("steps", None, "How many.")
tf.flags.DEFINE_enum("kind", "a", ["a", "b"], "Which.")
FLAGS = tf.flags.FLAGS
if EARLY:
    print(FLAGS.steps)
tf.flags.mark_flag_as_required("steps")

def main(argv):
    FLAGS.kind = "b"
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.logging.info("%d steps", FLAGS.steps)
    print(FLAGS.log_dir, FLAGS["kind"].value, FLAGS.flag_values_dict()["steps"], "steps" in FLAGS, *argv[1:])
    return 3

tf.app.run()
"""


def run(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


def test_a_program_with_flags():
    arguments = "--steps=2", "--unknown", "--log_dir", "here", "file"
    assert run("EARLY = True" + PROGRAM, *arguments) == (
        3,
        "2\nhere b 2 True --unknown file\n",
        "INFO:tensorflow:2 steps\n",
    )
    assert "How many." in run("EARLY = False" + PROGRAM, "--help")[1]
    status, _, message = run("EARLY = False" + PROGRAM)
    assert status == 1 and "--steps" in message and "Traceback" not in message


def test_a_program_that_uses_abseils_logging():
    program = "from absl import logging; import tensormill as tf; tf.app.run(lambda argv: logging.info(argv[1]))"
    status, _, message = run(program, "--logtostderr", "--unknown")
    assert status == 0 and message.endswith("] --unknown\n")


def test_logging(caplog):
    log = tf.logging
    with caplog.at_level(log.DEBUG, "tensorflow"):
        assert log.get_verbosity() == logging.DEBUG
        for function in log.debug, log.info, log.warn, log.warning, log.error, log.TaskLevelStatusMessage, log.fatal:
            function("plain")
        for i in range(4):
            log.log_every_n(log.INFO, "every %d", 3, i)
            log.log_first_n(log.WARN, "first %d", 2, i)
            log.log_if(log.ERROR, "if %d", i == 2, i)
        log.log(log.FATAL, "log"), log.vlog(1, "hidden"), log.flush()
    assert [record.levelno for record in caplog.records[:7]] == [10, 20, 30, 30, 40, 40, 50]
    assert caplog.messages[7:] == ["every 0", "first 0", "first 1", "if 2", "every 3", "log"]
    assert {record.pathname for record in caplog.records} == {__file__}


def test_main_runs_tests_or_benchmarks():
    program = """
import tensormill as tf
class Test(tf.test.TestCase):
    def test_wrong(self):
        self.assertAllEqual(tf.constant(1), 2)
class Speed(tf.test.Benchmark):
    def benchmark_one(self):
        self.run_op_benchmark(tf.Session(), tf.constant(1), min_iters=3, name="one")
tf.test.main()
"""
    status, _, report = run(program)
    assert status == 1 and "failures=1, skipped=1" in report
    assert run(program, "--benchmarks=Speed")[1].startswith("Benchmark one: iters=3 wall_time=")


class SessionsTest(tf.test.TestCase):
    def test_sessions(self):
        v = tf.Variable(2.0)
        self.evaluate(v.initializer)
        with self.test_session() as first, self.cached_session() as second, self.session() as third:
            self.assertIs(first, second)
            self.assertEqual(first.run(v), 2)
            with self.assertRaisesOpError("uninitialized"):
                third.run(v)
        with self.test_session(graph=tf.Graph()):
            self.assertDeviceEqual(tf.constant(1).device, "/cpu:0")
        self.assertTrue(os.path.isdir(self.get_temp_dir()) and self.get_temp_dir().startswith(tf.test.get_temp_dir()))
        thread = self.checkedThread(lambda: 1 / 0)
        thread.start()
        self.assertRaises(AssertionError, thread.join)

    def test_each_assertion_can_pass_and_fail(self):
        x = tf.constant([1.0, 2.0])
        for check, right, wrong in [
            (self.assertAllEqual, [[1, 2]], [[[1, 2]]]),
            (self.assertNotAllEqual, [[1, 3]], [[1, 2]]),
            (self.assertAllClose, [[1, 2.1], 0.1], [[1, 2.1]]),
            (self.assertNotAllClose, [[1, 2.1]], [[1, 2]]),
            (lambda x, y: self.assertAllClose({"a": [x, 1]}, {"a": y}), [[[1, 2], 1]], [[[1, 2], 2]]),
            (self.assertAllCloseAccordingToType, [np.float16([1.001, 2])], [[1.001, 2]]),
            (lambda x, y: self.assertArrayNear(self.evaluate(x), y, 0.2), [[1, 2.1]], [[1, 2.3]]),
            (lambda x, y: self.assertNDArrayNear(self.evaluate(x), y, 0.2), [[1, 2.1]], [[1, 2.3]]),
            (self.assertAllGreater, [0], [1]),
            (self.assertAllGreaterEqual, [1], [2]),
            (self.assertAllLess, [3], [2]),
            (self.assertAllLessEqual, [2], [1]),
            (self.assertAllInRange, [1, 2], [1, 2, True]),
            (self.assertAllInSet, [{1, 2}], [{1}]),
            (self.assertDTypeEqual, [np.float32], [np.float64]),
            (lambda x, y: self.assertShapeEqual(y, x), [np.ones(2)], [np.ones(3)]),
            (lambda _, text: self.assertProtoEquals(text, tf.NodeDef(op="A")), ['op: "A"'], ['op: "B"']),
        ]:
            check(x, *right)
            self.assertRaises(AssertionError, check, x, *wrong)


def test_compute_gradient(session):
    x, table = tf.placeholder(tf.float64, [2]), tf.constant(np.ones((3, 1)))
    y = tf.stack([x[0] * x[1], x[0], tf.gather(table, [1, 1])[0, 0]])
    for jacobian in tf.test.compute_gradient(x, [2], y, [3], np.array([2.0, 3.0])):
        np.testing.assert_allclose(jacobian, [[3, 1, 0], [2, 0, 0]], atol=1e-9)
    assert tf.test.compute_gradient_error([x, table], [[2], [3, 1]], y, [3], extra_feed_dict={x: [1, 1]}) < 1e-9
    assert tf.test.compute_gradient_error(x, [2], x + tf.stop_gradient(x), [2]) == pytest.approx(1)


def test_graphs_and_the_machine(session, monkeypatch):
    def graph_def(**constants):
        with tf.Graph().as_default() as graph:
            tf.group([tf.constant(value, name=name) for name, value in constants.items()])
        return graph.as_graph_def()

    tf.test.assert_equal_graph_def(graph_def(a=1, b=2), graph_def(b=2, a=1))
    with pytest.raises(AssertionError, match="'b'"):
        tf.test.assert_equal_graph_def(graph_def(a=1, b=2), graph_def(a=1, b=3))
    has_gpu = any(device.device_type == "GPU" for device in session.list_devices())
    assert tf.test.is_gpu_available() == tf.test.is_built_with_cuda() == bool(tf.test.gpu_device_name()) == has_gpu
    monkeypatch.setenv("TEST_SRCDIR", "/root")
    assert tf.test.test_src_dir_path("a") == "/root/org_tensorflow/tensorflow/a"


def test_mnist(tmp_path):
    with pytest.raises(FileNotFoundError, match=rf"train-images-idx3-ubyte\.gz.*{tmp_path}"):
        input_data.read_data_sets(tmp_path)
    for name, count, pack in ("train", 7, gzip.compress), ("t10k", 2, bytes):
        labels = np.arange(count, dtype=np.uint8)
        for kind, array in ("images-idx3", labels.repeat(4).reshape(-1, 2, 2) * 5), ("labels-idx1", labels):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            (tmp_path / f"{name}-{kind}-ubyte{'.gz' * (name == 'train')}").write_bytes(pack(header + array.tobytes()))
    data = input_data.read_data_sets(tmp_path, one_hot=True, validation_size=2, seed=1)
    assert [each.images.shape for each in data] == [(5, 4), (2, 4), (2, 4)]
    images, labels = map(np.concatenate, zip(*(data.train.next_batch(2) for _ in range(5)), strict=True))
    digits = labels.argmax(1).tolist()
    np.testing.assert_allclose(images[:, 0] * 51, digits, rtol=1e-6)
    assert sorted(digits[:5]) == sorted(digits[5:]) == [2, 3, 4, 5, 6] != digits[:5]
    assert (data.train.epochs_completed, images.dtype) == (1, np.float32)
    raw = input_data.read_data_sets(tmp_path, dtype=tf.uint8, reshape=False, validation_size=0).test
    assert (raw.images.shape, raw.images.max(), raw.labels.tolist()) == ((2, 2, 2, 1), 5, [0, 1])
    cut = tmp_path / "train-labels-idx1-ubyte.gz"
    cut.write_bytes(cut.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"train-labels.*damaged"):
        input_data.read_data_sets(tmp_path)
