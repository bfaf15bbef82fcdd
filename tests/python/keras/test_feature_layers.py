"""Feature columns as Keras layers."""

import numpy as np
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


@recorded
def test_sequence_features(tf):
    ids = tf.feature_column.sequence_categorical_column_with_identity("ids", 3)
    layer = tf.keras.experimental.SequenceFeatures([tf.feature_column.embedding_column(ids, 2)])
    return evaluate(tf, layer({"ids": tf.SparseTensor([[0, 0], [0, 1], [1, 0]], np.int64([2, 0, 1]), [2, 2])}))
