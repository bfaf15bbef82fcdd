import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from command_line import write_saved_model
from tensormill import protos

W = {"name": "w", "dtype": "float32", "shape": [3, 2], "bytes": 24}


def edit_saved_model(folder, edit):
    path = Path(folder, "saved_model.pb")
    model = protos.SavedModel.FromString(path.read_bytes())
    edit(model.meta_graphs[0])
    path.write_bytes(model.SerializeToString())


def rename_op(meta_graph, old, new):
    for node in meta_graph.graph_def.node:
        node.op = new if node.op == old else node.op


@pytest.mark.parametrize("path", ["model", "model/", "model/saved_model.pb"])
def test_a_saved_model(command, path):
    report = command.json(f"inspect {path} --json")
    (graph,) = report["meta_graphs"]
    assert (report["kind"], graph["tags"], graph["missing_ops"]) == ("SavedModel", ["serve"], [])
    assert graph["signatures"]["both"]["inputs"]["rows"] == {"tensor": "x:0", "dtype": "float32", "shape": [None, 3]}
    assert graph["variables"] == report["checkpoint"]["variables"] == [W]
    assert graph["ops"]["MatMul"] == 1


def test_the_report_for_people_is_aligned(command):
    text = command.text("inspect model")
    assert "  input   rows     float32  [?, 3]  x:0\n  output  product  float32  [?, 2]  y:0\n" in text
    assert "1 variable, 24 B\n  w  float32  [3, 2]  24 B\n" in text
    assert text.endswith("Tensormill has all of these ops.\n")


def test_graphs_are_known_by_their_contents(command):
    Path("text.meta").write_text(str(protos.MetaGraphDef.FromString(Path("logs/model-7.meta").read_bytes())))
    kinds = {
        "graph.pb": "GraphDef",
        "graph.pbtxt": "GraphDef",
        "logs/model-7.meta": "MetaGraph",
        "text.meta": "MetaGraph",
    }
    for path, kind in kinds.items():
        for name in "any.pb", "any.meta":
            report = command.json(f"inspect {shutil.copy(path, name)} --json")
            assert (report["kind"], report["variables"], list(report["placeholders"])) == (kind, [W], ["x", "shift"])
    assert command.json("inspect constant.pb --json")["outputs"] == ["y"]


def test_a_checkpoint_by_any_of_its_names(command):
    for path in "", "/checkpoint", "/model-7", "/model-7.index", "/model-7.data-00000-of-00001":
        report = command.json(f"inspect logs{path} --json")
        assert report == {"kind": "Checkpoint", "path": "logs/model-7", "variables": [W], "variable_bytes": 24}
    assert command.json("inspect model/variables --json")["variables"] == [W]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records(command, compression):
    example = tf.train.Example()
    example.features.feature["label"].int64_list.value.extend([1, 2])
    with tf.io.TFRecordWriter("data", compression) as writer:
        writer.write(example.SerializeToString())
        writer.write(np.random.default_rng(0).bytes(1000))
    report = command.json("inspect data --json")
    assert (report["records"], report["bytes"]) == (2, example.ByteSize() + 1000)
    assert report["compression"] == (compression.lower() or None)
    assert "  label  int64  [2]\n" in command.text("inspect data")
    Path("data").write_bytes(Path("data").read_bytes()[:-100])
    assert "data" in command.error("inspect data")


@pytest.mark.parametrize("size", [0x0178, 0x088B1F])
def test_a_record_whose_length_looks_like_a_mark_of_compression(command, size):
    with tf.io.TFRecordWriter("data") as writer:
        writer.write(bytes(size))
    assert command.json("inspect data --json")["bytes"] == size


def test_missing_ops_name_the_signatures_that_they_block(command):
    edit_saved_model("model", lambda graph: [rename_op(graph, "ArgMax", "Oracle"), rename_op(graph, "SaveV2", "Keep")])
    assert command.text("inspect model").endswith("  Keep    blocks no signature\n  Oracle  blocks both\n")
    assert command.json("predict model rows.npy")["outputs"]
    assert "Oracle" in command.error("predict model rows=rows.npy shift=- --signature both", [0, 0])
    edit_saved_model("model", lambda graph: rename_op(graph, "RestoreV2", "Recall"))
    assert "  Recall  blocks both, serving_default\n" in command.text("inspect model")


def test_an_op_above_a_fed_tensor_blocks_nothing(command, session):
    fed = tf.identity(tf.sin(tf.placeholder(tf.float32)))
    write_saved_model("cut", session, {"serving_default": ({"x": fed}, {"y": -fed})})
    edit_saved_model("cut", lambda graph: rename_op(graph, "Sin", "Oracle"))
    assert "Oracle  blocks no signature" in command.text("inspect cut")


def test_nothing_is_run(command, session):
    x = tf.placeholder(tf.float32)
    write_saved_model("eager", session, {"s": ({"x": x}, {"y": x})}, main_op=tf.write_file("written", ""))
    command.text("inspect eager")
    assert not Path("written").exists()


def test_names_cannot_reach_the_terminal_as_controls(command):
    name = "a\x1b]0;title\x07\n\x9b\x7f\u202e{0}"

    def edit(graph):
        graph.signature_def[name].inputs[name].name = "x:0"
        graph.meta_info_def.tensorflow_version = name
        rename_op(graph, "ArgMax", name)

    edit_saved_model("model", edit)
    assert r"Signature a\x1b]0;title\x07\n\x9b\x7f\u202e{0}" in command.text("inspect model")
    for option in "", "--json":
        assert command.text(f"inspect model {option}").replace("\n", "").isprintable()
    assert name in command.json("inspect model --json")["meta_graphs"][0]["signatures"]
    assert "x1b" in command.error("predict model --signature absent")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (gzip.compress(bytes(range(256)), mtime=0), "unpack"),
        ('node { name: "a" op: "NoOp" }'.encode("utf-16"), "UTF-16"),
        (b'node {\n name: "a" op: }', "line 2"),
        (b"colour: 1", "no nodes"),
        (bytes(range(256)), "not a GraphDef"),
    ],
    ids=range(8),
)
def test_another_kind_of_file_is_named_with_the_cause(command, contents, cause):
    Path("thing").write_bytes(contents)
    message = command.error("inspect thing")
    assert message.startswith("thing") and cause in message


def test_paths_that_hold_nothing_or_too_much(command):
    assert command.error("inspect absent") == "absent: No such file, folder or checkpoint"
    shutil.copytree("model", "versions/1")
    assert "'versions/1'" in command.error("inspect versions")
    shutil.rmtree("model/variables")
    assert "variables are missing" in command.text("inspect model")


@pytest.mark.parametrize(
    "path", ["model/saved_model.pb", "graph.pb", "logs/model-7.index", "logs/model-7.data-00000-of-00001"]
)
def test_a_file_that_is_cut_short(command, path):
    Path(path).write_bytes(Path(path).read_bytes()[:-9])
    assert path.partition(".")[0] in command.error(f"inspect {path}")


def test_a_folder_whose_newest_checkpoint_is_damaged(command, session):
    session.run(tf.Variable(1).initializer)
    tf.train.Saver().save(session, "logs/model", 8)
    Path("logs/model-8.index").write_bytes(b"")
    status, out, err = command.call("inspect logs")
    assert status == 0 and out.startswith(b"Checkpoint logs/model-7\n")
    assert err.startswith("tensormill inspect: warning: logs/model-8.index")
    Path("logs/model-7.index").write_bytes(b"")
    assert "logs/model-8.index" in command.error("inspect logs")


def test_a_file_whose_name_is_not_utf8(command):
    shutil.copy("constant.pb", "caf\udce9.pb")
    assert command.text("inspect caf\udce9.pb").startswith("GraphDef caf\\udce9.pb\n")
