"""Exports tf.functions from TensorFlow 2, with the results of two calls of each signature, for test_function_models.py.

It runs as a program, since the tests' own TensorFlow has eager execution off.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


class Flow(tf.Module):
    def __init__(self):
        self.v, self.w, self.n = tf.Variable([1.0, 2.0, 3.0]), tf.Variable(X[:3]), tf.Variable(0)

    def updates(self, x):
        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(tf.shape(x)[0]):
            if x[i, 0] > 0:
                self.v.assign_add(x[i])
            else:
                self.n.assign_add(1)
            rows = rows.write(i, self.v * x[i])
        chosen = tf.switch_case(self.n % 3, [lambda: x + 1, lambda: x * self.v, lambda: -x])
        return {"rows": rows.stack(), "n": self.n.read_value(), "chosen": chosen}

    def loss(self, x):
        for _ in tf.range(2):
            x = tf.tanh(x @ self.w) * x if tf.reduce_sum(x) > 0 else tf.sin(x * self.v) + 1
        return {"loss": tf.reduce_sum(tf.map_fn(lambda row: row * tf.gather(self.v, 1), x))}

    def gradients(self, x):
        with tf.GradientTape() as tape:
            loss = self.loss(x)["loss"]
        return {
            key: tf.convert_to_tensor(each) for key, each in tape.gradient(loss, {"v": self.v, "w": self.w}).items()
        }

    def curvature(self, x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                for _ in tf.range(2):
                    x = tf.tanh(x @ self.w)
                y = tf.cond(self.n >= 0, lambda: tf.sin(x * x), lambda: x)
            norm = inner.gradient(y, self.w) ** 2
        return {"w": outer.gradient(norm, self.w)}


class Trainer(tf.Module):
    def __init__(self):
        layers = keras.layers
        model = keras.Sequential(
            [keras.Input([4], dtype="int32"), layers.Embedding(9, 3), layers.GRU(4), layers.BatchNormalization()]
        )
        optimizer = keras.optimizers.Adam(0.1)
        optimizer.build(model.trainable_variables)
        self.state = [variable.value for variable in model.variables + optimizer.variables]

        def step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x, training=True) - X[:, :1]) ** 2)
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            return {"loss": loss}

        self.step, self.predict = step, lambda x: {"y": model(x)}


class Tables(tf.Module):
    def __init__(self):
        pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [5, 6])
        self.anonymous = tf.lookup.StaticHashTable(pairs, -1, experimental_is_anonymous=True)
        self.dense = tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, [0.0, 0.0], "", "$", 8)
        self.dense.insert(tf.constant(["z", "q", "a"]), X[:3, :2])
        self.dense.remove(tf.constant(["q"]))

    def count(self, x):
        self.dense.insert(x, self.dense.lookup(x) + 1)
        return {"anonymous": self.anonymous.lookup(x), "dense": self.dense.lookup(x), "size": self.dense.size()}


def export(folder, module, x, *names):
    functions = {name: tf.function(getattr(module, name)) for name in names}
    spec = tf.TensorSpec([None, *x.shape[1:]], tf.constant(x).dtype, "x")
    signatures = {name: function.get_concrete_function(spec) for name, function in functions.items()}
    tf.saved_model.save(module, folder, signatures)
    calls = [(name, signatures[name](tf.constant(x))) for name in names for _ in range(2)]
    results = {f"{i} {name} {key}": value for i, (name, outputs) in enumerate(calls) for key, value in outputs.items()}
    np.savez(folder / "calls", x=x, **results)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    root = Path(sys.argv[1])
    export(root / "flow", Flow(), X, "loss", "gradients", "curvature", "updates")
    export(root / "trainer", Trainer(), np.arange(20, dtype=np.int32).reshape(5, 4) % 9, "step", "predict")
    export(root / "tables", Tables(), np.array([b"a", b"q", b"y"]), "count")
