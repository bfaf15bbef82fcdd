"""Variables turned into constants. Both engines must run the result."""

import numpy as np
import pytest

import tensormill as tf
from tensormill.python.tools import freeze_graph

X = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)


def plain(tf, x, w):
    return tf.matmul(x, w) + tf.cast(tf.shape(w)[0], tf.float32)


def gathered(tf, x, w):
    return x * tf.gather(w, [1, 0]) + tf.gather_nd(w, [[0, 1]])


def branched(tf, x, w):
    return tf.cond(x[0, 0] > 0, lambda: tf.gather(w, [1, 1]) * w, lambda: x + w)


def looped(tf, x, w):
    def body(i, y):
        inner = tf.while_loop(lambda j, z: j < 2, lambda j, z: (j + 1, z + tf.gather(w, j)), (0, y))[1]
        return i + 1, tf.cond(i > 0, lambda: tf.tanh(tf.matmul(inner, w)), lambda: inner)

    return tf.while_loop(lambda i, y: i < 3, body, (0, x))[1]


def ops_of(graph_def):
    return {node.op for nodes in (graph_def.node, *(f.node_def for f in graph_def.library.function)) for node in nodes}


def run(engine, graph_def, feeds, fetch="y:0"):
    with engine.Graph().as_default(), engine.Session() as session:
        engine.import_graph_def(engine.GraphDef.FromString(graph_def.SerializeToString()), name="")
        return session.run(fetch, feeds)


def freeze(session, graph_def=None, **options):
    return tf.graph_util.convert_variables_to_constants(session, graph_def or session.graph_def, ["y"], **options)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("program", [plain, gathered, branched, looped])
@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_a_frozen_graph_gives_the_same(tensorflow, session, writer, program, use_resource):
    engine = tf if writer == "ours" else tensorflow
    with engine.Graph().as_default() as graph:
        w = engine.Variable(X.T, name="w", use_resource=use_resource)
        engine.identity(program(engine, engine.placeholder(engine.float32, [2, 2], "x"), w), "y")
    graph_def = tf.GraphDef.FromString(graph.as_graph_def(add_shapes=True).SerializeToString())
    tf.import_graph_def(graph_def, name="")
    session.run("w/Assign")

    frozen = freeze(session, graph_def)
    assert not [op for op in ops_of(frozen) if "Var" in op or "Assign" in op or op.startswith(("Ref", "Resource"))]
    for reader in tf, tensorflow:
        np.testing.assert_allclose(run(reader, frozen, {"x:0": X}), session.run("y:0", {"x:0": X}), rtol=1e-5)


def test_variables_are_frozen_inside_stored_functions(tensorflow, session):
    with tensorflow.Graph().as_default() as graph:
        w, other = (tensorflow.Variable(value, name=name, use_resource=True) for name, value in (("w", X), ("v", -X)))
        scale = tensorflow.function(lambda x, w: x * w)

        @tensorflow.function(autograph=False)
        def model(x):
            picked = tensorflow.switch_case(tensorflow.size(x) % 2, [lambda: x + w, lambda: x])
            return looped(tensorflow, picked, w) + scale(x, w) * scale(x, other)

        tensorflow.identity(model(tensorflow.placeholder(tensorflow.float32, [2, 2], "x")), "y")
    graph_def = tf.GraphDef.FromString(graph.as_graph_def(add_shapes=True).SerializeToString())
    tf.import_graph_def(graph_def, name="")
    session.run(["w/Assign", "v/Assign"])
    for source in graph_def, session.graph_def:  # With its calls, and with them inlined.
        frozen = freeze(session, source)
        assert not ops_of(frozen) & {"VarHandleOp", "ReadVariableOp", "ResourceGather"}
        for reader in tf, tensorflow:
            np.testing.assert_allclose(run(reader, frozen, {"x:0": X}), session.run("y:0", {"x:0": X}), rtol=1e-5)


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_write_in_a_branch_fails_only_when_taken(tensorflow, session, use_resource):
    mean = tf.Variable(1.0, name="mean", use_resource=use_resource)
    training = tf.placeholder(tf.bool, [], "training")
    tf.identity(tf.cond(training, lambda: mean.assign_sub(0.5) + 0, lambda: mean + 0), "y")
    session.run(mean.initializer)
    frozen = freeze(session)
    for reader in tf, tensorflow:
        assert run(reader, frozen, {"training:0": False}) == 1
        with pytest.raises(
            reader.errors.InvalidArgumentError, match=r"writes to the variable .*mean.*, which is frozen"
        ):
            run(reader, frozen, {"training:0": True})


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_that_is_always_written_must_be_left_out(session, use_resource):
    count, step = (tf.Variable(1, name=name, use_resource=use_resource) for name in ("count", "step"))
    tf.identity(count.assign_add(step), "y")
    session.run(tf.global_variables_initializer())
    tf.get_default_graph().finalize()
    with pytest.raises(tf.errors.InvalidArgumentError, match="writes to the variable 'count'"):
        freeze(session)
    for options in {"variable_names_blacklist": ["count"]}, {"variable_names_whitelist": ["step"]}:
        ops = {node.name: node.op for node in freeze(session, **options).node}
        assert (ops["count"], ops["step"]) == (count.op.type, "Const")


def test_a_recursive_function_is_refused(session):
    from google.protobuf import text_format

    session.run(tf.Variable(1.0, name="w", use_resource=True).initializer)
    graph_def = text_format.Merge(
        """node { name: "y" op: "f" input: "w" }
        library { function { signature { name: "f" input_arg { name: "x" type: DT_RESOURCE } }
                             node_def { name: "again" op: "f" input: "x" } } }""",
        session.graph_def,
    )
    with pytest.raises(tf.errors.ResourceExhaustedError, match="recursive"):
        freeze(session, graph_def)


@pytest.mark.parametrize("source", ["graph", "meta_graph", "saved_model"])
def test_the_tool_freezes_files(tmp_path, session, source):
    x = tf.placeholder(tf.float32, name="x")
    y = tf.multiply(x, tf.Variable(3.0), "y")
    session.run(tf.global_variables_initializer())
    graph = tf.train.write_graph(session.graph, tmp_path, "graph.pb", as_text=False)
    prefix = tf.train.Saver().save(session, tmp_path / "model")
    tf.saved_model.simple_save(session, tmp_path / "saved", {"x": x}, {"y": y})
    options = {
        "graph": {"input_graph": graph},
        "meta_graph": {"input_graph": None, "input_meta_graph": prefix + ".meta"},
        "saved_model": {"input_graph": None, "input_saved_model_dir": tmp_path / "saved"},
    }[source]
    freeze_graph.freeze_graph(
        options.pop("input_graph"), "", True, prefix, "y", "", "", tmp_path / "frozen.pb", True, "", **options
    )
    assert run(tf, tf.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes()), {"x:0": 2}) == 6


def test_the_tool_reads_a_graph_as_every_loader_does(tmp_path, session):
    tf.identity(tf.Variable(3.0), "y")
    session.run(tf.global_variables_initializer())
    prefix, path = tf.train.Saver().save(session, tmp_path / "model"), tmp_path / "graph.pbtxt"
    path.write_text(f"{session.graph_def} field_of_a_later_version: 1", encoding="utf-8-sig")
    assert run(tf, freeze_graph.freeze_graph(path, "", False, prefix, "y", "", "", "", True, ""), {}) == 3
    path.write_text("node {")
    with pytest.raises(tf.errors.DataLossError, match=r"graph\.pbtxt"):
        freeze_graph.freeze_graph(path, "", False, prefix, "y", "", "", "", True, "")
