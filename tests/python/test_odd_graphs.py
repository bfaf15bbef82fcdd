"""GraphDefs with what Tensormill lacks, with what no TensorFlow program writes, and with absurd demands."""

import numpy as np
import pytest
from google.protobuf import text_format

import tensormill as tf
from tensormill import protos

FLOAT = "type: DT_FLOAT"


def node(name, op, *inputs, field="node", **attrs):
    edges = " ".join(f'input: "{edge}"' for edge in inputs)
    values = " ".join(f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items())
    return f'{field} {{ name: "{name}" op: "{op}" {edges} {values} }} '


def inner(name, op, *inputs, **attrs):
    return node(name, op, *inputs, field="node_def", **attrs)


def function(name, body, result, arguments=f'input_arg {{ name: "a" {FLOAT} }}', output=FLOAT):
    signature = f'signature {{ name: "{name}" {arguments} output_arg {{ name: "r" {output} }} }}'
    return f'function {{ {signature} {body} ret {{ key: "r" value: "{result}" }} }} '


def graph_def(nodes, functions=""):
    return text_format.Parse(
        node("x", "Placeholder", dtype=FLOAT) + nodes + f"library {{ {functions} }}", tf.GraphDef()
    )


def load(nodes, functions="", **options):
    return tf.import_graph_def(graph_def(nodes, functions), name="", **options)


LACKING = (
    node("frob", "Frob", "x", level="i: 3", flags="list { b: true }")
    + node("count", "Neg", "frob:1", T="type: DT_INT64")
    + node("called", "twiddles", "frob")
    + node("aside", "Aside", "x")
    + node("fine", "Neg", "x", T=FLOAT)
    + node("newer", "Neg", "x", T=FLOAT, twice="b: true")
    + node("quantized", "Const", dtype="type: DT_QINT8", value="tensor { dtype: DT_QINT8 int_val: 1 }")
)
TWIDDLES = function("twiddles", inner("t", "Twiddle", "a"), "t:out:0")


def test_only_a_step_that_needs_what_is_lacking_fails(session):
    load(LACKING, TWIDDLES)
    assert session.run("fine:0", {"x:0": 2}) == -2
    assert session.run("count:0", {"frob:1": 2**40}) == -(2**40)
    with pytest.raises(tf.errors.NotFoundError, match="lacks: Frob, Twiddle\n"):
        session.run("called:0")
    with pytest.raises(tf.errors.UnimplementedError, match="Neg has no attribute 'twice'"):
        session.run("newer:0", {"x:0": 2})
    with pytest.raises(tf.errors.UnimplementedError, match="type number 11"):
        session.run("quantized")


def test_what_is_lacking_is_exported_unchanged():
    stored = graph_def(LACKING, TWIDDLES)
    tf.import_graph_def(stored, name="")
    exported = tf.get_default_graph().as_graph_def()
    assert (exported.node[1:], exported.library) == (stored.node[1:], stored.library)


def test_an_unknown_op_in_a_loop_survives_a_round_trip(tensorflow, session):
    with tensorflow.Graph().as_default() as graph:
        x = tensorflow.constant([3.0, 1.0, 2.0])
        y = tensorflow.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * tensorflow.nn.top_k(x, 3)[0]), (0, x))[1]

    def renamed(stored, old, new):
        for each in stored.node:
            each.op = new if each.op == old else each.op
        return stored.SerializeToString()

    tf.import_graph_def(tf.GraphDef.FromString(renamed(graph.as_graph_def(), "TopKV2", "Frob")), name="")
    with pytest.raises(tf.errors.NotFoundError, match="lacks: Frob"):
        session.run(y.name)
    with tensorflow.Graph().as_default(), tensorflow.Session() as theirs:
        restored = renamed(session.graph.as_graph_def(), "Frob", "TopKV2")
        tensorflow.import_graph_def(tensorflow.GraphDef.FromString(restored), name="")
        assert theirs.run(y.name).tolist() == [27, 4, 2]


def test_the_producers_ops_tell_outputs_and_defaults(session):
    ops = """op { name: "Neg" attr { name: "twice" type: "bool" default_value { b: true } } }
             op { name: "Aside" output_arg { name: "a" type: DT_STRING } output_arg { name: "b" type: DT_BOOL } }"""
    [aside] = load(
        LACKING, TWIDDLES, return_elements=["aside"], producer_op_list=text_format.Parse(ops, protos.OpList())
    )
    assert [output.dtype for output in aside.outputs] == [tf.string, tf.bool]
    assert session.run("newer:0", {"x:0": 2}) == -2


def test_attributes_and_lists_of_a_function_are_filled_in(session):
    arguments = """input_arg { name: "a" type_attr: "T" number_attr: "N" }
                   attr { name: "T" type: "type" } attr { name: "N" type: "int" default_value { i: 2 } }"""
    body = inner("s", "AddN", "a", T='placeholder: "T"', N='placeholder: "N"')
    calls = node("two", "total", "x", "x", T=FLOAT) + node("i", "Cast", "x", DstT="type: DT_INT32")
    calls += node("three", "total", "i", "i", "i", T="type: DT_INT32", N="i: 3")
    load(calls, function("total", body, "s:sum", arguments, 'type_attr: "T"'))
    two, three = session.run(["two:0", "three:0"], {"x:0": 1.5})
    assert (two, three, three.dtype) == (3, 3, np.int32)


def test_a_stale_recorded_shape_is_ignored():
    stale = node("n", "Rank", "x", _output_shapes="list { shape { dim { size: 7 } } }")
    assert load(stale, return_elements=["n:0"])[0].shape == []


def test_control_inputs_can_be_replaced(session):
    count = tf.Variable(0)
    session.run(count.initializer)
    [y] = load(node("y", "NoOp", "^x"), input_map={"^x": count.assign_add(1).op}, return_elements=["y"])
    session.run(y)
    assert session.run(count) == 1


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"input_map": {"x:1": 1.0, "z": 1.0}}, ValueError, r"not found in graph_def: \[x:1, z\]"),
        ({"input_map": [1.0]}, TypeError, "input_map must be a dictionary"),
        ({"return_elements": ["x:1"]}, ValueError, "'x:1' is not in the GraphDef"),
        ({"return_elements": "x"}, TypeError, "list of strings"),
    ],
)
def test_bad_arguments_are_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        load("", **options)


def chain(length, calls):
    """Functions f0, f1, ..., each of which calls the next so many times."""
    body = inner("c0", "f{}", "a") + "".join(inner(f"c{i}", "f{}", f"c{i - 1}:r:0") for i in range(1, calls))
    links = (function(f"f{i}", body.replace("{}", str(i + 1)), f"c{calls - 1}:r:0") for i in range(length))
    return "".join(links) + function(f"f{length}", "", "a")


CALL = node("y", "f0", "x")
HUGE = "tensor { dtype: DT_FLOAT float_val: 1 tensor_shape { dim { size: 1000000 } dim { size: 1000000 } } }"
ABSURD = {
    "is recursive": (CALL, function("f0", inner("c", "f0", "a"), "c:r:0")),
    "nested more than 64": (CALL, chain(500, calls=1)),
    "With its calls inlined": (CALL, chain(60, calls=2)),
    "over 4 GiB": (node("c", "Const", dtype=FLOAT, value=HUGE), ""),
    "can have at most": (node("u", "Unpack", "x", num="i: 1000000000"), ""),
    "cycle": (CALL, function("f0", inner("n", "Neg", "n:y:0"), "n:y:0")),
    "'n:y:1' is not in the function": (CALL, function("f0", inner("n", "Neg", "a"), "n:y:1")),
    "'gone' is not defined": (node("y", "PartitionedCall", "x", f='func { name: "gone" }'), ""),
}


@pytest.mark.parametrize("cause", ABSURD)
def test_an_absurd_graph_is_refused_before_anything_is_added(cause):
    with pytest.raises(ValueError, match=cause):
        load(*ABSURD[cause])
    assert not tf.get_default_graph().get_operations()
