"""Trains the network of fashion_mnist.py on a cluster, in one of three ways.

    tensormill launch --ps 2 --workers 2 examples/fashion_mnist_cluster.py asynchronous
    tensormill launch --ps 2 --workers 2 examples/fashion_mnist_cluster.py synchronous
    tensormill launch --workers 2 examples/fashion_mnist_cluster.py all-reduce

The first worker writes checkpoints, from which the job goes on if a task is restarted.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from fashion_mnist import BATCH, PEAK_RATE, Classifier, load

import tensormill as tf


def training(model: Classifier, way: str, steps: int, workers: int, is_chief: bool) -> tuple[tf.Operation, list]:
    """The op of one step, and the hooks that it needs."""
    step = tf.train.get_or_create_global_step()
    progress = tf.cast(step + 1, tf.float32) / (steps + 1)
    rate = PEAK_RATE * tf.nn.relu(tf.minimum(progress / 0.1, (1 - progress) / 0.9))
    optimizer = tf.train.AdamOptimizer(rate)
    hooks = [tf.train.StopAtStepHook(last_step=steps)]
    if way == "synchronous":
        optimizer = tf.train.SyncReplicasOptimizer(optimizer, replicas_to_aggregate=workers)
        hooks.append(optimizer.make_session_run_hook(is_chief, num_tokens=0))
    elif way == "all-reduce":
        optimizer = tf.collectives.DistributedOptimizer(optimizer)
        hooks.append(tf.collectives.BroadcastGlobalVariablesHook(0))
    return optimizer.minimize(model.loss, step), hooks


def work(args: argparse.Namespace, cluster: dict[str, list[str]], index: int, target: str) -> None:
    workers, is_chief = len(cluster["worker"]), index == 0
    images, labels = (np.array_split(array, workers)[index] for array in load(args.data, "train"))
    tf.set_random_seed(0)
    setter = tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{index}")
    with tf.device(setter):
        model = Classifier()
        train, hooks = training(model, args.way, args.steps, workers, is_chief)

    with tf.train.MonitoredTrainingSession(
        target,
        is_chief=is_chief or not target,  # Without servers, each worker initialises variables of its own.
        checkpoint_dir=args.output / args.way if is_chief else None,
        save_checkpoint_secs=10,
        hooks=hooks,
        config=tf.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"]) if target else None,
    ) as session:
        random = np.random.default_rng(index)
        while not session.should_stop():
            batch = random.integers(len(images), size=BATCH)
            session.run(train, {model.images: images[batch], model.labels: labels[batch]})
        if is_chief:
            accuracy = session.run_step_fn(lambda step: model.accuracy(step.session, *load(args.data, "t10k")))
            print(f"Test accuracy: {accuracy:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("way", choices=["asynchronous", "synchronous", "all-reduce"])
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the four IDX files")
    parser.add_argument("--output", type=Path, default="runs/fashion_mnist_cluster", help="for checkpoints and events")
    parser.add_argument("--steps", type=int, default=1200, help="the global step at which to stop")
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} does not exist: install the Debian package dataset-fashion-mnist, or pass --data")
    if "TF_CONFIG" not in os.environ:
        parser.error("start it with `tensormill launch`")
    config = json.loads(os.environ["TF_CONFIG"])
    cluster, job, index = config["cluster"], config["task"]["type"], config["task"]["index"]
    if ("ps" in cluster) == (args.way == "all-reduce"):
        parser.error("all-reduce takes no --ps, and the other ways need it")

    if args.way == "all-reduce":
        work(args, cluster, index, target="")
        return
    server = tf.train.Server(cluster, job, index)
    if job == "ps":
        server.join()
    else:
        work(args, cluster, index, server.target)


if __name__ == "__main__":
    main()
