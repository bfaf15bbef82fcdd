"""What the model server lets a graph and a client reach, and how it starts."""

import json
import socket
import ssl
import subprocess
import sys
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import grpc
import pytest

import tensormill as tf
from model_server import PROGRAM, ModelServer
from serving_client import DIRECT, Client, fails, serving, write_adder, write_model


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adder")
    write_adder(folder / "1", 1)
    return folder


def test_a_graph_reads_only_its_own_folder_and_writes_nothing(tmp_path):
    outside, written, version = tmp_path / "outside", tmp_path / "written", tmp_path / "model/1"

    def build():
        path = tf.placeholder(tf.string, [])

        def after(op):
            with tf.control_dependencies([op]):
                return tf.identity(path)

        lines = tf.data.make_initializable_iterator(tf.data.TextLineDataset(path).prefetch(1))
        with tf.control_dependencies([lines.initializer]):
            line = lines.get_next()
        save = tf.raw_ops.SaveV2(prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[1.0])
        results = {
            "read": tf.read_file(path),
            "constant": tf.read_file(str(outside)),
            "lines": line,
            "list": tf.matching_files(path),
            "write": after(tf.write_file(path, "text")),
            "save": after(save),
            "print": after(tf.print("text", output_stream=f"file://{written}")),
        }
        return {name: ({"path": path}, {"y": result}) for name, result in results.items()}

    write_model(version, build)
    outside.write_text("private")
    (version / "own").write_text("public")
    (version / "link").symlink_to(outside)
    (version / "loop").symlink_to("loop")
    with serving(f"--model_base_path={version.parent}") as client:

        def call(signature, path):
            return client.predict({"path": str(path)}, signature=signature)["y"].tolist()

        assert call("read", version / "own") == call("lines", version / "own") == b"public"
        for signature in "read", "lines", "list", "constant":
            for path in outside, f"file://{outside}", version / "link", version / "../../outside":
                with fails("PERMISSION_DENIED", "only its own folder"):
                    call(signature, path)
        for path in version / "loop/../link", version / "missing/../link":
            with fails("PERMISSION_DENIED"):
                call("read", path)
        for signature in "write", "save", "print":
            for path in written, version / "new":
                with fails("PERMISSION_DENIED"):
                    call(signature, path)
    assert not list(tmp_path.glob("*written*")) and not list(version.glob("*new*"))


def test_an_init_op_is_confined_too(tmp_path):
    def build():
        tf.add_to_collection("legacy_init_op", tf.write_file(str(tmp_path / "written"), "text"))
        return {"serving_default": ({"x": tf.placeholder(tf.float32)}, {"y": tf.constant(1)})}

    write_model(tmp_path / "1", build)
    with serving(f"--model_base_path={tmp_path}") as client:
        assert client.statuses()[1].status.error_code == grpc.StatusCode.PERMISSION_DENIED.value[0]
    assert not (tmp_path / "written").exists()


def test_tensormill_serve_listens_on_loopback_and_a_socket(base, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    flags = "--model_base_path", str(base), f"--grpc_socket_path={path}", "--num_load_threads=2"
    with ModelServer(*flags, command=[sys.executable, "-m", "tensormill", "serve"]) as server:
        rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
        for port in server.port, server.rest_port:
            hosts = [row[1][:-5] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
            assert hosts and all(host.endswith("0100007F") for host in hosts)
        with grpc.insecure_channel(f"unix:{path}") as channel:
            assert Client(server, channel).offset() == 1
        assert "--num_load_threads has no effect here\n" in server.log


def identity(folder):
    """A certificate that is its own authority, and its key."""
    folder.mkdir()
    key, certificate = folder / "key", folder / "certificate"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-keyout", key, "-out", certificate], check=True)
    return key, certificate


@pytest.mark.parametrize("verifies_clients", [True, False])
def test_tls_on_both_ports(base, tmp_path, verifies_clients):
    known, stranger = identity(tmp_path / "known"), identity(tmp_path / "stranger")
    key, certificate = known
    fields = {"server_key": key, "server_cert": certificate, "custom_ca": certificate}
    lines = [f"{name}: {json.dumps(path.read_text())}" for name, path in fields.items()]
    (tmp_path / "ssl").write_text("\n".join([*lines, f"client_verify: {verifies_clients}"]))
    flags = f"--ssl_config_file={tmp_path}/ssl", f"--rest_api_ssl_config_file={tmp_path}/ssl"
    x = [1.0, 2.0] * 50_000
    with serving(f"--model_base_path={base}", *flags) as plain:

        def over_grpc(*files):
            credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in (certificate, *files)))
            with grpc.secure_channel(f"127.0.0.1:{plain.server.port}", credentials, DIRECT) as channel:
                return Client(plain.server, channel).predict({"x": x})["y"].tolist()

        def over_rest(*files):
            context = ssl.create_default_context(cafile=certificate)
            if files:
                context.load_cert_chain(*reversed(files))
            with closing(HTTPSConnection("127.0.0.1", plain.server.rest_port, timeout=60, context=context)) as https:
                https.request("POST", "/v1/models/default:predict", json.dumps({"inputs": x}))
                return json.load(https.getresponse())["outputs"]

        for files in known, stranger, ():
            if files == known or not verifies_clients:
                assert over_grpc(*files) == over_rest(*files) == [2, 3] * 50_000
                continue
            with fails("UNAVAILABLE"):
                over_grpc(*files)
            with pytest.raises(OSError):
                over_rest(*files)
        with fails("UNAVAILABLE"):
            plain.offset()


def test_a_bad_start_says_why(base, tmp_path):
    (tmp_path / "sizes").write_bytes(
        b"# Its lines end in CR.\rmax_batch_size { value: 8 }\rallowed_batch_sizes: [2, 4]"
    )
    (tmp_path / "bare").write_text("model_config_list { config { name: 'a' base_path: '/a' } }")
    (tmp_path / "paths").write_text("server_key: '/a/key.pem' server_cert: '/a/cert.pem'")
    (tmp_path / "custom").write_text("custom_model_config { type_url: 'a' }")
    (tmp_path / "route").write_text("prometheus_config { enable: true path: 'metrics' }")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        model = f"--port={taken.getsockname()[1]} --model_base_path={base}"
        for flags, text in [
            ("", "--model_base_path"),
            (f"{model} --modle_name=a", "'--modle_name=a' is not a flag"),
            (f"{model} --port=70000", "--port must be"),
            (f"{model} --batching_parameters_file=x", "needs --enable_batching"),
            (f"{model} --enable_batching --batching_parameters_file={tmp_path}/sizes", f"end at 8, in {tmp_path}"),
            (f"{model} --model_config_file={tmp_path}/bare", "model_platform"),
            (f"{model} --use_alts_credentials", "ALTS"),
            (f"{model} --ssl_config_file={tmp_path}/paths", "must be the PEM text"),
            (f"{model} --model_config_file={tmp_path}/custom", "custom_model_config is not supported"),
            (f"{model} --monitoring_config_file={tmp_path}/route", "must start with a slash"),
            (f"{model} --grpc_channel_arguments=grpc.keepalive_time_ms=1s", "must be an integer"),
            (model, "in use"),
        ]:
            result = subprocess.run([PROGRAM, *flags.split()], capture_output=True, text=True, timeout=60)
            assert result.returncode == 1 and text in result.stderr.splitlines()[-1], result.stderr
    assert "--model_roots" in subprocess.check_output([PROGRAM, "--help"], text=True)
