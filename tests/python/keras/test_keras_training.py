"""compile, fit, evaluate, predict and the callbacks, against what TensorFlow 1.14 gave."""

import csv
import os
import tempfile

import numpy as np

from recorded import error_of, numbers, recorded

X, Y = numbers(10, 3), numbers(10, 2, seed=1)
LABELS = np.array([0, 1, 1, 0, 1, 1, 1, 0, 0, 1])
WEIGHTS = np.linspace(0.5, 2, 10)


def seeded(model):
    values = [numbers(*value.shape, seed=index) for index, value in enumerate(model.get_weights())]
    model.set_weights([abs(value) if "variance" in model.weights[i].name else value for i, value in enumerate(values)])
    return model


def mlp(tf, activation=None, units=2, **arguments):
    layers = tf.keras.layers
    return seeded(
        tf.keras.Sequential([layers.Dense(4, "tanh", input_shape=(3,), **arguments), layers.Dense(units, activation)])
    )


def compiled(tf, loss="mse", activation=None, optimizer="sgd", **arguments):
    model = mlp(tf, activation)
    model.compile(optimizer, loss, **arguments)
    return model


def two_headed(tf):
    layers = tf.keras.layers
    a, b = tf.keras.Input((3,), name="a"), tf.keras.Input((3,), name="b")
    shared = layers.Dense(4, activity_regularizer=tf.keras.regularizers.l2(0.1), kernel_regularizer="l1")
    hidden = layers.BatchNormalization(momentum=0.5)(layers.add([shared(a), shared(b)]))
    outputs = [layers.Dense(2, name="value")(hidden), layers.Dense(2, "softmax", name="kind")(hidden)]
    return seeded(tf.keras.Model([a, b], outputs))


def trained(model, *data, **arguments):
    np.random.seed(0)
    history = model.fit(*data, **{"epochs": 2, "verbose": 0, **arguments})
    return history.history, history.epoch, model.get_weights()[-1]


FITS = {
    "shuffled": {"batch_size": 4},
    "whole batches shuffled": {"batch_size": 3, "shuffle": "batch"},
    "split": {"batch_size": 4, "validation_split": 0.25, "sample_weight": WEIGHTS, "shuffle": False},
    "held out": {"validation_data": (X[:5], LABELS[:5], WEIGHTS[:5]), "validation_freq": 2, "epochs": 4},
    "listed epochs": {"validation_data": [X[:5], LABELS[:5]], "validation_freq": [3], "initial_epoch": 1, "epochs": 3},
    "class weights": {"class_weight": {0: 3.0, 1: 0.5}, "batch_size": 4},
    "steps of all": {"steps_per_epoch": 2},
}


@recorded(cases=FITS)
def test_fit_on_arrays(tf, arguments):
    model = compiled(tf, "sparse_categorical_crossentropy", "softmax", metrics=["accuracy"], weighted_metrics=["ce"])
    return trained(model, X, LABELS, **arguments), model.evaluate(X, LABELS, batch_size=4, verbose=0)


@recorded
def test_two_outputs_take_lists_and_dictionaries(tf):
    model = two_headed(tf)
    model.compile(
        "rmsprop",
        {"value": "mae", "kind": "sparse_categorical_crossentropy"},
        metrics={"value": ["mse", tf.keras.metrics.MeanAbsoluteError(name="error")], "kind": "acc"},
        loss_weights={"kind": 3.0},
    )
    weights = {"value": WEIGHTS, "kind": 1 / WEIGHTS}
    by_name = trained(model, {"a": X, "b": X**2}, {"value": Y, "kind": LABELS}, sample_weight=weights)
    by_place = trained(model, [X, X**2], [Y, LABELS], batch_size=4, sample_weight=[WEIGHTS, WEIGHTS])
    return model.metrics_names, by_name, by_place, model.predict([X[:3], X[:3]], batch_size=2)


@recorded
def test_an_output_without_a_loss_takes_no_targets(tf):
    model = two_headed(tf)
    model.layers[-2].trainable = False
    model.compile("sgd", [None, "sparse_categorical_crossentropy"], metrics=["acc"])
    return trained(model, [X, X], LABELS)


@recorded
def test_single_batches(tf):
    model = compiled(tf, metrics=["mae"], optimizer=tf.train.AdamOptimizer(0.1))
    return [
        model.train_on_batch(X, Y),
        model.train_on_batch(X[:4], Y[:4], sample_weight=WEIGHTS[:4], reset_metrics=False),
        model.test_on_batch(X, Y),
        model.test_on_batch(X, Y),
        model.predict_on_batch(X[:2]),
        model.predict_classes(X),
    ]


def endless():
    while True:
        for start in 0, 4, 8:
            yield X[start : start + 4], Y[start : start + 4]


@recorded(cases={"a thread": 1, "no thread": 0})
def test_generators_and_sequences(tf, workers):
    class Slices(tf.keras.utils.Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return X[4 * index : 4 * index + 4], Y[4 * index : 4 * index + 4]

    model = compiled(tf, metrics=["mae"])
    how = {"workers": workers, "verbose": 0}
    return [
        model.fit_generator(endless(), 2, epochs=3, validation_data=Slices(), **how).history,
        model.fit(Slices(), epochs=2, shuffle=False, validation_data=(X, Y), **how).history,
        model.evaluate_generator(endless(), 3, **how),
        model.predict_generator(Slices(), **how),
    ]


@recorded
def test_datasets_and_iterators(tf):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(4)
    model = compiled(tf, metrics=["mae"])
    return [
        trained(model, dataset, validation_data=dataset),
        trained(model, dataset.repeat(), steps_per_epoch=2, validation_data=dataset.repeat(), validation_steps=2),
        trained(model, dataset.repeat().make_one_shot_iterator(), steps_per_epoch=2),
        model.evaluate(dataset, verbose=0),
        model.predict(dataset.map(lambda x, y: x)),
        error_of(lambda: model.fit(dataset.repeat(), verbose=0), "steps_per_epoch"),
    ]


@recorded
def test_inputs_and_targets_that_are_tensors(tf):
    x, y = tf.data.Dataset.from_tensor_slices((X, Y)).batch(5).repeat().make_one_shot_iterator().get_next()
    start = tf.keras.Input(tensor=x)
    model = seeded(tf.keras.Model(start, tf.keras.layers.Dense(2)(start)))
    model.compile("sgd", "mse", target_tensors=[y])
    return trained(model, steps_per_epoch=3)


@recorded
def test_masks_weigh_the_loss_and_the_metrics(tf):
    layers = tf.keras.layers
    model = seeded(tf.keras.Sequential([layers.Embedding(4, 3, mask_zero=True), layers.Dense(2, "softmax")]))
    model.compile(
        "sgd", "categorical_crossentropy", metrics=["acc"], weighted_metrics=["acc"], sample_weight_mode="temporal"
    )
    words = np.array([[1, 2, 0], [3, 0, 0], [2, 3, 1]])
    targets = np.eye(2)[words % 2]
    return trained(model, words, targets), trained(model, words, targets, sample_weight=abs(numbers(3, 3)))


@recorded
def test_added_losses_and_metrics(tf):
    class Penalised(tf.keras.layers.Layer):
        def call(self, inputs):
            self.add_loss(tf.reduce_mean(inputs**2), inputs=True)
            self.add_metric(inputs, aggregation="mean", name="level")
            return inputs

    x = tf.keras.Input((3,))
    y = tf.keras.layers.Dense(3)(Penalised()(tf.keras.layers.Dense(2)(x)))
    model = seeded(tf.keras.Model(x, y))
    model.add_loss(tf.reduce_mean(tf.square(x - y)))
    model.compile("sgd")
    return trained(model, X, batch_size=4)


@recorded
def test_a_subclass_is_built_from_its_data(tf):
    class Net(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [tf.keras.layers.Dense(2, kernel_initializer="ones") for _ in range(2)]
            self.scale = tf.Variable(0.5, name="scale", use_resource=True)

        def call(self, inputs, training=None):
            y = self.blocks[0](inputs["a"]) - self.blocks[1](inputs["b"]) * self.scale
            return y + tf.keras.backend.in_train_phase(1.0, 0.0, training)

    model = Net()
    model.compile("sgd", "mse", metrics=["mae"])
    data = {"a": X, "b": X**2}
    return (
        trained(model, data, Y, validation_data=(data, -Y)),
        [weight.name for weight in model.weights],
        model.output_names,
    )


@recorded
def test_compiling_fixes_what_is_trained(tf):
    layers = tf.keras.layers
    critic = seeded(tf.keras.Sequential([layers.Dense(3, input_shape=(2,)), layers.Dense(1, "sigmoid")]))
    critic.compile("sgd", "binary_crossentropy", metrics=["acc"])
    critic.trainable = False
    maker = mlp(tf)
    both = tf.keras.Sequential([maker, critic])
    both.compile("sgd", "binary_crossentropy")
    losses = [[critic.train_on_batch(Y, LABELS), both.train_on_batch(X, np.ones(10))] for _ in range(2)]
    return losses, both.get_weights()


@recorded
def test_state_is_kept_between_batches(tf):
    model = seeded(tf.keras.Sequential([tf.keras.layers.SimpleRNN(2, stateful=True, batch_input_shape=(2, 1, 3))]))
    model.compile("sgd", "mse")
    results = [trained(model, X[:, None], Y, batch_size=2, shuffle=False), model.predict(X[:4, None])]
    model.reset_states()
    return results, model.predict(X[:4, None])


@recorded
def test_wrong_data_is_refused(tf):
    model = compiled(tf)
    return [
        error_of(lambda: mlp(tf).fit(X, Y), "compile"),
        error_of(lambda: model.fit(X[:, :2], Y), "dense_input", "shape"),
        error_of(lambda: model.fit(X, X), "shape"),
        error_of(lambda: model.fit(X, Y[:5]), "same number of samples"),
        error_of(lambda: model.fit({"x": X}, Y), "dense_input"),
        error_of(lambda: model.fit(X, Y, sample_weight=Y), "temporal"),
        error_of(lambda: model.fit(X, np.eye(2)[LABELS], class_weight={0: 1.0}), "class_weight"),
        error_of(lambda: compiled(tf, "categorical_crossentropy").fit(X, LABELS), "sparse_categorical_crossentropy"),
        error_of(lambda: compiled(tf, {"nothing": "mse"}), "nothing"),
        error_of(lambda: compiled(tf, "nonsense"), "nonsense"),
        error_of(lambda: compiled(tf, None), "no loss"),
    ]


@recorded
def test_what_callbacks_are_told(tf):
    events = []
    names = [name for name in dir(tf.keras.callbacks.Callback) if name.startswith("on_") and "train_batch" not in name]

    def noting(name):
        def note(self, *args, **kwargs):
            *number, logs = (*args, *kwargs.values())
            events.append([name, *number, sorted(logs or {}), (logs or {}).get("size")])

        return note

    spy = type("Spy", (tf.keras.callbacks.Callback,), {name: noting(name) for name in names})()
    model = compiled(tf, metrics=["mae"])
    trained(model, X, Y, batch_size=5, epochs=1, validation_split=0.2, callbacks=[spy])
    params = dict(spy.params)
    model.evaluate(X, Y, verbose=0, callbacks=[spy])
    model.predict(X, callbacks=[spy])
    return events, params


def steered(tf, losses, *callbacks):
    """Trains with these values for "val_loss"."""
    forged = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(val_loss=losses[epoch]))
    return trained(compiled(tf), X, Y, epochs=len(losses), callbacks=[forged, *callbacks])


STEERING = {
    "patience": ("EarlyStopping", {"patience": 2, "min_delta": 0.5, "restore_best_weights": True}),
    "baseline": ("EarlyStopping", {"baseline": 1.0, "patience": 3}),
    "greater": ("EarlyStopping", {"mode": "max"}),
    "plateau": ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "factor": 0.5, "min_lr": 0.004}),
    "by epoch": ("LearningRateScheduler", {"schedule": lambda epoch: 0.1 / (1 + epoch)}),
    "by rate": ("LearningRateScheduler", {"schedule": lambda epoch, rate: rate * 2}),
}


@recorded(cases=STEERING)
def test_callbacks_that_steer(tf, case):
    return steered(tf, [5.0, 4.0, 3.9, 4.5, 4.0, 4.0, 4.0, 1.0], getattr(tf.keras.callbacks, case[0])(**case[1]))


@recorded
def test_training_ends_at_a_nan(tf):
    return trained(compiled(tf), X, Y * np.nan, callbacks=[tf.keras.callbacks.TerminateOnNaN()])[1]


@recorded
def test_callbacks_that_write_files(tf):
    callbacks = tf.keras.callbacks
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            steered(
                tf,
                [3.0, 2.0, 2.5, 1.0],
                callbacks.ModelCheckpoint(folder + "/best-{epoch:02d}-{val_loss:.1f}.h5", save_best_only=True),
                callbacks.ModelCheckpoint(folder + "/each-{epoch}.h5", save_weights_only=True, period=2),
                callbacks.CSVLogger(folder + "/log.csv", append=True),
            )
        with open(folder + "/log.csv") as file:
            header, *rows = csv.reader(file)
        return sorted(os.listdir(folder)), header, [[float(value) for value in row] for row in rows]


@recorded
def test_tensorboard_tags(tf):
    with tempfile.TemporaryDirectory() as folder:
        board = tf.keras.callbacks.TensorBoard(folder, 1, write_grads=True, update_freq=8, profile_batch=0)
        trained(
            compiled(tf, metrics=["mae"]), X, Y, batch_size=4, shuffle=False, validation_data=(X, Y), callbacks=[board]
        )
        (name,) = (name for name in os.listdir(folder) if "tfevents" in name)
        events = list(tf.train.summary_iterator(os.path.join(folder, name)))
    values = [(value, event.step) for event in events for value in event.summary.value]
    scalars = sorted([value.tag, step, value.simple_value] for value, step in values if not value.HasField("histo"))
    return scalars, sorted({value.tag for value, _ in values if "kernel" in value.tag or "dense_out" in value.tag})
