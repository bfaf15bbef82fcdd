"""Times saving and restoring beside TensorFlow: `python benchmarks/checkpoints.py [DIRECTORY]`.

Each engine runs in a process of its own, and restores in another, so that the peak memory is that of restoring alone.
Tensormill syncs each save to the disk and TensorFlow does not, so that time is shown apart. Files are read from the
page cache.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

MODELS = {"huge": (4, 16 << 20), "small": (2000, 256)}  # The number of variables, and the floats in each.
ENGINES = {"tensormill": "tensormill", "tensorflow": "tensorflow.compat.v1"}
REPEATS = 5


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def timed(action):
    start = time.perf_counter()
    action()
    return 1e3 * (time.perf_counter() - start)


def time_saving(tf, session, saver, prefix):
    def synced():
        return tf._core.counters()["sync_nanoseconds"] / 1e6 if tf.__name__ == "tensormill" else 0

    session.run(tf.global_variables_initializer())
    saves, syncs = [], []
    for step in range(1 + REPEATS):
        before = synced()
        total = timed(lambda: saver.save(session, prefix, step, write_meta_graph=False))  # noqa: B023
        syncs.append(synced() - before)
        saves.append(total - syncs[-1])
    return {"first save": saves[0], "save": statistics.median(saves[1:]), "sync": statistics.median(syncs[1:])}


def time_restoring(tf, session, saver, prefix):
    def restore():
        saver.restore(session, f"{prefix}-{REPEATS}")

    before = peak_megabytes()
    first = timed(restore)
    growth = peak_megabytes() - before
    return {"first restore": first, "restore": statistics.median(timed(restore) for _ in range(REPEATS)), "MB": growth}


def work(engine, model, stage, prefix):
    tf = importlib.import_module(ENGINES[engine])
    tf.disable_v2_behavior()
    count, size = MODELS[model]
    initial = tf.random_uniform([size])
    for i in range(count):
        tf.Variable(initial, name=f"layer_{i}/weights")
    stages = {"save": time_saving, "restore": time_restoring}
    print(json.dumps(stages[stage](tf, tf.Session(), tf.train.Saver(max_to_keep=None), prefix)))


def measure(engine, model, directory):
    figures = {}
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        for stage in "save", "restore":
            command = [sys.executable, __file__, "--work", engine, model, stage, os.path.join(folder, "model")]
            figures |= json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(*arguments.work)
    for model in arguments.models:
        count, size = MODELS[model]
        print(
            f"{count} variables of {4 * size:,} bytes. Times are in ms; MB is what the first restore adds to the peak"
        )
        for engine in arguments.engines:
            figures = measure(engine, model, arguments.directory)
            print(f"  {engine:10}", *(f"{name} {value:7.1f}" for name, value in figures.items()), sep="   ", flush=True)


if __name__ == "__main__":
    main()
