"""The examples, on a small made-up data set in Fashion-MNIST's format."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from model_server import free_ports

DEMO = Path(__file__).parents[2] / "examples" / "fashion_mnist.py"


def write_split(folder, split, count):
    """An image's label is the place of its one bright row."""
    labels = np.arange(count, dtype=np.uint8) % 10
    images = np.zeros((count, 28, 28), np.uint8)
    images[np.arange(count), 2 * labels + 4] = 255
    (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images.tobytes()))
    (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels.tobytes()))


def test_the_demo_learns_and_resumes(tmp_path, tensorflow):
    write_split(tmp_path, "train", 1000)
    write_split(tmp_path, "t10k", 50)
    output = tmp_path / "run"
    command = [sys.executable, DEMO, "--data", tmp_path, "--output", output, "--epochs", "2"]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert "steps 0 to 20" in first
    assert "Test accuracy: 100.00%" in first
    assert "steps 20 to 40" in second
    assert tensorflow.train.load_variable(str(output), "global_step") == 40
    assert len(list(output.glob("events.out.tfevents.*"))) == 2


@pytest.mark.parametrize(("way", "ps"), [("asynchronous", "1"), ("synchronous", "2"), ("all-reduce", "0")])
def test_the_cluster_example_learns(way, ps, tmp_path, cluster_key):
    write_split(tmp_path, "train", 1000)
    write_split(tmp_path, "t10k", 50)
    command = [sys.executable, "-m", "tensormill", "launch", "--ps", ps, "--workers", "2", "--max-restarts", "0"]
    command += [
        DEMO.with_name("fashion_mnist_cluster.py"),
        way,
        "--data",
        tmp_path,
        "--output",
        tmp_path,
        "--steps",
        "40",
    ]
    assert "[worker 0] Test accuracy: 100.00%" in subprocess.check_output(command, text=True)


def test_the_pipeline_serves_each_better_version_and_refuses_odd_data(tmp_path):
    def run(rounds):
        [port] = free_ports(1)
        flags = f"--data={tmp_path}", f"--output={tmp_path}/run", f"--port={port}", f"--rounds={rounds}"
        return subprocess.run([sys.executable, DEMO.with_name("pipeline.py"), *flags], capture_output=True, text=True)

    write_split(tmp_path, "train", 1000)
    write_split(tmp_path, "t10k", 50)
    result = run(2)
    assert result.returncode == 0, result.stderr
    assert "for the served version\nExported version 2\nServing version 2" in result.stdout

    labels = tmp_path / "train-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(bytes(8) + bytes([1, 2, 3, 4, 5, 6, 7, 8, 9, 0] * 100)))
    assert "The served version stays" in run(1).stdout
    labels.write_bytes(gzip.compress(bytes(8 + 1000)))
    assert "label 0 is 100% of the training data, but 10% of the test data" in run(1).stderr
    assert sorted(folder.name for folder in (tmp_path / "run/models").iterdir()) == ["1", "2"]
