"""DType, Dimension, TensorShape, DeviceSpec and nest, beside TensorFlow's."""

import collections
import operator
import pickle

import numpy as np
import pytest

import tensormill as tf

NUMBERS = ["float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64"]
NUMBERS += ["uint8", "uint16", "uint32", "uint64"]
SHAPES = [None, [], [3], [None], [2, 3], [None, 3], [2, None], [2, 4]]


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (TypeError, ValueError, IndexError) as error:
        return type(error)


@pytest.mark.parametrize("name", [*NUMBERS, "bool", "complex64", "complex128", "string", "float32_ref"])
def test_dtype_properties(tensorflow, name):
    ours, theirs = tf.as_dtype(name), tensorflow.as_dtype(name)
    for attribute in "name", "as_datatype_enum", "is_floating", "is_integer", "is_unsigned", "is_complex", "is_bool":
        assert getattr(ours, attribute) == getattr(theirs, attribute), attribute
    assert ours.as_numpy_dtype == theirs.as_numpy_dtype
    assert (ours.base_dtype.name, ours.real_dtype.name) == (theirs.base_dtype.name, theirs.real_dtype.name)
    assert (repr(ours), str(ours)) == (repr(theirs), str(theirs))
    assert pickle.loads(pickle.dumps(ours)) is ours
    if name in NUMBERS:
        assert (ours.min, ours.max, ours.size) == (theirs.min, theirs.max, theirs.size)


def test_dtype_spellings():
    for spelling in "float32", "float", float, np.float32, np.dtype(">f4"), 1, tf.float32:
        assert tf.as_dtype(spelling) is tf.float32
        assert tf.float32 == spelling
    assert tf.as_dtype(np.array(["a"]).dtype) is tf.string
    assert tf.float32 != tf.as_dtype("float32_ref")
    assert tf.float32.is_compatible_with("float32_ref")
    assert not tf.as_dtype("float32_ref").is_compatible_with(tf.float32)
    for bad in "float33", None, 99, [1], dict:
        with pytest.raises(TypeError):
            tf.as_dtype(bad)


@pytest.mark.parametrize("function", ["add", "sub", "mul", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge"])
def test_dimension_arithmetic(on_both, function):
    function = getattr(operator, function)

    def program(tf):
        operands = [tf.Dimension(7), tf.Dimension(2), tf.Dimension(None), 3]
        return [outcome(function, a, b) for a in operands for b in operands]

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize(
    "method", ["merge_with", "is_compatible_with", "concatenate", "most_specific_compatible_shape"]
)
def test_shape_combinations(on_both, method):
    ours, theirs = on_both(lambda tf: [outcome(getattr(tf.TensorShape(a), method), b) for a in SHAPES for b in SHAPES])
    assert ours == theirs


def test_shape_queries(on_both):
    queries = [len, bool, list, str, lambda s: s.as_list(), lambda s: s.ndims, lambda s: s.num_elements()]
    queries += [lambda s: s[0], lambda s: s[-1], lambda s: s[1:], lambda s: s[:2], lambda s: s.with_rank(2)]
    queries += [lambda s: s.with_rank_at_least(2), lambda s: s.with_rank_at_most(1), lambda s: s.is_fully_defined()]
    ours, theirs = on_both(lambda tf: [outcome(query, tf.TensorShape(shape)) for shape in SHAPES for query in queries])
    assert ours == theirs


@pytest.mark.parametrize("dims", SHAPES)
def test_shapes_survive_protos_and_pickles(dims):
    shape = tf.TensorShape(dims)
    assert tf.TensorShape(shape.as_proto()) == pickle.loads(pickle.dumps(shape)) == shape


@pytest.mark.parametrize("dims", [[-1], [1.5]])
def test_bad_extents(dims):
    with pytest.raises(ValueError):
        tf.TensorShape(dims)


def test_device_spec():
    spec = tf.DeviceSpec.from_string("/job:ps/task:1/cpu:0")
    assert (spec.job, spec.replica, spec.task, spec.device_type, spec.device_index) == ("ps", None, 1, "CPU", 0)
    spec.merge_from(tf.DeviceSpec(task=2, device_type="gpu"))
    assert spec.to_string() == "/job:ps/task:2/device:GPU:0"
    with pytest.raises(ValueError, match="nonsense"):
        tf.DeviceSpec.from_string("/nonsense:x:y")


def test_nest():
    point = collections.namedtuple("Point", "x y")
    structure = {"b": point(1, [2, 3]), "a": collections.OrderedDict(z=4, y=(5,))}
    assert tf.nest.flatten(structure) == [5, 4, 1, 2, 3]
    doubled = tf.nest.map_structure(operator.add, structure, structure)
    assert repr(doubled) == repr({"b": point(2, [4, 6]), "a": collections.OrderedDict(z=8, y=(10,))})
    assert tf.nest.pack_sequence_as(structure, [10, 8, 2, 4, 6]) == doubled
    with pytest.raises(ValueError):
        tf.nest.pack_sequence_as(structure, [1])
    with pytest.raises(ValueError):
        tf.nest.assert_same_structure([1, 2], [1, [2]])
    with pytest.raises(TypeError):
        tf.nest.assert_same_structure([1], (1,))
