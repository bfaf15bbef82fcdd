"""The list and optional ops that only TensorFlow 2's functions use. test_tensor_array.py has the others."""

import numpy as np

from op_table.case import Case, normal, strings

i32 = np.int32


def listed(tf, x):
    return tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=[-1])


def stacked(tf, handle):
    return tf.raw_ops.TensorListStack(input_handle=handle, element_shape=[2], element_dtype=tf.float32)


def scatter(op, **inputs):
    def function(tf, x, indices):
        return stacked(tf, getattr(tf.raw_ops, op)(tensor=x, indices=indices, element_shape=[2], **inputs))

    return function


def scatter_into(tf, start, x, indices):
    handle = tf.raw_ops.TensorListScatterIntoExistingList(input_handle=listed(tf, start), tensor=x, indices=indices)
    return stacked(tf, handle)


def scatter_into_padded(tf, start, x, indices):
    """TensorFlow cannot differentiate a list that has grown, so this gives it one that is long enough."""
    return scatter_into(tf, tf.pad(start, [[0, 1], [0, 0]]), x, indices)


def set_item(resizes):
    def function(tf, start, index, item):
        inputs = {"input_handle": listed(tf, start), "index": index, "item": item}
        return stacked(tf, tf.raw_ops.TensorListSetItem(**inputs, resize_if_index_out_of_bounds=resizes))

    return function


def element_shapes(tf, x):
    lists = listed(tf, x), tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=-1)
    shapes = [tf.raw_ops.TensorListElementShape(input_handle=each, shape_type=tf.int64) for each in lists]
    return tf.reshape(shapes[0], [1]), tf.reshape(shapes[1], [])


def concat(tf, x):
    return tuple(tf.raw_ops.TensorListConcat(input_handle=listed(tf, x), element_dtype=tf.float32, element_shape=[2]))


def batches(tf, x, y):
    lists = tf.stack([listed(tf, x), listed(tf, y)])
    longer = tf.raw_ops.TensorListPushBackBatch(input_handles=lists, tensor=y)
    joined = tf.raw_ops.TensorListConcatLists(input_a=longer, input_b=lists, element_dtype=tf.float32)
    return [stacked(tf, each) for each in tf.unstack(joined, 2)]


def list_sums(tf, x, y):
    return stacked(tf, tf.raw_ops.AddN(inputs=[listed(tf, x), tf.raw_ops.ZerosLike(x=listed(tf, x)), listed(tf, y)]))


def values_of(tf, optional, *dtypes):
    return tf.raw_ops.OptionalGetValue(optional=optional, output_types=dtypes, output_shapes=[None] * len(dtypes))


def optionals(tf, x, text):
    some, none = tf.raw_ops.OptionalFromValue(components=[x, text]), tf.raw_ops.OptionalNone()
    return [tf.raw_ops.OptionalHasValue(optional=each) for each in (some, none)] + values_of(
        tf, some, x.dtype, text.dtype
    )


def optional_sums(tf, x, y):
    a, b = (tf.raw_ops.OptionalFromValue(components=[each]) for each in (x, y))
    return values_of(tf, tf.raw_ops.AddN(inputs=[a, tf.raw_ops.ZerosLike(x=a), b]), x.dtype)


def through_optional(tf, x):
    return values_of(tf, tf.raw_ops.OptionalFromValue(components=[x * x]), x.dtype)


def row(name, function, *inputs, order=0, **options):
    return Case(name, function, *inputs, order=order, **options)


CASES = [
    row("TensorListScatter", scatter("TensorListScatter"), normal(2, 2), i32([3, 0]), order=1),
    row("TensorListScatterV2", scatter("TensorListScatterV2", num_elements=5), normal(2, 2), i32([3, 0]), order=1),
    row(
        "TensorListScatterV2 too far",
        scatter("TensorListScatterV2", num_elements=2),
        normal(1, 2),
        i32([2]),
        fails=True,
    ),
    row("TensorListScatter below zero", scatter("TensorListScatter"), normal(1, 2), i32([-1]), fails=True),
    row("TensorListScatterIntoExistingList grows", scatter_into, normal(2, 2), normal(2, 2, seed=1), i32([2, 1])),
    row(
        "TensorListScatterIntoExistingList's gradient",
        scatter_into,
        normal(2, 2),
        normal(2, 2, seed=1),
        i32([2, 1]),
        order=1,
        reference=scatter_into_padded,
        static=True,
    ),
    row("TensorListSetItem grows", set_item(True), normal(2, 2), i32(3), normal(2)),
    row("TensorListSetItem too far", set_item(False), normal(2, 2), i32(3), normal(2), fails=True),
    row("TensorListElementShape", element_shapes, normal(3, 2)),
    row("TensorListConcat", concat, normal(3, 2)),
    row("batches of lists", batches, normal(3, 2), normal(2, 2)),
    row("sums of lists", list_sums, normal(3, 2), normal(3, 2, seed=1)),
    row("optionals", optionals, normal(3), strings(2)),
    row("sums of optionals", optional_sums, normal(3), normal(3, seed=1)),
    row("through an optional", through_optional, normal(3), order=1),
    row("an empty optional", lambda tf, x: values_of(tf, tf.raw_ops.OptionalNone(), x.dtype), normal(), fails=True),
]
