"""Every kind of file, by URL: in fsspec's memory, in a local folder, and in mock object stores that can fail."""

import io
import itertools
import os
import subprocess
import sys
import threading
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tensormill as tf
from mock_stores import empty_store

gfile = tf.io.gfile


@pytest.fixture(params=["memory", "file", "local", "bucket", "copying"])
def top(request, tmp_path):
    """A folder, whose brackets would upset anything that took a path for a pattern."""
    if request.param in ("bucket", "copying"):
        empty_store(request.param)
    place = tmp_path if request.param in ("file", "local") else uuid.uuid4().hex
    url = f"{request.param}://{place}/lr=[0.1]"
    gfile.makedirs(url)
    return url


def write(path, contents):
    with gfile.GFile(path, "wb") as file:
        file.write(contents)


def read(path):
    with gfile.GFile(path, "rb") as file:
        return file.read()


def test_files_in_every_mode(top):
    path = f"{top}/a"
    with gfile.GFile(path, "w") as file:
        file.write("één\n")
        file.flush()
        assert read(path) == "één\n".encode()
    with gfile.GFile(path, "a") as file:
        file.write("two\n")
    with gfile.GFile(path, "r+") as file:
        assert file.readline() == "één\n"
        file.write("TW")
    assert gfile.GFile(path).readlines() == ["één\n", "TWo\n"]
    gfile.GFile(path, "w").write("dropped, not closed")
    assert read(path) == b"dropped, not closed"

    large = np.arange(1_000_000)
    with gfile.GFile(path, "wb") as file:
        np.savez(file, large=large)  # It seeks back.
    with gfile.GFile(path, "rb") as file:
        np.testing.assert_array_equal(np.load(file)["large"], large)
    np.testing.assert_array_equal(np.load(io.BytesIO(read(path)))["large"], large)
    assert gfile.listdir(top) == ["a"]
    for mode in "r", "r+":
        with pytest.raises(tf.errors.NotFoundError, match="absent"):
            gfile.GFile(f"{top}/absent", mode).read()


def test_names(top, tmp_path):
    gfile.makedirs(f"{top}/a/b")
    write(f"{top}/a/x.txt", b"x")
    gfile.copy(f"{top}/a/x.txt", f"{top}/a/b/y.txt")
    gfile.copy(f"{top}/a/x.txt", tmp_path / "near")
    gfile.copy(tmp_path / "near", f"{top}/a/x.txt", overwrite=True)
    gfile.rename(f"{top}/a/x.txt", f"{top}/a/x.txt", overwrite=True)
    gfile.rename(f"{top}/a", f"{top}/c")
    assert list(gfile.walk(top)) == [(top, ["c"], []), (f"{top}/c", ["b"], ["x.txt"]), (f"{top}/c/b", [], ["y.txt"])]
    assert gfile.glob(top.replace("[", "[[]") + "/*/*/?.txt") == [f"{top}/c/b/y.txt"]
    assert gfile.stat(f"{top}/c/x.txt").length == 1 and gfile.isdir(f"{top}/c")
    for action, error in [
        (lambda: gfile.remove(f"{top}/absent"), tf.errors.NotFoundError),
        (lambda: gfile.remove(f"{top}/c"), tf.errors.FailedPreconditionError),
        (lambda: gfile.listdir(f"{top}/c/x.txt"), tf.errors.FailedPreconditionError),
        (lambda: gfile.rename(f"{top}/c/x.txt", f"{top}/c/b", overwrite=True), tf.errors.FailedPreconditionError),
        (lambda: gfile.rename(f"{top}/c", f"{top}/c/b/inside"), tf.errors.InvalidArgumentError),
    ]:
        with pytest.raises(error, match="lr="):
            action()
    assert read(f"{top}/c/x.txt") == read(f"{top}/c/b/y.txt") == b"x"
    gfile.rmtree(f"{top}/c")
    assert not gfile.exists(f"{top}/c")


def test_a_local_name_need_not_be_utf8(tmp_path):
    write(os.fsencode(tmp_path) + b"/\xff", b"x")
    assert [read(path) for path in gfile.glob(tmp_path / "*")] == [b"x"]


def test_ops_readers_and_datasets(top, session):
    records = [bytes([i]) * 20_000 for i in range(100)]
    for name in "a", "b":
        with tf.io.TFRecordWriter(f"{top}/{name}.records") as writer:
            for record in records:
                writer.write(record)
    assert list(tf.io.tf_record_iterator(f"{top}/a.records")) == records
    files = tf.data.Dataset.list_files(top.replace("[", "[[]") + "/*.records", shuffle=False)
    dataset = tf.data.TFRecordDataset(files, num_parallel_reads=2).prefetch(4).cache(f"{top}/cache").repeat(2)
    batch = session.run(tf.data.make_one_shot_iterator(dataset.batch(1000)).get_next())
    assert batch.tolist() == [record for record in records for _ in "ab"] * 2

    session.run(tf.write_file(f"{top}/new/words", "one\ntwo\n"))
    assert session.run(tf.read_file(f"{top}/new/words")) == b"one\ntwo\n"
    table = tf.contrib.lookup.index_table_from_file(f"{top}/new/words")
    names = tf.FIFOQueue(1, tf.string)
    session.run([tf.tables_initializer(), names.enqueue(f"{top}/new/words")])
    assert session.run(table.lookup(tf.TextLineReader().read(names)[1])) == 0


def test_events_and_graphs(top):
    with tf.summary.FileWriter(top) as writer:
        for step in 1, 2:
            writer.add_summary(tf.Summary(), step)
    [name] = gfile.listdir(top)
    assert [event.step for event in tf.train.summary_iterator(f"{top}/{name}")] == [0, 1, 2]
    tf.constant(1, name="one")
    assert b'name: "one"' in read(tf.train.write_graph(tf.get_default_graph(), f"{top}/new", "graph.pbtxt"))


def test_saved_models_and_meta_graphs(top):
    with tf.Session(graph=tf.Graph()) as session:
        x = tf.placeholder(tf.float32, [], name="x")
        y = tf.multiply(x, tf.Variable(3.0), name="y")
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, f"{top}/exported", {"x": x}, {"y": y})
        prefix = tf.train.Saver().save(session, f"{top}/model")
    for load in (
        lambda session: tf.saved_model.load(session, ["serve"], f"{top}/exported"),
        lambda session: tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix),
    ):
        with tf.Session(graph=tf.Graph()) as session:
            load(session)
            assert session.run("y:0", {"x:0": 2}) == 6


class Model:
    """All its weights are its version."""

    def __init__(self, session, size=3, **options):
        self.session = session
        self.weights = [tf.Variable(tf.zeros([size]), name=name) for name in "ab"]
        self.saver = tf.train.Saver(self.weights, **options)

    def save(self, prefix, version, step=None):
        for weights in self.weights:
            weights.load(np.full(weights.shape.as_list(), version), self.session)
        return self.saver.save(self.session, prefix, step, write_meta_graph=False)

    def restore(self, prefix):
        self.saver.restore(self.session, prefix)
        [version] = np.unique(self.session.run(self.weights))
        return version


def test_checkpoints_are_kept_listed_and_moved(top, session):
    model = Model(session, max_to_keep=2)
    for step in 1, 2, 3, 3:
        model.save(f"{top}/run/model", step, step)
    suffixes = ".data-00000-of-00001", ".index"
    assert gfile.listdir(f"{top}/run") == ["checkpoint", *(f"model-{i}{suffix}" for i in "23" for suffix in suffixes)]
    gfile.rename(f"{top}/run", f"{top}/moved")
    assert model.restore(tf.train.latest_checkpoint(f"{top}/moved")) == 3
    write(f"{top}/moved/model-3.data-00000-of-00001", b"cut")
    assert tf.train.load_variable(f"{top}/moved", "a").tolist() == [2, 2, 2]


def test_a_checkpoint_at_the_root_of_a_store(session):
    store, model = empty_store("bucket"), Model(session)
    model.save("bucket://model", 1)
    assert sorted(store.objects) == ["checkpoint", "model.data-00000-of-00001", "model.index"]
    assert tf.train.latest_checkpoint("bucket://") == "bucket://model"


@pytest.mark.parametrize("folder", ["/home/someone/run", "C:\\\\Users\\\\someone", "nosuchscheme://bucket/run"])
def test_a_list_from_another_machine(folder, tmp_path, session):
    Model(session).save(f"{tmp_path}/model", 1, 2)
    slash = "\\\\" if "\\" in folder else "/"
    lines = [f'model_checkpoint_path: "{folder}{slash}model-2"']
    lines += [f'all_model_checkpoint_paths: "{folder}{slash}model-{step}"' for step in (1, 2)]
    (tmp_path / "checkpoint").write_text("\r\n".join(lines), "utf-8-sig")
    assert tf.train.latest_checkpoint(tmp_path) == f"{tmp_path}/model-2"


@pytest.mark.parametrize("scheme", ["bucket", "copying"])
@pytest.mark.parametrize("failures", [1, 10_000], ids=["one failure", "an outage"])
def test_a_failure_at_any_request_leaves_the_old_checkpoint_or_the_new(scheme, failures, session):
    model, versions = Model(session), []
    for first in itertools.count():
        store = empty_store(scheme)
        model.save(f"{scheme}://run/model", 1)
        failed = store.fail_from(first, failures)
        try:
            model.save(f"{scheme}://run/model", 2)
            has_saved = True
        except tf.errors.ResourceExhaustedError as error:
            assert "The bucket is full" in error.message and f"{scheme}://run" in error.message
            has_saved = False
        store.fail_from(0, 0)
        versions.append(model.restore(tf.train.latest_checkpoint(f"{scheme}://run")))
        assert versions[-1] == 2 or not has_saved
        if not failed:
            break
    assert set(versions) == {1, 2}


def test_a_restore_starts_again_if_the_checkpoint_is_replaced_under_it(session):
    store, model = empty_store("copying"), Model(session, size=300_000)
    model.save("copying://new/model", 2)
    prefix = model.save("copying://run/model", 1)
    reader, fetches = tf.train.NewCheckpointReader(prefix), itertools.count()

    def replace_midway(action, path):
        if action == "get" and ".data-" in path and next(fetches) == 1:
            for name in "model.data-00000-of-00001", "model.index":
                store.store(f"run/{name}", store.objects[f"new/{name}"][0])

    store.step = replace_midway
    assert model.restore(prefix) == 2
    with pytest.raises(tf.errors.AbortedError, match="replaced"):
        reader.get_tensor("a")


def test_threads_share_a_prefix():
    prefix = f"memory://{uuid.uuid4().hex}/model"
    with tf.Session() as session:
        version = tf.placeholder(tf.int32, [])
        save = tf.raw_ops.SaveV2(prefix, ["a", "b"], ["", ""], [tf.fill([version], version), version])
        restore = tf.raw_ops.RestoreV2(prefix, ["a", "b"], ["", ""], [tf.int32] * 2)
        session.run(save, {version: 0})
        writers = [
            threading.Thread(target=lambda first=first: [session.run(save, {version: first + i}) for i in range(20)])
            for first in (100, 200)
        ]
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            a, b = session.run(restore)
            assert a.tolist() == [b] * b
        assert session.run(restore)[1] in (119, 219)


def test_a_store_that_cannot_replace_a_file_safely_is_refused():
    class Plain(MemoryFileSystem):
        protocol = "plain"

        def cp_file(self, path1, path2, **kwargs):
            raise NotImplementedError

    fsspec.register_implementation("plain", Plain, clobber=True)
    Plain().pipe_file("plain://kept", b"old")
    with pytest.raises(tf.errors.UnimplementedError, match="neither rename nor copy"):
        write("plain://kept", b"new")
    assert read("plain://kept") == b"old"


def test_a_missing_file_system_is_named(monkeypatch):
    with pytest.raises(tf.errors.UnimplementedError, match="'nosuchscheme' not implemented"):
        gfile.exists("nosuchscheme://a")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(tf.errors.UnimplementedError, match="pip install fsspec"):
        gfile.exists("memory://a")


def test_ctrl_c_in_a_file_system_reaches_the_caller(session):
    def interrupt(action, path):
        raise KeyboardInterrupt

    empty_store("bucket").step = interrupt
    for action in lambda: gfile.exists("bucket://a"), lambda: session.run(tf.read_file("bucket://a")):
        with pytest.raises(KeyboardInterrupt):
            action()


AT_EXIT = """
import sys, threading
import tensormill as tf

assert "fsspec" not in sys.modules
top, session = "local://" + sys.argv[1], tf.Session()
session.run(tf.write_file("memory://lines", "line\\n"))  # The engine imports fsspec.
files = tf.data.Dataset.from_tensors("memory://lines").repeat()
line = tf.data.make_one_shot_iterator(files.flat_map(tf.data.TextLineDataset).prefetch(100_000)).get_next()
session.run(line)

def read_for_ever():
    while True:
        session.run(line), tf.gfile.Exists("memory://lines")

threading.Thread(target=read_for_ever, daemon=True).start()
records, events = tf.io.TFRecordWriter(top + "/records", "GZIP"), tf.summary.FileWriter(top)
records.write(b"last"), events.add_summary(tf.Summary(), 7)
"""


def test_exit_is_quiet_and_finishes_open_files(tmp_path):
    result = subprocess.run([sys.executable, "-c", AT_EXIT, tmp_path], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    events, records = sorted(tmp_path.iterdir())
    assert list(tf.io.tf_record_iterator(records, "GZIP")) == [b"last"]
    assert [event.step for event in tf.train.summary_iterator(events)] == [0, 7]
