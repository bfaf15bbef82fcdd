"""Columns and data for the tests of the ready-made estimators. TensorFlow 1.14 also loads this file."""

import numpy as np

FEATURES = {
    "age": np.float32([0.5, -1.0, 2.0, 0.25, -0.5, 1.0]),
    "town": np.array([b"oslo", b"rome", b"", b"oslo", b"bern", b"kiev"], object),
    "job": np.array([b"cook", b"vet", b"cook", b"pilot", b"vet", b""], object),
    "from": np.int64([0, 1, 2, 2, 1, 0]),
    "to": np.int64([2, 2, 0, 1, 1, 0]),
    "weight": np.float32([1, 2, 0.5, 1, 0, 3]),
}


def columns(tf):
    """Those of the wide part, and those of the deep."""
    fc = tf.feature_column
    age, town = fc.numeric_column("age"), fc.categorical_column_with_hash_bucket("town", 7)
    job = fc.categorical_column_with_vocabulary_list("job", ["cook", "vet"])
    ages = fc.bucketized_column(age, [0.0, 1.0])
    ends = [fc.categorical_column_with_identity(key, 3) for key in ("from", "to")]
    wide = [age, town, job, ages, fc.crossed_column(["town", job, ages], 11)]
    return wide, [age, fc.embedding_column(town, 2), fc.indicator_column(job), *fc.shared_embedding_columns(ends, 2)]


def input_fn(tf, labels=None):
    """Two batches, of which the second is short."""
    data = FEATURES if labels is None else (FEATURES, labels)
    return lambda: tf.data.Dataset.from_tensor_slices(data).batch(4)


def wide_and_deep(tf, model_dir):
    wide, deep = columns(tf)
    return tf.estimator.DNNLinearCombinedClassifier(model_dir, wide, "Ftrl", deep, "Adagrad", [3])
