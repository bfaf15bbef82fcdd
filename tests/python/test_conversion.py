"""Python and NumPy values as constants, and as the arguments of raw ops."""

import inspect

import ml_dtypes
import numpy as np
import pytest

import tensormill as tf

CONSTANTS = [
    (1, {}),
    (2**31, {}),
    (1.5, {}),
    (True, {}),
    (1j, {}),
    ("é", {}),
    ([b"a\0", b""], {}),
    ([], {}),
    ([[], []], {"dtype": "int32"}),
    ([], {"dtype": "string"}),
    ([1, 2.5], {}),
    ([np.float64(1), np.float64(2)], {}),
    (np.float64(0.1), {}),
    (np.arange(6).reshape(2, 3).T, {}),
    (np.array([1.7, -1.7]), {"dtype": "int32"}),
    (np.array(["a", "bc"]), {}),
    (np.ones(2, ml_dtypes.bfloat16), {}),
    ([1, 2], {"dtype": "float16"}),
    ([1.5, 2], {"dtype": "bfloat16"}),
    (2**63 - 1, {"dtype": "int64"}),
    (10**30, {"dtype": "float32"}),
    (3, {"dtype": "complex64"}),
    (7, {"shape": [2, 2]}),
    ([1, 2], {"shape": [2, 2]}),
    ([1, 2, 3, 4], {"shape": [2, 2]}),
    ("a", {"shape": [2]}),
    (7.0, {"shape": [0]}),
]


@pytest.mark.parametrize(("value", "options"), CONSTANTS, ids=repr)
def test_constants_match_tensorflow(on_both, value, options):
    def program(tf):
        tensor = tf.constant(value, **options)
        return tensor.dtype.name, tensor.shape.as_list(), np.asarray(tf.get_static_value(tensor), object).tolist()

    ours, theirs = on_both(program)
    assert ours == theirs


@pytest.mark.parametrize(
    ("value", "options", "error"),
    [
        (1.0, {"dtype": "int32"}, TypeError),
        ("1", {"dtype": "float32"}, TypeError),
        (1, {"dtype": "string"}, TypeError),
        (1, {"dtype": "bool"}, TypeError),
        (1j, {"dtype": "float32"}, TypeError),
        ([1, "a"], {}, TypeError),
        pytest.param(object(), {}, TypeError, id="object"),
        ([1, 2], {"shape": [3], "verify_shape": True}, TypeError),
        (None, {}, ValueError),
        ([[1], [2, 3]], {}, ValueError),
        ([1, 2, 3], {"shape": [2]}, ValueError),
    ],
    ids=repr,
)
def test_bad_constants_raise_what_tensorflow_does(tensorflow, value, options, error):
    for engine in tf, tensorflow:
        with pytest.raises(error):
            engine.constant(value, **options)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**31, "int32"),
        ([0, -1], "uint8"),
        (2**63, "int64"),
        (2**70, None),
        (np.array([2**32 + 5]), "int32"),
        (np.array([0, np.nan]), "int32"),
        (np.array([np.inf]), "int64"),
        (np.array([2.0**63]), "int64"),
    ],
    ids=repr,
)
def test_lossy_constants_are_errors(value, dtype):
    with pytest.raises(ValueError, match="does not fit"):
        tf.constant(value, dtype)


def test_constants_that_tensorflow_2_refuses_or_rounds():
    assert tf.get_static_value(tf.constant(range(2))).tolist() == [0, 1]
    assert tf.get_static_value(tf.constant([np.arange(2)])).tolist() == [[0, 1]]
    assert tf.get_static_value(tf.constant([1, 2**64 - 1], tf.uint64)).tolist() == [1, 2**64 - 1]


def test_a_constant_does_not_follow_its_array():
    array = np.zeros(1000, np.float32)
    tensor = tf.constant(array)
    array[:] = 1
    tf.get_static_value(tensor)[:] = 2
    assert not tf.get_static_value(tensor).any()


def test_shapes_and_dimensions_convert():
    shape = tf.TensorShape([2, 3])
    for value, expected in (shape, [2, 3]), (shape[0], 2), ([-1, shape[1]], [-1, 3]), (shape[:0], []):
        tensor = tf.convert_to_tensor(value)
        assert (tensor.dtype, tf.get_static_value(tensor).tolist()) == (tf.int32, expected)
    for value in tf.TensorShape([None]), tf.Dimension(None):
        with pytest.raises((TypeError, ValueError)):
            tf.convert_to_tensor(value)


def test_tensors_are_never_cast():
    x = tf.placeholder(tf.int32)
    assert tf.convert_to_tensor(x, preferred_dtype=tf.float32) is x
    with pytest.raises(ValueError, match="float32"):
        tf.convert_to_tensor(x, tf.float32)


def test_a_preferred_dtype_is_used_if_it_can_be():
    assert tf.convert_to_tensor(1, preferred_dtype=tf.float64).dtype == tf.float64
    assert tf.convert_to_tensor(1.5, preferred_dtype=tf.int32).dtype == tf.float32


def test_a_list_of_tensors_is_cast_only_on_request(session):
    narrow, wide = tf.constant(1), tf.constant(2, tf.int64)
    packed = tf.convert_to_tensor([[narrow, 2**40], [wide, 3]], tf.int64)
    assert packed.eval().tolist() == [[1, 2**40], [2, 3]]
    with pytest.raises(TypeError, match="int64 to int32"):
        tf.convert_to_tensor([[narrow], [wide]])


def test_lists_that_hold_tensors_are_packed(session):
    x = tf.placeholder(tf.float64, [])
    packed = tf.convert_to_tensor([[x, 1], [2, 3]])
    assert (packed.op.type, packed.dtype, packed.shape) == ("Pack", tf.float64, [2, 2])
    assert packed.eval({x: 0.5}).tolist() == [[0.5, 1], [2, 3]]


def test_conversion_functions_can_be_registered():
    class Metres(float):
        pass

    tf.register_tensor_conversion_function(Metres, lambda value, dtype, name, as_ref: tf.constant(100 * value, dtype))
    assert tf.get_static_value(tf.convert_to_tensor(Metres(2))) == 200


def test_raw_ops_convert_inputs_to_match_tensors():
    product = tf.raw_ops.MatMul(a=[[1, 2]], b=tf.placeholder(tf.float64, [3, 2]), transpose_b=True, name="product")
    assert (product.name, product.dtype, product.shape) == ("product:0", tf.float64, [1, 3])
    assert product.op.inputs[0].name == "product/a:0"
    assert [product.op.get_attr(name) for name in ("transpose_a", "transpose_b", "T")] == [False, True, tf.float64]


def test_raw_ops_have_signatures():
    assert list(inspect.signature(tf.raw_ops.MatMul).parameters) == ["a", "b", "transpose_a", "transpose_b", "name"]
    assert "MatMul" in dir(tf.raw_ops)
    assert not hasattr(tf.raw_ops, "NoSuchOp")


@pytest.mark.parametrize(
    "arguments", [{}, {"b": [[1.0]], "transposed": True}, {"b": [[1.0]], "transpose_a": "yes"}, {"b": "text"}]
)
def test_raw_ops_reject_bad_arguments(arguments):
    with pytest.raises(TypeError):
        tf.raw_ops.MatMul(a=[[1.0]], **arguments)
