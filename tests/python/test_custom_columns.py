"""A program's own feature columns, of both of TensorFlow's generations."""

import json
import tempfile
from collections import namedtuple
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import tensormill
from recorded import error_of, load_weights, numbers, recorded, variables


def features(tf):
    return {
        "x": tf.constant(numbers(3, 2)),
        "id": tf.constant([[7, 2], [-1, -1], [5, -1]]),
        "word": tf.constant([["a"], ["z"], ["b"]]),
        "steps": tf.SparseTensor([[0, 0], [0, 1], [2, 0]], [1.0, 2.0, 3.0], [3, 2]),
    }


def evaluate(tf, fetches):
    with tf.Session() as session:
        load_weights(tf, session)
        session.run(tf.tables_initializer())
        return session.run(fetches)


def older_columns(tf):
    old = import_module(f"{tf.__name__}.python.feature_column.feature_column")

    class Scaled(old._DenseColumn, namedtuple("Scaled", "source")):
        name = property(lambda self: f"{self.source.name}_scaled")
        _parse_example_spec = property(lambda self: self.source._parse_example_spec)
        _variable_shape = property(lambda self: self.source._variable_shape)

        def _transform_feature(self, inputs):
            return inputs.get(self.source)

        def _get_dense_tensor(self, inputs, weight_collections=None, trainable=None):
            size = self._variable_shape.num_elements()
            options = {"trainable": trainable, "collections": weight_collections}
            scale = tf.get_variable("scale", [size], initializer=tf.ones_initializer(), **options)
            return self.source._get_dense_tensor(inputs, weight_collections, False) * scale

    class Modulo(old._CategoricalColumn, namedtuple("Modulo", "key num_buckets")):
        name = property(lambda self: f"{self.key}_modulo")
        _parse_example_spec = property(lambda self: {self.key: tf.VarLenFeature(tf.int64)})
        _num_buckets = property(lambda self: self.num_buckets)

        def _transform_feature(self, inputs):
            x = old._to_sparse_input_and_drop_ignore_values(inputs.get(self.key))
            return tf.SparseTensor(x.indices, tf.cast(x.values, tf.int64) % self.num_buckets, x.dense_shape)

        def _get_sparse_tensors(self, inputs, weight_collections=None, trainable=None):
            return self.IdWeightPair(inputs.get(self), None)

    return SimpleNamespace(Scaled=Scaled, Modulo=Modulo, module=old)


def newer_columns(tf):
    new = import_module(f"{tf.__name__}.python.feature_column.feature_column_v2")

    class Common:
        _is_v2_column = True
        parents = property(lambda self: [self[0]])

        def _get_config(self):
            return self._asdict()

        @classmethod
        def _from_config(cls, config, custom_objects=None, columns_by_name=None):
            return cls(**config)

    class Scaled(Common, new.DenseColumn, namedtuple("Scaled", "source")):
        name = property(lambda self: f"{self.source.name}_scaled")
        parse_example_spec = property(lambda self: self.source.parse_example_spec)
        variable_shape = property(lambda self: self.source.variable_shape)

        def create_state(self, state_manager):
            self.source.create_state(state_manager)
            size = self.variable_shape.num_elements()
            state_manager.create_variable(self, "scale", [size], tf.float32, initializer=tf.ones_initializer())

        def transform_feature(self, cache, state_manager):
            return cache.get(self.source, state_manager)

        def get_dense_tensor(self, cache, state_manager):
            return self.source.get_dense_tensor(cache, state_manager) * state_manager.get_variable(self, "scale")

        def _get_config(self):
            return {"source": new.serialize_feature_column(self.source)}

        @classmethod
        def _from_config(cls, config, custom_objects=None, columns_by_name=None):
            return cls(new.deserialize_feature_column(config["source"], custom_objects, columns_by_name))

    class Modulo(Common, new.CategoricalColumn, namedtuple("Modulo", "key ids")):
        name = property(lambda self: f"{self.key}_modulo")
        parse_example_spec = property(lambda self: {self.key: tf.VarLenFeature(tf.int64)})
        num_buckets = _num_buckets = property(lambda self: self.ids)  # The embedding of 1.14 reads the older name.

        def transform_feature(self, cache, state_manager):
            x = new._to_sparse_input_and_drop_ignore_values(cache.get(self.key, state_manager))
            return tf.SparseTensor(x.indices, tf.cast(x.values, tf.int64) % self.ids, x.dense_shape)

        def get_sparse_tensors(self, cache, state_manager):
            return self.IdWeightPair(cache.get(self, state_manager), None)

    class Steps(Common, new.SequenceDenseColumn, namedtuple("Steps", "key")):
        name = property(lambda self: self.key)
        parse_example_spec = property(lambda self: {self.key: tf.VarLenFeature(tf.float32)})
        variable_shape = tf.TensorShape([1])

        def transform_feature(self, cache, state_manager):
            return tf.sparse.to_dense(cache.get(self.key, state_manager))

        def get_sequence_dense_tensor(self, cache, state_manager):
            x = cache.get(self, state_manager)
            return self.TensorSequenceLengthPair(x[:, :, None] ** 2, tf.count_nonzero(x, 1))

    return SimpleNamespace(Scaled=Scaled, Modulo=Modulo, Steps=Steps, module=new)


def dense_columns(tf, own):
    """Each kind both wraps built-in columns and is wrapped by them."""
    fc = tf.feature_column
    word, modulo = fc.categorical_column_with_vocabulary_list("word", ["a", "b"]), own.Modulo("id", 3)
    return [
        own.Scaled(fc.numeric_column("x", 2)),
        own.Scaled(fc.embedding_column(word, 2, initializer=tf.constant_initializer(numbers(2, 2)))),
        fc.embedding_column(modulo, 2),
        fc.indicator_column(fc.crossed_column([modulo, word], 5)),
    ]


@recorded
def test_older_columns_in_the_functions(tf):
    own, made, outputs = older_columns(tf), {}, {}
    columns = dense_columns(tf, own)
    x = tf.feature_column.input_layer(features(tf), columns, ["mine"], True, made, outputs)
    y = tf.feature_column.linear_model(features(tf), [columns[0], own.Modulo("id", 4)], 2)
    lone = tf.feature_column.input_layer(features(tf), columns[0], trainable=False)
    names = [[v.name for v in each] for each in (*map(made.get, columns), tf.get_collection("mine"))]
    spec = tf.feature_column.make_parse_example_spec(columns)
    return variables(tf), names, sorted(spec), evaluate(tf, [x, y, lone, outputs[columns[0]]])


@recorded
def test_newer_columns_in_layers(tf):
    own, outputs = newer_columns(tf), {}
    columns = dense_columns(tf, own)
    layer = tf.keras.layers.DenseFeatures(columns)
    x, again = layer(features(tf), outputs), layer(features(tf))
    sequences = tf.keras.experimental.SequenceFeatures([own.Steps("steps")])(features(tf))
    return sorted(variables(tf)), len(layer.weights), evaluate(tf, [x, again, outputs[columns[0]], sequences])


@recorded(cases={"older": older_columns, "newer": newer_columns})
def test_estimators(tf, generation):
    own = generation(tf)
    columns = [own.Scaled(tf.feature_column.numeric_column("x", 2)), own.Modulo("id", 3)]
    with tempfile.TemporaryDirectory() as folder:
        model = tf.estimator.LinearRegressor(columns, folder, optimizer="SGD")
        model.train(lambda: (features(tf), tf.constant([[1.0], [2.0], [3.0]])), steps=3)
        return {name: model.get_variable_value(name) for name in model.get_variable_names()}


@recorded
def test_what_built_in_columns_give_to_others(tf):
    fc, old, new = tf.feature_column, older_columns(tf).module, newer_columns(tf).module
    x, ids = fc.numeric_column("x", 2, normalizer_fn=abs), fc.categorical_column_with_identity("id", 8)
    columns = x, ids, fc.bucketized_column(x, [0.15, 0.3]), fc.indicator_column(ids), fc.embedding_column(ids, 2)
    builder, cache = old._LazyBuilder(features(tf)), new.FeatureTransformationCache(features(tf))
    made = [[builder.get(column), cache.get(column, None)] for column in columns]
    bases = old._DenseColumn, old._CategoricalColumn, new.DenseColumn, new.CategoricalColumn
    kinds = [[isinstance(column, base) for base in bases] for column in columns]
    facts = builder.get(x) is made[0][0], ids._num_buckets, columns[2].variable_shape, [y.dtype for y, _ in made]
    return kinds, facts, evaluate(tf, made), error_of(lambda: builder.get(1))


@recorded
def test_mistakes(tf):
    old, new, x = older_columns(tf), newer_columns(tf), tf.feature_column.numeric_column("x", 2)
    return [
        error_of(lambda: tf.feature_column.input_layer(features(tf), [old.Modulo("id", 3)]), "indicator_column"),
        error_of(lambda: tf.keras.layers.DenseFeatures([new.Modulo("id", 3)]), "indicator_column"),
        error_of(lambda: tf.keras.layers.DenseFeatures([old.Scaled(x)])),
        error_of(lambda: type("Unfinished", (new.module.DenseColumn,), {})(), "get_dense_tensor"),
    ]


def test_newer_columns_survive_a_config():
    own, layers = newer_columns(tensormill), tensormill.keras.layers
    layer = layers.DenseFeatures(dense_columns(tensormill, own))
    stored = json.loads(json.dumps(layers.serialize(layer)))
    with pytest.raises(ValueError, match="Unknown feature column"):
        layers.deserialize(stored)
    loaded = layers.deserialize(stored, {"Scaled": own.Scaled, "Modulo": own.Modulo})
    outputs = layer(features(tensormill)), loaded(features(tensormill))
    with tensormill.Session() as session:
        session.run(tensormill.tables_initializer())
        loaded.set_weights(layer.get_weights())
        np.testing.assert_array_equal(*session.run(outputs))


def test_a_layer_does_not_take_two_variables_of_one_name_for_the_same():
    own = newer_columns(tensormill)
    layer = tensormill.keras.layers.DenseFeatures(
        [own.Scaled(own.Scaled(tensormill.feature_column.numeric_column("x", 2)))]
    )
    with pytest.raises(ValueError, match="two variables named scale"):
        layer(features(tensormill))
