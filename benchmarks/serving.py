"""Loads the model server over gRPC and REST, beside TensorFlow's Session called in process.

    serving.py [--seconds S] [--only rest,grpc,tensorflow] [--flag=FLAG ...] [MODEL ...]

TensorFlow Serving is in none of Debian, PyPI and conda-forge. Its Session with no transport, called here through the
thinnest wrapper that Python has, stands for the most that it could reach. The server, or TensorFlow, has half of the
cores and the load generator the other half. Build `serving_load` first.
"""

import argparse
import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from workloads import dense, weight

BUILD = Path(__file__).parents[1] / "build"
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORES, CLIENT_CORES = CORES[: max(1, len(CORES) // 2)], CORES[len(CORES) // 2 :]
CLIENTS_PER_CORE = {"tiny": 16, "recommender": 8, "MobileNetV2": 2}
PATHS = {"rest": "/v1/models/model:predict", "grpc": "/tensorflow.serving.PredictionService/Predict"}
WARM_UP_SECONDS = 0.3


def tiny(tf, rng):
    """y = x / 2 + 2, on three numbers."""
    x = tf.placeholder(tf.float32, [None])
    return x, x * tf.Variable(0.5) + tf.Variable(2.0), np.float32([1, 2, 5])


def recommender(tf, rng, candidates=64, fields=26, rows=1_000_000, width=16):
    """DeepFM, as in the training benchmark. A request scores one user's candidates."""
    ids = tf.placeholder(tf.int64, [None, fields])
    linear = tf.reduce_sum(tf.nn.embedding_lookup(weight(tf, rng, rows, 1), ids), [1, 2])
    e = tf.nn.embedding_lookup(weight(tf, rng, rows, width), ids)
    pairs = 0.5 * tf.reduce_sum(tf.square(tf.reduce_sum(e, 1)) - tf.reduce_sum(tf.square(e), 1), 1)
    deep = tf.reshape(e, [-1, fields * width])
    for units in (128, 64):
        deep = tf.nn.relu(dense(tf, rng, deep, units))
    return ids, tf.sigmoid(linear + pairs + dense(tf, rng, deep, 1)[:, 0]), rng.zipf(1.1, (candidates, fields)) % rows


BUILDERS = {"tiny": tiny, "recommender": recommender, "small_recommender": functools.partial(recommender, rows=50_000)}


def exported(name: str, cache: Path) -> Path:
    """A SavedModel with one input, and a value for that in assets.extra/input.npy."""
    folder = cache / name
    if not folder.exists() and name == "MobileNetV2":
        exporter = Path(__file__).with_name("saved_models.py")
        subprocess.run([sys.executable, exporter, "--cache", cache, "export", name], check=True)
    elif not folder.exists():
        import tensormill as tf

        draft = Path(tempfile.mkdtemp(dir=cache), "model")
        with tf.Graph().as_default(), tf.Session() as session:
            x, y, value = BUILDERS[name](tf, np.random.default_rng(0))
            session.run(tf.global_variables_initializer())
            tf.saved_model.simple_save(session, str(draft), {"x": x}, {"y": y})
        (draft / "assets.extra").mkdir(exist_ok=True)
        np.save(draft / "assets.extra/input.npy", value)
        draft.rename(folder)
        draft.parent.rmdir()
    return folder.resolve()


def field(number: int, contents: bytes) -> bytes:
    """A string or a message, as protocol buffers send it."""
    digits = [len(contents) >> shift & 0x7F for shift in range(0, max(len(contents).bit_length(), 1), 7)]
    return bytes([number << 3 | 2, *(digit | 0x80 for digit in digits[:-1]), digits[-1]]) + contents


def request_body(transport: str, value: np.ndarray, rest_port: int) -> bytes:
    if transport == "rest":  # Pixels go as whole numbers, as they come from a decoder.
        return json.dumps({"instances": (value.round() if value.ndim == 4 else value).tolist()}).encode()
    import tensormill as tf

    with urllib.request.urlopen(f"http://127.0.0.1:{rest_port}/v1/models/model/metadata") as reply:
        [name] = json.load(reply)["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]
    tensor = tf.make_tensor_proto(value).SerializeToString()
    return field(1, field(1, b"model")) + field(2, field(1, name.encode()) + field(2, tensor))  # A PredictRequest.


class Server(NamedTuple):
    pid: int
    ports: dict[str, int]
    base: Path
    log: IO[str]

    def wait_for(self, *starts: str) -> None:
        lines = []
        for line in self.log:
            if line.startswith(starts):
                return
            lines.append(line)
        sys.exit("".join(lines))


@contextlib.contextmanager
def serving(model: Path, flags: list[str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"rest": one.getsockname()[1], "grpc": other.getsockname()[1]}
    with tempfile.TemporaryDirectory() as base:
        Path(base, "1").symlink_to(model)
        flags = [f"--port={ports['grpc']}", f"--rest_api_port={ports['rest']}", f"--model_base_path={base}", *flags]
        command = [sys.executable, "-m", "tensormill", "serve", "--model_name=model", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                server = Server(process.pid, ports, Path(base), process.stderr)
                server.wait_for("Started")
                yield server
            finally:
                process.terminate()


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def start_load(transport: str, port: int, body: bytes, clients: int, seconds: float) -> subprocess.Popen[bytes]:
    command = [BUILD / "serving_load", transport, port, PATHS[transport], "/dev/stdin", clients, seconds]
    command = ["taskset", "-c", ",".join(map(str, CLIENT_CORES)), *map(str, command)]
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(body)
        return subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE)


def result_of(generator: subprocess.Popen[bytes]) -> dict[str, float]:
    return json.loads(generator.communicate()[0] or sys.exit("The load generator failed"))


def load_server(transport: str, port: int, pid: int, body: bytes, clients: int, seconds: float) -> dict[str, float]:
    def load(seconds: float) -> dict[str, float]:
        return result_of(start_load(transport, port, body, clients, seconds))

    load(WARM_UP_SECONDS)
    before = cpu_seconds(pid)
    return load(seconds) | {"cpu": cpu_seconds(pid) - before}


def load_tensorflow(model: Path, value: np.ndarray, seconds: float) -> dict[str, float]:
    """The better of two ways to use its threads, with one caller."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow.compat.v1 as tf
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    tf.logging.set_verbosity(tf.logging.ERROR)
    results = []
    for threads in (0, -1):  # A pool, which is its default; or the caller's own thread.
        with (
            tf.Graph().as_default(),
            tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=threads)) as session,
        ):
            signature = tf.saved_model.load(session, ["serve"], str(model)).signature_def["serving_default"]
            [x], [y] = signature.inputs.values(), signature.outputs.values()
            call = session._make_callable_from_options(CallableOptions(feed=[x.name], fetch=[y.name]))
            for _ in range(3):
                call(value)
            before, marks = time.process_time(), [time.perf_counter()]
            while marks[-1] < marks[0] + seconds:
                call(value)
                marks.append(time.perf_counter())
            cpu = time.process_time() - before
        p50, p99 = np.percentile(np.diff(marks), [50, 99]) * 1e6
        results.append(
            {"requests": len(marks) - 1, "seconds": marks[-1] - marks[0], "cpu": cpu, "p50": p50, "p99": p99}
        )
    return max(results, key=lambda result: result["requests"] / result["cpu"])


def report(model: str, how: str, clients: int, result: dict[str, float]) -> None:
    if result.get("failures"):
        sys.exit(f"{model}: {result['failures']} requests failed over {how}")
    rate, cpu_rate = result["requests"] / result["seconds"], result["requests"] / result["cpu"]
    times = f"{result['p50'] / 1000:9.3f}{result['p99'] / 1000:9.3f}"
    print(f"{model:13}{how:12}{clients:8}{rate:12,.1f}{times}{cpu_rate:15,.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(CLIENTS_PER_CORE), help=f"of {', '.join(CLIENTS_PER_CORE)}")
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    parser.add_argument("--only", default="rest,grpc,tensorflow")
    parser.add_argument("--flag", action="append", default=[], help="for the server")
    parser.add_argument("--cache", type=Path, default=BUILD / "keras")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(CLIENTS_PER_CORE):
        parser.error(f"there is no model {unknown.pop()}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, SERVER_CORES)

    print(f"{'':25}{'clients':>8}{'requests/s':>12}{'p50 ms':>9}{'p99 ms':>9}{'/CPU-second':>15}", flush=True)
    for name in arguments.models:
        model = exported(name, arguments.cache)
        value = np.load(model / "assets.extra/input.npy")
        for transport in (transport for transport in PATHS if transport in arguments.only):
            with serving(model, arguments.flag) as (pid, ports, *_):
                body = request_body(transport, value, ports["rest"])
                for clients in (1, CLIENTS_PER_CORE[name] * len(SERVER_CORES)):
                    result = load_server(transport, ports[transport], pid, body, clients, arguments.seconds)
                    report(name, transport, clients, result)
        if "tensorflow" in arguments.only:
            report(name, "TensorFlow", 1, load_tensorflow(model, value, arguments.seconds))


if __name__ == "__main__":
    main()
