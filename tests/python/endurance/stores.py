"""Each way to save a model, in a folder of its own. All the weights of a model are its version."""

import itertools
import os

import numpy as np

import tensormill as tf

UNITS = 64


def version_of(weights):
    (version,) = np.unique(np.concatenate([array.ravel() for array in weights]))
    return int(version)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def checkpoint_files(prefix):
    return [f"{prefix}.data-00000-of-00001", f"{prefix}.index"]


class Variables:
    def __init__(self, folder):
        self.folder = folder
        with tf.Graph().as_default():
            self.weights = [tf.Variable(tf.zeros([UNITS, UNITS]), name=name) for name in "ab"]
            self.saver = tf.train.Saver(max_to_keep=1)
            self.session = tf.Session()

    def become(self, version):
        for weights in self.weights:
            weights.load(np.full([UNITS, UNITS], version), self.session)


class OnePrefix(Variables):
    def save(self, version):
        self.become(version)
        self.saver.save(self.session, self.folder / "model")

    def load(self):
        self.saver.restore(self.session, tf.train.latest_checkpoint(self.folder))
        return version_of(self.session.run(self.weights))

    def files(self, version):
        return ["checkpoint", *checkpoint_files("model"), "model.meta"]


class NumberedPrefixes(OnePrefix):
    def save(self, version):
        self.become(version)
        self.saver.save(self.session, self.folder / "model", version)

    def files(self, version):
        return ["checkpoint", *checkpoint_files(f"model-{version}"), f"model-{version}.meta"]


class SavedModels(Variables):
    """A folder for each version, as the model server reads them. An export that failed is tried again."""

    def versions(self):
        return sorted(map(int, filter(self.is_model, os.listdir(self.folder))))

    def is_model(self, name):
        return tf.saved_model.contains_saved_model(self.folder / name)

    def save(self, version):
        self.become(version)
        a, b = self.weights
        tf.saved_model.simple_save(self.session, self.folder / str(version), {"a": a.value()}, {"b": b.value()})
        for earlier in self.versions()[:-1]:
            (self.folder / str(earlier) / "saved_model.pb").unlink()
        for name in itertools.filterfalse(self.is_model, os.listdir(self.folder)):
            tf.io.gfile.rmtree(self.folder / name)

    def load(self):
        with tf.Session(graph=tf.Graph()) as session:
            tf.saved_model.load(session, ["serve"], self.folder / str(self.versions()[-1]))
            return version_of(session.run(["a:0", "b:0"]))

    def files(self, version):
        return [f"{version}/saved_model.pb", *checkpoint_files(f"{version}/variables/variables")]


class KerasHdf5:
    name, save_format = "model.h5", "h5"

    def __init__(self, folder):
        self.path = os.path.join(folder, self.name)
        with tf.Graph().as_default():
            self.model = tf.keras.Sequential([tf.keras.layers.Dense(UNITS, input_shape=[UNITS]) for _ in range(2)])

    def save(self, version):
        self.model.set_weights([np.full(weights.shape.as_list(), version) for weights in self.model.weights])
        self.model.save(self.path, save_format=self.save_format)

    def load(self):
        self.model.load_weights(self.path)
        with tf.Graph().as_default():
            return version_of([*self.model.get_weights(), *tf.keras.models.load_model(self.path).get_weights()])

    def files(self, version):
        return [self.name]


class KerasSavedModel(KerasHdf5):
    name, save_format = "model", "tf"

    def files(self, version):
        parts = "assets/saved_model.json", "saved_model.pb", *checkpoint_files("variables/variables")
        return [f"{self.name}/{part}" for part in parts]


STORES = [OnePrefix, NumberedPrefixes, SavedModels, KerasHdf5, KerasSavedModel]
