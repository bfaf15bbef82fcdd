"""Feeding and fetching sparse tensors, and what is known of their shapes. The op table checks the ops."""

import numpy as np
import pytest

import tensormill as tf

VALUE = tf.SparseTensorValue([[0, 1], [1, 2]], [3, 4], [2, 3])


@pytest.mark.parametrize("shape", [None, [None, 3], [2, 3]])
@pytest.mark.parametrize("feed", [VALUE, tuple(VALUE)])
def test_a_placeholder_is_fed_and_fetched(session, shape, feed):
    x = tf.sparse_placeholder(tf.int32, shape, name="x")
    assert (x.values.name, x.dtype) == ("x/values:0", tf.int32)
    for value in session.run({"x": x}, {x: feed})["x"], x.eval({x: feed}):
        assert isinstance(value, tf.SparseTensorValue)
        assert [part.tolist() for part in value] == list(VALUE)


def test_the_shape_may_be_a_constant_that_is_fed_as_well(session):
    x = tf.sparse.placeholder(tf.float32, tf.constant([2, 3], tf.int64))
    product = tf.sparse_tensor_dense_matmul(x, tf.ones([3, 1]))
    assert product.shape == [2, 1]
    assert session.run(product, {x: VALUE}).tolist() == [[3], [4]]


def test_constant_shapes_are_followed():
    x = tf.convert_to_tensor_or_sparse_tensor(VALUE)
    assert tf.sparse.to_dense(x).shape == tf.sparse.add(x, x).shape == x.get_shape() == [2, 3]
    assert tf.sparse.transpose(x).shape == tf.sparse.reshape(x, [-1, 2]).shape == [3, 2]
    assert tf.sparse.concat(1, [x, x]).shape == [2, 6]
    assert tf.sparse.expand_dims(x).shape == [2, 3, 1]
    with pytest.raises(ValueError, match="Cannot reshape"):
        tf.sparse.reshape(x, [-1, 4])


def test_it_passes_through_branches_and_grows_in_loops(session):
    x = tf.SparseTensor(*VALUE)
    chosen = tf.cond(tf.constant(True), lambda: tf.identity(x * 2), lambda: x)
    _, grown = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.sparse.concat(0, [y, x])), (0, chosen))
    assert session.run(tf.sparse.to_dense(grown)).tolist() == [[0, 6, 0], [0, 0, 8]] + [[0, 3, 0], [0, 0, 4]] * 2


def test_parts_that_disagree_are_refused():
    with pytest.raises(ValueError, match="compatible"):
        tf.SparseTensor([[0, 1]], [3, 4], [2, 3])
    with pytest.raises(TypeError, match="SparseTensor"):
        tf.sparse.to_dense(np.zeros(3))


def test_either_engine_reads_what_the_other_serializes(on_both):
    ours, theirs = on_both(lambda tf: tf.Session().run(tf.serialize_sparse(tf.SparseTensor(*VALUE))))
    for dense in on_both(
        lambda tf: tf.Session().run(tf.sparse.to_dense(tf.deserialize_many_sparse(np.stack([ours, theirs]), tf.int32)))
    ):
        assert dense.tolist() == [[[0, 3, 0], [0, 0, 4]]] * 2


def test_static_shapes_broadcast():
    assert tf.broadcast_static_shape([None, 1, None, 1], [3, 4, 1]).as_list() == [None, 3, 4, 1]
    assert tf.broadcast_static_shape(tf.TensorShape(None), [1]).rank is None
    with pytest.raises(ValueError, match="Incompatible"):
        tf.broadcast_static_shape([2], [3])
