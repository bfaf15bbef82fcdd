"""`train_and_evaluate` in real processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from model_server import ModelServer, free_ports

EXAMPLE = Path(__file__).parents[2] / "examples" / "wide_and_deep.py"

pytestmark = pytest.mark.usefixtures("cluster_key")


def test_wide_and_deep_trains_from_csv_on_a_cluster_and_is_served(tmp_path):
    program = [EXAMPLE, "--data", tmp_path, "--output", tmp_path / "run", "--steps", "200"]
    subprocess.run([sys.executable, *program, "--make-data"], check=True)
    tasks = ["--chief", "--workers=1", "--ps=2", "--evaluator", "--max-restarts=0"]
    printed = subprocess.check_output([sys.executable, "-m", "tensormill", "launch", *tasks, *program], text=True)
    assert float(re.search(r"\[evaluator 0\] Accuracy after 20\d steps: (.*)%", printed)[1]) > 95

    trips = [(8, "red", 1), (12, "red", 1), (12, "green", 1)]
    examples = [{"hour": float(hour), "line": line, "stop": f"stop-{stop}"} for hour, line, stop in trips]
    with ModelServer("--model_name=trips", f"--model_base_path={tmp_path}/run/export/final") as server:
        address = f"http://127.0.0.1:{server.rest_port}/v1/models/trips:classify"
        with urlopen(address, json.dumps({"examples": examples}).encode()) as reply:
            results = json.load(reply)["results"]
    assert [dict(scores)["1"] > 0.5 for scores in results] == [True, False, True]


# It has no last step, so only the master's verdict ends the worker.
STOPPING = """
import sys
import tensormill as tf

def model_fn(features, mode):
    step = tf.train.get_global_step()
    return tf.estimator.EstimatorSpec(mode, loss=-tf.cast(step, tf.float32), train_op=step.assign_add(1))

model = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig(sys.argv[1], save_checkpoints_steps=50))
hook = tf.estimator.experimental.stop_if_lower_hook(model, "loss", -1, run_every_secs=None, run_every_steps=10)
specs = tf.estimator.TrainSpec(lambda: {}, hooks=[hook]), tf.estimator.EvalSpec(lambda: {}, 1)
outcome = tf.estimator.train_and_evaluate(model, *specs)
print(outcome and outcome[0]["global_step"] == -outcome[0]["loss"])
"""


def test_a_master_evaluates_and_stops_the_workers(tmp_path):
    cluster = {job: [f"127.0.0.1:{port}"] for job, port in zip(("master", "worker", "ps"), free_ports(3), strict=True)}

    def start(job):
        config = json.dumps({"cluster": cluster, "task": {"type": job, "index": 0}})
        command = [sys.executable, "-c", STOPPING, tmp_path]
        return subprocess.Popen(command, env=os.environ | {"TF_CONFIG": config}, stdout=subprocess.PIPE, text=True)

    master, worker, ps = tasks = [start(job) for job in cluster]
    try:
        assert [task.communicate()[0] for task in (master, worker)] == ["True\n", "None\n"]
        assert ps.poll() is None
    finally:
        for task in tasks:
            task.kill()
            task.wait()
            task.stdout.close()
