"""From data to a served model, and then to its next version, on Fashion-MNIST.

Each round validates the data, trains on from the last checkpoint, and compares the result with the version that is
being served. If it is no worse, it is exported, and the running server takes it up.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from fashion_mnist import BATCH, Model, load, train

import tensormill as tf

CLASSES = 10
HELD_OUT = 2000
LARGEST_SKEW = 0.05  # Between the training and the test data: in a label's share, or in the mean pixel.
PATIENCE_SECONDS = 60


def anomalies(
    images: np.ndarray, labels: np.ndarray, test_images: np.ndarray, test_labels: np.ndarray
) -> Iterator[str]:
    for split, (x, y) in {"training": (images, labels), "test": (test_images, test_labels)}.items():
        if len(x) != len(y):
            yield f"the {split} data has {len(x)} images but {len(y)} labels"
        elif len(x) < (BATCH if split == "training" else 1):
            yield f"the {split} data has only {len(x)} images"
        elif y.max() >= CLASSES:
            yield f"{split} label {y.argmax()} is {y.max()}, but there are {CLASSES} classes"
    for label in range(CLASSES):
        share, usual = np.mean(labels == label), np.mean(test_labels == label)
        if abs(share - usual) > LARGEST_SKEW:
            yield f"label {label} is {share:.0%} of the training data, but {usual:.0%} of the test data"
    if abs(images.mean() - test_images.mean()) > LARGEST_SKEW:
        yield f"the mean pixel is {images.mean():.2f} for training, but {test_images.mean():.2f} in the test data"


class ServedModel:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/v1/models/fashion"

    def ask(self, route: str, body: Any = None) -> Any:
        with urllib.request.urlopen(self.url + route, body and json.dumps(body).encode(), PATIENCE_SECONDS) as reply:
            return json.load(reply)

    def accuracy(self, images: np.ndarray, labels: np.ndarray) -> float:
        batches = (images[start : start + BATCH].tolist() for start in range(0, len(images), BATCH))
        predictions = [
            label for batch in batches for label in self.ask(":predict", {"instances": batch})["predictions"]
        ]
        return float(np.mean(labels == predictions))

    def wait_for(self, version: int, server: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(urllib.error.URLError):  # Not listening yet, or it has not seen the version.
                if self.ask("/metadata")["model_spec"]["version"] == str(version):
                    print(f"Serving version {version} at {self.url}")
                    return
            time.sleep(0.05)
        sys.exit(f"The server did not take up version {version}")


def newest_version(models: Path) -> int:
    return max((int(folder.name) for folder in models.glob("*") if folder.name.isdecimal()), default=0)


def export(session: tf.Session, model: Model, models: Path) -> int:
    version = newest_version(models) + 1
    tf.saved_model.simple_save(
        session, str(models / str(version)), {"images": model.images}, {"labels": model.predictions}
    )
    print(f"Exported version {version}")
    return version


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four IDX files")
    parser.add_argument("--output", type=Path, default="runs/pipeline", help="for checkpoints and versions")
    parser.add_argument("--rounds", type=int, default=2, help="of one epoch each")
    parser.add_argument("--port", type=int, default=8501, help="for the server's REST API")
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} does not exist: install the Debian package dataset-fashion-mnist, or pass --data")

    tf.set_random_seed(0)
    model, served, models = Model(), ServedModel(args.port), args.output.resolve() / "models"
    flags = ["--port=0", f"--rest_api_port={args.port}", f"--model_base_path={models}"]
    with tf.Session() as session, contextlib.ExitStack() as cleanup:

        def serve(version: int) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", "tensormill", "serve", "--model_name=fashion", *flags]
            server = cleanup.enter_context(subprocess.Popen(command))
            cleanup.callback(server.terminate)
            served.wait_for(version, server)
            return server

        server = serve(newest_version(models)) if newest_version(models) else None
        for _ in range(args.rounds):
            training, test = load(args.data, "train"), load(args.data, "t10k")
            if found := list(anomalies(*training, *test)):
                sys.exit(f"The data in {args.data} is not fit to train on: {'; '.join(found)}")
            print(f"Validated {len(training[0])} images")
            train(session, model, *training, 1, args.output / "training")
            held_out = [part[:HELD_OUT] for part in test]
            ours, theirs = model.accuracy(session, *held_out), served.accuracy(*held_out) if server else None
            print(f"Accuracy: {ours:.2%}" + ("" if theirs is None else f", and {theirs:.2%} for the served version"))
            if server is None:
                server = serve(export(session, model, models))
            elif ours >= theirs:
                served.wait_for(export(session, model, models), server)
            else:
                print("The served version stays")


if __name__ == "__main__":
    main()
