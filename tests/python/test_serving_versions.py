"""Which versions the model server serves, as folders and configs change."""

import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tensorflow_serving.apis import prediction_log_pb2

import tensormill as tf
from model_server import free_ports, wait_for
from serving_client import fails, model_config, predict_request, serving, write_adder, write_model

OFTEN = "--file_system_poll_wait_seconds=0.01"
DATA = "variables/variables.data-00000-of-00001"
ALL = "model_version_policy { all {} }"


@pytest.fixture(scope="module")
def adders(tmp_path_factory):
    """Versions 1, 2 and 3, each of which adds its number."""
    folder = tmp_path_factory.mktemp("adders")
    for version in 1, 2, 3:
        write_adder(folder / str(version), version)
    return folder


def publish(source, folder, change=lambda _: None):
    draft = shutil.copytree(source, folder.with_name("draft"))
    change(draft)
    draft.rename(folder)


def error_of(client, version, model="default"):
    def message():
        status = client.statuses(model).get(version)
        return status and status.status.error_message

    wait_for(message)
    return message()


def label(name, version):
    return f"version_labels {{ key: '{name}' value: {version} }}"


def test_swaps_and_bad_versions_lose_no_request(adders, tmp_path):
    publish(adders / "1", tmp_path / "1")
    is_done = threading.Event()
    with serving(f"--model_base_path={tmp_path}", OFTEN) as client, ThreadPoolExecutor(2) as pool:

        def keep_asking():
            seen = set()
            while not is_done.is_set():
                response = client.predictions.Predict(predict_request({"x": np.float32([0])}))
                seen.add((response.model_spec.version.value, response.outputs["y"].float_val[0]))
            return seen

        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for version in range(2, 13):
                publish(adders / str((version - 1) % 3 + 1), tmp_path / str(version))
                wait_for(lambda version=version: client.available() == [version])
            publish(adders / "1", tmp_path / "13", lambda draft: (draft / DATA).write_bytes(b""))
            assert DATA in error_of(client, 13)
            publish(adders / "2", tmp_path / "14", lambda draft: (draft / DATA).write_bytes(b"junk"))
            assert "checksum" in error_of(client, 14)
            publish(adders / "3", tmp_path / "15", lambda draft: shutil.rmtree(draft / "variables"))
            assert "variables.index" in error_of(client, 15)
            assert client.available() == [12]

            shutil.copy(adders / "1" / DATA, tmp_path / "13" / DATA)  # The copy ends.
            wait_for(lambda: client.available() == [13])
            (tmp_path / "13").rename(tmp_path / "withdrawn")
            wait_for(lambda: client.available() == [12] and client.statuses()[13].state == 50)
        finally:
            is_done.set()
        seen = set.union(*(asker.result() for asker in askers))
    assert len(seen) > 1 and all(version <= 13 and offset == (version - 1) % 3 + 1 for version, offset in seen)


@pytest.mark.parametrize("unloads_first", [False, True])
def test_the_order_of_loading_and_unloading(adders, tmp_path, unloads_first):
    publish(adders / "1", tmp_path / "1")
    with serving(f"--model_base_path={tmp_path}", OFTEN, f"--unload_before_loading={unloads_first}") as client:
        publish(adders / "2", tmp_path / "2")
        client.server.wait_for_log("Loaded version 2")
        client.server.wait_for_log("Unloaded version 1")
        events = [line.split()[0] for line in client.server.log if "oaded version" in line]
        assert events[1:] == (["Unloaded", "Loaded"] if unloads_first else ["Loaded", "Unloaded"])
        publish(adders / "3", tmp_path / "3", lambda draft: (draft / "saved_model.pb").write_bytes(b"\1"))
        assert "saved_model.pb" in error_of(client, 3)
        wait_for(lambda: client.available() == [2])

        for version in "123":
            (tmp_path / version).rename(tmp_path / f"old{version}")
        wait_for(lambda: client.available() == [] and client.health() == b"\x08\x02")


def test_policies_and_labels(adders, tmp_path):
    latest = "model_version_policy { latest { num_versions: 2 } }"
    (tmp_path / "config").write_text(model_config(a=(adders, latest + label("stable", 2)), b=(adders, ALL)))
    with serving(f"--model_config_file={tmp_path}/config") as client:
        assert (client.available("a"), client.available("b")) == ([3, 2], [3, 2, 1])
        assert [client.offset(model="a"), client.offset(model="a", label="stable")] == [3, 2]
        assert client.offset(model="b", version=1) == 1

        first = "model_version_policy { specific { versions: 1 } }"
        assert client.reload(a=(adders, first + label("stable", 1))).status.error_code == 0
        assert client.available("a") == [1] and client.offset(model="a", label="stable") == 1
        with fails("NOT_FOUND", "'b'"):
            client.offset(model="b")

        with fails("FAILED_PRECONDITION", "version 9"):
            client.reload(a=(adders, label("stable", 9)))
        assert [client.offset(model="a"), client.offset(model="a", label="stable")] == [3, 1]
        with fails("INVALID_ARGUMENT", "no versions"):
            client.reload(a=(adders, "model_version_policy { specific {} }"))


def test_a_reload_stays_within_the_roots_and_a_mistake_fails_alone(adders, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "rootless"
    for folder, version in (root / "good", "2"), (root / "other", "3"), (outside, "1"):
        shutil.copytree(adders / version, folder / "1")
    (root / "link").symlink_to(outside)
    with serving(f"--model_base_path={adders}", f"--model_roots={root}") as client:
        for path in outside, f"{root}/../rootless", root / "link", "memory://models":
            with fails("PERMISSION_DENIED", "--model_roots"):
                client.reload(new=path)
        assert client.offset() == 3
        with fails("NOT_FOUND", "typo"):
            client.reload(bad=root / "typo", good=root / "good")
        assert client.offset(model="good") == 2
        with fails("NOT_FOUND", "typo"):
            client.reload(good=root / "typo")
        assert client.offset(model="good") == 2
        client.reload(good=root / "other", default=adders)
        assert client.offset(model="good") == client.offset() == 3


def test_a_base_path_may_be_a_url(adders, tmp_path, monkeypatch):
    bucket, copies = tmp_path / "bucket", tmp_path / "copies"
    copies.mkdir()
    monkeypatch.setenv("TMPDIR", str(copies))
    publish(adders / "1", bucket / "1")
    url = f"local://{bucket}"  # To the engine it is remote.
    with serving(f"--model_base_path={url}", OFTEN, command=[sys.executable, "-m", "tensormill", "serve"]) as client:
        assert client.offset() == 1
        publish(adders / "3", bucket / "3", lambda draft: (draft / DATA).write_bytes(b""))
        assert DATA in error_of(client, 3)
        publish(adders / "2", bucket / "2")
        client.server.wait_for_log("Unloaded version 1")
        assert client.offset() == 2
        wait_for(lambda: len(list(copies.iterdir())) == 1)
        for outside in f"{url}/../copies", f"{url}/a::local:///", f"{url}s", f"local://{adders}", adders:
            with fails("PERMISSION_DENIED"):
                client.reload(default=outside)
        with fails("NOT_FOUND", f"{url}/missing"):
            client.reload(default=url, other=f"{url}/missing")
    assert not list(copies.iterdir())


def test_a_signal_during_the_first_load_leaves_no_copy(adders, tmp_path, monkeypatch):
    bucket, copies = tmp_path / "bucket", tmp_path / "copies"
    copies.mkdir()
    monkeypatch.setenv("TMPDIR", str(copies))
    publish(adders / "1", bucket / "1")
    (bucket / "1/assets.extra").mkdir()
    endless = predict_request({"turns": np.int64([2**62])}, signature="spin")
    with tf.io.TFRecordWriter(f"{bucket}/1/assets.extra/tf_serving_warmup_requests") as writer:
        writer.write(prediction_log_pb2.PredictionLog(predict_log={"request": endless}).SerializeToString())
    flags = [f"--model_base_path=local://{bucket}", f"--port={free_ports(1)[0]}"]
    with subprocess.Popen([sys.executable, "-m", "tensormill", "serve", *flags]) as server:
        try:
            wait_for(lambda: any(copies.iterdir()))
        finally:
            server.terminate()
    assert server.returncode == -signal.SIGTERM and not list(copies.iterdir())


def test_the_config_file_is_polled(adders, tmp_path):
    config = tmp_path / "config"
    config.write_text("\ufeff# Saved on Windows\r\n" + model_config(a=adders))
    with serving(f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=0.01") as client:
        config.write_text(model_config(a=(adders, "model_verison_policy {}")))
        client.server.wait_for_log("model_verison_policy")
        assert client.available("a") == [3]
        config.write_text(model_config(a=(adders, ALL)))
        wait_for(lambda: client.available("a") == [3, 2, 1])


def test_a_version_that_would_not_fit_is_not_loaded(tmp_path):
    def build():
        return {"serving_default": ({"x": tf.placeholder(tf.float32)}, {"y": tf.Variable(tf.zeros([150_000])) + 1})}

    for version in "12":
        write_model(tmp_path / version, build)
    (tmp_path / "config").write_text(model_config(default=(tmp_path, ALL)))
    with serving(f"--model_config_file={tmp_path}/config", "--total_model_memory_limit_megabytes=1") as client:
        assert client.available() == [2] and "needs about" in error_of(client, 1)


def test_warm_up_requests_run_before_a_version_is_served(tmp_path):
    def counter():
        x = tf.placeholder(tf.int32, [])
        return {"serving_default": ({"x": x}, {"sum": tf.assign_add(tf.Variable(0), x)})}

    def record(x):
        return prediction_log_pb2.PredictionLog(predict_log={"request": predict_request({"x": x})}).SerializeToString()

    for version, records in enumerate([[record(1), record(10)], [record("one")], [record(1)] * 1001, [b""]], 1):
        write_model(tmp_path / str(version), counter)
        (tmp_path / f"{version}/assets.extra").mkdir()
        with tf.io.TFRecordWriter(f"{tmp_path}/{version}/assets.extra/tf_serving_warmup_requests") as writer:
            for payload in records:
                writer.write(payload)
    with serving(f"--model_base_path={tmp_path}", "--num_request_iterations_for_warmup=2") as client:
        assert client.available() == [1] and client.predict({"x": 0})["sum"] == 22
        assert "'x' must be int32" in error_of(client, 2) and "record 1 of" in error_of(client, 2)
        assert "at most 1000" in error_of(client, 3) and "is no Predict" in error_of(client, 4)
