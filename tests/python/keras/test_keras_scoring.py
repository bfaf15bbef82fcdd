"""Keras's losses and metrics."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, numbers, recorded

REAL, SCORES = numbers(4, 3, 5, seed=1), numbers(4, 3, 5, seed=2)
CLASSES = np.random.RandomState(3).randint(0, 5, (4, 3))
ONE_HOT = np.eye(5, dtype=np.float32)[CLASSES]
SHARES = np.exp(2 * SCORES) / np.exp(2 * SCORES).sum(-1, keepdims=True)
WEIGHTS = np.abs(numbers(4, 3, seed=4))

# A name, keywords, labels and predictions.
LOSSES = {
    "mse": ("MeanSquaredError", {}, REAL, SCORES),
    "mae": ("MeanAbsoluteError", {}, REAL, SCORES),
    "mape": ("MeanAbsolutePercentageError", {}, REAL, SCORES),
    "msle": ("MeanSquaredLogarithmicError", {}, REAL, SCORES),
    "hinge of 0 and 1": ("Hinge", {}, ONE_HOT, 3 * SCORES),
    "hinge of signs": ("Hinge", {}, np.sign(REAL), 3 * SCORES),
    "squared hinge": ("SquaredHinge", {}, ONE_HOT, 3 * SCORES),
    "categorical hinge": ("CategoricalHinge", {}, ONE_HOT, 3 * SCORES),
    "kld": ("KLDivergence", {}, ONE_HOT, SHARES),
    "poisson": ("Poisson", {}, ONE_HOT, SHARES),
    "cosine": ("CosineSimilarity", {}, REAL, SCORES),
    "binary": ("BinaryCrossentropy", {}, ONE_HOT, SHARES),
    "binary logits": ("BinaryCrossentropy", {"from_logits": True, "label_smoothing": 0.1}, ONE_HOT, SCORES),
    "categorical": ("CategoricalCrossentropy", {}, ONE_HOT, SHARES),
    "logits": ("CategoricalCrossentropy", {"from_logits": True, "label_smoothing": 0.1}, ONE_HOT[:, 0], SCORES[:, 0]),
    "sparse": ("SparseCategoricalCrossentropy", {}, CLASSES, SHARES),
    "sparse column": ("SparseCategoricalCrossentropy", {"from_logits": True}, CLASSES[..., None], SCORES),
}
ONLY_LOSSES = {"huber": ("Huber", {"delta": 0.5}, REAL, SCORES), "logcosh": ("LogCosh", {}, 30 * REAL, SCORES)}
ONLY_METRICS = {
    "logcosh": ("LogCoshError", {}, REAL, SCORES),
    "rmse": ("RootMeanSquaredError", {}, REAL, SCORES),
    "relative": ("MeanRelativeError", {"normalizer": ONE_HOT + SHARES}, REAL, SCORES),
    "accuracy": ("Accuracy", {}, CLASSES, SCORES.argmax(-1)),
    "binary accuracy": ("BinaryAccuracy", {"threshold": 0.2}, ONE_HOT, SHARES),
    "categorical accuracy": ("CategoricalAccuracy", {}, ONE_HOT, SHARES),
    "sparse accuracy": ("SparseCategoricalAccuracy", {}, CLASSES[..., None], SHARES),
    "top k": ("TopKCategoricalAccuracy", {"k": 3}, ONE_HOT[:, 0], SHARES[:, 0]),
    "sparse top k": ("SparseTopKCategoricalAccuracy", {"k": 3}, CLASSES[:, 0], SHARES[:, 0]),
    "iou": ("MeanIoU", {"num_classes": 6}, CLASSES[:, 0], CLASSES[[0, 2, 2, 3], 0]),
    "tp": ("TruePositives", {"thresholds": [0.1, 0.3]}, ONE_HOT, SHARES),
    "tn": ("TrueNegatives", {}, ONE_HOT, SHARES),
    "fp": ("FalsePositives", {"thresholds": 0.2}, ONE_HOT, SHARES),
    "fn": ("FalseNegatives", {}, ONE_HOT, SHARES),
    "precision": ("Precision", {"thresholds": [0.1, 0.3]}, ONE_HOT, SHARES),
    "precision of the best": ("Precision", {"top_k": 2}, ONE_HOT, SHARES),
    "recall of the best": ("Recall", {"top_k": 3, "thresholds": 0.2}, ONE_HOT, SHARES),
    "recall of a class": ("Recall", {"thresholds": 0.1, "class_id": 0}, ONE_HOT, SHARES),
    "sensitivity": ("SensitivityAtSpecificity", {"specificity": 0.4}, ONE_HOT, SHARES),
    "specificity": ("SpecificityAtSensitivity", {"sensitivity": 0.4, "num_thresholds": 30}, ONE_HOT, SHARES),
    "roc": ("AUC", {"num_thresholds": 9}, ONE_HOT, SHARES),
    "pr": ("AUC", {"num_thresholds": 9, "curve": "PR"}, ONE_HOT, SHARES),
    "minoring": ("AUC", {"thresholds": [0.3, 0.1], "curve": "PR", "summation_method": "minoring"}, ONE_HOT, SHARES),
}


def small(config):
    return {key: value for key, value in config.items() if key not in ("name", "normalizer")}


@recorded(cases={**LOSSES, **ONLY_LOSSES})
def test_losses(tf, case):
    name, keywords, labels, predictions = case
    cls, labels, predictions = getattr(tf.keras.losses, name), tf.constant(labels), tf.constant(predictions)
    each = cls(reduction="none", **keywords)(labels, predictions)
    weights = WEIGHTS if each.shape.ndims > 1 else WEIGHTS[:, 0]
    mean = cls(**keywords)(labels, predictions, weights)
    total = cls.from_config(cls(reduction="sum", **keywords).get_config())(labels, predictions, 0.5)
    slope = tf.reduce_sum(tf.sin(tf.gradients(mean, predictions)[0] + 1) - np.sin(np.float32(1)))
    return each.shape, small(cls(**keywords).get_config()), tf.Session().run([mean, total, slope])


@recorded(cases={**LOSSES, **ONLY_METRICS})
def test_metrics(tf, case):
    name, keywords, labels, predictions = case
    metric = getattr(tf.keras.metrics, name)(**keywords)
    weights = WEIGHTS if predictions.ndim == 3 or name == "Accuracy" else WEIGHTS[:, 0]
    weights = 0.5 if "class_id" in keywords else weights  # TensorFlow 1.14 takes no others there.
    labels, predictions = tf.constant(labels), tf.constant(predictions)
    plain, weighted = metric(labels, predictions), metric.update_state(labels, predictions, tf.constant(weights))
    session = tf.keras.backend.get_session()
    results = [session.run(metric.result()), session.run(plain)]
    metric.reset_states()
    session.run(weighted)
    results.append(session.run(metric.result()))
    return results, small(metric.get_config()), [weight.name for weight in metric.weights]


@recorded
def test_sums_and_means(tf):
    metrics = tf.keras.metrics.Sum(), tf.keras.metrics.Mean(), tf.keras.metrics.MeanTensor()
    results = [metric(tf.constant(REAL[:, :, 0]), tf.constant(WEIGHTS[:, :1])) for metric in metrics]
    session = tf.keras.backend.get_session()
    return session.run(results), session.run(results), [metric.name for metric in metrics]


@recorded
def test_names_and_errors(tf):
    losses, metrics = tf.keras.losses, tf.keras.metrics
    return (
        [losses.serialize(losses.get(name)) for name in ("mse", "MAE", "kld", losses.Huber(2.0))],
        [metrics.serialize(metrics.get(name)) for name in ("msle", "binary_accuracy", "Recall")],
        error_of(lambda: losses.get("nonsense"), "Unknown loss", "nonsense"),
        error_of(lambda: losses.Hinge(reduction="mean")),
        error_of(lambda: metrics.Precision(1.5)),
        error_of(lambda: metrics.AUC(1)),
        error_of(lambda: metrics.AUC(curve="S")),
    )


def test_a_subclass_need_not_return_its_writes_and_they_follow_its_lines():
    tf = tensormill

    class Doubled(tf.keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="doubled")
            self.total, self.twice, self.large = (self.add_weight(name, initializer="zeros") for name in "abc")
            self.inner = tf.keras.metrics.Sum()

        def update_state(self, x):
            self.total.assign_add(x)
            self.twice.assign(2 * self.total)
            self.inner.update_state(x)
            tf.cond(x > 1, lambda: self.large.assign_add(1.0), lambda: tf.constant(0.0))

        def result(self):
            return tf.stack([self.twice, self.large, self.inner.result()])

    x, metric = tf.placeholder(tf.float32, ()), Doubled()
    result = metric(x)
    session = tf.keras.backend.get_session()
    assert [session.run(result, {x: value}).tolist() for value in (1, 3)] == [[2, 0, 1], [8, 1, 4]]
    metric.reset_states()
    assert session.run(metric.result()).tolist() == [0, 0, 0]
    assert not tf.global_variables()


def test_a_scalar_loss_takes_the_mean_weight():
    tf = tensormill
    loss = tf.keras.losses.LossFunctionWrapper(lambda y, z: tf.reduce_sum(y - z))
    weights = tf.placeholder(tf.float32, [None])
    assert tf.Session().run(loss(tf.ones([2]), tf.zeros([2]), weights), {weights: [1, 2]}) == 3


def test_scores_outside_the_range_are_refused():
    result = tensormill.keras.metrics.Precision()([1.0], [1.5])
    with pytest.raises(tensormill.errors.InvalidArgumentError, match=r"must be in \[0, 1\]"):
        tensormill.keras.backend.get_session().run(result)
