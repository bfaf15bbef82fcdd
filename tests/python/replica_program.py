"""A task that trains replica_model.py, and prints the variables. Arguments: the way, and a task that is killed once."""

import json
import os
import signal
import sys
from pathlib import Path

import tensormill as tf
from replica_model import STEPS, Model, optimizer

way, *victims = sys.argv[1:]
config = json.loads(os.environ["TF_CONFIG"])
cluster, job, index = config["cluster"], config["task"]["type"], config["task"]["index"]

if way == "all-reduce":
    target, model = "", Model(seed=index)
    train = tf.collectives.DistributedOptimizer(optimizer()).minimize(model.loss, model.step)
    hook = tf.collectives.BroadcastGlobalVariablesHook(0)
else:
    server = tf.train.Server(cluster, job, index)
    if job == "ps":
        server.join()
        sys.exit()
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{index}")):
        target, model = server.target, Model()
        sync = tf.train.SyncReplicasOptimizer(optimizer(), len(cluster["worker"]))
        train = sync.minimize(model.loss, model.step)
    hook = sync.make_session_run_hook(index == 0, num_tokens=0)


def take_step(context):
    """After a recovery it starts again, from whichever step the model is then at."""
    step = context.session.run(model.step)
    if step == STEPS - 2 and f"{job} {index}" in victims and not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    context.run_with_hooks(train, model.feeds(step, index))


with tf.train.MonitoredTrainingSession(
    target,
    is_chief=index == 0 or not target,
    checkpoint_dir="checkpoints" if index == 0 and victims else None,
    save_checkpoint_steps=3,
    hooks=[hook, tf.train.StopAtStepHook(last_step=STEPS)],
) as session:
    while not session.should_stop():
        session.run_step_fn(take_step)
    print(json.dumps(session.run_step_fn(lambda context: model.values(context.session))))
