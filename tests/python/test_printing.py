"""What the printing ops write. The texts are those that TensorFlow 1.14 gives."""

import sys
import time

import numpy as np
import pytest

import tensormill as tf

CUBE = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("summarize", "text"),
    [
        (None, "m [[[0 1 2...]]...][[0 1 2...]...][0 1 2...]"),
        (0, "m [...][...][...]"),
        (5, "m [[[0 1 2 3][4...]]...][[0 1 2 3][4...]...][0 1 2 3]"),
        (12, "m [[[0 1 2 3][4 5 6 7][8 9 10 11]]...][[0 1 2 3][4 5 6 7][8 9 10 11]][0 1 2 3]"),
    ],
)
def test_the_identity_op_summarizes(session, capfd, summarize, text):
    assert session.run(tf.Print(7, [CUBE, CUBE[0], CUBE[0, 0]], "m ", summarize=summarize)) == 7
    assert capfd.readouterr().err == text + "\n"


def test_the_identity_op_prints_at_first_and_passes_gradients(session, capfd):
    x = tf.constant(1 / 3)
    y = tf.Print(x, [x, 1e10, True, "a\nb", tf.zeros([0, 2])], first_n=2) * 2
    assert [session.run([y, tf.gradients(y, x)])[1] for _ in range(3)] == [[2]] * 3
    assert capfd.readouterr().err == "[0.333333343][1e+10][1][a\\nb][]\n" * 2


def test_print_formats_structures(session, capfd):
    nested = {"k": tf.range(4), "j": [1, tf.constant(0.5)]}
    session.run(tf.print("{}", tf.constant("b"), nested, None, sep="|", end="$", output_stream=sys.stdout))
    session.run(tf.print(tf.constant("b")))
    session.run(tf.print(tf.SparseTensor([[0]], [1.0], [2]), tf.range(9), summarize=1))
    assert capfd.readouterr() == (
        """{}|"b"|{'j': [1, 0.5], 'k': [0 1 2 3]}|None$""",
        "b\n'SparseTensor(indices=[[0]], values=[1], shape=[2])' [0 ... 8]\n",
    )


def test_print_appends_to_a_file_from_a_loop(session, tmp_path):
    def body(i):
        with tf.control_dependencies([tf.print("step", i, output_stream=f"file://{tmp_path}/log")]):
            return i + 1

    session.run(tf.while_loop(lambda i: i < 2, body, [0]))
    assert (tmp_path / "log").read_text() == "step 0\nstep 1\n"
    with pytest.raises(ValueError, match="output_stream"):
        tf.print(1, output_stream="nowhere")


def test_timestamp_is_taken_in_the_step(session):
    stamp = tf.timestamp()
    assert time.time() - 1e-6 <= session.run(stamp) <= time.time() + 1e-6
