"""What Keras's files hold, and how weights in other layouts are converted, as in TensorFlow 1.14."""

import json
import os
import tempfile

import h5py
import numpy as np

from recorded import numbers, recorded

X, Y = numbers(5, 3), numbers(5, 2, seed=1)


def nested(keras, optimizer="adam"):
    layers = keras.layers
    inner = [layers.Dense(3, input_shape=(3,), trainable=False), layers.BatchNormalization(), layers.Dense(4, "tanh")]
    x = keras.Input((3,), name="x")
    steps = layers.RepeatVector(2)(keras.Sequential(inner)(x))
    model = keras.Model(x, layers.Dense(2, name="y")(layers.GRU(2, unroll=True)(steps)))
    model.compile(optimizer, "mse", ["mae", keras.metrics.RootMeanSquaredError()])
    return model


@recorded
def test_layout(tf):
    model = nested(tf.keras)
    model.train_on_batch(X, Y)
    with tempfile.TemporaryDirectory() as folder:
        model.save(os.path.join(folder, "model.h5"))
        model.save_weights(os.path.join(folder, "weights"))
        keys = [key for key, _ in tf.train.list_variables(folder)]
        with h5py.File(os.path.join(folder, "model.h5"), "r") as file:
            layers, slots = file["model_weights"], file["optimizer_weights"]
            return (
                keys,
                [sorted(group.attrs) for group in (file, layers)],
                [(name, layers[name].attrs["weight_names"]) for name in layers.attrs["layer_names"]],
                [slots[name].shape for name in slots.attrs["weight_names"]],
                json.loads(file.attrs["training_config"]),
            )


def kept_as(tf, layer, weights, **attributes):
    """The weights of `layer`, once it has loaded a file that holds these."""
    model = tf.keras.Sequential([layer])
    with tempfile.NamedTemporaryFile(suffix=".h5") as stored:
        with h5py.File(stored.name, "w") as file:
            file.attrs.update({key: np.bytes_(value) for key, value in attributes.items()})
            file.attrs["layer_names"] = np.array([b"layer"])
            group = file.create_group("layer")
            group.attrs["weight_names"] = np.array([str(index).encode() for index in range(len(weights))])
            for index, shape in enumerate(weights):
                group[str(index)] = numbers(*shape, seed=index)
        model.load_weights(stored.name)
    return [np.sum(value * numbers(*value.shape, seed=9)) for value in model.get_weights()]


@recorded
def test_other_layouts_of_weights(tf):
    layers, shape = tf.keras.layers, {"input_shape": (2, 3)}
    version = {"keras_version": "2.2.4", "backend": "tensorflow"}
    lstm, gru = [(3, 8), (2, 8)], [(3, 6), (2, 6)]
    return (
        kept_as(tf, layers.Bidirectional(layers.LSTM(2, unroll=True), **shape), [*lstm, (16,)] * 2, **version),
        kept_as(tf, layers.GRU(2, reset_after=True, unroll=True, **shape), [*gru, (12,)], **version),
        kept_as(tf, layers.Conv1D(2, 2, **shape), [(2, 3, 2), (2,)], keras_version="2.2.4", backend="theano"),
    )
