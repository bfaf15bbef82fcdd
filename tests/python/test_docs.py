"""The docs' Python examples run, their links lead somewhere, and their commands exist."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tensormill as tf
from command_line import WEIGHTS, write_saved_model
from doc_pages import PAGES, Page
from model_server import PROGRAM, ModelServer, free_ports
from tensorflow_peer import peer_process

SETTINGS = {}


class Examples:
    """The Python blocks of a page, and the namespace that they share."""

    def __init__(self, page):
        self.page, self.left, self.names = page, page.blocks("python"), {"tf": tf}

    def take(self, replaced=None):
        """The next block, in which `replaced` swaps other machines' addresses for the test's own."""
        source = self.left.pop(0)
        for old, new in (replaced or {}).items():
            assert old in source
            source = source.replace(old, new)
        return compile(source, self.page.path, "exec")

    def run(self, replaced=None, **names):
        self.names.update(names)
        exec(self.take(replaced), self.names)
        return self.names


def setting_of(name):
    """Marks a function that gives a page's examples what they take for granted, runs them, and checks the outcome."""
    return lambda function: SETTINGS.setdefault(name, function)


@pytest.mark.usefixtures("cluster_key")
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if page.blocks("python")])
def test_python_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = Examples(PAGES[name])
    if name in SETTINGS:
        SETTINGS[name](examples)
        assert not examples.left, "The page has gained an example that its setting does not run"
    while examples.left:
        examples.run()


def small_model():
    """Its loss is least where w is 3."""
    x = tf.placeholder(tf.float32, [None, 2], "x")
    y = tf.multiply(x, tf.get_variable("w", initializer=2.0), "logits")
    return x, y, tf.reduce_mean((y - 3 * x) ** 2)


def started_session():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


@contextmanager
def servers(cluster, *tasks):
    with ExitStack() as stack:
        started = [tf.train.Server(cluster, *task) for task in tasks]
        for server in started:
            stack.callback(server.stop)
        yield started


def loopback(count):
    return [f"127.0.0.1:{port}" for port in free_ports(count)]


@setting_of("README.md")
def fit_a_line(examples):
    printed = []
    examples.run(print=printed.append)
    [[slope, offset]] = printed
    np.testing.assert_allclose([slope.item(), offset.item()], [3, 1], atol=0.01)


@setting_of("checkpoints.md")
def save_and_resume(examples):
    step = tf.Variable(100)
    code = examples.take()
    for session in started_session(), tf.Session():
        with session:
            exec(code, {"tf": tf, "session": session, "global_step": step})
            assert session.run(step) == 100
    assert {path.suffix for path in Path("logs").glob("model-100.*")} == {".index", ".data-00000-of-00001", ".meta"}


@setting_of("clusters.md")
def be_the_chief(examples):
    def build_model():
        with tf.device("/job:worker/task:0"):
            number = tf.data.Dataset.range(5).make_one_shot_iterator().get_next()
        return tf.train.get_or_create_global_step().assign_add(number)

    a, b, c = loopback(3)
    with servers({"ps": [a], "worker": [b, c]}, ("ps", 0)):
        addresses = {"a:2222": a, "b:2222": b, "c:2222": c}
        examples.run(addresses, job_name="worker", task_index=0, build_model=build_model)["server"].stop()
    assert tf.train.load_variable("logs", "global_step") == 10


@setting_of("custom_ops.md")
def compile_and_load(examples):
    """In another process, since an op lasts as long as its process."""
    Path("cube.cc").write_text(*examples.page.blocks("cpp"))
    flags = *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()
    subprocess.run(["clang++-19", "-shared", "-fPIC", "cube.cc", "-o", "cube.so", *flags], check=True)
    check = "print(*tf.Session().run([y, *tf.gradients(y, y.op.inputs[0])]))"
    program = "\n".join(["import tensormill as tf", examples.left.pop(0), check])
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1. 8.] [ 3. 12.]\n"


@setting_of("estimator.md")
def classify(examples):
    y, printed = np.arange(90) % 3, []
    examples.run(x=np.eye(4, dtype=np.float32)[y], y=y, print=printed.append)
    assert printed == [1]


@setting_of("files.md")
def use_urls(examples):
    from mock_stores import empty_store

    empty_store("bucket")
    with tf.io.TFRecordWriter("bucket://bucket/train-0") as writer:
        writer.write(b"record")
    step = tf.Variable(7)
    with started_session() as session:
        names = examples.run({"s3://": "bucket://"}, session=session, saver=tf.train.Saver(), global_step=step)
        assert session.run(names["dataset"].make_one_shot_iterator().get_next()) == b"record"
    assert tf.train.latest_checkpoint("memory://run") == "memory://run/model-7"
    tf.io.gfile.rmtree("memory://run")


@setting_of("keras.md")
def fit_a_classifier(examples):
    assert examples.run()["model"].history.history["val_acc"][-1] > 0.7


@setting_of("keras_layers.md")
def load_a_lambda(examples):
    def load_model(*args, **kwargs):
        results.append(tf.keras.models.load_model(*args, **kwargs).predict(np.float32([[3]])).item())

    results = []
    tf.keras.Sequential([tf.keras.layers.Lambda(lambda x: x / 2, name="halve", input_shape=[1])]).save("model.h5")
    examples.run(load_model=load_model)
    assert results == [1.5, 1.5]


@setting_of("launching.md")
def work_without_spark(examples):
    """The two calls must fit their functions, and one worker runs here. test_spark.py has a real Spark."""
    from tensormill import spark

    def build_model():
        images, y, _ = small_model()
        labels = tf.placeholder(tf.float32, [None])
        return images, labels, tf.losses.mean_squared_error(labels, y[:, 0])

    def train(frame, function, workers):
        return [function(spark.Worker(0, {"worker": [""]}, "", frame, len(frame["label"])))]

    frame = {"pixels": np.ones([200, 2]), "label": np.full(200, 3)}
    with mock.patch.multiple(spark, autospec=True, train=mock.DEFAULT, predict=mock.DEFAULT) as mocks:
        mocks["train"].side_effect = train
        [loss] = examples.run(frame=frame, build_model=build_model)["losses"]
    assert 0.9 < loss < 1


@setting_of("mixed_precision.md")
def round_a_product(examples):
    x = tf.placeholder(tf.float32, [1, 2])
    with examples.run()["session"] as session:
        assert session.run(tf.matmul(x, x, transpose_b=True), {x: [[1 + 2**-10, 0]]}).item() == 1


@setting_of("models.md")
def export_import_and_freeze(examples):
    x, y, _ = small_model()
    tf.train.GradientDescentOptimizer(0.1).minimize(tf.get_variable("v", initializer=1.0) ** 2)
    printed = []
    with started_session() as session:
        tf.train.Saver().save(session, "logs/model", 100)
        examples.run(session=session, x=x, y=y, print=printed.append)
    assert printed[0].tolist() == [[2, 4]]
    with tf.Graph().as_default(), tf.Session() as session:
        examples.run(session=session)
        assert session.run("v:0") == pytest.approx(0.8)
        examples.run()
    frozen = tf.GraphDef.FromString(Path("out/frozen.pb").read_bytes())
    assert {node.name: node.op for node in frozen.node}["w"] == "Const"


@setting_of("replicas.md")
def train_in_step(examples):
    def names_of_a_model():
        x, _, loss = small_model()
        step = tf.train.get_or_create_global_step()
        return {"tf": tf, "loss": loss, "global_step": step, "next_batch": lambda: {x: [[1, 1]]}}

    def work(index):
        setter = tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{index}")
        with tf.Graph().as_default(), tf.device(setter):
            exec(code, names_of_a_model() | {"server": started[index], "is_chief": index == 0})

    code, (ps, *workers) = examples.take(), loopback(5)
    cluster = {"ps": [ps], "worker": workers}
    with servers(cluster, *(("worker", index) for index in range(4)), ("ps", 0)) as started:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
        with tf.Graph().as_default(), tf.device("/job:ps"), tf.Session(started[0].target) as session:
            assert session.run(tf.train.create_global_step()) >= 1000

    examples.run(**names_of_a_model())
    assert tf.train.load_variable("checkpoints", "global_step") == 1000
    assert 2.5 < tf.train.load_variable("checkpoints", "w") < 3


@setting_of("serving.md")
def call_a_server(examples):
    x, printed = tf.placeholder(tf.float32, [None]), []
    with tf.Session() as session:
        write_saved_model("half/1", session, {"serving_default": ({"x": x}, {"y": x / 2})})
    flags = "--model_name=half", f"--model_base_path={Path('half').absolute()}"
    with ModelServer(*flags) as server, mock.patch.dict("os.environ", no_grpc_proxy="127.0.0.1"):
        examples.run({":8500": f":{server.port}"}, print=printed.append)
    assert printed == [[0.5, 1]]


def product_in_jax(folder, source):
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("JAX_PLATFORMS", "cpu")
        exec(source, names)
    return np.asarray(names["product"])


@setting_of("stablehlo.md")
def export_for_jax(examples):
    x = tf.placeholder(tf.float32, [None, 3], "x")
    y = tf.matmul(x, tf.Variable(WEIGHTS, name="w"), name="y")
    with started_session() as session:
        write_saved_model("export/1", session, {"serving_default": ({"rows": x}, {"product": y})})
    line, _, shown = examples.page.blocks("")[0].lstrip("$ \n").partition("\n")
    assert subprocess.check_output([sys.executable, "-m", *line.split()], text=True) == shown
    product = peer_process("jax").submit(product_in_jax, Path.cwd(), examples.left.pop(0)).result()
    assert product.tolist() == (np.ones([2, 3]) @ WEIGHTS).tolist()


def test_every_setting_has_examples():
    assert [name for name in SETTINGS if not PAGES[name].blocks("python")] == []


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.path.parent / file if file else page.path
    return target.exists() and (not anchor or anchor in Page(target).anchors())


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES.values() for link in page.links()]
    assert len(links) > 100
    assert [f"{page.path.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def shown_commands(page):
    """The name and the flags of each, without those that it passes on to a program."""
    for line in page.shell_lines():
        line = line.partition(" #")[0].replace("tensormill_model_server", "tensormill serve")
        for name, rest in re.findall(r"(?:^|[\s/])(?<!import )tensormill ([a-z]+)([^|&]*)", line):
            if name in ("run", "launch"):
                rest = re.split(r"\S+\.py\b| -m ", rest)[0]
            yield name, {word.partition("=")[0] for word in rest.split() if re.match(r"--?[a-z]", word)}


def test_commands_take_the_flags_that_are_shown(command):
    def flags_of(name):
        is_native = name == "serve"
        text = subprocess.check_output([PROGRAM, "--help"], text=True) if is_native else command.text(f"{name} --help")
        return {"--help", *re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)}

    shown = [(page.path.name, *each) for page in PAGES.values() for each in shown_commands(page)]
    known = {name: flags_of(name) for name in re.findall(r"^ {4}([a-z]+) ", command.text("--help"), re.MULTILINE)}
    assert {name for _, name, _ in shown} == known.keys()
    assert [(page, name, flags - known[name]) for page, name, flags in shown if flags - known[name]] == []
