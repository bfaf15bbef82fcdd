"""Keras models and weights in HDF5 files, checkpoints and SavedModels."""

import io
import json
import sys
import urllib.request
from pathlib import Path

import h5py
import numpy as np
import pytest
from test_keras_file_layout import X, Y, nested

import tensormill
from model_server import ModelServer
from tensorflow_peer import in_tensorflow

keras = tensormill.keras
RECORDED = Path(__file__).parents[1] / "recorded" / "models" / "keras"


def small(units=4, name="first"):
    first = keras.layers.Dense(units, input_shape=(3,), name=name, bias_initializer="uniform")
    return keras.Sequential([first, keras.layers.Dense(2, name="last")])


def after_a_step(model):
    return model.train_on_batch(X, Y), model.predict(X).tolist()


def assert_same(ours, theirs):
    for a, b in zip(tensormill.nest.flatten(ours), tensormill.nest.flatten(theirs), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


@pytest.fixture
def saved(tmp_path):
    small().save(tmp_path / "model.h5")
    return tmp_path / "model.h5"


def edit_config(path, change, key="model_config", version=None):
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs[key])
        change(config)
        file.attrs[key] = json.dumps(config)
        for group in (file, file["model_weights"]) if version else ():
            group.attrs["keras_version"] = version


# TensorFlow's files.


@pytest.fixture
def without_warnings(recwarn):
    yield
    assert not recwarn.list


@pytest.mark.parametrize("name", ["model.h5", "weights"])
def test_training_goes_on_from_tensorflows_files(name, without_warnings):
    if name == "weights":
        (model := nested(keras)).load_weights(RECORDED / name)
    else:
        model = keras.models.load_model(RECORDED / name)
    assert_same(after_a_step(model), json.loads((RECORDED / "next_step.json").read_text()))


def test_standalone_keras_keeps_other_optimizer_weights(tmp_path, without_warnings):
    """Its Adam has a dummy `vhat` for each weight, and says `lr`."""
    (model := small()).compile("adam", "mse")
    model.train_on_batch(X, Y)
    model.save(path := tmp_path / "model.h5")

    def rename(config):
        config["optimizer_config"]["config"]["lr"] = config["optimizer_config"]["config"].pop("learning_rate")

    edit_config(path, rename, "training_config", "2.2.4")
    with h5py.File(path, "r+") as file:
        group, values = file["optimizer_weights"], model.optimizer.get_weights() + [np.zeros(1)] * 4
        group.attrs["weight_names"] = names = ["Adam/iterations:0", *(f"Variable_{i}:0" for i in range(12))]
        for name, value in zip(names, values, strict=True):
            group[name] = value
    assert_same(after_a_step(keras.models.load_model(path)), after_a_step(model))
    edit_config(path, lambda config: config.update(loss="cosine_proximity"), "training_config")
    with pytest.raises(ValueError, match=r"opposite sign in Keras 2\.2\.4.*compile=False"):
        keras.models.load_model(path)


@pytest.mark.parametrize(("version", "row"), [("2.2.4", [0, 2, 4, 4]), ("2.2.4-tf", [0, 1, 3, 4])])
def test_bilinear_upsampling_is_that_of_the_version(version, row):
    model = keras.Sequential([keras.layers.UpSampling2D((1, 2), interpolation="bilinear", input_shape=(1, 2, 1))])
    loaded = keras.models.model_from_config({**json.loads(model.to_json()), "keras_version": version})
    for each in loaded, keras.models.model_from_yaml(loaded.to_yaml()):
        assert each.predict(np.reshape([0, 4], (1, 1, 2, 1))).ravel().tolist() == row


def test_an_option_that_the_file_forgot_gets_a_warning(caplog):
    config = json.loads(keras.Sequential([keras.layers.UpSampling2D(name="up", input_shape=(1, 2, 1))]).to_json())
    keras.models.model_from_config(config)
    del config["config"]["layers"][-1]["config"]["interpolation"]
    keras.models.model_from_config({**config, "keras_version": "2.1.6"})  # Which had no such option.
    assert not caplog.messages
    assert keras.models.model_from_config(config).layers[-1].interpolation == "nearest"
    [message] = caplog.messages
    assert "that of up is the default" in message and "interpolation='corner_bilinear'" in message


def test_a_later_option_is_dropped_only_if_it_does_nothing(saved):
    edit_config(saved, lambda config: config["config"]["layers"][1]["config"].update(lora_rank=None), version="3.0")
    keras.models.load_model(saved)
    edit_config(saved, lambda config: config["config"]["layers"][1]["config"].update(lora_rank=2))
    with pytest.raises(ValueError, match=r"model\.h5.*Dense.*lora_rank"):
        keras.models.load_model(saved)


# There and back.


@pytest.mark.parametrize("save_format", ["h5", "tf"])
@pytest.mark.parametrize("folder", ["local", "memory://keras"])
def test_training_goes_on(tmp_path, save_format, folder, without_warnings):
    path = f"{tmp_path if folder == 'local' else folder}/model_{save_format}"
    model = nested(keras, keras.optimizers.Nadam(0.01, clipnorm=1.0))
    for _ in range(2):
        model.train_on_batch(X, Y)
        model.save(path, save_format=save_format)
    expected = after_a_step(model)
    keras.backend.clear_session()
    assert_same(after_a_step(keras.models.load_model(path)), expected)
    assert not keras.models.load_model(path, compile=False).optimizer


def test_open_files_and_groups(tmp_path):
    (model := small()).save(stream := io.BytesIO())
    with h5py.File(tmp_path / "several.h5", "w") as file:
        model.save(file.create_group("a"))
        assert_same([keras.models.load_model(each).predict(X) for each in (stream, file["a"])], [model.predict(X)] * 2)


def test_custom_objects(tmp_path):
    class Scale(keras.layers.Layer):
        def build(self, shape):
            self.factors = [self.add_weight("factor", initializer="uniform") for _ in range(2)]

        def call(self, x):
            return x * self.factors[0] + self.factors[1]

    def largest(y_true, y_pred):
        return keras.backend.max(abs(y_true - y_pred), -1)

    (model := keras.Sequential([small(), Scale()])).compile("sgd", largest, [largest])
    model.save(path := tmp_path / "model.h5")
    with pytest.raises(ValueError, match=r"model\.h5: Unknown layer: Scale"):
        keras.models.load_model(path)
    with pytest.raises(ValueError, match=r"Unknown loss: largest.*compile=False"):
        keras.models.load_model(path, {"Scale": Scale})
    assert_same(after_a_step(keras.models.load_model(path, {"Scale": Scale, "largest": largest})), after_a_step(model))


def test_long_lists_of_names_are_split(tmp_path):
    def build():
        return keras.Sequential([keras.Input(3), *(keras.layers.Dense(3, name=f"{c}/{'x' * 30000}") for c in "abc")])

    (model := build()).save_weights(tmp_path / "weights.h5")
    (other := build()).load_weights(tmp_path / "weights.h5")
    assert_same(other.get_weights(), model.get_weights())
    assert {"layer_names0", "layer_names1"} <= set(h5py.File(tmp_path / "weights.h5").attrs)


def test_by_name(saved):
    stored = keras.models.load_model(saved).get_weights()
    model = small(name="other")
    before = model.get_weights()
    model.load_weights(saved, by_name=True)
    assert_same(model.get_weights(), before[:2] + stored[2:])
    model = keras.Sequential([small().layers[0], keras.layers.Dense(7, name="last")])
    with pytest.warns(UserWarning, match="Layer last is skipped"):
        model.load_weights(saved, by_name=True, skip_mismatch=True)
    assert_same(model.get_weights()[:2], stored[:2])


def test_freezing_a_part_does_not_mix_up_its_weights(tmp_path):
    def build(is_trained):
        keras.backend.clear_session()
        first = keras.layers.Dense(3, input_shape=(3,), trainable=is_trained)
        return keras.Sequential([keras.Sequential([first, keras.layers.Dense(3)])])

    (source := build(False)).save_weights(tmp_path / "frozen.h5")
    (target := build(True)).load_weights(tmp_path / "frozen.h5")
    assert_same(target.predict(X), source.predict(X))


@pytest.mark.parametrize(("name", "options"), [("LSTM", {}), ("GRU", {"reset_after": True})])
def test_a_layer_for_cudnn_takes_plain_weights(tmp_path, name, options):
    plain = getattr(keras.layers, name)(2, "tanh", "sigmoid", bias_initializer="uniform", input_shape=(5, 3), **options)
    (source := keras.Sequential([plain])).save_weights(tmp_path / "plain.h5")
    target = keras.Sequential([getattr(keras.layers, f"CuDNN{name}")(2, input_shape=(5, 3))])
    target.load_weights(tmp_path / "plain.h5")
    assert_same(target.predict(X[None]), source.predict(X[None]))


def subclassed():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [keras.layers.Dense(4), keras.layers.Dense(2)]
            self.shift = self.add_weight("shift", initializer="uniform")

        def call(self, x):
            return self.blocks[1](self.blocks[0](x)) + self.shift

    return Net()


def test_a_checkpoint_restores_weights_that_are_made_later(tmp_path):
    (model := subclassed()).compile(tensormill.train.AdamOptimizer(0.1), "mse")
    model.train_on_batch(X, Y)
    model.save_weights(tmp_path / "net")
    model.save_weights(tmp_path / "net.h5")
    size = tensormill.get_default_graph().version
    model.save_weights(tmp_path / "net")
    assert tensormill.get_default_graph().version == size
    status = (other := subclassed()).load_weights(tensormill.train.latest_checkpoint(tmp_path))
    assert_same(other.predict(X), before := model.predict(X))
    other.compile(tensormill.train.AdamOptimizer(0.1), "mse")
    assert_same(after_a_step(other), after_a_step(model))
    status.assert_consumed()
    other.load_weights(tmp_path / "net.h5")
    assert_same(other.predict(X), before)


def test_a_model_and_its_optimizer_in_a_checkpoint(tmp_path, session):
    models = [nested(keras) for _ in range(2)]
    first, second = (tensormill.train.Checkpoint(net=model) for model in models)
    for model in models:
        model.train_on_batch(X, Y)
    second.restore(first.save(tmp_path / "all")).assert_consumed().run_restore_ops()
    assert_same(*map(after_a_step, models))


# SavedModels.


def predict_with(tf, folder, inputs):
    with tf.Session(graph=tf.Graph()) as session:
        signature = tf.saved_model.loader.load(session, ["serve"], str(folder)).signature_def["serving_default"]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        return session.run({name: info.name for name, info in signature.outputs.items()}, feeds)


def test_an_export_is_served(tmp_path):
    layers, ids = keras.layers, np.array([[1, 2, 0], [3, 0, 0]])
    chain = [layers.Embedding(4, 3, mask_zero=True), layers.LSTM(2), layers.Dropout(0.5), layers.Dense(2, name="y")]
    (model := keras.Sequential([keras.Input(3, name="ids", dtype="int32"), *chain])).compile("adam", "mse")
    model.train_on_batch(ids, Y[:2])
    tensormill.contrib.saved_model.save_keras_model(model, tmp_path / "1")
    request = json.dumps({"instances": ids.tolist()}).encode()
    with ModelServer("--model_name=m", f"--model_base_path={tmp_path}") as server:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        served = json.load(opener.open(f"http://127.0.0.1:{server.rest_port}/v1/models/m:predict", request))
    theirs = in_tensorflow(predict_with, tmp_path / "1", {"ids": ids})["y"]
    loaded = keras.experimental.load_from_saved_model(tmp_path / "1").predict(ids)
    assert_same([np.array(served["predictions"]), theirs, loaded], [model.predict(ids)] * 3)
    graph = (tmp_path / "1" / "saved_model.pb").read_bytes()
    assert b"Adam" not in graph and b"keras_learning_phase" not in graph


def test_a_subclass_is_exported_with_its_tables(tmp_path):
    class Words(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = tensormill.contrib.lookup.index_table_from_file(str(tmp_path / "words.txt"))
            self.vectors = keras.layers.Embedding(2, 3)

        def call(self, words):
            return {"vector": self.vectors(self.table.lookup(words))}

    (tmp_path / "words.txt").write_text("red\ngreen\n")
    spec = tensormill.TensorSpec([None], tensormill.string, "words")
    with pytest.warns(UserWarning, match="will serve, but"):
        keras.experimental.export_saved_model(model := Words(), tmp_path / "words", None, True, [spec])
    (tmp_path / "words.txt").unlink()
    assert_same(
        predict_with(tensormill, tmp_path / "words", {"words": ["green"]})["vector"], model.get_weights()[0][1:]
    )
    with pytest.raises(ValueError, match=r"words: it has no config.*load_weights"):
        keras.models.load_model(tmp_path / "words")


# Failures.


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("save_format", "victim"), [("h5", "batch_get_value"), ("tf", "rename")])
def test_an_interrupted_save_leaves_what_was_there(tmp_path, monkeypatch, save_format, victim):
    small().save(tmp_path / "model", save_format=save_format)
    before, model = contents(tmp_path), small(5)
    module = keras.state if save_format == "h5" else tensormill.files.gfile
    real = getattr(module, victim)
    for fatal in range(2 if save_format == "h5" else 6):
        calls = iter(range(99))

        def interrupted(*arguments, fatal=fatal, calls=calls, **options):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        monkeypatch.setattr(module, victim, interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.save(tmp_path / "model", save_format=save_format)
        assert contents(tmp_path) == before


def test_a_save_replaces_only_a_model(tmp_path, saved, monkeypatch):
    (tmp_path / "assets").mkdir()
    with pytest.raises(FileExistsError, match="'assets'"):
        small().save(tmp_path, save_format="tf")
    before = saved.read_bytes()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    small().save(saved, overwrite=False)
    with pytest.raises(FileExistsError, match=r"model\.h5"):
        small().save(saved, overwrite=False)
    assert saved.read_bytes() == before
    (link := tmp_path / "link.h5").symlink_to(saved)
    small().save(link)
    assert link.is_symlink() and saved.read_bytes() != before


@pytest.mark.parametrize("name", ["weights.h5", "weights"])
def test_a_failed_load_changes_no_weight(tmp_path, name):
    small().save_weights(tmp_path / name)
    model = keras.Sequential([small().layers[0], keras.layers.Dense(7, name="wide")])
    before = model.get_weights()
    with pytest.raises(ValueError, match=rf"Cannot load .*{name}: .*wide") as caught:
        model.load_weights(tmp_path / name)
    assert len(str(caught.value)) < 350
    assert_same(model.get_weights(), before)


def test_a_checkpoint_of_a_part_says_so(tmp_path):
    small().save_weights(tmp_path / "part")
    with pytest.warns(UserWarning, match="part lacks 2 of the 6 weights .* such as more/kernel"):
        keras.Sequential([*small().layers, keras.layers.Dense(1, name="more")]).load_weights(tmp_path / "part")
    with pytest.raises(ValueError, match="part: it lacks 4 of the 4 weights"):
        keras.Sequential([small()]).load_weights(tmp_path / "part")


def test_files_of_other_kinds(tmp_path, saved, monkeypatch):
    small().save_weights(tmp_path / "weights.h5")
    (tmp_path / "new.keras").write_bytes(b"PK\x03\x04")
    (tmp_path / "page.h5").write_text("<html>")
    (tmp_path / "cut.h5").write_bytes(saved.read_bytes()[:-100])
    reasons = {"weights.h5": "holds no model", "new.keras": "Keras 3", "page.h5": "no HDF5", "cut.h5": "truncated"}
    for name, reason in {**reasons, "absent.h5": "No such file"}.items():
        with pytest.raises(ValueError if name == "weights.h5" else OSError, match=f"{name}.*{reason}"):
            keras.models.load_model(tmp_path / name)
    with pytest.raises(ValueError, match=r"2 layers with weights, but .* has 1.*by_name"):
        keras.Sequential([small()]).load_weights(saved)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"needs h5py: pip install 'tensormill\[keras\]'"):
        keras.models.load_model(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config.pop("config"),
        lambda config: config["config"].update(layers=3),
        lambda config: config["config"]["layers"][1]["config"].pop("units"),
        lambda config: config["config"]["layers"][1]["config"].update(units=10**11),
        lambda config: config["config"]["layers"][1]["config"].update(activation="os.system"),
    ],
)
def test_a_damaged_config(saved, change):
    edit_config(saved, change)
    with pytest.raises(ValueError, match=r"^Cannot load .*model\.h5: .{10,300}$"):
        keras.models.load_model(saved)


def test_an_array_cannot_claim_more_than_the_file_holds(saved):
    edit_config(saved, lambda config: config["config"]["layers"][1]["config"].update(units=10**11))
    with h5py.File(saved, "r+") as file:
        group = file["model_weights/last"]
        for name, shape in ("last/kernel:0", (4, 10**11)), ("last/bias:0", (10**11,)):
            del group[name]
            group.create_dataset(name, shape, "f4", chunks=True)
    with pytest.raises(ValueError, match=r"last/kernel:0 claims 1,600,000,000,000 bytes"):
        keras.models.load_model(saved)


@pytest.mark.parametrize("way", ["link", "linked group", "external", "virtual"])
def test_a_file_leads_to_another_only_if_allowed(saved, way):
    other, raw, bias = saved.with_name("other.h5"), saved.with_name("raw"), np.float32([5, 6])
    raw.write_bytes(bias.tobytes())
    with h5py.File(other, "w") as file:
        file["bias:0"], file["kernel:0"] = bias, np.zeros((4, 2))
    with h5py.File(saved, "r+") as file:
        group = file["model_weights/last"]
        del group["last" if way == "linked group" else "last/bias:0"]
        if way == "external":
            group.create_dataset("last/bias:0", (2,), "f4", external=[(raw, 0, 8)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((2,), "f4")
            layout[:] = h5py.VirtualSource(other, "bias:0", (2,))
            group.create_virtual_dataset("last/bias:0", layout)
        else:
            name, target = ("last/bias:0", "bias:0") if way == "link" else ("last", "/")
            group[name] = h5py.ExternalLink(other, target)
    for load in keras.models.load_model, small().load_weights:
        with pytest.raises(ValueError, match=r"last/\w+:0 may be kept in another file.*safe_mode=False"):
            load(saved)
    assert keras.models.load_model(saved, safe_mode=False).get_weights()[3].tolist() == [5, 6]


@pytest.mark.parametrize("save_format", ["h5", "tf"])
def test_stored_code_runs_only_if_allowed(tmp_path, save_format):
    model = keras.Sequential([small(), keras.layers.Lambda(lambda x: 2 * x, name="twice")])
    model.save(path := tmp_path / "model", save_format=save_format)
    with pytest.raises(ValueError, match=r"Layer twice is a Lambda.*custom_objects.*safe_mode=False"):
        keras.models.load_model(path)
    for options in {"safe_mode": False}, {"custom_objects": {"twice": lambda x: x + x}}:
        assert_same(keras.models.load_model(path, **options).predict(X), model.predict(X))


def test_yaml_makes_no_objects(tmp_path):
    with pytest.raises(Exception, match="could not determine a constructor"):
        keras.models.model_from_yaml(f"!!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert not (tmp_path / "made").exists()
