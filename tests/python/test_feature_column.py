import tempfile
from pathlib import Path

import numpy as np

import tensormill
from recorded import error_of, load_weights, numbers, recorded, variables


def evaluate(tf, fetches, feeds=None):
    with tf.Session() as session:
        load_weights(tf, session)
        session.run(tf.tables_initializer())
        return session.run(fetches, feeds)


def features(tf):
    return {
        "age": tf.placeholder_with_default([1.0, 5.0, -3.0], None),
        "xy": [[0, 1], [2, 3], [4, 5]],
        "word": [["a", "z"], ["", ""], ["b", "b"]],
        "weight": [[0.5, 2.0], [0.0, 0.0], [3.0, 1.0]],
        "tag": tf.SparseTensor([[0, 0], [2, 0], [2, 1]], ["p", "q", "r"], [3, 2]),
        "id": [2, 9, 0],
        "other": np.int64([[1, -1], [3, 3], [-1, -1]]),
    }


def columns(tf):
    fc = tf.feature_column
    age = fc.numeric_column("age", normalizer_fn=lambda x: x / 2)
    xy = fc.numeric_column("xy", 2, default_value=7, dtype=tf.int32)
    word = fc.categorical_column_with_vocabulary_list("word", ["a", "b"], num_oov_buckets=3)
    tag = fc.categorical_column_with_hash_bucket("tag", 6)
    ids = [fc.categorical_column_with_identity("id", 4, 1), fc.categorical_column_with_identity("other", 4)]
    buckets = fc.bucketized_column(xy, [1, 4])
    weighted = fc.weighted_categorical_column(word, "weight")
    crossed = fc.crossed_column(["tag", fc.crossed_column([buckets, ids[0]], 5)], 11)
    dense = [age, xy, buckets, fc.indicator_column(word), fc.indicator_column(crossed), fc.embedding_column(tag, 2)]
    dense += [fc.embedding_column(weighted, 2, "sqrtn", max_norm=0.3), *fc.shared_embedding_columns(ids, 2)]
    return dense, [word, tag, weighted, crossed, *ids]


@recorded
def test_input_layer(tf):
    dense, _ = columns(tf)
    made, outputs = {}, {}
    x = tf.feature_column.input_layer(features(tf), dense, ["mine"], cols_to_vars=made, cols_to_output_tensors=outputs)
    again = tf.feature_column.input_layer(features(tf), dense[-3:], trainable=False)
    counts = {column.name: len(made[column]) for column in dense[:-2]}
    collected = [len(tf.get_collection(key)) for key in ("mine", tf.GraphKeys.MODEL_VARIABLES)]
    return variables(tf), x.shape[1], again.shape[1], counts, collected, evaluate(tf, [x, outputs[dense[0]]])


@recorded
def test_linear_model(tf):
    dense, categorical = columns(tf)
    made = {}
    y = tf.feature_column.linear_model(features(tf), dense + categorical, units=2, cols_to_vars=made)
    with tf.variable_scope("outer"):
        means = [tf.feature_column.linear_model(features(tf), categorical[:3], 1, "mean") for _ in range(2)]
    gradient = tf.convert_to_tensor(tf.gradients(y, made[categorical[2]])[0])
    return variables(tf), made["bias"][0].name, evaluate(tf, [y, means, gradient])


@recorded
def test_vocabulary_files(tf):
    fc = tf.feature_column
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "words"))
        Path(path).write_text("b\na\n")
        words = [fc.categorical_column_with_vocabulary_file("word", path, default_value=value) for value in (None, 0)]
        layers = [fc.input_layer(features(tf), fc.indicator_column(column)) for column in words]
        steps = fc.indicator_column(fc.sequence_categorical_column_with_vocabulary_file("word", path))
        return evaluate(tf, [layers, tf.contrib.feature_column.sequence_input_layer(features(tf), [steps])])


@recorded
def test_sequences(tf):
    fc = tf.feature_column
    places, shape = [[0, 0], [0, 1], [2, 0]], [3, 2]
    inputs = {
        "id": tf.SparseTensor(places, [2, 0, 1], shape),
        "word": tf.SparseTensor(places, ["a", "z", "b"], shape),
        "xy": tf.SparseTensor([[0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]], [1.0, 2, 3, 4, 5, 6], [3, 4]),
    }
    steps = [
        fc.indicator_column(fc.sequence_categorical_column_with_identity("id", 3)),
        fc.embedding_column(fc.sequence_categorical_column_with_hash_bucket("word", 5), 2),
        fc.indicator_column(fc.sequence_categorical_column_with_vocabulary_list("word", ["a", "b"])),
        tf.contrib.feature_column.sequence_numeric_column("xy", (2,), default_value=-1.0),
    ]
    result = tf.contrib.feature_column.sequence_input_layer(inputs, steps)
    return variables(tf), evaluate(tf, result), error_of(lambda: fc.input_layer(inputs, steps[:1]))


@recorded
def test_parse_example_spec(tf):
    dense, categorical = columns(tf)
    specs = tf.feature_column.make_parse_example_spec(dense + categorical)
    return {key: [type(spec).__name__, *spec] for key, spec in specs.items()}


@recorded
def test_errors(tf):
    fc = tf.feature_column
    age, ids = fc.numeric_column("age"), fc.categorical_column_with_identity("id", 4)
    actions = [
        lambda: fc.input_layer({}, [age]),
        lambda: fc.input_layer(features(tf), []),
        lambda: fc.input_layer(features(tf), [ids]),
        lambda: fc.input_layer(features(tf), [age, fc.numeric_column("age", 2)]),
        lambda: fc.linear_model({"id": ["text"]}, [ids]),
        lambda: evaluate(tf, fc.input_layer(features(tf), [fc.indicator_column(ids)])),
        lambda: fc.bucketized_column(age, [2, 1]),
        lambda: fc.numeric_column("x", 2, default_value=[1.0]),
        lambda: fc.categorical_column_with_vocabulary_list("x", ["a", "a"]),
        lambda: fc.categorical_column_with_vocabulary_list("x", ["a"], default_value=0, num_oov_buckets=1),
        lambda: fc.crossed_column(["a", fc.categorical_column_with_hash_bucket("b", 2)], 4),
        lambda: fc.embedding_column(ids, 0),
        lambda: fc.make_parse_example_spec([age, fc.numeric_column("age", 2)]),
    ]
    return [error_of(action) for action in actions]


def test_single_values_give_what_sparse_ones_do(session):
    fc, rng = tensormill.feature_column, np.random.RandomState(0)
    values = {"word": rng.choice(["", "a", "b", "other"], 40), "id": rng.randint(-1, 3, 40), "x": numbers(40)}
    word = fc.categorical_column_with_vocabulary_list("word", ["a", "b"])
    number, bucket = fc.categorical_column_with_identity("id", 3), fc.bucketized_column(fc.numeric_column("x"), [0])
    wide = [word, number, bucket, fc.crossed_column(["word", number, word, bucket], 50)]
    wide.append(fc.categorical_column_with_hash_bucket("id", 5, tensormill.int64))
    # A width that is not known takes the sparse way.
    matrices = {key: tensormill.placeholder_with_default(x[:, None], [None, None]) for key, x in values.items()}
    results = []
    for features in values, matrices:
        for index, column in enumerate(wide):
            deep = fc.shared_embedding_columns(
                [column], 2, shared_embedding_collection_name=f"table{index}", max_norm=1
            )
            results.append(fc.input_layer(features, [fc.indicator_column(column), *deep]))
    session.run([tensormill.global_variables_initializer(), tensormill.tables_initializer()])
    single, sparse = (np.hstack(session.run(half)) for half in (results[: len(wide)], results[len(wide) :]))
    np.testing.assert_allclose(single, sparse, rtol=1e-6)
