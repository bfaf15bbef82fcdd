"""The arithmetic and `tf.nn` functions take TensorFlow's arguments and name their results as it does."""

import functools
import inspect

import pytest

import tensormill
from tensormill.ops import complex_numbers, linalg, losses, math, nn, norms, reductions, signal, special, windows

# The expression, over x (float matrix), i (integers), b (bool) and m (image); then the name of its node.
NAMES = {
    "x + 1": "add",
    "1 - x": "sub",
    "2 * x": "mul",
    "i / i": "truediv",
    "i // 2": "floordiv",
    "i % 2": "mod",
    "x**2": "pow",
    "x @ x": "matmul",
    "-x": "Neg",
    "1 < x": "Greater",
    "b & b": "and",
    "b ^ b": "xor",
    "tf.add(x, 1)": "Add",
    "tf.divide(x, x)": "truediv",
    "tf.div(i, i)": "div",
    "tf.div_no_nan(x, x)": "div_no_nan",
    "tf.matmul(x, x)": "MatMul",
    "tf.cast(x, tf.int32)": "Cast",
    "tf.to_float(i)": "ToFloat",
    "tf.where(b, x, x)": "Select",
    "tf.clip_by_value(x, 0, 1)": "clip_by_value",
    "tf.clip_by_norm(x, 1)": "clip_by_norm",
    "tf.global_norm([x])": "global_norm/global_norm",
    "tf.reduce_mean(x)": "Mean",
    "tf.argmax(x, 1)": "ArgMax",
    "tf.nn.leaky_relu(x)": "LeakyRelu",
    "tf.nn.softmax(x)": "Softmax",
    "tf.nn.bias_add(x, [1.0, 2.0])": "BiasAdd",
    "tf.nn.xw_plus_b(x, x, [1.0, 2.0])": "xw_plus_b",
    "tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=x)": "logistic_loss",
    "tf.nn.moments(x, [0])[1]": "moments/Squeeze_1",
    "tf.nn.batch_normalization(x, x, x, x, x, 0.1)": "batchnorm/add_1",
    "tf.nn.l2_normalize(x)": "l2_normalize",
    "tf.nn.conv2d(m, m, 1, 'SAME')": "Conv2D",
    "tf.nn.conv2d_transpose(m, m, [1, 1, 1, 1], 1)": "conv2d_transpose",
    "tf.nn.max_pool(m, 1, 1, 'SAME')": "MaxPool",
}


@pytest.mark.parametrize("expression", NAMES)
def test_node_names(expression, on_both):
    def program(tf):
        x, m = tf.placeholder(tf.float32, [2, 2]), tf.placeholder(tf.float32, [1, 1, 1, 1])
        scope = {"tf": tf, "x": x, "m": m, "i": tf.placeholder(tf.int32), "b": tf.placeholder(tf.bool)}
        return eval(expression, scope).op.name

    assert on_both(program) == (NAMES[expression],) * 2


def published():
    owners = complex_numbers, linalg, losses, math, nn, norms, reductions, signal, special, windows
    modules = {module.__name__ for module in owners}
    for prefix in "", "math.", "nn.", "linalg.", "signal.":
        space = getattr(tensormill, prefix[:-1], tensormill)
        yield from (prefix + name for name, value in vars(space).items() if getattr(value, "__module__", "") in modules)


@pytest.mark.parametrize("path", sorted(published()))
def test_arguments(path, tensorflow):
    """TensorFlow 2 has added to matmul, and dropped the argument that made cross entropies take keywords."""
    ours, theirs = (
        list(inspect.signature(functools.reduce(getattr, path.split("."), tf)).parameters)
        for tf in (tensormill, tensorflow)
    )
    older = {"nn.swish": "name", "nn.sigmoid_cross_entropy_with_logits": "targets"}.get(path)  # TensorFlow 1's own.
    assert [name for name in ours if name not in ("_sentinel", older)] == [name for name in theirs if name in ours]
    assert set(theirs) - set(ours) <= {"output_type", "grad_a", "grad_b", "perturb_singular", "beta"}
