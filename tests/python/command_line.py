"""The `tensormill` command in this process, and small models to give it."""

import json
import os
import tempfile

import numpy as np

import tensormill as tf
from tensormill.commands.main import main

WEIGHTS = np.float32([[1, 2], [3, 4], [5, 6]])
ROWS = np.float32([[1, 0, 0], [0, 1, 1]])
PRODUCT = ROWS @ WEIGHTS


class Command:
    def __init__(self, capfdbinary):
        self._captured = capfdbinary

    def call(self, line, stdin=b""):
        """The status, standard output and standard error."""
        self._captured.readouterr()
        saved = os.dup(0)
        with tempfile.TemporaryFile() as file:
            file.write(stdin if isinstance(stdin, bytes) else json.dumps(stdin).encode())
            file.seek(0)
            os.dup2(file.fileno(), 0)
            try:
                status = main(line.split())
            except SystemExit as ending:
                status = ending.code
            finally:
                os.dup2(saved, 0)
                os.close(saved)
        out, err = self._captured.readouterr()
        return status, out, err.decode()

    def bytes(self, line, stdin=b""):
        status, out, err = self.call(line, stdin)
        assert (status, err) == (0, "")
        return out

    def text(self, line, stdin=b""):
        return self.bytes(line, stdin).decode()

    def json(self, line, stdin=b""):
        return json.loads(self.bytes(line, stdin))

    def error(self, line, stdin=b""):
        """The one line that it fails with."""
        status, out, err = self.call(line, stdin)
        assert status in (1, 2) and not out
        assert err.startswith("tensormill") and err.endswith("\n") and err[:-1].isprintable(), err
        return err.partition(": ")[2][:-1]


def write_saved_model(folder, session, signatures, **options):
    builder = tf.saved_model.Builder(folder)
    definitions = {name: tf.saved_model.predict_signature_def(*sides) for name, sides in signatures.items()}
    builder.add_meta_graph_and_variables(session, ["serve"], definitions, **options)
    builder.save()


def write_linear_model():
    """Writes y = x @ w in every form, and rows.npy, into the current folder."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3], name="x")
        shift = tf.placeholder(tf.int64, [None], name="shift")
        y = tf.matmul(x, tf.Variable(WEIGHTS, name="w"), name="y")
        label = tf.add(tf.argmax(y, 1), shift, name="label")
        session.run(tf.global_variables_initializer())
        tf.train.write_graph(graph, ".", "graph.pbtxt")
        tf.train.write_graph(graph, ".", "graph.pb", as_text=False)
        frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        tf.train.write_graph(frozen, ".", "constant.pb", as_text=False)
        tf.train.Saver().save(session, "logs/model", 7)
        signatures = {
            "serving_default": ({"rows": x}, {"product": y}),
            "both": ({"rows": x, "shift": shift}, {"product": y, "label": label}),
        }
        write_saved_model("model", session, signatures)
    np.save("rows.npy", ROWS)


def write_identity(path, dtype):
    with tf.Graph().as_default() as graph:
        tf.identity(tf.placeholder(dtype, name="x"), name="y")
    tf.train.write_graph(graph, ".", path)
