"""For each layer, a model that TensorFlow 1.14 saved predicts the same here, and takes the same first step."""

import json
import tarfile

import h5py
import numpy as np
import pytest
from layer_cases import ARCHIVE, CASES, behaviour, build, without_cudnn

from tensormill import keras

# Arguments that 1.14 takes, but forgets to store.
LATER_KEYS = {"causal", "data_format", "interpolation", "noise_shape", "seed", "use_scale"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The file of each case, and what TensorFlow did with its model."""
    folder = tmp_path_factory.mktemp("layers")
    with tarfile.open(ARCHIVE) as archive:
        for entry in archive:
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    answers = json.loads((folder / "answers.json").read_text())
    return {name: (folder / answer["file"], answer["behaviour"]) for name, answer in answers.items()}


def assert_behaves(model, name, expected):
    found = behaviour(keras, model, name)
    assert found.keys() == expected.keys() and found["shapes"] == expected["shapes"]
    for key, values in expected.items():
        for index, value in enumerate(values if isinstance(values, list) else [values]):
            ours = found[key][index] if isinstance(values, list) else found[key]
            np.testing.assert_allclose(ours, value, rtol=1e-4, atol=2e-5, err_msg=f"{key} {index}")


def assert_same_config(ours, theirs):
    if isinstance(theirs, dict):
        assert theirs.keys() <= ours.keys() <= theirs.keys() | LATER_KEYS
        for key, value in theirs.items():
            if (key, value) != ("dtype", None):  # An inner layer's, which 1.14 does not always infer.
                assert_same_config(ours[key], value)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same_config(*pair)
    else:
        assert ours == (pytest.approx(theirs) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("name", CASES)
def test_stored_model_behaves_the_same(stored, name):
    path, expected = stored[name]
    assert_behaves(keras.models.load_model(path, compile=False), name, expected)


@pytest.mark.parametrize("name", CASES)
def test_same_program_has_the_same_config_and_weights(stored, name):
    model = build(keras, name)
    with h5py.File(stored[name][0]) as file:
        assert_same_config(json.loads(model.to_json())["config"], json.loads(file.attrs["model_config"])["config"])
        for layer in model.layers:
            group = file["model_weights"][layer.name]
            theirs = [(key, group[key].shape) for key in np.asarray(group.attrs["weight_names"], str)]
            assert [(weight.name, tuple(weight.shape.as_list())) for weight in layer.weights] == theirs


@pytest.mark.parametrize("name", [name for name in CASES if "CuDNN" in name])
def test_weights_pass_between_the_layouts(stored, name, tmp_path):
    path, expected = stored[name]
    plain, for_cudnn = build(keras, name, without_cudnn(keras.layers)), build(keras, name)
    plain.load_weights(path)
    plain.save_weights(tmp_path / "plain.h5")
    for_cudnn.load_weights(tmp_path / "plain.h5")
    for model in plain, for_cudnn:
        assert_behaves(model, name, expected)


def test_every_layer_has_a_case():
    """The others have tests of their own, or are only base classes."""
    others = """
        AbstractRNNCell ConvLSTM2DCell DenseFeatures DropoutRNNCellMixin InputSpec Lambda Layer PeepholeLSTMCell
        SequenceFeatures Wrapper
    """
    classes = {value for value in vars(keras.layers).values() if isinstance(value, type)}
    with tarfile.open(ARCHIVE) as archive:
        contents = b"".join(archive.extractfile(entry).read() for entry in archive)
    names = {cls.__name__ for cls in classes if cls.__module__.startswith("tensormill")}
    assert {name for name in names if f'"class_name": "{name}"'.encode() not in contents} == set(others.split())
