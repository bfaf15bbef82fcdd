"""Checks Keras applications against TensorFlow, and times process start to first prediction beside it.

    saved_models.py [--cache FOLDER] [--runs N] [export | check | start] [MODEL ...]

TensorFlow exports each model once into the cache, with random weights, an input and its own answer. Each timed run is a
new process, in which Tensormill's kernel cache is empty.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODELS = ("ResNet50", "MobileNetV2", "EfficientNetB0", "DenseNet121")
TOLERANCE = 1e-4  # Of the largest logit.

# What a user would write. Arguments: the model's folder, and a file for the prediction.
PREDICT = """
import sys
import numpy as np
import {engine}.compat.v1 as tf

with tf.Graph().as_default(), tf.Session() as session:
    signature = tf.saved_model.load(session, ["serve"], sys.argv[1]).signature_def["serving_default"]
    [images], [logits] = signature.inputs.values(), signature.outputs.values()
    np.save(sys.argv[2], session.run(logits.name, {{images.name: np.load(sys.argv[1] + "/assets.extra/input.npy")}}))
"""
PREDICT_EAGERLY = """
import sys
import numpy as np
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
np.save(sys.argv[2], model.serve(np.load(sys.argv[1] + "/assets.extra/input.npy")))
"""
PROGRAMS = {
    "TensorFlow, Session": PREDICT.format(engine="tensorflow"),
    "TensorFlow, eager": PREDICT_EAGERLY,
    "Tensormill": PREDICT.format(engine="tensormill"),
}


def export(name: str, folder: Path) -> None:
    import keras

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    images = random.uniform(0, 255, (3, *model.input_shape[1:])).astype(np.float32)

    # With the initial statistics, activations vanish or explode with depth. Take those of a real batch instead.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(random.uniform(0.3, 0.7, layer.gamma.shape))
            layer.beta.assign(random.normal(0.5, 0.2, layer.beta.shape))
    model(images[1:], training=True)

    draft = folder.with_suffix(".draft")
    model.export(draft, verbose=False)
    (draft / "assets.extra").mkdir(exist_ok=True)
    np.save(draft / "assets.extra/input.npy", images[:1])
    np.save(draft / "assets.extra/expected.npy", model(images[:1], training=False))
    draft.rename(folder)


def predict(program: str, folder: Path) -> tuple[float, float, float]:
    """The seconds until the prediction is written, the peak megabytes, and the error over the largest logit."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "prediction.npy")
        environment = os.environ | {"TENSORMILL_CACHE_DIR": scratch, "TF_CPP_MIN_LOG_LEVEL": "2"}
        start = time.time()
        child = os.posix_spawn(
            sys.executable, [sys.executable, "-W", "ignore", "-c", program, folder, result], environment
        )
        _, status, usage = os.wait4(child, 0)
        if status != 0:
            sys.exit(f"{folder.name} failed")
        expected = np.load(folder / "assets.extra/expected.npy")
        error = np.abs(np.load(result) - expected).max() / np.abs(expected).max()
        return result.stat().st_mtime - start, usage.ru_maxrss / 1024, error


def check(folder: Path) -> bool:
    _, _, error = predict(PROGRAMS["Tensormill"], folder)
    print(f"{folder.name:16} differs from TensorFlow by {error:.1e} of its largest logit")
    return error < TOLERANCE


def time_start(folder: Path, runs: int) -> None:
    print(f"{folder.name:22}{'seconds':>8}{'peak MB':>9}")
    for label, program in PROGRAMS.items():
        seconds, megabytes, _ = min(predict(program, folder) for _ in range(runs))
        print(f"{label:22}{seconds:8.2f}{megabytes:9.0f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", nargs="?", choices=["export", "check", "start"], help="by default, check and start")
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--cache", type=Path, default=Path(__file__).parents[1] / "build/keras")
    parser.add_argument("--runs", type=int, default=3, help="of which the fastest counts")
    arguments = parser.parse_args()

    def exported(name: str) -> Path:
        folder = arguments.cache / name
        if not folder.exists():  # In a process of its own: a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--cache", arguments.cache, "export", name], check=True)
        return folder

    agree = True
    if arguments.job == "export":
        for name in arguments.models or MODELS:
            if not (arguments.cache / name).exists():
                export(name, arguments.cache / name)
    if arguments.job in (None, "check"):
        agree = sum(not check(exported(name)) for name in arguments.models or MODELS) == 0
    if arguments.job in (None, "start"):
        for name in arguments.models or ["MobileNetV2"]:
            time_start(exported(name), arguments.runs)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
