"""Each op has TensorFlow's inputs, outputs, attributes and defaults, so that either engine reads the other's graphs."""

import pytest

import tensormill
from tensormill import _core

# Names that start with an underscore belong to the engine, and TensorFlow 2 has dropped a few ops.
DROPPED = {"BytesInUse", "BytesLimit", "CompareAndBitpack", "MaxBytesInUse"}
OPS = [name for name in _core.op_names() if not name.startswith("_") and name not in DROPPED]


def our_argument(arg):
    return arg.name, arg.dtype or 0, arg.type_attr, arg.number_attr, arg.is_ref


def their_argument(arg, added):
    if arg.name == "handle" and arg.is_ref:  # The older kind of handle. All of ours are resources.
        return arg.name, tensormill.resource.as_datatype_enum, "", "", False
    if arg.type_attr in added:
        return arg.name, added[arg.type_attr].default_value.type, "", arg.number_attr, arg.is_ref
    return arg.name, arg.type, arg.type_attr or arg.type_list_attr, arg.number_attr, arg.is_ref


def their_default(tf, attr):
    field = attr.default_value.WhichOneof("value")
    value = getattr(attr.default_value, field)
    if field == "list":
        return [item for _, items in value.ListFields() for item in items]
    if field == "tensor":
        return tf.make_ndarray(value).tolist()
    if field == "shape":
        return None if value.unknown_rank else tf.TensorShape(value).as_list()
    return value


@pytest.mark.parametrize("name", OPS)
def test_signature(name, tensorflow):
    from tensorflow.python.framework import op_def_registry

    ours, theirs = _core.find_op(name), op_def_registry.get(name)
    added = {attr.name: attr for attr in theirs.attr}
    for attr in ours.attrs:
        other = added.pop(attr.name)
        assert (attr.kind, attr.has_default) == (other.type, other.HasField("default_value")), attr.name
        default = attr.default.tolist() if attr.has_default and attr.kind == "tensor" else attr.default
        assert not attr.has_default or default == their_default(tensorflow, other), attr.name
    # TensorFlow 2 has added attributes, whose defaults keep the old meaning.
    assert all(attr.HasField("default_value") for attr in added.values())

    for our_arguments, their_arguments in (ours.inputs, theirs.input_arg), (ours.outputs, theirs.output_arg):
        assert [our_argument(arg) for arg in our_arguments] == [their_argument(arg, added) for arg in their_arguments]
