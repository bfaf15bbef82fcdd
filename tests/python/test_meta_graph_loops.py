"""The loops of a MetaGraph, which TensorFlow and Tensormill must both restore, run and differentiate."""

import numpy as np
import pytest

import loop_models
import tensormill as tf
from loop_models import MODELS, X, build, loss_and_new_gradients


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


def save(session, folder):
    session.run(tf.global_variables_initializer())
    return tf.train.Saver().save(session, folder / "model")


def results_in(engine, prefix, ask=loss_and_new_gradients):
    with engine.Graph().as_default(), engine.Session() as session:
        engine.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        return ask(engine, session)


@pytest.mark.parametrize("model", MODELS)
def test_new_gradients_agree(tensorflow, session, tmp_path, model):
    build(tf, model)
    prefix = save(session, tmp_path)
    expected = loss_and_new_gradients(tf, session)
    for engine in tensorflow, tf:
        assert_close(results_in(engine, prefix), expected)


@pytest.mark.parametrize("model", [loop_models.lstm, loop_models.nested_loops, loop_models.write_in_cond])
def test_new_gradients_agree_after_the_stored_ones_have_trained(tensorflow, session, tmp_path, model):
    def after_a_step(engine, session):
        session.run("train", {"x:0": X})
        return loss_and_new_gradients(engine, session)

    build(tf, model, use_resource=True, trained=True)
    prefix = save(session, tmp_path)
    expected = after_a_step(tf, session)
    for engine in tensorflow, tf:
        assert_close(results_in(engine, prefix, after_a_step), expected)


@pytest.mark.parametrize("through", [tf.identity, tf.stop_gradient])
def test_tensorflow_refuses_a_gradient_through_that_of_nested_loops(tensorflow, session, tmp_path, through):
    x = tf.placeholder(tf.float32, [2, 4, 3], "x")
    y = loop_models.nested_loops(tf, x, tf.get_variable("w", [3, 3]))
    tf.add(tf.reduce_sum(y), tf.reduce_sum(through(tf.gradients(y, x)[0])), "loss")
    prefix = save(session, tmp_path)
    assert_close(results_in(tf, prefix), loss_and_new_gradients(tf, session))
    with pytest.raises(AttributeError, match="outer_context"):
        results_in(tensorflow, prefix)


@pytest.mark.parametrize("model", [loop_models.lstm, loop_models.cond_in_loop, loop_models.loop_in_cond_in_loop])
def test_a_given_graph_def_gets_contexts(tensorflow, session, tmp_path, model):
    build(tf, model, trained=True)
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver()
    prefix = saver.save(session, tmp_path / "model", write_meta_graph=False)
    graph_def = session.graph.as_graph_def()
    expected = loss_and_new_gradients(tf, session)  # The graph now has more than `graph_def`.
    stored = tf.train.export_meta_graph(f"{prefix}.meta", graph_def=graph_def, saver_def=saver.saver_def)
    assert not stored.graph_def.library.function
    assert {node.name for node in graph_def.node} < {node.name for node in stored.graph_def.node}
    for engine in tensorflow, tf:
        assert_close(results_in(engine, prefix), expected)


@pytest.mark.parametrize("model", [loop_models.nested_loops, loop_models.loop_in_cond, loop_models.assigning_loop])
def test_an_exported_scope_gets_contexts(tensorflow, session, tmp_path, model):
    def results(engine, session, x, y):
        session.run(engine.global_variables_initializer())
        return session.run(engine.gradients(y, x)[0], {x: X})

    x = tf.placeholder(tf.float32, [None, 4, 3], "x")
    with tf.name_scope("part"):
        y = tf.identity(model(tf, tf.identity(x), tf.Variable(X[0, :3])), "y")
    expected = results(tf, session, x, y)  # Its gradient adds to the loops, from outside their scope.
    stored = tf.train.export_meta_graph(tmp_path / "part.meta", export_scope="part")
    assert stored.collection_def["unbound_inputs"].bytes_list.value == [b"$unbound_inputs_x"]
    for engine in tensorflow, tf:
        with engine.Graph().as_default() as graph, engine.Session() as other:
            x = engine.placeholder(engine.float32, [None, 4, 3])
            input_map = {"$unbound_inputs_x": x}
            engine.train.import_meta_graph(str(tmp_path / "part.meta"), import_scope="new", input_map=input_map)
            assert_close(results(engine, other, x, graph.get_tensor_by_name("new/y:0")), expected)


def test_a_graph_def_that_is_no_graph_is_exported_as_it_is():
    build(tf, loop_models.plain_loop)
    loop, frame = tf.get_default_graph().as_graph_def(), tf.train.export_meta_graph().graph_def
    loop.ClearField("library")
    frame.node.remove(next(node for node in frame.node if node.op == "LoopCond"))
    for graph_def in loop, frame:
        stored = tf.train.export_meta_graph(graph_def=graph_def)
        assert [node.input for node in stored.graph_def.node] == [node.input for node in graph_def.node]
        assert "while_context" not in stored.collection_def


def test_a_meta_graph_whose_loop_is_a_while_still_opens(session, tmp_path):
    build(tf, loop_models.lstm, trained=True)
    prefix = save(session, tmp_path)
    stored = tf.MetaGraphDef.FromString((tmp_path / "model.meta").read_bytes())
    stored.graph_def.CopyFrom(session.graph.as_graph_def(add_shapes=True))
    del stored.collection_def["while_context"]
    assert "While" in {node.op for node in stored.graph_def.node}
    (tmp_path / "model.meta").write_bytes(stored.SerializeToString())
    assert_close(results_in(tf, prefix), loss_and_new_gradients(tf, session))


def test_tensorflow_imports_conds_that_nest_deeper_than_a_message_can(tensorflow, tmp_path):
    def nested(depth):
        return x * x if depth == 0 else tf.cond(x < depth, lambda: nested(depth - 1), lambda: x * float(depth))

    x = tf.placeholder(tf.float32, [], "x")
    tf.identity(nested(55), "y")
    tf.train.export_meta_graph(tmp_path / "graph.meta")
    with tensorflow.Graph().as_default() as graph, tensorflow.Session() as session:
        tensorflow.train.import_meta_graph(str(tmp_path / "graph.meta"))
        slope = tensorflow.gradients(graph.get_tensor_by_name("y:0"), graph.get_tensor_by_name("x:0"))[0]
        assert [session.run(slope, {"x:0": at}) for at in (0.25, 3.5, 54.5)] == [0.5, 3, 54]
