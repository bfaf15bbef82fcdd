"""Branches by index, and the bare Switch and Merge."""

from importlib import import_module

from recorded import error_of, evaluate, recorded


@recorded
def test_switch_case(tf):
    index = tf.placeholder(tf.int32, [])
    branches = [lambda: [tf.constant(10)], lambda: [index * 7]]
    results = [
        tf.switch_case(index, branches),
        tf.switch_case(index, {1: branches[0], 0: branches[1]}, default=lambda: [-index]),
    ]
    refusals = [error_of(lambda fns=fns: tf.switch_case(index, fns)) for fns in ([], {1: branches[0]}, [3])]
    return [evaluate(tf, results, {index: value}) for value in (-1, 0, 1, 2)], refusals


@recorded
def test_switch_and_merge(tf):
    flow = import_module(f"{tf.__name__}.python.ops.control_flow_ops")
    x, pred = tf.constant([1.0, 2.0]), tf.placeholder(tf.bool, [])
    if_false, if_true = flow.switch(x, pred)
    y, index = flow.merge([if_false * 3, if_true * if_true])
    return [evaluate(tf, [y, index, tf.gradients(y, x)], {pred: value}) for value in (False, True)]


@recorded
def test_smart_cond_builds_one_branch_if_it_can(tf):
    smart = import_module(f"{tf.__name__}.python.framework.smart_cond")
    preds = True, tf.constant(False), tf.placeholder_with_default(True, [])
    results = [smart.smart_cond(pred, lambda: tf.constant(1), lambda: tf.constant(2)) for pred in preds]
    return [x.op.type for x in results], evaluate(tf, results)
