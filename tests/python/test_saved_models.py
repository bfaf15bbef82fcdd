"""SavedModels and MetaGraphs, to and from real TensorFlow, and as they come when something is wrong."""

import functools
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf

SERVED = Path(__file__).parent / "recorded/models/served"
X = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)


def build(tf, vocabulary, use_resource):
    """A model with a table, a partitioned variable, a loop and a branch."""
    x, words = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.string, [None])
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    ids = tf.lookup.StaticHashTable(lines, 0).lookup(words)
    partitioner = tf.fixed_size_partitioner(2)
    table = tf.get_variable("table", [3, 2], partitioner=partitioner, use_resource=use_resource)
    w = tf.get_variable("w", [2, 2], use_resource=use_resource)
    y = x + tf.nn.embedding_lookup(table, ids)
    y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.tanh(tf.matmul(y, w))), (0, y))[1]
    return {"x": x, "words": words}, {"y": tf.cond(x[0, 0] > 0, lambda: y * w[0], lambda: y)}


def export(tf, folder, use_resource=False):
    """Gives the model's answer. The vocabulary is then gone from where it was."""
    vocabulary = folder.parent / "words.txt"
    vocabulary.write_text("a\nb\nc\n")
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, outputs = build(tf, vocabulary, use_resource)
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        tf.saved_model.simple_save(session, str(folder), inputs, outputs, tf.tables_initializer())
        vocabulary.unlink()
        return session.run(outputs["y"], {inputs["x"]: X, inputs["words"]: ["c", "b"]})


def predict(tf, folder, inputs, tags=("serve",), signature="serving_default", scope=None):
    with tf.Graph().as_default(), tf.Session() as session:
        named = tf.saved_model.load(session, tags, str(folder), scope).signature_def[signature]
        tensor = tf.saved_model.get_tensor_from_tensor_info
        feeds = {tensor(named.inputs[key], import_scope=scope): value for key, value in inputs.items()}
        return session.run({key: tensor(info, import_scope=scope) for key, info in named.outputs.items()}, feeds)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_both_engines_run_what_either_wrote(tensorflow, tmp_path, writer, use_resource):
    expected = export(tf if writer == "ours" else tensorflow, tmp_path / "model", use_resource)
    for engine, scope in (tf, None), (tf, "scoped"), (tensorflow, None):
        result = predict(engine, tmp_path / "model", {"x": X, "words": ["c", "b"]}, scope=scope)
        np.testing.assert_allclose(result["y"], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_training_moves_between_the_engines(tensorflow, tmp_path, writer, use_resource):
    first, second = (tf, tensorflow) if writer == "ours" else (tensorflow, tf)

    def losses(engine, session):
        [loss], [train] = engine.get_collection("losses"), engine.get_collection("train_op")
        return [(session.run(train), session.run(loss))[1] for _ in range(3)]

    with first.Graph().as_default(), first.Session() as session:
        w = first.get_variable("w", [2, 2], use_resource=use_resource)
        y = first.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, first.tanh(first.matmul(y, w))), (0, X))[1]
        first.train.AdamOptimizer(0.1).minimize(first.losses.mean_squared_error(X, y))
        session.run(first.global_variables_initializer())
        losses(first, session)
        prefix = first.train.Saver(sharded=True).save(session, str(tmp_path / "model"))
        expected = losses(first, session)

    with second.Graph().as_default(), second.Session() as session:
        saver = second.train.import_meta_graph(prefix + ".meta")
        saver.restore(session, prefix)
        np.testing.assert_allclose(losses(second, session), expected, rtol=1e-4)
        again = saver.save(session, str(tmp_path / "again"))
        np.testing.assert_array_equal(first.train.load_variable(again, "w"), session.run(second.global_variables()[0]))


def test_exported_updates_wait_for_every_gradient_which_can_still_be_fed(session):
    a, b = tf.Variable(1.0), tf.Variable(2.0)
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    pairs = optimizer.compute_gradients(a * b * tf.placeholder(tf.float32))
    train = optimizer.apply_gradients(pairs)
    for update in train.control_inputs:
        needed = {node.name for node in tf.graph_util.extract_sub_graph(session.graph_def, [update.name]).node}
        assert needed >= {gradient.op.name for gradient, _ in pairs}
    session.run(tf.global_variables_initializer())
    session.run(train, {gradient: 0.5 for gradient, _ in pairs})
    assert session.run([a, b]) == [0.5, 1.5]


def test_several_meta_graphs_share_the_variables(tensorflow, tmp_path):
    builder = tf.saved_model.Builder(tmp_path / "model")
    for tags, factor in (["train"], 1.0), (["serve", "gpu"], 2.0):
        with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
            x = tf.sparse_placeholder(tf.float32)
            with tf.device("/gpu:0"):
                y = tf.reduce_sum(x.values) * tf.Variable(3.0 * factor, name="w") * factor
            signatures = {"sum": tf.saved_model.predict_signature_def({"x": x}, {"y": y})}
            if factor == 1:
                with pytest.raises(AssertionError, match="add_meta_graph_and_variables"):
                    builder.add_meta_graph(tags)
                session.run(tf.global_variables_initializer())
                builder.add_meta_graph_and_variables(session, tags, signatures)
            else:
                builder.add_meta_graph(tags, signatures, clear_devices=True, strip_default_attrs=True)
    assert not tf.saved_model.contains_saved_model(tmp_path / "model")
    assert builder.save(as_text=True) == bytes(tmp_path / "model/saved_model.pbtxt")

    for engine in tf, tensorflow:
        assert predict(engine, tmp_path / "model", {"x": ([[0], [2]], [1, 4], [3])}, ["gpu", "serve"], "sum") == {
            "y": 30
        }
    with pytest.raises(RuntimeError, match=r"\[serve\] in .*saved_model.pbtxt, which has \[train\] and \[gpu, serve\]"):
        predict(tf, tmp_path / "model", {})


def test_assets_of_one_name_stay_apart_in_a_text_model(tmp_path, session):
    paths = [tmp_path / folder / "note" for folder in ("a", "b", "a")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(path.parent.name)
    assets = [tf.constant(str(path)) for path in paths]
    notes = tf.Variable([""] * 3, collections=[])
    signature = tf.saved_model.predict_signature_def({"unused": tf.constant(0)}, {"notes": tf.identity(notes)})
    read = notes.assign(tf.stack([tf.read_file(asset) for asset in assets])).op
    builder = tf.saved_model.Builder(tmp_path / "model")
    builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, assets, main_op=read)
    builder.save(as_text=True)
    paths[0].write_text("changed")
    assert sorted(os.listdir(tmp_path / "model/assets")) == ["note", "note_1"]
    assert predict(tf, tmp_path / "model", {})["notes"].tolist() == [b"a", b"b", b"a"]


def test_a_failed_export_can_be_tried_again_and_none_overwrites(tmp_path, session):
    x = tf.placeholder(tf.float32)
    model = tmp_path / "model", {"x": x}, {"y": x * tf.Variable(2.0)}
    session.run(tf.global_variables_initializer())
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, tf.constant(str(tmp_path / "late.txt")))
    with pytest.raises(tf.errors.NotFoundError, match=r"late\.txt"):
        tf.saved_model.simple_save(session, *model)
    assert os.listdir(tmp_path / "model") == []
    (tmp_path / "late.txt").touch()
    tf.saved_model.simple_save(session, *model)
    with pytest.raises(AssertionError, match="already exists"):
        tf.saved_model.simple_save(session, *model)
    assert predict(tf, tmp_path / "model", {"x": 4}) == {"y": 8}


@pytest.mark.parametrize("folder", ["memory://models", "{}/caf\udce9 [1]"], ids=["a URL", "not UTF-8"])
def test_a_model_is_kept_at_any_path(tmp_path, session, folder):
    folder = folder.format(tmp_path)
    x = tf.placeholder(tf.float32)
    y = x * tf.Variable(2.0)
    session.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(session, f"{folder}/model", {"x": x}, {"y": y})
    tf.train.export_meta_graph(f"{folder}/graph.meta")
    assert predict(tf, f"{folder}/model", {"x": 4}) == {"y": 8}
    with tf.Graph().as_default():
        assert tf.train.import_meta_graph(f"{folder}/graph.meta") is not None
    tf.gfile.DeleteRecursively(folder)


def test_other_savers_can_be_left_out(tmp_path):
    tf.Variable(1.0)
    savers = [tf.train.Saver(name=name) for name in ("one", "two")]
    for saver in savers:
        tf.add_to_collection(tf.GraphKeys.SAVERS, saver)
    savers[1].export_meta_graph(tmp_path / "graph.txt", as_text=True, clear_extraneous_savers=True)
    with tf.Graph().as_default() as graph:
        assert tf.train.import_meta_graph(tmp_path / "graph.txt").saver_def == savers[1].saver_def
        assert {op.name.split("/")[0] for op in graph.get_operations()} == {"Variable", "two"}
        assert [saver.saver_def for saver in tf.get_collection(tf.GraphKeys.SAVERS)] == [savers[1].saver_def]


def test_a_meta_graph_goes_into_an_event_file(tmp_path):
    tf.constant(1)
    with tf.summary.FileWriter(tmp_path) as writer:
        writer.add_meta_graph(tf.train.export_meta_graph())
    *_, event = tf.train.summary_iterator(next(tmp_path.iterdir()))
    assert [node.op for node in tf.MetaGraphDef.FromString(event.meta_graph_def).graph_def.node] == ["Const"]


@pytest.fixture
def served(tmp_path):
    return Path(shutil.copytree(SERVED, tmp_path / "served"))


@pytest.mark.parametrize(
    ("name", "size", "error"),
    [
        ("saved_model.pb", None, OSError),
        ("saved_model.pb", 0, OSError),
        ("saved_model.pb", 2, OSError),
        ("saved_model.pb", 1000, OSError),
        ("variables/variables.index", None, tf.errors.NotFoundError),
        ("variables/variables.index", 50, tf.errors.DataLossError),
        ("variables/variables.data-00000-of-00001", None, tf.errors.NotFoundError),
        ("variables/variables.data-00000-of-00001", 5, tf.errors.DataLossError),
        ("assets/words.txt", None, tf.errors.NotFoundError),
    ],
)
def test_a_missing_or_short_file_is_named(served, name, size, error):
    os.remove(served / name) if size is None else os.truncate(served / name, size)
    with pytest.raises(error, match=re.escape(os.path.basename(name))) as raised:
        predict(tf, served, {})
    assert str(served) in str(raised.value)


@pytest.mark.parametrize("name", [b"../../txt", b"/tmp/wtxt", b"words\0txt"])
def test_an_asset_cannot_lead_out_of_the_model(served, name):
    path = served / "saved_model.pb"
    path.write_bytes(path.read_bytes().replace(b"words.txt", name))
    with pytest.raises(tf.errors.InvalidArgumentError, match="The asset"):
        predict(tf, served, {})


def test_a_model_with_damaged_bytes_loads_or_names_its_folder(served):
    path, chance = served / "saved_model.pb", random.Random(0)
    whole, refused = path.read_bytes(), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged)
        try:
            with tf.Session(graph=tf.Graph()) as session:
                tf.saved_model.load(session, ["serve"], served)
        except Exception as error:
            assert str(served) in str(error)
            refused += 1
    assert refused > 30


def test_what_is_no_meta_graph_is_named(tmp_path):
    tf.constant(1)
    whole = tf.train.export_meta_graph().SerializeToString()
    for contents in None, b"", whole[:-5], tf.get_default_graph().as_graph_def().SerializeToString():
        if contents is not None:
            (tmp_path / "model.meta").write_bytes(contents)
        with pytest.raises(OSError, match=r"model\.meta"):
            tf.train.import_meta_graph(tmp_path / "model.meta")


def nested_conds(tf, x):
    def inner():
        return tf.cond(x > 1, lambda: x * x * x, lambda: x)

    return tf.cond(x > 0, inner, lambda: tf.cond(x > -1, lambda: tf.constant(2.0), lambda: tf.sin(x))) * x


def branches_by_hand(tf, x):
    """Its Merge takes the true branch first, unlike a cond's."""
    low, high = tf.raw_ops.Switch(data=x, pred=x > 0)
    return tf.raw_ops.Merge(inputs=[high * 3.0, low * 5.0])[0]


@pytest.mark.parametrize("source", ["built", "imported", "function"])
@pytest.mark.parametrize("formula", [nested_conds, branches_by_hand])
def test_tensorflow_differentiates_the_conds_of_a_meta_graph(tensorflow, tmp_path, formula, source):
    def slopes(tf):
        x, y = map(tf.get_default_graph().get_tensor_by_name, ["x:0", "y:0"])
        with tf.Session() as session:
            slope = tf.gradients(y, x)[0]
            return [session.run(slope, {x: at}) for at in (-2, -0.5, 0.5, 2)]

    if source == "built":
        tf.identity(formula(tf, tf.placeholder(tf.float32, [], "x")), "y")
    else:
        with tensorflow.Graph().as_default() as graph:
            call = functools.partial(formula, tensorflow)
            call = tensorflow.function(call, autograph=False) if source == "function" else call
            tensorflow.identity(call(tensorflow.placeholder(tf.float32.name, [], "x")), "y")
        tf.import_graph_def(tf.GraphDef.FromString(graph.as_graph_def().SerializeToString()), name="")
    tf.train.export_meta_graph(tmp_path / "graph.meta")
    with tensorflow.Graph().as_default():
        tensorflow.train.import_meta_graph(str(tmp_path / "graph.meta"))
        theirs = slopes(tensorflow)
    expected = [5, 5, 3, 3] if formula is branches_by_hand else [np.sin(-2) - 2 * np.cos(-2), 2, 1, 32]
    np.testing.assert_allclose(theirs, expected, rtol=1e-5)


KILLED_EXPORT = """
import sys, tensormill as tf
tf.Variable(1.0, name="old")
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    builder = tf.saved_model.Builder(sys.argv[1])
    builder.add_meta_graph_and_variables(session, ["serve"], assets_collection=[tf.constant(sys.argv[2])])
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_export_can_be_tried_again(tmp_path, session):
    folder, x = tmp_path / "model", tf.placeholder(tf.float32)
    y = x * tf.Variable(3.0)
    session.run(tf.global_variables_initializer())
    arguments = [sys.executable, "-c", KILLED_EXPORT, folder, __file__]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with pytest.raises(AssertionError, match="isn't empty"):  # Its writer is alive.
            tf.saved_model.Builder(folder)
        child.kill()
    (folder / "notes").touch()
    with pytest.raises(AssertionError, match="isn't empty"):
        tf.saved_model.Builder(folder)
    assert (folder / "variables/variables.index").exists()
    (folder / "notes").unlink()
    tf.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    assert sorted(os.listdir(folder)) == ["saved_model.pb", "variables"]
    assert predict(tf, folder, {"x": 2}) == {"y": 6}


def test_variables_that_no_killed_export_left_are_kept(tmp_path):
    (tmp_path / "variables").mkdir()
    with pytest.raises(AssertionError, match="isn't empty"):
        tf.saved_model.Builder(tmp_path)
    assert (tmp_path / "variables").exists()


def stored_product():
    with tf.Graph().as_default():
        tf.add_to_collection("y", tf.placeholder_with_default(1.0, [], "x") * tf.Variable(2.0))
        return tf.train.export_meta_graph()


@pytest.mark.parametrize("scope", [None, "model"])
@pytest.mark.parametrize("fault", ["key", "control key", "dtype", "graph", "node", "collection"])
def test_a_failed_import_leaves_the_graph_as_it_was(session, fault, scope):
    stored, damaged, five = stored_product(), stored_product(), tf.constant(5.0)
    input_map = {"x:0": five}
    if fault == "node":
        next(node for node in damaged.graph_def.node if node.op == "Mul").input.pop()
    elif fault == "collection":
        damaged.collection_def["variables"].bytes_list.value.append(b"\xff")
    elif fault == "graph":
        with tf.Graph().as_default():
            input_map = {"x:0": tf.constant(5.0)}
    else:
        input_map = {"key": {"typo:0": 5.0}, "control key": {"^typo": five.op}, "dtype": {"x:0": "five"}}[fault]
    with pytest.raises(ValueError, match="while loading"):
        tf.train.import_meta_graph(damaged, import_scope=scope, input_map=input_map)
    assert session.graph.get_operations() == [five.op]
    assert session.graph.get_all_collection_keys() == []

    tf.train.import_meta_graph(stored, import_scope=scope, input_map={"x:0": five})
    session.run(tf.global_variables_initializer())
    assert session.run(tf.get_collection("y")) == [10]
    assert tf.get_collection("y")[0].name == ("model/mul:0" if scope else "mul:0")


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_input_map_takes_a_variable_that_the_import_assigns(session, use_resource):
    with tf.Graph().as_default():
        tf.Variable([1.0], name="v", use_resource=use_resource).assign_add([2.0], name="add")
        stored = tf.train.export_meta_graph(collection_list=[])
    own = tf.Variable([5.0], use_resource=use_resource)
    tf.train.import_meta_graph(stored, input_map={"v:0": own.op.outputs[0]})
    session.run(own.initializer)
    session.run("add")
    assert session.run(own) == [7]


def test_a_load_with_a_wrong_input_map_can_be_tried_again(tmp_path, session):
    with tf.Graph().as_default(), tf.Session() as writer:
        x = tf.placeholder(tf.float32, [], "x")
        y = tf.multiply(x, tf.Variable(3.0), "y")
        writer.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(writer, tmp_path / "model", {"x": x}, {"y": y})
    with pytest.raises(ValueError, match="not found"):
        tf.saved_model.load(session, ["serve"], tmp_path / "model", input_map={"typo:0": 2.0})
    tf.saved_model.load(session, ["serve"], tmp_path / "model", input_map={"x:0": 2.0})
    assert session.run("y:0") == 6


def test_an_interrupted_import_is_never_mixed_with_the_next(session):
    def interrupt(op):
        if op.type == "Mul":
            raise KeyboardInterrupt
        return ""

    stored = stored_product()
    with pytest.raises(KeyboardInterrupt), tf.device(interrupt):
        tf.train.import_meta_graph(stored)
    with pytest.raises(ValueError, match="from an import that failed"):
        tf.train.import_meta_graph(stored, input_map={"x:0": tf.constant(5.0)})
    tf.train.import_meta_graph(stored, input_map={"x:0": tf.constant(5.0)}, import_scope="again")
    session.run(tf.global_variables_initializer())
    assert session.run(tf.get_collection("y")) == [10]


def test_training_resumes_in_a_folder_that_is_not_utf8(tmp_path):
    folder = tmp_path / "caf\udce9"
    for expected in 1, 2:
        with tf.Graph().as_default():
            step = tf.train.get_or_create_global_step().assign_add(1)
            scaffold = tf.train.Scaffold(saver=tf.train.Saver(max_to_keep=1))
            with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, scaffold=scaffold) as session:
                assert session.run(step) == expected
    assert [path.name for path in folder.glob("*.index")] == ["model.ckpt-2.index"]
    assert tf.train.load_variable(folder, "global_step") == 2
    with pytest.raises(ValueError, match="not UTF-8"):
        tf.train.get_checkpoint_state(folder)
