"""SavedModels that TensorFlow 2 and Keras export. They are written in a process where eager execution is on."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tensormill as tf

EXPORT = """
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

folder = Path(sys.argv[1])
keras.utils.set_random_seed(0)
chance = np.random.default_rng(0)


def keep(name, x, y):
    np.savez(folder / name, x=x, y=y)


def export(name, x, build):
    inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
    model = keras.Model(inputs, build(inputs))
    model.export(folder / name, verbose=False)
    keep(name, x, model(x))


def convolutions(x):
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.SeparableConv2D(4, 3, strides=2, padding="same")(x)))
    return layers.Dense(3, "softmax")(layers.GlobalAveragePooling2D()(layers.MaxPool2D()(x)))


def transformer(ids):
    x = layers.Embedding(9, 8)(ids)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.Dense(8, "gelu")(x)


ids = chance.integers(0, 9, (2, 5), np.int32)
export("convolutions", chance.normal(size=(2, 8, 8, 3)).astype(np.float32), convolutions)
export("lstm", ids, lambda x: layers.Bidirectional(layers.LSTM(4))(layers.Embedding(9, 3, mask_zero=True)(x)))
export("transformer", ids, transformer)

(folder / "words.txt").write_text("red\\ngreen\\nblue\\n")
module = tf.Module()
lines = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
module.table = tf.lookup.StaticHashTable(lines, -1)
module.counts = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
module.counts.insert(tf.constant([0, 2], tf.int64), [5.0, 7.0])
module.serve = tf.function(
    lambda text: module.counts.lookup(module.table.lookup(tf.strings.split(tf.strings.lower(text)).to_tensor())),
    input_signature=[tf.TensorSpec([None], tf.string)],
)
module.split = tf.function(lambda text: {"words": tf.strings.split(text)}, input_signature=module.serve.input_signature)
tf.saved_model.save(module, folder / "tables", {"serving_default": module.serve, "split": module.split})
keep("tables", np.array([b"Red blue", b"green"]), module.serve(["Red blue", "green"]))
(folder / "words.txt").unlink()

sentences = ["The cat, the hat.", "A wörld of cats", ""]
modes = {"ngrams": 2, "output_mode": "tf_idf"}, {"split": "character"}, {"output_mode": "count", "sparse": True}
text = tf.Module()
text.layers = [layers.TextVectorization(**mode) for mode in modes]
for layer in text.layers:
    layer.adapt(sentences[:2])
text.layers += [layers.StringLookup(vocabulary=sentences[:1], output_mode="one_hot"), layers.Hashing(7, salt=3)]


def features(x):
    results = [layer(x) for layer in text.layers] + [layers.Discretization([3.0, 16.0])(tf.strings.length(x))]
    results[2] = tf.sparse.to_dense(results[2])
    return tf.concat([tf.reshape(tf.cast(result, tf.float32), [tf.size(x), -1]) for result in results], 1)


serve = tf.function(features, input_signature=[tf.TensorSpec([None], tf.string)])
tf.saved_model.save(text, folder / "text", serve.get_concrete_function())
keep("text", np.char.encode(sentences), serve(sentences))

x = chance.normal(size=(4, 5, 3)).astype(np.float32)
inputs, shared = keras.Input(x.shape[1:]), layers.Conv1D(3, 2, padding="same")
inner = keras.Sequential([layers.BatchNormalization(), layers.LeakyReLU(0.2), layers.Dropout(0.0)])
model = keras.Model(inputs, layers.GlobalMaxPool1D()(layers.Add()([shared(inputs), shared(inner(inputs))])))
model.compile(keras.optimizers.Adam(0.1, amsgrad=True, epsilon=1e-3), keras.losses.Huber(), run_eagerly=True)
model.train_on_batch(x, x[:, 0])
model.save(folder / "legacy.h5")
model.train_on_batch(x, x[:, 0])
keep("legacy", x, model(x))

# The other way: a model that Tensormill wrote, as TensorFlow 2's objects.
ours = tf.saved_model.load(folder / "ours")
np.save(folder / "ours.npy", ours.signatures["serving_default"](x=tf.constant(2.0))["y"])
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    with tf.Session(graph=tf.Graph()) as session:
        x = tf.placeholder(tf.float32, [])
        y = x * tf.Variable(3.0) + tf.Variable(1.0, use_resource=True)
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, folder / "ours", {"x": x}, {"y": y})
    subprocess.run([sys.executable, "-c", EXPORT, folder], check=True, env=os.environ | {"KERAS_HOME": str(folder)})
    return folder


def predict(session, folder, x):
    signature = tf.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    [source], [result] = signature.inputs.values(), signature.outputs.values()
    return source.name, result.name, session.run(result.name, {source.name: x})


@pytest.mark.parametrize("name", ["convolutions", "lstm", "transformer", "tables", "text"])
def test_an_exported_model_agrees(exported, session, name):
    with np.load(exported / f"{name}.npz") as kept:
        np.testing.assert_allclose(predict(session, exported / name, kept["x"])[2], kept["y"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["convolutions", "lstm", "transformer"])
def test_an_exported_model_freezes(exported, session, tensorflow, name):
    with np.load(exported / f"{name}.npz") as kept:
        x, y = kept["x"], kept["y"]
    source, result, _ = predict(session, exported / name, x)
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [result])
    for engine in tf, tensorflow:
        with engine.Session(graph=engine.Graph()) as other:
            engine.import_graph_def(engine.GraphDef.FromString(frozen.SerializeToString()), name="")
            np.testing.assert_allclose(other.run(result, {source: x}), y, rtol=1e-4, atol=1e-5)


def test_training_goes_on_from_a_file_of_keras_3(exported):
    model = tf.keras.models.load_model(exported / "legacy.h5")
    with np.load(exported / "legacy.npz") as kept:
        model.train_on_batch(kept["x"], kept["x"][:, 0])
        np.testing.assert_allclose(model.predict(kept["x"]), kept["y"], rtol=1e-4, atol=1e-5)


def test_a_ragged_output_comes_in_parts(exported, session):
    signature = tf.saved_model.load(session, ["serve"], exported / "tables").signature_def["split"]
    words = tf.saved_model.get_tensor_from_tensor_info(signature.outputs["words"])
    values, splits = session.run(words, {signature.inputs["text"].name: ["a b", "c"]})
    assert (values.tolist(), splits.tolist()) == ([b"a", b"b", b"c"], [0, 2, 3])


def test_a_loaded_model_is_written_again_only_with_its_saver(exported, session, tmp_path):
    loaded = tf.saved_model.load(session, ["serve"], exported / "lstm")
    arguments = session, ["serve"], {"serving_default": loaded.signature_def["serving_default"]}
    builder = tf.saved_model.Builder(tmp_path)
    with pytest.raises(ValueError, match="would be lost"):
        builder.add_meta_graph_and_variables(*arguments)
    builder.add_meta_graph_and_variables(*arguments, saver=tf.train.Saver(saver_def=loaded.saver_def))
    builder.save()
    with tf.Session(graph=tf.Graph()) as other, np.load(exported / "lstm.npz") as kept:
        np.testing.assert_allclose(predict(other, tmp_path, kept["x"])[2], kept["y"], rtol=1e-4, atol=1e-5)


def test_tensorflow_2_loads_our_model_as_an_object(exported):
    assert np.load(exported / "ours.npy") == 7
