import os
import signal

import pytest

import tensormill
from device_process import DeviceProcess
from tensormill.client.devices import session_options

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The oracle uses its own kernels, whatever the processor. It reads this when it is first imported, by any test.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(autouse=True)
def fresh_default_graph():
    tensormill.reset_default_graph()


@pytest.fixture
def session():
    with tensormill.Session() as session:
        yield session


@pytest.fixture
def without_gpus(monkeypatch):
    """For tests of how the CPU does its work. It holds for child processes too."""

    def on_cpus(config):
        options = session_options(config)
        options.gpus.most_devices = 0
        return options

    monkeypatch.setattr("tensormill.client.session.session_options", on_cpus)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("TENSORMILL_GPU_LIBRARY", raising=False)


@pytest.fixture(scope="session")
def tensorflow():
    """Real TensorFlow's 1.x API, as the oracle."""
    import tensorflow.compat.v1 as tensorflow

    tensorflow.disable_v2_behavior()
    return tensorflow


@pytest.fixture(scope="session")
def device_process():
    process = DeviceProcess()
    yield process
    process.stop()


@pytest.fixture
def on_both(tensorflow):
    """Calls `program(tf)` in a new graph of each engine, and gives our result and TensorFlow's."""

    def run(program):
        with tensormill.Graph().as_default():
            ours = program(tensormill)
        with tensorflow.Graph().as_default():
            return ours, program(tensorflow)

    return run


@pytest.fixture
def cluster_key(tmp_path, monkeypatch):
    """Keeps the key that is made on first use out of the user's own folder."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("TENSORMILL_CLUSTER_KEY_FILE", raising=False)
    monkeypatch.delenv("TENSORMILL_CLUSTER_INSECURE", raising=False)


@pytest.fixture
def command(tmp_path, monkeypatch, capfdbinary):
    """The `tensormill` command, in a folder that holds a small model."""
    import command_line

    monkeypatch.chdir(tmp_path)
    command_line.write_linear_model()
    return command_line.Command(capfdbinary)
