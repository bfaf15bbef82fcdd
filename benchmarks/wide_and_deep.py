"""A wide-and-deep estimator from process start to its export, beside TensorFlow 1.14: current versions have none.

    wide_and_deep.py [--peer PYTHON_WITH_1_14] [--batch N ...] [--epochs N] [--runs N]

The data is made up, in the form of the Adult census: 32,561 lines of CSV to train on, and 16,281 to evaluate. Each run
is a new process, in which Tensormill's kernel cache is empty. TensorFlow runs with each setting of its threads, and its
fastest counts. The peer's Python is 3.7, so this file keeps to that.
"""

import argparse
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = {"train": 32561, "test": 16281}
NUMBERS = {"age": 90, "years": 16, "gain": 9999, "loss": 999, "hours": 99}  # The largest of each.
WORDS = {"work": 9, "education": 16, "status": 7, "occupation": 15, "relation": 6, "race": 5, "sex": 2, "country": 42}
THREADS = {"default": (0, 0), "1 and 1": (1, 1), "2 and 1": (2, 1)}  # Between ops, and inside one.


def vocabulary(key):
    return [f"{key}-{index}" for index in range(WORDS[key])]


def write_data(folder):
    draw = random.Random(0)
    effects = {word: draw.gauss(0, 0.7) for key in WORDS for word in vocabulary(key)}
    for split, count in ROWS.items():
        with open(Path(folder, f"{split}.csv"), "w") as file:
            for _ in range(count):
                numbers = [draw.randint(0, most) for most in NUMBERS.values()]
                words = [draw.choice(vocabulary(key)) for key in WORDS]
                score = sum(map(effects.get, words)) + (numbers[0] - 45) / 30 + draw.gauss(0, 1)
                print(*numbers, *words, ">50K" if score > 1 else "<=50K", sep=",", file=file)


def columns(tf):
    """Those of the wide part, and those of the deep."""
    fc = tf.feature_column
    numbers = [fc.numeric_column(key, normalizer_fn=lambda x, most=most: x / most) for key, most in NUMBERS.items()]
    words = [fc.categorical_column_with_vocabulary_list(key, vocabulary(key)) for key in WORDS if key != "occupation"]
    occupation = fc.categorical_column_with_hash_bucket("occupation", 1000)
    ages = fc.bucketized_column(fc.numeric_column("age"), [18, 25, 30, 35, 40, 45, 50, 55, 60, 65])
    crosses = [
        fc.crossed_column(keys, 1000) for keys in (["education", "occupation"], [ages, "education", "occupation"])
    ]
    deep = [*numbers, *map(fc.indicator_column, words), fc.embedding_column(occupation, 8)]
    return [*words, occupation, ages, *crosses], deep


def batches(tf, path, size, epochs, shuffles):
    def parse(lines):
        *values, label = tf.io.decode_csv(lines, [[0.0]] * len(NUMBERS) + [[""]] * (len(WORDS) + 1))
        return {key: values[index] for index, key in enumerate([*NUMBERS, *WORDS])}, tf.equal(label, ">50K")

    lines = tf.data.TextLineDataset(str(path))
    return (lines.shuffle(10000) if shuffles else lines).repeat(epochs).batch(size).map(parse).prefetch(1)


def work(engine, folder, batch, epochs, between, inside):
    """What a user would write. It prints the examples a second after the first tenth, and the accuracy."""
    tf = importlib.import_module(engine).compat.v1
    tf.logging.set_verbosity(tf.logging.ERROR)
    times = []

    class Clock(tf.train.SessionRunHook):
        def after_run(self, run_context, run_values):
            times.append(time.perf_counter())

    wide, deep = columns(tf)
    threads = tf.ConfigProto(inter_op_parallelism_threads=between, intra_op_parallelism_threads=inside)
    with tempfile.TemporaryDirectory() as model_dir:
        config = tf.estimator.RunConfig(model_dir, tf_random_seed=0, session_config=threads)
        model = tf.estimator.DNNLinearCombinedClassifier(
            linear_feature_columns=wide, dnn_feature_columns=deep, dnn_hidden_units=[100, 75, 50, 25], config=config
        )
        model.train(lambda: batches(tf, Path(folder, "train.csv"), batch, epochs, True), [Clock()])
        results = model.evaluate(lambda: batches(tf, Path(folder, "test.csv"), batch, 1, False))
        spec = tf.feature_column.make_parse_example_spec(wide + deep)
        model.export_saved_model(model_dir, tf.estimator.export.build_parsing_serving_input_receiver_fn(spec))
    warm = times[len(times) // 10 : -1]
    print(json.dumps([(len(warm) - 1) * batch / (warm[-1] - warm[0]), float(results["accuracy"])]))


def measure(python, *settings):
    """The seconds of a process, its peak megabytes, and what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TENSORMILL_CACHE_DIR": cache, "TF_CPP_MIN_LOG_LEVEL": "3"}
        command = [python, "-W", "ignore", __file__, "--work", json.dumps(settings)]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
            printed = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{settings[0]} failed")
        return (time.perf_counter() - start, usage.ru_maxrss / 1024, *json.loads(printed))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", help="a Python that has TensorFlow 1.14")
    parser.add_argument("--batch", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--threads", nargs="+", choices=THREADS, default=list(THREADS), help="TensorFlow's, to try")
    parser.add_argument("--runs", type=int, default=3, help="of which the fastest counts")
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(*arguments.work)
    engines = {"Tensormill": (sys.executable, "tensormill", "default")}
    for name in arguments.threads if arguments.peer else ():
        engines[f"TensorFlow, {name}"] = arguments.peer, "tensorflow", name
    with tempfile.TemporaryDirectory() as folder:
        write_data(folder)
        for batch in arguments.batch:
            print(f"{f'Batches of {batch}':22}{'seconds':>8}{'peak MB':>9}{'examples/s':>12}{'accuracy':>10}")
            for label, (python, engine, threads) in engines.items():
                settings = engine, folder, batch, arguments.epochs, *THREADS[threads]
                seconds, megabytes, rate, accuracy = min(measure(python, *settings) for _ in range(arguments.runs))
                print(f"{label:22}{seconds:8.2f}{megabytes:9.0f}{rate:12,.0f}{accuracy:10.3f}", flush=True)


if __name__ == "__main__":
    main()
