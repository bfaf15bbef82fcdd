"""A worker that fits a line asynchronously, until the file FOLDER/stop exists: cluster_trainer.py FOLDER STYLE

It counts its own steps in the size of FOLDER/steps-INDEX.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import tensormill as tf

SLOPES = np.linspace(-1, 1, 10_000, dtype=np.float32)  # Large enough to travel outside a message.


def main(folder, style):
    config = json.loads(os.environ["TF_CONFIG"])
    index = config["task"]["index"]
    server = tf.train.Server(config["cluster"], "worker", index)
    with tf.device(
        tf.train.replica_device_setter(cluster=config["cluster"], worker_device=f"/job:worker/task:{index}")
    ):
        slopes = tf.get_variable("slopes", SLOPES.shape, initializer=tf.zeros_initializer())
        x = tf.random_uniform(SLOPES.shape, 0.5, 1)
        loss = tf.reduce_sum(tf.square(slopes * x - SLOPES * x))
        train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
        saver = tf.train.Saver(sharded=True)

    def step(session):
        session.run(train)
        with open(folder / f"steps-{index}", "a") as steps:
            steps.write(".")
        time.sleep(0.002)
        return (folder / "stop").exists()

    if style == "supervisor":
        supervisor = tf.train.Supervisor(
            is_chief=index == 0, logdir=str(folder), saver=saver, save_model_secs=0.1, recovery_wait_secs=0.05
        )
        tf.train.basic_train_loop(
            supervisor, lambda session: step(session) and supervisor.request_stop(), master=server.target
        )
        return
    scaffold = tf.train.Scaffold(saver=saver)
    if index == 0:
        session = tf.train.MonitoredTrainingSession(
            server.target, True, str(folder), scaffold, save_checkpoint_steps=25, save_summaries_steps=None
        )
    else:
        session = tf.train.MonitoredSession(tf.train.WorkerSessionCreator(scaffold, server.target))
    with session:
        while not step(session):
            pass


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
