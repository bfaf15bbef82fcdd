"""Activations, biases, softmax, losses, normalisation and dropout."""

import numpy as np

from op_table.case import Case, call, extremes, in_float64, integers, normal, raw, uniform

CASES = []

for name in "relu", "relu6", "leaky_relu", "elu", "selu", "softplus", "softsign":
    f = call(f"nn.{name}")
    order = 1 if name == "softsign" else 2  # TensorFlow cannot differentiate SoftsignGrad.
    CASES += [
        Case(name, f, normal(7, 19) * 4, order=order),
        Case(f"{name} at its corners", f, np.float64([-1, 0, 6]), order=1, rtol=1e-7),
        Case(f"{name} float16", f, normal(21, dtype=np.float16), order=1, reference=in_float64(f)),
        Case(f"{name} empty", f, normal(0, 3), order=1),
        Case(f"{name} extremes", f, extremes()[np.abs(extremes()) > 1e-3], order=0, atol=2e-38),
    ]

TINY = np.float32([-1e-8, -1e-20])
CASES += [
    Case("relu integers", lambda tf, x: (tf.nn.relu(x), tf.nn.relu6(x)), extremes(np.int32)),
    Case("relu keeps NaN", call("nn.relu"), np.float32([np.nan]), order=0),
    Case("leaky_relu steep", call("nn.leaky_relu", -3), normal(9)),
    Case("leaky_relu integers", call("nn.leaky_relu"), integers(9)),
    Case("leaky_relu fed slope", call("nn.leaky_relu"), normal(9), np.float32(0.3),
         reference=lambda tf, x, alpha: tf.maximum(x, alpha * x)),
    Case("elu near zero", call("nn.elu"), TINY, expected=TINY),
    Case("softsign twice", call("nn.softsign"), normal(9), reference=lambda tf, x: x / (1 + abs(x))),
    Case("ReluGrad mismatch", raw("ReluGrad", "gradients", "features"), normal(2, 3), normal(3), fails=True),
    Case("bias_add", call("nn.bias_add"), normal(7, 10), normal(10)),
    Case("bias_add images", call("nn.bias_add"), normal(2, 3, 5, 3), normal(3)),
    Case("bias_add channels first", call("nn.bias_add", "NCHW"), normal(2, 3, 5, 4), normal(3)),
    Case("bias_add empty", call("nn.bias_add"), normal(0, 3), normal(3), order=1),
    Case("bias_add integers", call("nn.bias_add"), integers(2, 3), integers(3)),
    Case("bias_add mismatch", call("nn.bias_add"), normal(2, 3), normal(1), fails=True),
    Case("bias_add to a vector", call("nn.bias_add"), normal(3), normal(3), fails=True),
    Case("bias_add of a matrix", call("nn.bias_add"), normal(2, 3), normal(1, 3), fails=True),
    Case("xw_plus_b", call("nn.xw_plus_b"), normal(4, 5), normal(5, 3), normal(3)),
    Case("relu_layer", call("nn.relu_layer"), normal(4, 5), normal(5, 3), normal(3)),
]  # fmt: skip

CONFIDENT = np.float32([[1e4, 0, -1e4], [-1e30, -1e30, -1e30], [0, -np.inf, 1], [88, 89, 90]])


def of_transpose(function):
    """TensorFlow's own softmax over another axis needs to know the rank."""
    return lambda tf, x: tf.transpose(function(tf, tf.transpose(x)))


for name in "softmax", "log_softmax":
    f = call(f"nn.{name}")
    CASES += [
        Case(name, f, normal(7, 10)),
        Case(f"{name} long vector", f, normal(1031, dtype=float), order=1),
        Case(f"{name} three axes", f, normal(2, 3, 5), order=1),
        Case(f"{name} first axis", call(f"nn.{name}", 0), normal(2, 3, 5), reference=of_transpose(f)),
        Case(f"{name} float16", f, normal(3, 5, dtype=np.float16), order=1, reference=in_float64(f)),
        Case(f"{name} empty", f, normal(0, 3), order=1),
        Case(f"{name} of no class", f, normal(3, 0), order=0),
        Case(f"{name} confident", f, CONFIDENT, order=0),
        Case(f"{name} scalar", f, normal(), fails=True),
        Case(f"{name} axis out of range", call(f"nn.{name}", 2), normal(2, 3), fails="InvalidArgumentError"),
    ]


def loss(name, **options):
    return lambda tf, logits, labels: getattr(tf.nn, name)(logits=logits, labels=labels, **options)


def distributions(*shape, axis=-1):
    weights = uniform(*shape)
    return weights / weights.sum(axis, keepdims=True)


def by_definition(tf, logits, labels):
    """Labels that are distributions, so that the gradients are the same."""
    return -tf.reduce_sum(tf.nn.softmax(labels) * tf.nn.log_softmax(logits), -1)


def dense_on_softmax(tf, logits, labels):
    return tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(labels), logits)


DENSE = loss("softmax_cross_entropy_with_logits")
DENSE_V2 = loss("softmax_cross_entropy_with_logits_v2")
RAW_DENSE = raw("SoftmaxCrossEntropyWithLogits", "features", "labels")
SPARSE = loss("sparse_softmax_cross_entropy_with_logits")
LOGISTIC = loss("sigmoid_cross_entropy_with_logits")

CASES += [
    Case("cross entropy", DENSE, normal(7, 10), distributions(7, 10)),
    Case("cross entropy v2", DENSE_V2, normal(7, 10), uniform(7, 10), order=1),
    Case("cross entropy v2 twice", dense_on_softmax, normal(3, 5), normal(3, 5, seed=1), reference=by_definition),
    Case("cross entropy three axes", DENSE_V2, normal(2, 3, 5), distributions(2, 3, 5), order=1),
    Case("cross entropy vector", DENSE_V2, normal(5), distributions(5), order=1),
    Case("cross entropy first axis", loss("softmax_cross_entropy_with_logits", dim=0), normal(2, 3, 5),
         distributions(2, 3, 5, axis=0), order=1),
    Case("cross entropy empty", DENSE, normal(0, 3), normal(0, 3), order=1, static=True),
    Case("cross entropy confident", DENSE, CONFIDENT, distributions(4, 3), order=1),
    Case("cross entropy integer labels", DENSE, normal(3, 3), np.eye(3, dtype=np.int32)),
    Case("cross entropy broadcasts", RAW_DENSE, normal(4, 3), distributions(1, 3), order=0, static=True),
    Case("cross entropy mismatch", DENSE, normal(4, 3), normal(4, 2), fails=True),
    Case("cross entropy by position", call("nn.softmax_cross_entropy_with_logits"), normal(3), normal(3),
         fails="ValueError"),
    Case("sparse cross entropy", SPARSE, normal(7, 10), integers(7, low=0)),
    Case("sparse three axes", SPARSE, normal(2, 3, 10, dtype=float), integers(2, 3, low=0, dtype=np.int64), order=1),
    Case("sparse vector", SPARSE, normal(5), np.int32(3), order=1),
    Case("sparse float16", SPARSE, normal(3, 10, dtype=np.float16), integers(3, low=0), order=1),
    Case("sparse empty", SPARSE, normal(0, 3), integers(0), order=1),
    Case("sparse confident", SPARSE, CONFIDENT, np.int32([2, 1, 2, 0]), order=1),
    Case("sparse label too great", SPARSE, normal(2, 3), np.int32([0, 3]), fails=True),
    Case("sparse label negative", SPARSE, normal(2, 3), np.int64([-1, 0]), fails=True),
    Case("sparse of no class", SPARSE, normal(2, 0), np.int32([0, 0]), fails=True),
    Case("sparse batch mismatch", SPARSE, normal(2, 3), np.int32([0]), fails=True),
    Case("sparse labels transposed", SPARSE, normal(2, 3, 10), integers(3, 2, low=0), fails=True),
    Case("sparse with one-hot labels", SPARSE, normal(3, 3), np.eye(3, dtype=np.int32), fails=True),
    Case("logistic loss", LOGISTIC, normal(7, 3) * 4, uniform(7, 3, low=0, high=1)),
    Case("logistic loss confident", LOGISTIC, np.float32([[-1e30, -50, 0, 50, 1e30]] * 2),
         np.float32([[0] * 5, [1] * 5]), order=0, atol=0),
    Case("logistic loss mismatch", LOGISTIC, normal(3, 1), normal(3), fails=True, static=True),
    Case("weighted logistic loss", loss("weighted_cross_entropy_with_logits", pos_weight=2.5), normal(7, 3),
         uniform(7, 3, low=0, high=1)),
    Case("l2_loss", call("nn.l2_loss"), normal(7, 19)),
    Case("l2_loss scalar", call("nn.l2_loss"), normal(dtype=float)),
    Case("l2_loss empty", call("nn.l2_loss"), normal(0, 2)),
]  # fmt: skip

SCORES = np.float32([[1, 3, 3, 0], [2, 2, 2, 2], [0, 1, 5, 2], [np.nan, 1, 2, 3], [0, 1, 2, np.inf], [4, 3, 2, 1]])
for k in 0, 1, 2, 5:
    CASES.append(Case(f"in_top_k {k}", call("nn.in_top_k", k), SCORES, np.int32([2, 3, 3, 3, 3, 1])))


def batch_normalization(tf, x, offset, scale):
    mean, variance = tf.nn.moments(x, [0, 1])
    return [tf.nn.batch_normalization(x, mean, variance, *rest, 1e-3) for rest in ((offset, scale), (None, None))]


CASES += [
    Case("in_top_k fed k", call("nn.in_top_k"), normal(9, 10), integers(9, low=0, dtype=np.int64), np.int64(4)),
    Case(
        "InTopK targets out of range", raw("InTopK", "predictions", "targets", k=9), normal(3, 2), np.int32([-1, 1, 2])
    ),
    Case("in_top_k empty", call("nn.in_top_k", 1), normal(0, 3), integers(0)),
    Case("in_top_k mismatch", call("nn.in_top_k", 1), normal(2, 3), integers(3), fails=True),
    Case("moments", call("nn.moments", [0, 2]), normal(3, 5, 7)),
    Case("moments keep_dims", call("nn.moments", [-1], keep_dims=True), normal(3, 19) + 100, order=0, rtol=1e-4),
    Case("moments float16", call("nn.moments", [0]), normal(33, 2, dtype=np.float16), order=1),
    Case("batch_normalization", batch_normalization, normal(3, 5, 7), normal(7), uniform(7), rtol=1e-4),
    Case("zero_fraction", call("nn.zero_fraction"), integers(7, 9, low=0, high=3)),
    Case("dropout", call("nn.dropout", 0.75, seed=3), normal(7, 19), order=1),
    Case(
        "dropout fed rate",
        lambda tf, x, rate: tf.nn.dropout(x, rate=rate, seed=3),
        normal(7, 19),
        np.float32(0.4),
        order=0,
    ),
    Case("dropout of rows", call("nn.dropout", 0.5, [7, 1], seed=3), normal(7, 19), order=1),
    Case("dropout of nothing", call("nn.dropout", 1.0), normal(7)),
    Case("dropout of everything", call("nn.dropout", 0.0), normal(7), fails=True),
    Case("dropout of integers", call("nn.dropout", 0.5), integers(7), fails=True),
]
