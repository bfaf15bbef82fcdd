"""What TensorFlow cannot answer for us: forms of data, messages, threads, and what must not grow or leak."""

import gc
import json
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import tensormill as tf
from recorded import numbers

keras, layers = tf.keras, tf.keras.layers
X, Y = numbers(10, 3), numbers(10, 1, seed=1)


def linear(**arguments):
    x = keras.Input((3,), name="x", **arguments)
    model = keras.Model(x, layers.Dense(1, kernel_initializer="ones", name="y")(x))
    model.compile("sgd", "mse", metrics=["mae"])
    return model


class Frame:
    """As much of a pandas DataFrame as matters here, with an index that must not be used."""

    def __init__(self, **columns):
        self.columns, self.shape = columns, (10, len(columns))

    def __contains__(self, name):
        return name in self.columns

    def __getitem__(self, name):
        return self.columns[name]

    def __array__(self, dtype=None, copy=None):
        return np.stack(list(self.columns.values()), 1)

    to_numpy = __array__


FORMS = {
    "list of rows": X.tolist(),
    "list of arrays": list(X),
    "list of one": [X],
    "tuple of one": (X.astype(np.float64),),
    "dictionary": {"x": X, "unused": Y},
    "frame": Frame(a=X[:, 0], b=X[:, 1], c=X[:, 2]),
    "sparse matrix": scipy.sparse.coo_matrix(X),
    "matrix in columns": np.asfortranarray(X),
}


@pytest.mark.parametrize("x", FORMS.values(), ids=FORMS)
def test_each_form_of_data_gives_the_same(x):
    model, plain = linear(), linear()
    np.testing.assert_allclose(model.predict(x, batch_size=4), X.sum(1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(model.predict_on_batch(x), X.sum(1, keepdims=True), atol=1e-6)
    for each, data in (model, (x, Y[:, 0].tolist())), (plain, (X, Y)):
        np.random.seed(0)
        each.fit(*data, batch_size=4, validation_split=0.2, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], plain.get_weights()[0], rtol=1e-6)


def test_a_sparse_input_stays_sparse():
    x = keras.Input((3,), sparse=True)
    model = keras.Model(x, layers.Lambda(lambda x: tf.sparse.matmul(x, tf.ones((3, 1))))(x))
    np.testing.assert_allclose(model.predict(scipy.sparse.csr_matrix(X), 4), X.sum(1, keepdims=True), atol=1e-6)


def test_inputs_by_key_and_by_column():
    inputs = {"b": keras.Input((1,)), "a": keras.Input((1,))}
    model = keras.Model(inputs, inputs["a"] - inputs["b"])
    np.testing.assert_allclose(model.predict({"a": X[:, 0], "b": X[:, 1]})[:, 0], X[:, 0] - X[:, 1])
    a, b = keras.Input((1,), name="a"), keras.Input((1,), name="b")
    np.testing.assert_allclose(keras.Model([a, b], a - b).predict(Frame(b=X[:, 1], a=X[:, 0])), X[:, :1] - X[:, 1:2])


def test_steps_of_a_given_size_go_on_through_the_arrays():
    sizes = []
    counter = keras.callbacks.LambdaCallback(on_batch_end=lambda batch, logs: sizes.append(logs["size"]))
    linear().fit(X, Y, batch_size=4, steps_per_epoch=2, epochs=2, verbose=0, callbacks=[counter])
    assert sizes == [4, 4, 2, 4]


def test_a_model_without_inputs_takes_samples_of_varying_length():
    model = keras.Sequential([layers.Dense(2), layers.GlobalAveragePooling1D(), layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    batches = ((numbers(2, length, 3), Y[:2]) for length in range(1, 7))
    assert len(model.fit(batches, steps_per_epoch=3, epochs=2, verbose=0).history["mean_absolute_error"]) == 2
    assert (model.input_shape, keras.backend.get_value(model.optimizer.iterations)) == ((None, None, 3), 6)
    with pytest.raises(ValueError, match=r"layer dense is incompatible.*axis -1"):
        model.predict(numbers(2, 2, 4))
    assert model.predict(numbers(5, 9, 3)).shape == (5, 1)


def test_the_tables_of_a_model_that_is_built_from_data_are_initialised():
    column = tf.feature_column.categorical_column_with_vocabulary_list("word", ["no", "yes"])
    model = keras.Sequential([layers.DenseFeatures([tf.feature_column.indicator_column(column)])])
    assert model.predict({"word": np.array(["yes", "no", "maybe"])}).tolist() == [[0, 1], [1, 0], [0, 0]]


def test_data_that_runs_out_ends_training_with_a_warning(caplog):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(2)
    assert linear().fit(dataset, steps_per_epoch=3, epochs=5, verbose=0).epoch == [0, 1]
    assert "ran out after 2 of 3 steps" in caplog.text


def test_a_generator_that_fails_is_reported_and_leaves_no_thread():
    def failing():
        yield X, Y
        raise OSError("no such image")

    threads = threading.active_count()
    with pytest.raises(OSError, match="no such image"):
        linear().fit(failing(), steps_per_epoch=5, verbose=0)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda model: model.predict(X[:, :2]), r"expected x to have shape \(None, 3\), but got .* \(10, 2\)"),
        (lambda model: model.fit(X, Y[:4]), "x has 10, the target of y has 4"),
        (lambda model: model.fit(X), r"target: expected data for \['y'\]"),
        (lambda model: model.fit(X[:0], Y[:0]), "no samples"),
        (lambda model: model.fit(X, Y, batch_size=0), "`batch_size` must be positive"),
        (lambda model: model.fit(X, Y, validation_split=1.0), "leaves one of the parts empty"),
        (lambda model: model.fit(iter([(X, Y)])), "needs `steps_per_epoch`"),
        (lambda model: model.fit(iter([(X, Y)]), Y, steps_per_epoch=1), "gives its own targets"),
        (lambda model: model.evaluate(iter([]), steps=1), "no batches"),
        (lambda model: linear(batch_size=4).predict(X), "only batches of 4"),
        (lambda model: keras.Model(model.input, tf.constant(1.0)), "must be computed from its inputs"),
    ],
)
def test_wrong_use_gets_a_short_message(action, message):
    with pytest.raises(ValueError, match=message) as caught:
        action(linear())
    assert len(str(caught.value)) < 200


def test_the_progress_bar(capsys):
    model = linear()
    history = model.fit(X, Y, batch_size=4, epochs=2, validation_data=(X, Y)).history
    lines = [line.rpartition("\r")[2] for line in capsys.readouterr().out.split("\n")]
    assert lines[:2] == ["Train on 10 samples, validate on 10 samples", "Epoch 1/2"]
    assert lines[4].startswith(f"10/10 [{'=' * 30}]")
    assert lines[4].rstrip().endswith(" - ".join(f"{name}: {values[1]:.4f}" for name, values in history.items()))
    loss, _ = model.evaluate(tf.data.Dataset.from_tensor_slices((X, Y)).batch(5), verbose=2)
    assert capsys.readouterr().out.startswith(f"2/2 - 0s - loss: {loss:.4f}")


def test_a_single_batch_is_scored_alone():
    model = linear()
    model.evaluate(X, Y + 100, verbose=0)
    assert model.test_on_batch(X, Y)[1] == pytest.approx(abs(X.sum(1) - Y[:, 0]).mean())


def test_a_second_round_adds_nothing_to_the_graph():
    model, dataset = linear(), tf.data.Dataset.from_tensor_slices((X, Y)).batch(5)
    for _ in range(2):
        model.fit(X, Y, sample_weight=abs(Y[:, 0]), validation_data=dataset, verbose=0)
        model.fit(dataset, verbose=0)
        model.train_on_batch(X, Y)
        model.set_weights(model.get_weights())
        assert model.predict(X).shape == Y.shape
        tf.get_default_graph().finalize()


def test_a_model_keeps_its_session_in_any_thread_and_graph():
    with tf.Graph().as_default():
        model = linear()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, [X * n for n in range(8)]))
    np.testing.assert_allclose(results, [n * X.sum(1, keepdims=True) for n in range(8)], atol=1e-5)
    assert model.fit(X, Y, verbose=0).history and not tf.get_default_graph().version


def test_values_that_a_program_has_set_are_not_initialised_again():
    model = linear()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        model.weights[0].load(np.zeros((3, 1)))
        assert not model.predict(X).any()


def test_clearing_the_session_frees_the_model():
    model = linear()
    model.fit(tf.data.Dataset.from_tensor_slices((X, Y)).batch(5), verbose=0)
    held = weakref.ref(keras.backend.get_session()), weakref.ref(model.graph)
    del model
    keras.backend.clear_session()
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_a_loss_follows_its_model_into_another():
    x = keras.Input((3,))
    hidden = layers.Dense(1, kernel_initializer="ones")(x)
    inner = keras.Model(x, hidden)
    inner.add_loss(tf.reduce_sum(hidden))
    inner.add_metric(hidden, "mean", "level")
    start = keras.Input((3,))
    outer = keras.Model(start, [inner(start), inner(2 * start)])
    for model in outer, keras.models.model_from_json(outer.to_json()), keras.models.clone_model(outer):
        model.compile("sgd")
        assert model.evaluate(X, verbose=0) == pytest.approx([3 * X.sum(), 0.15 * X.sum()], rel=1e-5)


def test_a_deep_model_needs_no_recursion():
    y = x = keras.Input((1,))
    for _ in range(sys.getrecursionlimit() // 2 + 10):
        y = layers.Layer()(-y)
    assert len(keras.Model(x, y).get_config()["layers"]) > sys.getrecursionlimit()


def damaged(change):
    x = keras.Input((3,), name="x")
    config = json.loads(keras.Model(x, layers.Dense(1, name="y")(-x)).to_json())
    change(config["config"]["layers"])
    return json.dumps(config)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda entries: entries[2].update(class_name="system"), "Unknown layer: system"),
        (lambda entries: entries[2].update(inbound_nodes=[[["z", 0, 0, {}]]]), "layer 'z'"),
        (lambda entries: entries[2].update(inbound_nodes=[[["y", 0, 0, {}]]]), "Layer y needs call 0 of y"),
        (lambda entries: entries[2].update(inbound_nodes=[[["x", 0, 3, {}]]]), "output 3 of call 0 of x"),
        (lambda entries: entries[1]["config"]["node_def"].update(op="ReadFile"), "would run ReadFile"),
    ],
)
def test_a_damaged_config_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        keras.models.model_from_json(damaged(change))


def test_a_program_imports_keras_by_any_of_its_paths():
    program = """
import sys, tensormill
assert "tensormill.keras" not in sys.modules
tensormill.install()
from tensorflow.keras.layers import Dense, Input
from tensorflow.python.keras import backend, Sequential
from tensorflow.python.keras.engine.training import Model
from tensorflow.python.keras.layers.core import Dropout
from tensorflow.compat.v1.keras.callbacks import History
print(Sequential([Dense(2, input_dim=3), Dropout(0.5)]).count_params(), issubclass(Sequential, Model))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "8 True\n"


@pytest.mark.parametrize("suffix", [".h5", ""])
def test_checkpoints_by_samples_and_a_restart_from_them(tmp_path, suffix):
    def fitted(epochs):
        model = linear()
        path = tmp_path / f"{{epoch}}-{{batch}}{suffix}"
        saver = keras.callbacks.ModelCheckpoint(
            path, save_weights_only=True, save_freq=10, load_weights_on_restart=True
        )
        model.fit(X, Y, batch_size=5, epochs=epochs, verbose=0, callbacks=[saver])
        return model.get_weights()[0]

    trained = fitted(epochs=1)
    assert {path.name.partition(".")[0] for path in tmp_path.glob("?-*")} == {"1-1"}
    np.testing.assert_array_equal(fitted(epochs=0), trained)


def test_a_base_logger_averages_what_a_callback_adds(tmp_path):
    adding = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: adding.params["metrics"].append("number"),
        on_batch_end=lambda batch, logs: logs.update(number=batch),
    )
    callbacks = [adding, keras.callbacks.BaseLogger(), keras.callbacks.TensorBoard(tmp_path, 1, write_images=True)]
    assert linear().fit(X, Y, batch_size=4, verbose=0, callbacks=callbacks).history["number"] == [0.8]
    events = tf.train.summary_iterator(next(tmp_path.iterdir()))
    assert {"epoch_number", "y/kernel_0"} < {value.tag for event in events for value in event.summary.value}
