"""Layers in functional, Sequential and subclassed models, against what TensorFlow 1.14 gave."""

import json
import random

from recorded import error_of, evaluate, numbers, recorded


def names(items):
    return [item.name for item in items]


def wiring(model):
    """The config, without the layers' own."""
    config = json.loads(model.to_json())["config"]
    layers = [[entry["name"], entry["class_name"], entry["inbound_nodes"]] for entry in config["layers"]]
    return layers, config["input_layers"], config["output_layers"]


def summary_of(model):
    lines = []
    model.summary(print_fn=lines.append)
    return [line for line in lines if "InputLayer" not in line]


def tangle(tf, seed):
    """A random model, with shared layers."""
    layers, choose = tf.keras.layers, random.Random(seed).random
    inputs = [tf.keras.Input((2,)) for _ in range(2)]
    shared, tensors = [layers.Dense(2) for _ in range(4)], [layers.Add()(inputs), *inputs]

    def any_of(items):
        return items[int(choose() * len(items))]

    for _ in range(8):
        is_merge = choose() < 0.4
        tensors.append(layers.Add()([any_of(tensors), tensors[-1]]) if is_merge else any_of(shared)(any_of(tensors)))
    return tf.keras.Model(inputs, [tensors[-1], layers.Add()([tensors[0], tensors[-2], tensors[-3]])])


@recorded(cases={seed: seed for seed in range(8)})
def test_layers_are_in_the_order_that_files_rely_on(tf, seed):
    model = tangle(tf, seed)
    return wiring(model), names(tf.keras.models.model_from_json(model.to_json()).layers)


def nested(tf):
    layers = tf.keras.layers
    inner = tf.keras.Sequential([layers.Dense(3, input_shape=(3,)), layers.BatchNormalization()], name="inner")
    a, b = tf.keras.Input((3,), name="a"), tf.keras.Input((3,))
    dropped = layers.Dropout(0.0)(inner(a), training=True)
    return tf.keras.Model([a, b], [layers.concatenate([dropped, inner(b)]), dropped])


@recorded
def test_a_nested_model(tf):
    model = nested(tf)
    inner = model.get_layer("inner")
    lists = [names(each) for each in (model.weights, model.trainable_weights, model.non_trainable_weights)]
    shapes = model.input_shape, model.output_shape, model.compute_output_shape([(5, 3), (5, 3)])
    counts = len(model.get_updates_for(model.inputs)), len(inner.get_updates_for(model.inputs[0])), model.count_params()
    return wiring(model), summary_of(model), summary_of(inner), lists, shapes, counts, model.output_names


@recorded
def test_freezing_reaches_inner_layers(tf):
    model = nested(tf)
    model.trainable = False
    frozen = names(model.trainable_weights), names(model.non_trainable_weights), len(model.updates)
    model.trainable = True
    model.get_layer("inner").layers[0].trainable = False
    return frozen, names(model.trainable_weights), names(model.weights)


@recorded
def test_a_clone_has_the_form_and_new_weights(tf):
    model = nested(tf)
    clone = tf.keras.models.clone_model(model)
    shared = set(names(model.weights)) & set(names(clone.weights))
    return [layer.name for layer in clone.layers[2:]], clone.output_shape, len(clone.weights), len(shared)


@recorded
def test_a_sequential_model_grows_and_shrinks(tf):
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.InputLayer((3,)), layers.Dense(4)])
    model.add(layers.Dense(5))
    shapes = [model.output_shape]
    model.pop()
    deferred = tf.keras.Sequential([layers.Dense(2)])
    early = error_of(deferred.summary, "built")
    deferred.build((None, 7))
    config = json.loads(deferred.to_json())["config"]
    return (
        [*shapes, model.output_shape],
        names(model.layers),
        early,
        config["build_input_shape"],
        deferred.count_params(),
    )


@recorded
def test_plain_ops_become_layers(tf):
    x = tf.keras.Input((4,))
    left, right = tf.split(tf.keras.layers.Dense(4)(x), 2, axis=1)
    model = tf.keras.Model(x, tf.keras.layers.Dense(1)(tf.nn.relu(left * 2.0 - right)[:, :1]))
    return len(model.layers), evaluate(tf, model(tf.constant(numbers(2, 4))))


@recorded
def test_layers_in_a_session_program(tf):
    dense = tf.keras.layers.Dense(3, kernel_regularizer="l2")
    norm = tf.keras.layers.BatchNormalization()
    with tf.variable_scope("outer"):
        start = norm(dense(tf.constant(numbers(2, 3))), training=True)
    _, end = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, tf.tanh(dense(x))), [0, start])
    gradient = tf.gradients(tf.reduce_sum(end), dense.kernel)
    collections = [len(tf.get_collection(key)) for key in ("update_ops", "regularization_losses")]
    return names(tf.global_variables()), collections, len(norm.updates), evaluate(tf, [end, gradient, dense.losses])


@recorded
def test_a_custom_layer(tf):
    class Scaled(tf.keras.layers.Layer):
        def __init__(self, factor, **kwargs):
            super().__init__(**kwargs)
            self.factor, self.inner = factor, tf.keras.layers.Dense(2)
            self.supports_masking = True

        def build(self, input_shape):
            self.shift = self.add_weight("shift", (2,), initializer="ones", regularizer="l1")
            self.count = self.add_weight("count", initializer="zeros", trainable=False)
            super().build(input_shape)

        def call(self, inputs, mask=None):
            self.add_update(self.count.assign_add(1.0), inputs)
            return self.inner(inputs) * self.factor + self.shift * tf.cast(mask[..., None], "float32")

        def get_config(self):
            return dict(super().get_config(), factor=self.factor)

    model = tf.keras.Sequential([tf.keras.layers.Masking(input_shape=(None, 3)), Scaled(2.0, name="scaled")])
    unknown = error_of(lambda: tf.keras.models.model_from_json(model.to_json()), "Unknown layer: Scaled")
    again = tf.keras.models.model_from_json(model.to_json(), {"Scaled": Scaled})
    return names(model.weights), len(model.losses), len(model.updates), unknown, again.layers[1].get_config()


@recorded
def test_wrong_models_are_refused(tf):
    dense, make = tf.keras.layers.Dense, tf.keras.Model
    a, b = tf.keras.Input((3,), name="first"), tf.keras.Input((4,), name="second")
    layer = dense(2, name="narrow")
    y = layer(a)
    return [
        error_of(lambda: layer(b), "narrow", "axis -1"),
        error_of(lambda: make(b, y), "Graph disconnected", "first"),
        error_of(lambda: make([a, a], y), "once"),
        error_of(lambda: make(a, dense(1, name="narrow")(y)), "narrow"),
        error_of(lambda: tf.keras.Sequential([tf.nn.relu]), "Layer"),
        error_of(lambda: dense(1, colour="red"), "colour"),
        error_of(lambda: layer.set_weights([numbers(3, 3), numbers(2)]), "shape"),
        error_of(lambda: make(a, y).get_layer("wide"), "wide"),
    ]
