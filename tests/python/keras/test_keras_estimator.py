"""A compiled model as an Estimator, which must train as `fit` does."""

import numpy as np
import pytest

import tensormill as tf
from recorded import numbers

keras, layers = tf.keras, tf.keras.layers
X, LABELS = numbers(8, 3), np.array([0, 1, 1, 0, 1, 1, 1, 0])


class Subclass(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = [layers.Dense(4), layers.BatchNormalization(momentum=0.5), layers.Dense(2, "softmax")]

    def call(self, inputs, training=None):
        return self.parts[2](self.parts[1](self.parts[0](inputs), training=training))


def functional():
    x, offset = keras.Input((3,)), 0.25
    hidden = layers.Lambda(lambda y: y + offset)(layers.Dense(4, kernel_regularizer="l2")(x) * 2.0)
    return keras.Model(x, layers.Dense(2, "softmax")(layers.BatchNormalization(momentum=0.5)(hidden)))


MODELS = {
    "functional": (functional, "sgd"),
    "sequential": (lambda: keras.Sequential([layers.Dense(2, "softmax", input_shape=(3,))]), "adam"),
    "deferred": (lambda: keras.Sequential([layers.Dense(2, "softmax")]), tf.train.AdamOptimizer(0.1)),
    "subclass": (Subclass, "sgd"),
}


def batches():
    return tf.data.Dataset.from_tensor_slices((X, LABELS)).batch(4)


@pytest.mark.parametrize("make, optimizer", MODELS.values(), ids=MODELS)
def test_it_starts_from_the_weights_and_trains_alike(tmp_path, make, optimizer):
    model = make()
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["acc"])
    model.predict(X)
    model.set_weights([abs(value) + 0.1 * index for index, value in enumerate(model.get_weights())])
    estimator = keras.estimator.model_to_estimator(model, model_dir=tmp_path)
    estimator.train(batches)
    model.fit(X, LABELS, batch_size=4, shuffle=False, verbose=0)
    loss, accuracy = model.evaluate(X, LABELS, batch_size=4, verbose=0)
    assert estimator.evaluate(batches) == pytest.approx({"loss": loss, "acc": accuracy, "global_step": 2}, rel=1e-5)
    predictions = [row[model.output_names[0]] for row in estimator.predict(batches)]
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-5)


def test_features_are_found_by_name_and_it_exports(tmp_path):
    a, b = keras.Input((3,), name="a"), keras.Input((1,), name="b")
    model = keras.Model([a, b], layers.Dense(1, name="y")(layers.concatenate([a, b])))
    model.compile("sgd", "mse", metrics=[keras.metrics.MeanAbsoluteError()])
    model.save(tmp_path / "model.h5")
    estimator = keras.estimator.model_to_estimator(keras_model_path=tmp_path / "model.h5", model_dir=tmp_path)
    with pytest.raises(KeyError, match="needs 'b'"):
        estimator.train(lambda: ({"a": tf.constant(X)}, tf.constant(LABELS)), steps=1)
    estimator.train(lambda: ({"a": tf.constant(X), "b": tf.constant(LABELS)}, {"y": tf.constant(LABELS)}), steps=1)
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"a": a, "b": b})
    served = tf.contrib.predictor.from_saved_model(estimator.export_saved_model(tmp_path / "export", receiver))
    model.train_on_batch([X, LABELS], LABELS)
    np.testing.assert_allclose(served({"a": X, "b": LABELS[:, None]})["y"], model.predict([X, LABELS]), atol=1e-5)


def test_layers_in_a_model_fn(tmp_path):
    def model_fn(features, labels, mode):
        model = keras.Sequential([layers.Dense(8, "tanh"), layers.BatchNormalization(momentum=0.5), layers.Dense(2)])
        loss = tf.losses.sparse_softmax_cross_entropy(labels, model(features, training=mode == "train"))
        step = tf.train.AdamOptimizer(0.05).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(step, model.updates))

    estimator = tf.estimator.Estimator(model_fn, tmp_path)
    first = estimator.train(batches).evaluate(batches)["loss"]
    assert estimator.train(lambda: batches().unbatch().batch(8).repeat(50)).evaluate(batches)["loss"] < first
    assert estimator.get_variable_value("sequential/batch_normalization/moving_mean").any()
