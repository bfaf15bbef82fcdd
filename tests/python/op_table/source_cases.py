"""Constants, ops that pass a value on, and plain writes to variables."""

import numpy as np

from op_table.case import Case, call, extremes, integers, normal, raw


def written(write, initial, **options):
    def function(tf, value):
        variable = tf.Variable(initial)
        with tf.control_dependencies([getattr(tf, write)(variable, value, **options)]):
            return variable.read_value()

    return function


def after_nothing(tf, x):
    with tf.control_dependencies([tf.no_op()]):
        return tf.identity(x)


def is_initialized(tf):
    return [tf.is_variable_initialized(tf.Variable(1.0, collections=keys)) for keys in (None, [])]


def differentiate_prevented(tf, x):
    return tf.gradients(tf.raw_ops.PreventGradient(input=x, message="why"), x)


CASES = [
    Case(
        "constants", lambda tf: [tf.constant(value) for value in (1, 2**40, 1.5, True, "a", [[1, 2]], [], extremes())]
    ),
    Case("a constant repeats its last element", lambda tf: tf.constant([1, 2], shape=[2, 3])),
    Case("identity", call("identity"), normal(2, 3)),
    Case("identity of strings", call("identity"), np.array([b"a", b""], object)),
    Case("stop_gradient", lambda tf, x: tf.stop_gradient(x) * x, normal(2, 3)),
    Case("only stop_gradient", call("stop_gradient"), normal(2, 3)),
    Case("Snapshot", raw("Snapshot", "input"), normal(2, 3), order=0),
    Case("PreventGradient", raw("PreventGradient", "input"), normal(2, 3), order=0),
    Case("PreventGradient's gradient", differentiate_prevented, normal(3), fails=True),
    Case("no_op", after_nothing, normal(3)),
    Case("placeholder_with_default", call("placeholder_with_default", [None, 3]), normal(2, 3)),
    Case("a default of another shape", call("placeholder_with_default", [4]), normal(3), fails=True, static=True),
    Case("a placeholder that is not fed", lambda tf: tf.placeholder(tf.float32) + 1, fails=True),
    Case("is_variable_initialized", is_initialized),
    Case("an uninitialised variable", lambda tf: tf.Variable(1.0, collections=[]) + 1, fails=True),
    Case("assign another shape", lambda tf, x: tf.assign(tf.Variable([1.0]), x, False), normal(2, 3), order=0),
]

for write in "assign", "assign_add", "assign_sub":
    CASES += [
        Case(write, written(write, normal(3, 7)), normal(3, 7, seed=1), order=0),
        Case(f"{write} int64", written(write, np.int64(5), use_locking=True), integers(dtype=np.int64)),
        Case(f"{write} empty", written(write, normal(0, 2)), normal(0, 2), order=0),
        Case(f"{write} mismatch", written(write, normal(3, 7)), normal(7), fails=True),
    ]
