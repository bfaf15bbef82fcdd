"""Tensor subscripts mean what NumPy's do."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tensormill as tf


@settings(deadline=None, derandomize=True, database=None, max_examples=200)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
def test_a_subscript_and_its_gradient_select_numpys_elements(data, shape):
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    array = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    selected = np.zeros_like(array)
    selected[index] = array[index]
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, shape)
        y = x[index]
        value, [gradient] = session.run([y, tf.gradients(y, x, y)], {x: array})
    assert y.shape == array[index].shape
    np.testing.assert_array_equal(value, array[index], strict=True)
    np.testing.assert_array_equal(gradient, selected, strict=True)
