"""Trains a convolutional network on Fashion-MNIST.

It writes a checkpoint after each epoch, and TensorBoard events. Run again, it resumes from the checkpoint: it finishes
an interrupted round of epochs, or trains for another.
"""

import argparse
import gzip
import math
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import tensormill as tf

BATCH = 100
PEAK_RATE = 3e-3
STEPS_PER_SUMMARY = 50


def load(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Images scaled to [0, 1], and their labels."""

    def read(name: str, header_size: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8)[
            header_size:
        ]

    images = read("images-idx3", 16).reshape(-1, 28, 28, 1)
    return images / np.float32(255), read("labels-idx1", 8).astype(np.int32)


def parameters(*shape: int) -> tuple[tf.Variable, tf.Variable]:
    weights = tf.Variable(tf.truncated_normal(shape, stddev=math.sqrt(2 / math.prod(shape[:-1]))), name="weights")
    return weights, tf.Variable(tf.zeros(shape[-1:]), name="biases")


def convolve_and_pool(x: tf.Tensor, channels: int, name: str) -> tf.Tensor:
    with tf.name_scope(name):
        weights, biases = parameters(3, 3, int(x.shape[-1]), channels)
        x = tf.nn.relu(tf.nn.conv2d(x, weights, [1, 1, 1, 1], "SAME") + biases)
        return tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")


def dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    with tf.name_scope(name):
        weights, biases = parameters(int(x.shape[-1]), units)
        return tf.matmul(x, weights) + biases


class Classifier:
    def __init__(self) -> None:
        self.images = tf.placeholder(tf.float32, [None, 28, 28, 1], "images")
        self.labels = tf.placeholder(tf.int32, [None], "labels")

        x = convolve_and_pool(convolve_and_pool(self.images, 32, "conv1"), 64, "conv2")
        x = tf.nn.relu(dense(tf.reshape(x, [-1, 7 * 7 * 64]), 128, "hidden"))
        logits = self.logits = dense(x, 10, "logits")

        self.loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.labels, logits=logits))
        self.predictions = tf.argmax(logits, 1)

    def accuracy(self, session: tf.Session, images: np.ndarray, labels: np.ndarray) -> float:
        batches = np.array_split(images, math.ceil(len(images) / BATCH))
        predictions = np.concatenate([session.run(self.predictions, {self.images: batch}) for batch in batches])
        return float(np.mean(predictions == labels))


class Model(Classifier):
    def __init__(self) -> None:
        super().__init__()
        self.rate = tf.placeholder(tf.float32, [], "rate")
        self.step = tf.train.get_or_create_global_step()
        self.train = tf.train.AdamOptimizer(self.rate).minimize(self.loss, self.step)
        tf.summary.scalar("loss", self.loss)
        tf.summary.scalar("rate", self.rate)
        tf.summary.histogram("scores", self.logits)
        tf.summary.image("clothes", self.images, max_outputs=2)
        self.summaries = tf.summary.merge_all()


def learning_rate(progress: float) -> float:
    """Rises over the first tenth of a round, then falls to zero."""
    return PEAK_RATE * min(progress / 0.1, (1 - progress) / 0.9)


def train(session: tf.Session, model: Model, images: np.ndarray, labels: np.ndarray, epochs: int, output: Path) -> None:
    saver = tf.train.Saver(max_to_keep=2)
    if checkpoint := tf.train.latest_checkpoint(str(output)):
        saver.restore(session, checkpoint)
        print(f"Resuming from {checkpoint}")
    else:
        session.run(tf.global_variables_initializer())

    steps_per_epoch = len(images) // BATCH
    steps_per_round = epochs * steps_per_epoch
    first = tf.train.global_step(session, model.step)
    last = (first // steps_per_round + 1) * steps_per_round
    order = np.random.default_rng(first).permutation(len(images))
    start = time.perf_counter()
    with tf.summary.FileWriter(str(output), session.graph) as writer, tqdm(range(first, last), unit="step") as steps:
        for step in steps:
            batch = order[step % steps_per_epoch * BATCH :][:BATCH]
            rate = learning_rate(step % steps_per_round / steps_per_round)
            feeds = {model.images: images[batch], model.labels: labels[batch], model.rate: rate}
            if step % STEPS_PER_SUMMARY == 0:
                _, loss, summaries = session.run([model.train, model.loss, model.summaries], feeds)
                writer.add_summary(summaries, step)
                steps.set_postfix(loss=f"{loss:.3f}", refresh=False)
            else:
                session.run(model.train, feeds)
            if (step + 1) % steps_per_epoch == 0:
                saver.save(session, str(output / "model.ckpt"), step + 1)
                order = np.random.default_rng(step + 1).permutation(len(images))
    print(f"Trained steps {first} to {last} in {time.perf_counter() - start:.1f} s; checkpoints and events: {output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four IDX files")
    parser.add_argument("--output", type=Path, default="runs/fashion_mnist", help="for checkpoints and events")
    parser.add_argument("--epochs", type=int, default=4, help="in a round")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    if not args.data.is_dir():
        parser.error(f"{args.data} does not exist: install the Debian package dataset-fashion-mnist, or pass --data")

    tf.set_random_seed(0)
    model = Model()
    with tf.Session() as session:
        train(session, model, *load(args.data, "train"), args.epochs, args.output)
        print(f"Test accuracy: {model.accuracy(session, *load(args.data, 't10k')):.2%}")


if __name__ == "__main__":
    main()
