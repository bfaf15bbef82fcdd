"""tf.losses, tf.metrics and their contrib forms, against TensorFlow 1.14."""

from importlib import import_module

import numpy as np

from recorded import error_of, evaluate, numbers, recorded

SCORES = (numbers(6, 4) + 1) / 2
TRUTH = (numbers(6, 4, seed=1) > 0).astype(np.float32)
CLASSES = np.int64([0, 3, 1, 1, 3, 0])
ROW_WEIGHTS = np.float32([1, 0, 2, 0.5, 1, 3])
COLUMN = ROW_WEIGHTS[:, None]
SETS = np.int64([[0, 1], [3, 3], [2, 7], [1, 0], [3, 2], [0, 2]])

LOSSES = {
    "absolute_difference": (TRUTH, SCORES, COLUMN),
    "compute_weighted_loss": (SCORES, 0.0),
    "cosine_distance": (TRUTH, SCORES, 1, COLUMN),
    "hinge_loss": (TRUTH, SCORES * 3 - 1, COLUMN),
    "huber_loss": (TRUTH, SCORES, COLUMN, 0.4),
    "log_loss": (TRUTH, SCORES, TRUTH),
    "mean_pairwise_squared_error": (TRUTH, SCORES, COLUMN),
    "mean_squared_error": (TRUTH, SCORES),
    "sigmoid_cross_entropy": (TRUTH, SCORES, COLUMN, 0.1),
    "softmax_cross_entropy": (np.eye(4)[CLASSES], SCORES, ROW_WEIGHTS, 0.1),
    "sparse_softmax_cross_entropy": (CLASSES[:, None], SCORES, COLUMN),
}

CONTRIB_LOSSES = {
    "absolute_difference": (SCORES, TRUTH, ROW_WEIGHTS),
    "compute_weighted_loss": (SCORES, COLUMN),
    "hinge_loss": (SCORES, TRUTH),
    "log_loss": (SCORES, TRUTH, ROW_WEIGHTS),
    "mean_squared_error": (SCORES, TRUTH, 2.0),
    "sigmoid_cross_entropy": (SCORES, TRUTH, ROW_WEIGHTS, 0.1),
    "softmax_cross_entropy": (SCORES, np.eye(4)[CLASSES], ROW_WEIGHTS, 0.1),
    "sparse_softmax_cross_entropy": (SCORES, CLASSES, COLUMN),
}


def as_tensors(tf, arguments):
    return [tf.constant(x) if isinstance(x, np.ndarray) else x for x in arguments]


@recorded(cases={name: name for name in LOSSES})
def test_loss(tf, name):
    loss = getattr(tf.losses, name)(*as_tensors(tf, LOSSES[name]))
    return evaluate(tf, loss), loss.dtype, loss.name.split("/")[0], tf.losses.get_losses() == [loss]


@recorded(cases={name: name for name in CONTRIB_LOSSES})
def test_contrib_loss(tf, name):
    loss = getattr(tf.contrib.losses, name)(*as_tensors(tf, CONTRIB_LOSSES[name]))
    return evaluate(tf, loss), len(tf.contrib.losses.get_losses())


@recorded
def test_reductions(tf):
    x = tf.constant(SCORES[:3, :2])
    losses = [tf.losses.compute_weighted_loss(x, COLUMN[:3], reduction=r) for r in sorted({*tf.losses.Reduction.all()})]
    nothing = tf.losses.compute_weighted_loss(x, 0.0)
    return evaluate(tf, [losses, tf.gradients(losses, x), tf.gradients(nothing, x)])


@recorded
def test_total_loss(tf):
    none = tf.losses.get_regularization_loss()
    tf.losses.add_loss(tf.constant(1.0))
    tf.losses.mean_squared_error(TRUTH, SCORES, loss_collection=None)
    with tf.name_scope("tower"):
        tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.constant(4.0))
    totals = [tf.losses.get_total_loss(), tf.losses.get_total_loss(False), tf.losses.get_regularization_loss("tower")]
    return evaluate(tf, [none, totals]), len(tf.losses.get_regularization_losses("other"))


@recorded
def test_unknown_ranks(tf):
    labels, logits, weights = tf.placeholder(tf.int64), tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits, weights)
    accuracy = tf.metrics.accuracy(labels, tf.argmax(logits, 1), weights)[1]
    return [
        evaluate(tf, [loss, accuracy], {labels: y, logits: SCORES, weights: w})
        for y, w in [(CLASSES, ROW_WEIGHTS), (CLASSES[:, None], COLUMN), (CLASSES, 2)]
    ]


@recorded
def test_refusals(tf):
    scores = tf.constant(SCORES)
    return [
        error_of(lambda: tf.losses.mean_squared_error(TRUTH, scores, ROW_WEIGHTS[:4]), "can not be broadcast"),
        error_of(lambda: tf.losses.mean_squared_error(TRUTH[:, :1], scores)),
        error_of(lambda: tf.losses.log_loss(TRUTH, scores, reduction="median")),
        error_of(lambda: tf.metrics.auc(TRUTH, scores, curve="DET")),
        error_of(lambda: evaluate(tf, tf.metrics.auc(TRUTH, scores * 3)), "predictions must be in [0, 1]"),
        error_of(lambda: evaluate(tf, tf.metrics.mean_iou(*as_tensors(tf, [CLASSES, CLASSES, 3])))),
    ]


def metric(function, *arguments, **options):
    """The arguments that are functions are given a batch of scores, which is a tensor."""
    return function, arguments, options


def scores(tf, x):
    return x


def verdicts(tf, x):
    return x > 0.4


def best(tf, x):
    return tf.argmax(x, 1)


def ranked(tf, x):
    return tf.nn.top_k(x, 2).indices


def ragged(tf, _):
    return tf.SparseTensor([[0, 0], [0, 1], [1, 0], [2, 0], [3, 1], [4, 0], [5, 0], [5, 1]], SETS.ravel()[:8], [6, 2])


OUTCOMES = ["true_positives", "true_negatives", "false_positives", "false_negatives", "precision", "recall"]
ERRORS = ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error"]
METRICS = [
    metric("mean", scores, ROW_WEIGHTS),
    metric("mean_tensor", lambda tf, x: x[:, 0], ROW_WEIGHTS),
    metric("percentage_below", scores, 0.3),
    metric("accuracy", CLASSES[:, None], best, COLUMN),
    metric("mean_relative_error", TRUTH, scores, TRUTH * 2),
    metric("mean_cosine_distance", TRUTH, scores, 1, COLUMN),
    metric("mean_iou", CLASSES, best, 5, ROW_WEIGHTS),
    metric("mean_per_class_accuracy", CLASSES, best, 5, ROW_WEIGHTS),
    *(metric(name, TRUTH, scores, COLUMN) for name in ERRORS),
    *(metric(name, TRUTH, verdicts, COLUMN) for name in OUTCOMES),
    *(metric(f"{name}_at_thresholds", TRUTH, scores, [0.2, 0.7], COLUMN) for name in OUTCOMES),
    metric("auc", TRUTH, scores, COLUMN),
    metric("auc", TRUTH, scores, thresholds=[0.6, 0.3], summation_method="minoring"),
    metric("auc", TRUTH, scores, curve="PR", summation_method="majoring", name="pr"),
    metric("auc", TRUTH, scores, curve="PR", summation_method="careful_interpolation", num_thresholds=9),
    metric("sensitivity_at_specificity", TRUTH, scores, 0.6),
    metric("specificity_at_sensitivity", TRUTH, scores, 0.6),
    metric("precision_at_k", SETS, scores, 2, weights=ROW_WEIGHTS),
    metric("sparse_precision_at_k", CLASSES, scores, 2, 3),
    metric("recall_at_k", SETS, scores, 2),
    metric("recall_at_k", ragged, scores, 3, 3),
    metric("precision_at_top_k", ragged, ranked),
    metric("recall_at_top_k", CLASSES, ranked, 2),
    metric("average_precision_at_k", SETS, scores, 3, ROW_WEIGHTS),
    metric("sparse_average_precision_at_k", ragged, scores, 3),
]

CONTRIB_METRICS = [
    metric("f1_score", TRUTH, scores, COLUMN),
    metric("streaming_concat", lambda tf, x: x[:2], axis=1, max_size=6),
    metric("streaming_covariance", scores, TRUTH, COLUMN),
    metric("streaming_pearson_correlation", scores, TRUTH),
    metric("streaming_accuracy", best, CLASSES),
    metric("streaming_auc", scores, TRUTH),
    metric("streaming_mean", scores),
    metric("streaming_mean_iou", best, CLASSES, 4, ROW_WEIGHTS),
    metric("streaming_mean_relative_error", scores, TRUTH, TRUTH),
    metric("streaming_mean_tensor", lambda tf, x: x[0]),
    metric("streaming_percentage_less", scores, 0.3),
    metric("streaming_recall_at_k", scores, CLASSES, 2),
    *(metric(f"streaming_{name}", scores, TRUTH) for name in ERRORS),
    *(metric(f"streaming_{name}", verdicts, TRUTH) for name in OUTCOMES),
    *(metric(f"streaming_{name}_at_thresholds", scores, TRUTH, [0.5]) for name in OUTCOMES[-2:]),
    *(metric(f"streaming_sparse_{name}_at_k", scores, SETS, 2) for name in OUTCOMES[-2:]),
]


def stream(tf, module, case):
    """The variables and collections of a metric, and what it gives over two batches."""
    name, arguments, options = case
    x = tf.placeholder(tf.float32, SCORES.shape)
    arguments = as_tensors(tf, [argument(tf, x) if callable(argument) else argument for argument in arguments])
    value, update = getattr(module, name)(*arguments, metrics_collections=["m"], updates_collections=["u"], **options)
    assert tf.get_collection("m") == [value] and tf.get_collection("u") == [update]
    assert tf.get_collection(tf.GraphKeys.METRIC_VARIABLES) == tf.local_variables()
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        updates = [session.run(update, {x: batch}) for batch in (SCORES, SCORES[::-1] ** 2)]
        results = session.run(value), None if name == "streaming_concat" else updates
    return [f"{v.name} {v.dtype.base_dtype.name}" for v in tf.local_variables()], value.dtype, value.shape, results


def by_name(cases):
    return {f"{case[0]} {index}": case for index, case in enumerate(cases)}


@recorded(cases=by_name(METRICS))
def test_metric(tf, case):
    return stream(tf, tf.metrics, case)


@recorded(cases=by_name(CONTRIB_METRICS))
def test_contrib_metric(tf, case):
    return stream(tf, tf.contrib.metrics, case)


@recorded
def test_aggregation(tf):
    metrics = tf.contrib.metrics
    values, updates = metrics.aggregate_metric_map({"a": tf.metrics.mean(2.0), "b": tf.metrics.mean([1.0, 5.0])})
    batch = metrics.accuracy(tf.constant(CLASSES), tf.constant(CLASSES[::-1]), tf.constant(ROW_WEIGHTS))
    return sorted(values), evaluate(tf, [updates, batch]), [v.name for v in tf.local_variables()]


@recorded
def test_what_later_versions_changed(tf):
    normalized = tf.nn.fused_batch_norm(numbers(4, 1, 1, 1) / 1000, [1.0], [0.0], epsilon=0)[0]
    unique = tf.nn.ctc_unique_labels(tf.constant([[1, 1, 2, 1, 3], [4, 4, 4, 2, 2]]))
    return evaluate(tf, [normalized, unique]), [part.dtype for part in unique]


@recorded
def test_contrib_set_ops(tf):
    set_ops = import_module(f"{tf.__name__}.contrib.metrics.python.ops.set_ops")
    return evaluate(tf, set_ops.set_intersection(SETS, SETS[::-1]).values)


@recorded(cases={strategy: strategy for strategy in ("mod", "div")})
def test_partitioned_embedding(tf, strategy):
    table = tf.get_variable("table", [7, 2], partitioner=tf.fixed_size_partitioner(3))
    rows = tf.nn.embedding_lookup(table, [[6, 0], [3, 4]], strategy)
    gradients = tf.gradients(rows, list(table))
    return rows.shape, evaluate(tf, [rows, [gradient.indices for gradient in gradients]])
