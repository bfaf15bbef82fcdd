"""Feature columns as Keras layers."""

import numpy as np
import pytest
from layer_cases import through_json

import tensormill
from recorded import evaluate, numbers, recorded

keras = tensormill.keras  # Not imported, so that this file loads where its answers are recorded.
backend, layers = keras.backend, keras.layers


def columns(tf):
    column = tf.feature_column
    age, word = column.numeric_column("age"), column.categorical_column_with_vocabulary_list("word", ["a", "b"])
    ids, buckets = column.categorical_column_with_identity("id", 3), column.bucketized_column(age, [0.2])
    return [age, column.embedding_column(word, 2), column.indicator_column(column.crossed_column([ids, buckets], 3))]


def feature_values(tf, layer):
    features = {"age": tf.constant(numbers(2, 1)), "word": tf.constant(["b", "a"]), "id": tf.constant([[2], [0]])}
    outputs = layer(features), layer(features)
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        layer.set_weights([numbers(2, 2)])
        return session.run(outputs)


@recorded
def test_dense_features(tf):
    layer = tf.keras.layers.DenseFeatures(columns(tf))
    return feature_values(tf, layer), [weight.name for weight in layer.weights]


def test_columns_survive_a_config():
    layer = layers.DenseFeatures(columns(tensormill))
    np.testing.assert_array_equal(
        feature_values(tensormill, through_json(layers, layer)), feature_values(tensormill, layer)
    )


def test_stored_column_reads_a_file_only_with_leave(tmp_path):
    (tmp_path / "words").write_text("b\na\n")
    words = tensormill.feature_column.categorical_column_with_vocabulary_file("word", str(tmp_path / "words"))
    layer = layers.DenseFeatures([tensormill.feature_column.embedding_column(words, 2)])
    with pytest.raises(ValueError, match=r"would read .*words.*safe_mode=False"):
        through_json(layers, layer)
    with keras.serialization.allowing_stored_code():
        trusted = through_json(layers, layer)
    for copy in trusted, layers.DenseFeatures.from_config(layer.get_config()):
        np.testing.assert_array_equal(feature_values(tensormill, copy)[0], numbers(2, 2))


@recorded
def test_sequence_features(tf):
    ids = tf.feature_column.sequence_categorical_column_with_identity("ids", 3)
    layer = tf.keras.experimental.SequenceFeatures([tf.feature_column.embedding_column(ids, 2)])
    return evaluate(tf, layer({"ids": tf.SparseTensor([[0, 0], [0, 1], [1, 0]], np.int64([2, 0, 1]), [2, 2])}))
