"""A parameter server's peak resident memory in each phase of training, as a multiple of its variables and slots.

    python benchmarks/server_memory.py

The runtime, which is what the server holds once it has trained a tiny model, is left out.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from parameter_server import free_address

import tensormill as tf


def dense(optimizer, width):
    x = tf.ones([8, width])
    for index in range(8):
        x = tf.tanh(x @ tf.get_variable(f"layer_{index}", [width, width]))
    return optimizer.minimize(tf.reduce_sum(x))


def sparse(optimizer, width):
    table = tf.get_variable("table", [width * width // 8, 64], partitioner=tf.fixed_size_partitioner(4))
    ids = tf.random_uniform([4096], 0, table.shape[0], tf.int32)
    return optimizer.minimize(tf.reduce_sum(tf.square(tf.nn.embedding_lookup(table, ids))))


def from_arrays(optimizer, width):
    weights = [tf.Variable(np.full((width, width), index, np.float32)) for index in range(8)]
    return optimizer.minimize(tf.add_n([tf.reduce_sum(tf.square(each)) for each in weights]))


MODELS = {
    "dense, Adam": (dense, tf.train.AdamOptimizer),
    "dense, SGD": (from_arrays, tf.train.GradientDescentOptimizer),
    "sparse, Adam": (sparse, tf.train.AdamOptimizer),
    "sparse, Adagrad": (sparse, tf.train.AdagradOptimizer),
}


def peak_bytes(pid):
    """Since the last call."""
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak


def peaks(model, width, target, pid):
    """The bytes of the model's state, and the server's peak in each phase."""
    build, optimizer = MODELS[model]
    with tf.Graph().as_default(), tempfile.TemporaryDirectory() as folder:
        with tf.variable_scope(f"width_{width}"), tf.device(tf.train.replica_device_setter(1)):
            train = build(optimizer(0.01), width)
        variables, found = tf.global_variables(), {}
        with tf.Session(target) as session:
            phases = {
                "initialize": lambda: session.run(tf.global_variables_initializer()),
                "train": lambda: [session.run(train) for _ in range(4)],
                "pull": lambda: session.run(variables),
            }
            for kind, saver in ("", tf.train.Saver()), (" shards", tf.train.Saver(sharded=True)):
                phases[f"save{kind}"] = lambda s=saver: s.save(session, f"{folder}/model", write_meta_graph=False)
                phases[f"restore{kind}"] = lambda s=saver: s.restore(session, f"{folder}/model")
            peak_bytes(pid)
            for name, run in phases.items():
                run()
                found[name] = peak_bytes(pid)
        return sum(4 * each.shape.num_elements() for each in variables), found


def measure(model, width):
    """For each phase, the server's peak beyond its runtime, over the bytes of the state."""
    cluster = {"ps": [free_address()], "worker": [free_address()]}
    command = [sys.executable, "-m", "tensormill", "server", "--cluster", json.dumps(cluster), "--job", "ps"]
    worker = tf.train.Server(cluster, "worker")
    with subprocess.Popen([*command, "--task", "0"]) as ps:
        try:
            runtime = max(peaks(model, 16, worker.target, ps.pid)[1].values())
            state, found = peaks(model, width, worker.target, ps.pid)
        finally:
            ps.kill()
            worker.stop()
    return runtime, state, {phase: (peak - runtime) / state for phase, peak in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--width", type=int, default=2048, help="each model has 8 x width x width parameters")
    width = parser.parse_args().width
    for name in MODELS:
        runtime, state, ratios = measure(name, width)
        figures = ", ".join(f"{phase} {ratio:.2f}" for phase, ratio in ratios.items())
        print(f"{name}: runtime {runtime >> 20} MB, state {state >> 20} MB; {figures}", flush=True)
