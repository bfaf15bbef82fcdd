"""Times Keras's `fit` beside TensorFlow's: `python benchmarks/keras_fit.py [--tf1 PYTHON] [MODEL ...]`.

Each run is a process of its own. It builds and compiles the model, and fits it to NumPy arrays for three epochs, with
shuffling, an accuracy and validation. "Whole" is all of that, without the import; "epoch" is the quicker of the later
epochs. TensorFlow is tried in each of several settings, and each ratio is against its best for that column. Tensormill
runs with default settings and an empty kernel cache. A model that does not learn is an error.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

EPOCHS, CLASSES = 3, 10
# TensorFlow 2's settings: whether it uses oneDNN, and arguments of `compile`.
SETTINGS = {
    "default": (True, {}),
    "32 steps a call": (True, {"steps_per_execution": 32}),
    "32 steps, Eigen": (False, {"steps_per_execution": 32}),
    "32 steps, XLA": (False, {"steps_per_execution": 32, "jit_compile": True}),
}


def images(random, count, shape):
    labels = random.randint(CLASSES, size=count)
    samples = random.standard_normal((CLASSES, *shape)).astype(np.float32)[labels]
    for sample in samples:
        sample += random.standard_normal(shape)
    return samples, labels


def mlp(layers, random):
    hidden = [layers.Dense(512, "relu"), layers.Dropout(0.2), layers.Dense(512, "relu"), layers.Dropout(0.2)]
    return hidden, images(random, 20_000, (784,)), 32


def cnn(layers, random):
    hidden = [
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
    ]
    return hidden, images(random, 10_000, (28, 28, 1)), 128


def lstm(layers, random):
    labels = random.randint(CLASSES, size=2_000)
    words = random.randint(200, size=(len(labels), 80)) * CLASSES + labels[:, None]
    return [layers.Embedding(20_000, 128), layers.LSTM(128)], (words.astype(np.int32), labels), 32


MODELS = {model.__name__: model for model in (mlp, cnn, lstm)}


def work(module, name, options):
    keras = importlib.import_module(module).keras
    hidden, (x, y), batch_size = MODELS[name](keras.layers, np.random.RandomState(0))
    marks = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: marks.append(time.perf_counter()))
    start = time.perf_counter()
    outputs = inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
    for layer in [*hidden, keras.layers.Dense(CLASSES, "softmax")]:
        outputs = layer(outputs)
    model = keras.Model(inputs, outputs)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **json.loads(options))
    history = model.fit(x, y, batch_size, EPOCHS, verbose=0, callbacks=[clock], validation_split=0.1).history
    whole = time.perf_counter() - start
    if not history["val_loss"][-1] < np.log(CLASSES) / 2:
        sys.exit(f"{name} did not learn: {history}")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"whole (s)": whole, "epoch (s)": min(np.diff(marks)), "peak (MB)": megabytes}))


def measure(python, module, name, onednn=True, options=None):
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TENSORMILL_CACHE_DIR": cache, "TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
        command = [python, __file__, "--work", module, name, json.dumps(options or {})]
        done = subprocess.run(command, capture_output=True, env=environment, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def show(label, figures, unit=""):
    print(f"  {label:28}", *(f"{key} {value:7.2f}{unit:1}" for key, value in figures.items()), sep="   ", flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--tf1", metavar="PYTHON", help="an interpreter that has TensorFlow 1.14, to try as well")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        return work(*arguments.work)
    for name in arguments.models:
        print(name)
        peers = [show(f"TensorFlow, {k}", measure(sys.executable, "tensorflow", name, *v)) for k, v in SETTINGS.items()]
        if arguments.tf1:
            peers.append(show("TensorFlow 1.14", measure(arguments.tf1, "tensorflow", name)))
        ours = show("Tensormill", measure(sys.executable, "tensormill", name))
        show("ratio", {key: min(peer[key] for peer in peers) / value for key, value in ours.items()}, "x")


if __name__ == "__main__":
    main()
