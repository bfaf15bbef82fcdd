"""Compiles example_ops.cc into the current folder, loads it, and runs its ops."""

import os
import subprocess
from pathlib import Path

import tensormill as tf

source = Path(__file__).with_name("example_ops.cc")
flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
subprocess.run(
    [os.environ.get("CXX", "c++"), "-O2", "-shared", "-fPIC", source, "-o", "example_ops.so", *flags], check=True
)

example = tf.load_op_library("./example_ops.so")

x = tf.constant([-2.0, 0.25, 3.0])
y = example.soft_shrink(x, amount=1.0)
(slope,) = tf.gradients(y, x)
runs = example.run_lengths([7, 7, 7, 2, 7])

with tf.Session() as session:
    print("shrunk:", session.run(y))
    print("slope:", session.run(slope))
    print("runs:", *session.run([runs.values, runs.lengths]))
