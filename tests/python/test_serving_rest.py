"""The model server's REST API, through http.client and curl."""

import base64
import gzip
import http.client
import json
import math
import os
import re
import resource
import selectors
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from model_server import ModelServer, wait_for

CORPUS = Path(__file__).parents[3] / "shared/corpus/saved_models"
LIMIT = 100 << 20
ODD_NAME = 'a/b "c":é'


def write_model(folder, offset):
    with tf.Graph().as_default(), tf.Session() as session:
        x, count = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.int64, [None])
        text, steps, serialized = (tf.placeholder(dtype, [None]) for dtype in (tf.string, tf.int64, tf.string))
        y = x / 2 + tf.Variable(float(offset))
        spec = {"x": tf.float32, "n": tf.int64, "word": tf.string}
        defaults = {"x": None, "n": [0], "word": ["none"]}
        features = tf.parse_example(serialized, {k: tf.FixedLenFeature([1], spec[k], defaults[k]) for k in spec})
        score = features["x"] + tf.cast(features["n"], tf.float32)
        words = tf.concat([features["word"], features["word"] + "!"], 1)
        spin = tf.while_loop(lambda i: i < steps[0], lambda i: i + 1, [tf.constant(0, tf.int64)])
        inner = tf.identity(features["x"])
        predict = tf.saved_model.predict_signature_def
        signatures = {
            "serving_default": predict({"x": x}, {"y": y}),
            "pair": predict({"x": x, "count": count}, {"y": y, "next": count + 1}),
            "total": predict({"x": x}, {"total": tf.reduce_sum(x)}),
            "echo": predict({"text": text}, {"plain": tf.identity(text), "raw_bytes": tf.identity(text)}),
            "inner": predict({"x": inner}, {"y": inner * 2}),
            "spin": predict({"steps": steps}, {"steps": spin[None]}),
            "classes": tf.saved_model.classification_signature_def(serialized, words, tf.concat([score, -score], 1)),
            "scores": tf.saved_model.classification_signature_def(serialized, None, score),
            "value": tf.saved_model.regression_signature_def(serialized, score),
        }
        session.run(tf.global_variables_initializer())
        builder = tf.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


class Client:
    """One connection, which is kept alive."""

    def __init__(self, server):
        self.port = server.rest_port
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, method, path, body=None, **headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(method, path, body, {name.replace("_", "-"): headers[name] for name in headers})

    def receive(self):
        self.response = self.connection.getresponse()
        text = self.response.read().decode()
        is_json = self.response.getheader("Content-Type") == "application/json"
        return self.response.status, json.loads(text) if is_json else text

    def __call__(self, method, path, body=None, **headers):
        self.send(method, path, body, **headers)
        return self.receive()

    def post(self, route, body, **headers):
        status, reply = self("POST", "/v1/models/" + route, body, **headers)
        assert status == 200, reply
        return reply

    def metrics(self):
        lines = self("GET", "/metrics")[1].splitlines()
        return {key: int(value) for key, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rest")
    for version in (1, 2):
        write_model(folder / "m" / str(version), offset=version)
    entry = f'base_path: "{folder}/m" model_platform: "tensorflow"'
    (folder / "models").write_text(f"""model_config_list {{
        config {{ name: "m" {entry} model_version_policy {{ all {{}} }} version_labels {{ key: "old" value: 1 }} }}
        config {{ name: '{ODD_NAME}' {entry} }} }}""")
    (folder / "monitoring").write_text('prometheus_config { enable: true path: "/metrics" }')
    return folder


def start(folder, *flags):
    return ModelServer(f"--model_config_file={folder}/models", f"--monitoring_config_file={folder}/monitoring", *flags)


@pytest.fixture(scope="module")
def server(folder):
    with start(folder) as server:
        yield server


@pytest.fixture
def client(server):
    client = Client(server)
    yield client
    client.connection.close()


def test_predict_in_rows_and_columns_on_one_connection(client):
    assert client.post("m:predict", {"instances": [[2, 4], [6, 1.0]]}) == {"predictions": [[3, 4], [5, 2.5]]}
    first_socket = client.connection.sock
    assert client.post("m:predict", {"inputs": {"x": [[2, 4]]}}) == {"outputs": [[3, 4]]}
    rows = {"signature_name": "pair", "instances": [{"x": [2, 4], "count": 2**62}]}
    assert client.post("m:predict", rows) == {"predictions": [{"y": [3, 4], "next": 2**62 + 1}]}
    columns = {"signature_name": "pair", "inputs": {"x": [[2, 4]], "count": [7]}}
    assert client.post("m:predict", columns) == {"outputs": {"y": [[3, 4]], "next": [8]}}
    assert client.post("m:predict", {"signature_name": "total", "inputs": [[2, 4]]}) == {"outputs": 6}
    [[low, other]] = client.post("m:predict", {"inputs": [[-math.inf, math.nan]]})["outputs"]
    assert low == -math.inf and math.isnan(other)
    assert client.connection.sock is first_socket


def test_an_input_inside_the_graph_is_not_held_to_its_inferred_shape(client):
    for rows, doubled in (([1, 2], [2, 4]), ([[1], [2]], [[2], [4]])):
        assert client.post("m:predict", {"signature_name": "inner", "instances": rows}) == {"predictions": doubled}


def test_bytes(client):
    reply = client.post("m:predict", {"signature_name": "echo", "inputs": ["é\n", {"b64": "/wA="}]})["outputs"]
    assert reply == {"plain": ["é\n", {"b64": "/wA="}], "raw_bytes": [{"b64": "w6kK"}, {"b64": "/wA="}]}


def test_versions_labels_and_encoded_names(client):
    routes = {"m": 2, "m/versions/1": 1, "m/versions/002": 2, "m/labels/old": 1, "%6d/labels/o%6Cd": 1}
    for route, offset in (routes | {"a%2Fb%20%22c%22%3A%C3%A9": 2}).items():
        assert client.post(route + ":predict?unused=1", {"inputs": [[0, 0]]}) == {"outputs": [[offset, offset]]}


def test_classify_and_regress(client):
    examples = [{"x": 1.0, "word": "yes"}, {"x": [2.5], "n": -3, "word": {"b64": "bm8="}}, {"x": 1e1, "n": True}]
    body = {"context": {"n": 10}, "examples": examples}
    assert client.post("m:regress", body | {"signature_name": "value"}) == {"results": [11, -0.5, 11]}
    assert client.post("m:classify", body | {"signature_name": "classes"})["results"] == [
        [["yes", 11], ["yes!", -11]],
        [["no", -0.5], ["no!", 0.5]],
        [["none", 11], ["none!", -11]],
    ]
    assert client.post("m:classify", {"signature_name": "scores", "examples": [{"x": 2.0}]}) == {"results": [[["", 2]]]}


def test_status_and_metadata(client):
    def available(*versions):
        status = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        return 200, {"model_version_status": [{"version": version, **status} for version in versions]}

    assert client("GET", "/v1/models/m") == client("GET", "/v1/models/m/labels/old") == available("2", "1")
    assert client("GET", "/v1/models/m/versions/1") == available("1")
    status, reply = client("GET", "/v1/models/m/labels/old/metadata")
    assert (status, reply["model_spec"]) == (200, {"name": "m", "signature_name": "", "version": "1"})
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    shape = {"dim": [{"size": "-1", "name": ""}, {"size": "2", "name": ""}], "unknown_rank": False}
    assert signature["inputs"] == {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "Placeholder:0"}}
    assert signature["method_name"] == "tensorflow/serving/predict"
    assert client("GET", "/livez") == client("GET", "/readyz") == (200, {"status": "ok"})


def regress(*examples, **more):
    return "POST /v1/models/m:regress", {"signature_name": "value", "examples": examples, **more}


PREDICT = "POST /v1/models/m:predict"
FAILURES = [
    ("GET /v1/models", None, 400, "Malformed request: GET /v1/models"),
    ("GET /v1/models/m:predict", None, 400, "Malformed request"),
    ("POST /v1/models/m", "{}", 400, "Malformed request"),
    ("POST /v1/models/m/labels/:predict", "{}", 400, "Malformed request"),
    ("GET /v1/models/m/versions/1x", None, 400, "version '1x'"),
    ("GET /v1/models/m/versions/99999999999999999999", None, 400, "version '9999"),
    ("OPTIONS /v1/models/m:predict", None, 400, "Origin"),
    ("GET /other", None, 404, "no route GET /other"),
    ("GET /v1/models/absent%FF%22", None, 404, "absent"),
    ("POST /v1/models/m/versions/3:predict", "{}", 404, "3"),
    ("POST /v1/models/m/labels/new:predict", "{}", 400, "new"),
    (PREDICT, "", 400, "empty"),
    (PREDICT, '{"inputs": [[1, 2]]} more', 400, "Invalid JSON"),
    (PREDICT, '{"inputs": ' + "[" * 100_000 + "]" * 100_000 + "}", 400, "nest more than 32 deep in input 'x'"),
    (PREDICT, {"inputs": [[1, 2]], "instances": [[1, 2]]}, 400, "either"),
    (PREDICT, {"inputs": [[1, 2, 3]]}, 400, "'x'"),
    (PREDICT, {"inputs": [[1, None]]}, 400, "input 'x'[0][1]"),
    (PREDICT, {"signature_name": "absent", "inputs": 1}, 400, "absent"),
    (PREDICT, {"signature_name": "pair", "inputs": {"x": [[1, 2]]}}, 400, "'count' is missing"),
    (PREDICT, {"signature_name": "total", "instances": [[1, 2]]}, 400, "'total' is a scalar"),
    (*regress(), 400, '"examples"'),
    (*regress({"x": 1.0}, 3), 400, "not 3, for example 1"),
    (*regress({"x": [1.0, 2]}), 400, "mixes floats and integers, in feature 'x' of example 0"),
    (*regress({"x": [[1.0]]}), 400, "not a list, in feature 'x'"),
    (*regress({"x": None}), 400, "not null, in feature 'x'"),
    (*regress({"n": 2**63}), 400, "does not fit in int64"),
    (*regress({}, context={"word": {"b64": "?"}}), 400, "base64, in feature 'word' of the context"),
    (*regress(*[{}] * 3000, context={"word": "a" * 100_000}), 400, "copy of the context"),
    (*regress({"x": 1}), 400, "x"),
]


@pytest.mark.parametrize(("line", "body", "status", "cause"), FAILURES, ids=range(len(FAILURES)))
def test_a_bad_request_gets_its_status_and_cause(client, line, body, status, cause):
    actual, reply = client(*line.split(), body)
    assert (actual, list(reply)) == (status, ["error"])
    assert cause in reply["error"]
    assert client.post("m:predict", {"inputs": [[2, 2]]}) == {"outputs": [[3, 3]]}


def test_gzip_and_the_limits_on_a_body(client):
    def failure(body, **headers):
        status, reply = client(*PREDICT.split(), body, **headers)
        return f"{status} {reply['error']}"

    packed = gzip.compress(b'{"inputs": [[2, 4]]}')
    assert client.post("m:predict", packed, Content_Encoding="gzip") == {"outputs": [[3, 4]]}
    assert re.match("400 .*cut short", failure(packed[:-9], Content_Encoding="gzip"))
    assert re.match("400 .*'br'", failure(packed, Content_Encoding="br"))
    megabyte = b" " * (1 << 20)
    assert re.match(f"400 .*over {LIMIT}", failure(gzip.compress(megabyte) * 101, Content_Encoding="gzip"))
    too_large = f"413 The body is larger than {LIMIT} bytes"
    assert failure([megabyte] * 101) == too_large  # In chunks.
    assert failure([megabyte] * 101, Content_Length=str(101 << 20)) == too_large
    assert failure(None, Content_Length=str(LIMIT + 1), Expect="100-continue") == too_large


def test_curl(client):
    command = ["curl", "-sS", "--noproxy", "*", "-d", "@-", f"http://127.0.0.1:{client.port}/v1/models/m:predict"]
    for rows in (1, 150_000):  # Before a long body it waits for "100 Continue".
        reply = subprocess.check_output(command, input=json.dumps({"instances": [[2, 4]] * rows}).encode())
        assert json.loads(reply) == {"predictions": [[3, 4]] * rows}


def test_metrics_count_requests_under_configured_names_alone(client):
    before = client.metrics()
    client.post("m:regress", regress({"x": 1.0}, {"x": 2.0})[1])
    client.post("a%2Fb%20%22c%22%3A%C3%A9:predict", {"inputs": [[1, 2]]})
    client(*PREDICT.split(), "{")
    for number in range(3):
        client("POST", f"/v1/models/stranger{number}:predict", "{}")
    after = client.metrics()
    rises = {key.removeprefix(":tensorflow:serving:"): value - before.get(key, 0) for key, value in after.items()}
    assert {key: rise for key, rise in rises.items() if key.startswith("request_count") and rise} == {
        'request_count{model_name="m",status="OK"}': 1,
        'request_count{model_name="a/b \\"c\\":é",status="OK"}': 1,
        'request_count{model_name="m",status="INVALID_ARGUMENT"}': 1,
        'request_count{model_name="",status="NOT_FOUND"}': 3,
    }
    assert rises['request_latency_bucket{model_name="m",API="regress",entrypoint="REST",le="+Inf"}'] == 1
    assert rises['runtime_latency_count{model_name="m",API="Regress",runtime="TF1"}'] == 1
    assert [rises[f'request_example_counts_bucket{{model="m",le="{bound}"}}'] for bound in (1, 2, 4)] == [0, 1, 1]
    assert not any("stranger" in key for key in after)


def test_cors_only_when_asked_for(client, folder):
    assert client("OPTIONS", "/v1/models/m:predict", Origin="https://example.com")[0] == 200
    assert client.response.getheader("Access-Control-Allow-Origin") is None
    with start(folder, "--rest_api_enable_cors_support") as server:
        client = Client(server)
        assert client("OPTIONS", "/v1/models/m:predict", Origin="https://example.com")[0] == 200
        assert client.response.getheader("Access-Control-Allow-Origin") == "*"


def test_batched_requests_get_their_own_answers(folder):
    def ask(number):
        return Client(server)(*PREDICT.split(), {"inputs": [[2 * number] * (2 if number % 5 else 3)]})

    (folder / "batching").write_text("max_batch_size { value: 8 } batch_timeout_micros { value: 2000 }")
    flags = "--enable_batching", f"--batching_parameters_file={folder}/batching"
    with start(folder, *flags) as server, ThreadPoolExecutor(8) as pool:
        for number, (status, reply) in enumerate(pool.map(ask, range(100))):
            assert reply == {"outputs": [[number + 2] * 2]} if number % 5 else status == 400
        assert Client(server).metrics()[":tensorflow:serving:batching_session:wrapped_run_count{}"] >= 10


ENDLESS = {"signature_name": "spin", "inputs": [2**62]}


def test_a_busy_server_refuses_the_excess_and_answers_probes(folder):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    flags = "--rest_api_num_threads=1", "--shutdown_timeout_seconds=0"
    with start(folder, *flags) as server, selectors.DefaultSelector() as answered:
        for _ in range(1 + 1024 + 10):  # One runs, and so many wait.
            client = Client(server)
            client.send(*PREDICT.split(), ENDLESS)
            answered.register(client.connection.sock, selectors.EVENT_READ, client)
        wait_for(lambda: len(answered.select(0)) >= 10)
        assert all(key.data.receive() == (503, {"error": "The server is overloaded"}) for key, _ in answered.select(0))
        assert Client(server)("GET", "/readyz")[0] == 200


def test_callers_wait_while_no_descriptor_is_free(folder):
    with start(folder) as server:
        most_files = len(os.listdir(f"/proc/{server.process.pid}/fd")) + 10
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (most_files, most_files))
        clients = [Client(server) for _ in range(30)]
        for client in clients:
            client.send("GET", "/readyz")
        for client in clients:
            assert client.receive()[0] == 200
            client.connection.close()


def test_the_timeout_cancels_a_step_and_closes_a_silent_connection(folder):
    with start(folder, "--rest_api_timeout_in_ms=300") as server:
        idle = socket.create_connection(("127.0.0.1", server.rest_port), timeout=60)
        assert Client(server)(*PREDICT.split(), ENDLESS)[0] == 504
        assert idle.recv(1) == b""


def test_sigterm_lets_a_request_finish(folder):
    with start(folder) as server:
        started, late = Client(server), Client(server)
        body = b'{"inputs": [[2, 4]]}'
        started.send(*PREDICT.split(), Content_Length=str(len(body)), Expect="100-continue")
        assert started.connection.sock.recv(100, socket.MSG_PEEK).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        while (status := late(*PREDICT.split(), body)[0]) == 200:
            pass
        assert (status, late("GET", "/readyz")[0], late("GET", "/livez")[0]) == (503, 503, 200)
        started.connection.send(body)
        assert started.receive() == (200, {"outputs": [[3, 4]]})
        assert started.response.getheader("Connection") == "close"
        assert server.process.wait(60) == 0


def as_json(value):
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return {"b64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value


def as_bytes(value):
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value.encode()


def arrays(path):
    with np.load(path) as archive:
        return [archive[f"arr_{i}"] for i in range(len(archive.files))]


@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus")
def test_the_corpus_gives_tensorflows_answers(tmp_path, subtests):
    cases = {path.parent.name: json.loads(path.read_text()) for path in sorted(CORPUS.glob("*/case.json"))}
    cases = {name: case for name, case in cases.items() if case["tags"] == ["serve"]}
    for name in cases:
        (tmp_path / name).mkdir()
        (tmp_path / name / "1").symlink_to(CORPUS / name / "model")
    entries = [
        f'config {{ name: "{name}" base_path: "{tmp_path / name}" model_platform: "tensorflow" }}' for name in cases
    ]
    (tmp_path / "models").write_text(f"model_config_list {{ {' '.join(entries)} }}")
    with ModelServer(f"--model_config_file={tmp_path}/models") as server:
        client = Client(server)
        for name, case in cases.items():
            with subtests.test(name):
                values = [as_json(array.tolist()) for array in arrays(CORPUS / name / "inputs.npz")]
                body = {"signature_name": case["signature"], "inputs": dict(zip(case["feeds"], values, strict=True))}
                outputs = client.post(f"{name}:predict", body)["outputs"]
                for key, expected in zip(case["fetches"], arrays(CORPUS / name / "expected.npz"), strict=True):
                    actual = outputs[key] if isinstance(outputs, dict) else outputs
                    if expected.dtype.kind == "f":
                        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=case.get("atol", 1e-4))
                    else:
                        assert (as_bytes(actual) if expected.dtype.kind in "SO" else actual) == expected.tolist()
                assert client("GET", f"/v1/models/{name}/metadata")[0] == 200
        tutorial = client.post("serving_half_plus_two_cpu:predict", {"instances": [1.0, 2.0, 5.0]})
        assert tutorial == {"predictions": [2.5, 3.0, 4.5]}
