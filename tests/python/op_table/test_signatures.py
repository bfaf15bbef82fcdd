"""Each op has TensorFlow's inputs, outputs, attributes and defaults, so that either engine reads the other's graphs."""

import pytest

from tensormill import _core

# Names that start with an underscore belong to the engine.
OPS = [name for name in _core.op_names() if not name.startswith("_")]


def our_argument(arg):
    return arg.name, arg.dtype or 0, arg.type_attr, arg.number_attr, arg.is_ref


def their_argument(arg):
    return arg.name, arg.type, arg.type_attr or arg.type_list_attr, arg.number_attr, arg.is_ref


def their_default(tf, attr):
    field = attr.default_value.WhichOneof("value")
    value = getattr(attr.default_value, field)
    if field == "list":
        return [item for _, items in value.ListFields() for item in items]
    if field == "shape":
        return None if value.unknown_rank else tuple(tf.TensorShape(value).as_list())
    return value


@pytest.mark.parametrize("name", OPS)
def test_signature(name, tensorflow):
    from tensorflow.python.framework import op_def_registry

    ours, theirs = _core.find_op(name), op_def_registry.get(name)
    assert list(map(our_argument, ours.inputs)) == list(map(their_argument, theirs.input_arg))
    assert list(map(our_argument, ours.outputs)) == list(map(their_argument, theirs.output_arg))

    their_attrs = {attr.name: attr for attr in theirs.attr}
    for attr in ours.attrs:
        other = their_attrs.pop(attr.name)
        assert (attr.kind, attr.has_default) == (other.type, other.HasField("default_value")), attr.name
        assert not attr.has_default or attr.default == their_default(tensorflow, other), attr.name
    # TensorFlow 2 has added attributes, and always with a default.
    assert [name for name, attr in their_attrs.items() if not attr.HasField("default_value")] == []
