"""Graphs, their scopes and their collections."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensormill as tf


def test_names_match_tensorflow(on_both):
    def program(tf):
        scopes = []
        tf.constant(1), tf.constant(1), tf.constant(1, name="const"), tf.constant(1, name="Const_3"), tf.constant(1)
        for name in "outer", "outer", "outer/", "a/b":
            with tf.name_scope(name) as scope:
                tf.identity([1.0]), tf.placeholder(tf.float32, name="x"), tf.no_op()
                with tf.name_scope(None, "inner") as inner:
                    tf.group(tf.constant(1, name=None if name == "outer/" else inner))
                with tf.get_default_graph().name_scope(None):
                    tf.stop_gradient(1.0)
                scopes.append((scope, inner, tf.get_default_graph().get_name_scope()))
        tf.placeholder_with_default(1.0, [])
        return scopes, [(op.name, op.type) for op in tf.get_default_graph().get_operations()]

    ours, theirs = on_both(program)
    assert ours == theirs


def test_elements_print_as_in_tensorflow(on_both):
    def program(tf):
        with tf.device("/cpu:0"):
            placed = tf.placeholder(tf.int32, [])
        elements = [tf.placeholder(tf.float32, [None, 3], "x"), tf.placeholder(tf.string), placed, tf.Variable([1.0])]
        return [(str(element), repr(element), repr(element.op)) for element in elements]

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize("name", ["a b", "_x", "é", "x:0"])
def test_bad_names(name):
    with pytest.raises(ValueError, match="not a valid"):
        tf.constant(1, name=name)
    with pytest.raises(ValueError, match="not a valid"):
        tf.placeholder(tf.float32, name=name)


def test_an_element_has_one_object():
    graph = tf.get_default_graph()
    x = tf.placeholder(tf.float32, name="x")
    y = tf.identity(x)
    assert graph.get_tensor_by_name("x:0") is y.op.inputs[0] is x.op.outputs[0] is graph.as_graph_element("x:0") is x
    assert graph.get_operation_by_name("x") is graph.as_graph_element("x") is x.op
    assert x.consumers() == [y.op]
    assert graph.get_operations() == [x.op, y.op]


@pytest.mark.parametrize(
    ("method", "name", "error"),
    [
        ("get_tensor_by_name", "x", ValueError),
        ("get_tensor_by_name", "x:a", ValueError),
        ("get_tensor_by_name", "x:1", KeyError),
        ("get_tensor_by_name", "y:0", KeyError),
        ("get_tensor_by_name", 0, TypeError),
        ("get_operation_by_name", "x:0", ValueError),
        ("get_operation_by_name", "y", KeyError),
        ("as_graph_element", 1.0, TypeError),
    ],
)
def test_failed_lookups_raise_what_tensorflow_does(on_both, method, name, error):
    def program(tf):
        tf.placeholder(tf.float32, name="x")
        with pytest.raises(error):
            getattr(tf.get_default_graph(), method)(name)

    on_both(program)


def test_ops_join_the_graph_of_their_inputs():
    with tf.Graph().as_default() as graph:
        x = tf.constant([[1.0]])
    assert tf.matmul(x, [[2.0]]).graph is graph
    assert tf.get_default_graph().get_operations() == []
    with pytest.raises(ValueError, match="graph"):
        tf.matmul(x, tf.constant([[2.0]]))


def test_scopes_and_default_graphs_belong_to_their_thread():
    outer = tf.get_default_graph()

    def build(graph):
        default = tf.get_default_graph()
        with graph.as_default():
            op = tf.no_op()
        return default, op.name, op.device

    with tf.Graph().as_default() as graph, tf.name_scope("main"), tf.device("/cpu:1"), ThreadPoolExecutor() as pool:
        assert pool.submit(build, graph).result() == (outer, "NoOp", "")
        with pytest.raises(AssertionError):
            tf.reset_default_graph()


def test_control_dependencies_nest_and_clear():
    a, b = tf.constant(1), tf.no_op()
    with tf.control_dependencies([a]), tf.control_dependencies([b, a]):
        assert tf.no_op().control_inputs == [a.op, b]
        with tf.control_dependencies(None):
            assert tf.no_op().control_inputs == []
    assert tf.no_op().control_inputs == []
    assert set(tf.group(a, [{"b": b}]).control_inputs) == {a.op, b}
    with pytest.raises(TypeError):
        tf.group(a, None)


def test_devices_match_tensorflow(on_both):
    def program(tf):
        devices = []
        with tf.device("/job:worker/cpu:0"):
            anchor = tf.no_op()
            with tf.device(tf.DeviceSpec(device_type="GPU", device_index=1)):
                devices.append(tf.no_op().device)
                with tf.colocate_with(anchor):
                    devices.append(tf.no_op().device)
            with tf.device(None):
                devices.append(tf.no_op().device)
            with tf.device(lambda op: "/job:ps" if op.type == "Const" else op.device):
                devices += [tf.constant(1).device, tf.no_op().device]
                with tf.device("/task:3"):
                    devices += [tf.constant(1).device, tf.no_op().device]
        return [*devices, anchor.device, tf.no_op().device]

    ours, theirs = on_both(program)
    assert ours == theirs


def test_collections():
    with tf.name_scope("layer"):
        inside = tf.constant(1)
    outside = tf.constant(1)
    for item in inside, outside, 3:
        tf.add_to_collections(["things", "things"], item)
    tf.get_collection("things").clear()
    assert tf.get_collection("things") == [inside, outside, 3]
    assert tf.get_collection("things", "lay") == [inside]
    tf.get_collection_ref("things").clear()
    assert tf.get_collection("things") == tf.get_collection("absent") == []


def test_a_finalized_graph_is_read_only():
    tf.get_default_graph().finalize()
    with pytest.raises(RuntimeError, match="finalized"):
        tf.no_op()
    with pytest.raises(RuntimeError, match="finalized"):
        tf.add_to_collection("things", 1)


def test_set_shape_adds_knowledge():
    x = tf.placeholder(tf.float32, [None, 3])
    x.set_shape([2, None])
    assert tf.identity(x).shape == [2, 3]
    with pytest.raises(ValueError):
        x.set_shape([2, 4])


def test_attributes_can_be_read():
    op = tf.Variable([1, 2], name="v").op
    assert [op.get_attr(name) for name in ("dtype", "shape", "container")] == [tf.int32, [2], b""]
    assert (op.node_def.name, op.node_def.op) == ("v", "VariableV2")
    with pytest.raises(ValueError, match="absent"):
        op.get_attr("absent")


def test_a_tensor_has_no_truth_value():
    with pytest.raises(TypeError, match="bool"):
        bool(tf.constant(True))


def test_graphs_and_sessions_are_freed():
    with tf.Graph().as_default() as graph, tf.device(lambda op: "/cpu:0"):
        variable = tf.Variable(1.0)
        session = tf.Session()
        session.run(variable.initializer)
        tf.add_to_collection("sessions", session)
    references = weakref.ref(graph), weakref.ref(session)
    del graph, variable, session
    gc.collect()
    assert [reference() for reference in references] == [None, None]
