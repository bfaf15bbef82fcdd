"""gfile, TFRecord files and the ops on whole files."""

import io
import os

import numpy as np
import pytest

import tensormill as tf


def test_text_is_utf8_and_positions_count_bytes(tmp_path):
    path = tmp_path / "a.txt"
    with tf.gfile.GFile(path, "w") as file:
        file.write("é\r\n")
        file.write(b"two")
    with tf.gfile.Open(path, "a") as file:
        file.write("\n")
    with tf.io.gfile.GFile(path) as file:
        assert (file.size(), file.readline(), file.tell()) == (8, "é\n", 4)
        file.seek(0)
        assert file.read() == "é\r\ntwo\n"
    assert tf.gfile.FastGFile(path, "rb").readlines() == ["é\r\n".encode(), b"two\n"]


def test_libraries_can_use_a_gfile(tmp_path):
    with tf.gfile.GFile(tmp_path / "a.npy", "wb") as file:
        np.save(file, np.arange(3))
    with tf.gfile.GFile(tmp_path / "a.npy", "rb") as file:
        assert np.load(io.BytesIO(file.read())).tolist() == [0, 1, 2]


def test_directories(tmp_path):
    top = str(tmp_path)
    tf.gfile.MakeDirs(f"{top}/a/b")
    tf.gfile.MakeDirs(f"{top}/a/b")
    tf.gfile.MkDir(f"{top}/a")
    tf.gfile.Open(f"{top}/a/x.txt", "w").close()
    tf.gfile.Copy(f"{top}/a/x.txt", f"{top}/a/y.txt")
    tf.gfile.Copy(f"{top}/a/x.txt", f"{top}/a/y.txt", overwrite=True)
    tf.gfile.Rename(f"{top}/a/x.txt", f"{top}/a/b/z.txt")
    assert tf.gfile.ListDirectory(f"{top}/a") == ["b", "y.txt"]
    assert tf.gfile.Glob([f"{top}/*/*.txt", f"{top}/a/b/?.*"]) == [f"{top}/a/y.txt", f"{top}/a/b/z.txt"]
    assert list(tf.gfile.Walk(f"{top}/a")) == [(f"{top}/a", ["b"], ["y.txt"]), (f"{top}/a/b", [], ["z.txt"])]
    assert tf.gfile.IsDirectory(top) and tf.gfile.Stat(top).is_directory
    tf.gfile.Remove(f"{top}/a/y.txt")
    assert not tf.gfile.Exists(f"{top}/a/y.txt")
    os.symlink(f"{top}/a", f"{top}/link")
    tf.gfile.DeleteRecursively(f"{top}/link")
    assert tf.gfile.Exists(f"{top}/a/b/z.txt")
    tf.gfile.DeleteRecursively(f"{top}/a")
    assert os.listdir(top) == []


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda: tf.gfile.GFile("absent").read(), tf.errors.NotFoundError),
        (lambda: tf.gfile.GFile("file").write("x"), tf.errors.PermissionDeniedError),
        (lambda: tf.gfile.GFile("file", "w").read(), tf.errors.PermissionDeniedError),
        (lambda: tf.gfile.GFile("file", "x"), tf.errors.InvalidArgumentError),
        (lambda: tf.gfile.GFile(".").read(), tf.errors.FailedPreconditionError),
        (lambda: tf.gfile.Copy("file", "file"), tf.errors.AlreadyExistsError),
        (lambda: tf.gfile.Copy("file", "file", overwrite=True), tf.errors.UnknownError),
        (lambda: tf.gfile.Rename("absent", "other"), tf.errors.NotFoundError),
        (lambda: tf.gfile.ListDirectory("absent"), tf.errors.NotFoundError),
        (lambda: tf.gfile.MakeDirs("nosuchscheme://bucket/a"), tf.errors.UnimplementedError),
        (lambda: tf.io.TFRecordWriter("absent/a"), tf.errors.NotFoundError),
        (lambda: tf.io.TFRecordWriter("file", "LZMA"), ValueError),
    ],
)
def test_a_failure_has_tensorflows_type_and_changes_nothing(action, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("kept")
    with pytest.raises(error):
        action()
    assert os.listdir() == ["file"] and (tmp_path / "file").read_text() == "kept"


RECORDS = [b"", b"one", bytes(range(256)) * 2000]


@pytest.mark.parametrize("kind", ["NONE", "ZLIB", "GZIP"])
def test_either_engine_reads_the_others_records(kind, tmp_path, tensorflow):
    def options(engine):
        return engine.python_io.TFRecordOptions(getattr(engine.python_io.TFRecordCompressionType, kind))

    path = str(tmp_path / "records")
    for writer, reader in (tf, tensorflow), (tensorflow, tf):
        with writer.python_io.TFRecordWriter(path, options(writer)) as file:
            for record in RECORDS:
                file.write(record)
                file.flush()
        assert list(reader.python_io.tf_record_iterator(path, options(reader))) == RECORDS


def test_a_dropped_writer_finishes_its_file(tmp_path):
    tf.io.TFRecordWriter(tmp_path / "a", "GZIP").write("text")
    assert list(tf.io.tf_record_iterator(tmp_path / "a", "GZIP")) == [b"text"]


def test_a_closed_writer_refuses_records(tmp_path):
    writer = tf.io.TFRecordWriter(tmp_path / "a")
    writer.close()
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"late")


def test_examples_are_tensorflows_bytes(on_both):
    def serialize(tf):
        lists = {
            "bytes_list": tf.train.BytesList(value=[b"a"]),
            "float_list": tf.train.FloatList(value=np.float32([0.5, 2])),
            "int64_list": tf.train.Int64List(value=[-1]),
        }
        features = {kind: tf.train.Feature(**{kind: values}) for kind, values in lists.items()}
        example = tf.train.Example(features=tf.train.Features(feature=features))
        steps = tf.train.FeatureLists(feature_list={"steps": tf.train.FeatureList(feature=features.values())})
        return tf.train.SequenceExample(context=example.features, feature_lists=steps).SerializeToString(
            deterministic=True
        )

    ours, theirs = on_both(serialize)
    assert ours == theirs


def test_a_damaged_example_parses_or_is_refused(session):
    values = {"bytes_list": [b"abc"], "float_list": [1.0, 2.0], "int64_list": [300, -1]}
    features = {kind: tf.train.Feature(**{kind: {"value": value}}) for kind, value in values.items()}
    whole = tf.train.Example(features={"feature": features}).SerializeToString()
    serialized = tf.placeholder(tf.string, [])
    specs = dict(zip(values, map(tf.VarLenFeature, [tf.string, tf.float32, tf.int64]), strict=True))
    parsed = tf.parse_single_example(serialized, specs)
    outcomes = set()
    for place in range(len(whole)):
        for byte in b"\x00\x0a\x7f\xff":
            try:
                session.run(parsed, {serialized: whole[:place] + bytes([byte]) + whole[place + 1 :]})
                outcomes.add("parsed")
            except tf.errors.InvalidArgumentError:
                outcomes.add("refused")
    assert outcomes == {"parsed", "refused"}


def test_whole_files_are_read_at_each_step(session, tmp_path):
    path, contents = str(tmp_path / "new" / "a.bin"), tf.placeholder(tf.string)
    write, read = tf.write_file(path, contents), tf.read_file(path)
    with pytest.raises(tf.errors.NotFoundError, match=r"a\.bin"):
        session.run(read)
    for value in b"first\0", b"":
        session.run(write, {contents: value})
        assert session.run(read) == value


def test_matching_files(session, tmp_path):
    for name in "b.csv", "a.csv", "c.txt", "._a.csv":
        (tmp_path / name).touch()
    once = tf.train.match_filenames_once(f"{tmp_path}/*.csv")
    session.run(tf.local_variables_initializer())
    (tmp_path / "b.csv").unlink()
    now = tf.matching_files([f"{tmp_path}/?.txt", f"{tmp_path}/*.csv", f"{tmp_path}/none/*"])
    names = [[os.path.basename(path) for path in paths] for paths in session.run([once, now])]
    assert names == [[b"a.csv", b"b.csv"], [b"a.csv", b"c.txt"]]


@pytest.mark.parametrize("arguments", [([[1, 2]],), (1.5,), ("a",), ([b"a", b"b\0"],), (2, np.float64, [3]), ([],)])
def test_tensor_protos(arguments, on_both, tensorflow):
    ours, theirs = on_both(lambda tf: tf.make_tensor_proto(*arguments))
    assert ours.SerializeToString() == theirs.SerializeToString()
    np.testing.assert_array_equal(tf.make_ndarray(theirs), tensorflow.make_ndarray(theirs), strict=True)
