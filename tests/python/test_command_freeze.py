import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import tensormill as tf
from command_line import PRODUCT, ROWS, write_saved_model
from tensorflow_peer import in_tensorflow


def run_frozen(tf, path, fetch, feeds, initializers=()):
    data = Path(path).read_bytes()
    graph_def = text_format.Parse(data, tf.GraphDef()) if path.endswith("txt") else tf.GraphDef.FromString(data)
    tf.import_graph_def(graph_def, name="")
    with tf.Session() as session:
        session.run(list(initializers))
        return session.run(fetch, feeds)


def export_loop(tf, folder):
    """A SavedModel of TensorFlow 2's kind, with a resource variable that a loop within a call reads."""
    with tf.Graph().as_default(), tf.Session() as session:
        scale = tf.get_variable("scale", initializer=[2.0, 3.0], use_resource=True)
        power = tf.function(
            lambda x: tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * scale), (0, x))[1], autograph=False
        )
        x = tf.placeholder(tf.float32, [2], name="x")
        y = tf.identity(power(x), name="y")
        session.run(scale.initializer)
        tf.saved_model.simple_save(session, folder, {"x": x}, {"y": y})


@pytest.mark.parametrize("output", ["frozen.pb", "frozen.pbtxt"])
@pytest.mark.parametrize("model", ["model", "logs/model-7 --fetch y", "graph.pbtxt --checkpoint logs --fetch y"])
def test_tensorflow_runs_what_is_frozen(command, model, output):
    assert "float32  [?, 2]  y:0" in command.text(f"freeze {model} -o {output}")
    assert set(command.json(f"inspect {output} --json")["ops"]) <= {"Const", "Identity", "MatMul", "Placeholder"}
    np.testing.assert_array_equal(in_tensorflow(run_frozen, os.path.abspath(output), "y:0", {"x:0": ROWS}), PRODUCT)


def test_variables_are_frozen_within_calls_and_loops(command):
    in_tensorflow(export_loop, os.path.abspath("loop"))
    command.text("freeze loop -o frozen.pb")
    assert in_tensorflow(run_frozen, os.path.abspath("frozen.pb"), "y:0", {"x:0": [1, 1]}).tolist() == [8, 27]
    assert command.json("predict frozen.pb", [1, 1]) == command.json("predict loop", [1, 1]) == {"outputs": [8, 27]}


def test_tables_are_frozen_with_their_contents(command, session):
    Path("words.txt").write_text("a\nb\n")
    words = tf.placeholder(tf.string, [None], name="words")
    vocabulary = tf.contrib.lookup.index_table_from_file("words.txt")
    weights = tf.contrib.lookup.MutableHashTable(tf.int64, tf.float32, -1.0)
    scores = tf.identity(weights.lookup(vocabulary.lookup(words)), name="scores")
    session.run(weights.insert(np.int64([1]), [0.5]))
    assets = tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS)
    signatures = {"serving_default": ({"words": words}, {"scores": scores})}
    write_saved_model("tables", session, signatures, main_op=tf.tables_initializer(), assets_collection=assets)
    assert "init_all_tables" in command.text("freeze tables -o frozen.pb")
    shutil.rmtree("tables")
    os.remove("words.txt")
    theirs = in_tensorflow(
        run_frozen, os.path.abspath("frozen.pb"), "scores:0", {"words:0": ["b", "a"]}, ["init_all_tables"]
    )
    assert theirs.tolist() == command.json("predict frozen.pb", ["b", "a"])["outputs"] == [0.5, -1]


def test_a_failure_writes_nothing(command, session):
    assert "--checkpoint" in command.error("freeze graph.pb --fetch y -o frozen.pb")
    counter = tf.Variable(0, name="counter")
    session.run(counter.initializer)
    write_saved_model("counting", session, {"next": ({"x": tf.placeholder(tf.int32)}, {"n": counter.assign_add(1)})})
    assert "counter" in command.error("freeze counting -o frozen.pb")
    assert not os.path.exists("frozen.pb")


def test_freezing_is_repeatable_and_can_be_piped(command):
    command.text("freeze model -o frozen.pb")
    assert command.bytes("freeze model -o -") == Path("frozen.pb").read_bytes()
    assert command.text("freeze model -o - --text").startswith("node {")


def export_table_in_function(tf, folder):
    def open_table():
        return tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="codes")

    find = tf.function(
        lambda keys: tf.raw_ops.LookupTableFindV2(table_handle=open_table(), keys=keys, default_value=np.int64(-1)),
        autograph=False,
    )
    fill = tf.raw_ops.LookupTableImportV2(table_handle=open_table(), keys=np.int64([1]), values=np.int64([7]))
    x = tf.placeholder(tf.int64, [None], name="x")
    with tf.Session() as session:
        tf.saved_model.simple_save(session, folder, {"x": x}, {"y": tf.identity(find(x), name="y")}, fill)


def test_a_table_that_a_function_opens_by_name_is_frozen(command):
    in_tensorflow(export_table_in_function, os.path.abspath("codes"))
    command.text("freeze codes -o frozen.pb")
    theirs = in_tensorflow(run_frozen, os.path.abspath("frozen.pb"), "y:0", {"x:0": [1, 2]}, ["init_all_tables"])
    assert theirs.tolist() == command.json("predict frozen.pb", [1, 2])["outputs"] == [7, -1]
