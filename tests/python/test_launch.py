"""`tensormill launch`, with real processes."""

import base64
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from replica_model import trained_alone
from tensormill.training.server import cluster_key_file

pytestmark = pytest.mark.usefixtures("cluster_key")

LAUNCH = [sys.executable, "-m", "tensormill", "launch"]
REPLICA = str(Path(__file__).with_name("replica_program.py"))
PRELUDE = """
import json, os, signal, sys, time
config = json.loads(os.environ["TF_CONFIG"])
job, index = config["task"]["type"], config["task"]["index"]
def after(name):
    while not os.path.exists(name): time.sleep(0.005)
"""
# A worker waits for the server, and shows what it was told.
REPORT = """
if job == "ps":
    with open("pid", "w") as file: file.write(str(os.getpid()))
    os.rename("pid", "server")
    signal.pause()
after("server")
with open(os.environ["TENSORMILL_CLUSTER_KEY_FILE"]) as key:
    print(json.dumps({"config": config, "arguments": sys.argv[1:], "key": key.read()}))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if path := os.environ.get("PYTHONPATH"):
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parents[2] / "python"), path]))


def program(text):
    Path("task.py").write_text(PRELUDE + text)
    return "task.py"


def start(*words, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*LAUNCH, *words], env=os.environ | environment, text=True, **pipes)


def finish(process, status=0):
    output, errors = process.communicate()
    assert process.returncode == status, errors
    return output, errors


def reports(output):
    return {label[1:]: json.loads(text) for label, text in (line.split("] ", 1) for line in output.splitlines())}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_each_task_is_told_its_place_and_the_servers_are_ended():
    odd = ["--workers", "$(id); *", "--", "{index}"]
    told = reports(finish(start("--ps", "1", "--workers", "2", "--chief", "--flags", program(REPORT), *odd))[0])
    cluster = told["chief 0"]["config"]["cluster"]
    addresses = [address for job in ("chief", "worker", "ps") for address in cluster[job]]
    assert len(set(addresses)) == 4
    assert all(address.startswith("127.0.0.1:") for address in addresses)
    assert sorted(told) == ["chief 0", "worker 0", "worker 1"]
    assert told["worker 1"]["config"] == {"cluster": cluster, "task": {"type": "worker", "index": 1}}
    assert told["worker 1"]["arguments"][:6] == [*odd, "--job_name=worker", "--task_index=1"]
    assert f"--worker_hosts={addresses[1]},{addresses[2]}" in told["worker 1"]["arguments"]
    assert not is_running(Path("server").read_text())


def test_a_task_is_restarted_only_so_often_and_no_output_is_lost():
    program("if index: signal.pause()\nprint('x' * 200000); print('no newline', end='', file=sys.stderr); sys.exit(7)")
    output, errors = finish(start("--workers", "2", "--max-restarts", "1", "-m", "task"), status=1)
    assert output == f"[worker 0] {'x' * 200000}\n" * 2
    assert errors.splitlines() == [
        "[worker 0] no newline",
        "tensormill launch: worker 0 exited with status 7; restart 1 of 1",
        "[worker 0] no newline",
        "tensormill launch: worker 0 exited with status 7",
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_task_outlives_the_launcher(number):
    launcher = start(program("print(os.getpid()); signal.pause()"))
    task = os.pidfd_open(int(launcher.stdout.readline().split()[-1]))
    launcher.send_signal(number)
    finish(launcher, -number if number == signal.SIGKILL else 128 + number)
    assert select.select([task], [], [], 60)[0]
    os.close(task)


def as_rank(rank, size):
    return {"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": str(size), "SLURM_JOB_ID": "1"}


def test_the_processes_of_a_step_meet_and_all_get_the_first_ones_key(tmp_path):
    name = program(REPORT)
    homes = [{}, {"XDG_CONFIG_HOME": str(tmp_path / "elsewhere")}, {}]
    launchers = [start("--ps", "1", name, **as_rank(rank, 3), **home) for rank, home in enumerate(homes)]
    first, second, server = (reports(finish(launcher)[0]) for launcher in launchers)
    assert first["worker 0"]["config"]["cluster"] == second["worker 1"]["config"]["cluster"]
    assert first["worker 0"]["key"] == second["worker 1"]["key"] == Path(cluster_key_file()).read_text()
    assert not server
    assert not list((tmp_path / "state/tensormill").iterdir())


def test_a_failure_under_one_launcher_ends_the_others():
    name = program("signal.pause() if index == 0 else os.kill(os.getpid(), signal.SIGKILL)")
    for launcher in [start("--max-restarts", "0", name, **as_rank(rank, 2)) for rank in range(2)]:
        assert "worker 1 was ended by a signal (Killed)" in finish(launcher, status=1)[1]


@pytest.mark.parametrize("way", ["synchronous", "all-reduce"])
def test_real_processes_match_one_with_the_combined_batch(way):
    output, _ = finish(start("--workers", "2", "--ps", "0" if way == "all-reduce" else "2", REPLICA, way))
    np.testing.assert_allclose(list(reports(output).values()), [trained_alone([0, 1])] * 2, 1e-9)


@pytest.mark.parametrize(
    ("way", "victim"), [("all-reduce", "worker 0"), ("all-reduce", "worker 1"), ("synchronous", "worker 1")]
)
def test_the_result_is_the_same_after_a_worker_is_killed(way, victim):
    output, errors = finish(start("--workers", "2", "--ps", "0" if way == "all-reduce" else "1", REPLICA, way, victim))
    assert f"{victim} was ended by a signal" in errors
    np.testing.assert_allclose(list(reports(output).values()), [trained_alone([0, 1])] * 2, 1e-9)


# Gradients from before the failure may be applied to the restored model, so this one has only one place to go.
CONVERGING = """
import tensorflow as tf
with open(f"{job} {index}", "w") as file: file.write(str(os.getpid()))
server = tf.train.Server(config["cluster"], job, index)
if job == "ps": server.join()
with tf.device(tf.train.replica_device_setter(cluster=config["cluster"], worker_device=f"/job:worker/task:{index}")):
    step, a, b = tf.train.get_or_create_global_step(), tf.Variable(0.0), tf.Variable(0.0)
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(0.2), 2)
    train = optimizer.minimize((a - 3) ** 2 + (b + 1) ** 2, step)
hooks = [optimizer.make_session_run_hook(index == 0, 0), tf.train.StopAtStepHook(last_step=60)]
with tf.train.MonitoredTrainingSession(server.target, index == 0, "run", hooks=hooks, save_checkpoint_steps=8) as run:
    while not run.should_stop():
        if run.run(train) >= 12 and index == 0 and not os.path.exists("killed"):
            os.rename(sys.argv[1], "killed")
            with open("killed") as file: os.kill(int(file.read()), signal.SIGKILL)
    print(json.dumps([float(value) for value in run.run_step_fn(lambda context: context.session.run([a, b]))]))
"""


@pytest.mark.parametrize("victim", ["worker 0", "ps 0", "ps 1"])
def test_synchronous_training_converges_after_the_chief_or_a_server_is_killed(victim):
    output, errors = finish(start("--workers", "2", "--ps", "2", program(CONVERGING), victim))
    assert errors.count("; restart") == 1
    assert f"{victim} was ended by a signal" in errors
    np.testing.assert_allclose(list(reports(output).values()), [[3, -1]] * 2, 1e-5)


def test_manifests_hold_the_key_and_keep_arguments_as_text():
    Path("job.json").write_text("")
    Path("job.json").chmod(0o644)
    options = [
        "--ps",
        "1",
        "--workers",
        "3",
        "--kubernetes",
        "job.json",
        "--image",
        "trainer:1",
        "--name",
        "mnist",
        "--volume",
        "data:/mnt",
    ]
    finish(start(*options, "/app/train.py", "$(HOME)", '"\n- x: y'))
    secret, service, job = json.loads(Path("job.json").read_text())["items"]
    assert Path("job.json").stat().st_mode & 0o077 == 0
    assert base64.b64decode(secret["data"]["cluster.pem"]) == Path(cluster_key_file()).read_bytes()
    pod = job["spec"]["template"]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert (job["spec"]["completions"], job["spec"]["successPolicy"]["rules"]) == (4, [{"succeededIndexes": "0-2"}])
    (container,) = pod["spec"]["containers"]
    assert container["args"] == ["/app/train.py", "$$(HOME)", '"\n- x: y']
    assert container["command"] == ["tensormill", "launch", "--workers=3", "--ps=1", "--pod-of=mnist", "--"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.py", "absent.py: No such file"),
        ("--workers 0 task.py", "needs a worker"),
        ("--workers -1 task.py", "not an integer from 0"),
        ("--ps 1", "name a program"),
        ("--kubernetes - task.py", "needs --image"),
        ("--kubernetes - --image i --name A_b task.py", "not a Kubernetes name"),
        ("--kubernetes task.py --image i task.py", "would replace"),
    ],
)
def test_mistakes_are_named(words, cause):
    program("")
    output, errors = (launcher := start(*words.split())).communicate()
    assert launcher.returncode and not output
    assert cause in errors
