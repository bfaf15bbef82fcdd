"""The Lambda layer, whose stored code runs only with the user's leave."""

import copy
import pickle

import numpy as np
import pytest
from layer_cases import through_json

import tensormill
from tensormill.keras import backend, layers, serialization

OFFSET = 1
KEYS = "mask", "output_shape"


def scaler(factor):
    return layers.Lambda(lambda x, power=2, less=0: factor * x**power + OFFSET - less, arguments={"less": 3}, name="f")


def applied(layer):
    return backend.eval(layer(tensormill.constant([[-2.0]]))).item()


def test_stored_function_needs_leave():
    for layer in scaler(5), layers.Lambda(np.negative, name="f"):
        with pytest.raises(ValueError, match=r"Layer f is a Lambda.*custom_objects=\{'f': \.\.\.\}.*safe_mode=False"):
            through_json(layers, layer)
    with serialization.allowing_stored_code():
        assert applied(through_json(layers, scaler(5))) == 18


def test_refused_function_is_neither_imported_nor_parsed(tmp_path, monkeypatch):
    (tmp_path / "leaves_a_mark.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w').close()\nf = abs\n")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"name": "layer", "function": "f", "function_type": "function", "module": "leaves_a_mark"}
    harmless = layers.Lambda(lambda x: x).get_config()
    hidden = [{**harmless, key: "f", f"{key}_type": "function", f"{key}_module": "leaves_a_mark"} for key in KEYS]
    for config in named, {**named, "function_type": "raw"}, {**named, "function_type": "lambda"}, *hidden:
        with pytest.raises(ValueError, match="stored code could do anything"):
            layers.Lambda.from_config(config)
    assert not (tmp_path / "mark").exists()
    with serialization.allowing_stored_code():
        assert applied(layers.Lambda.from_config(named)) == 2


def test_function_that_the_user_has_needs_no_leave():
    assert applied(layers.Lambda.from_config(scaler(5).get_config())) == 18
    assert applied(through_json(layers, scaler(5), f=lambda x, less: x - less)) == -5


def test_config_keeps_its_function_in_a_copy_but_not_in_a_pickle():
    config = scaler(5).get_config()
    assert applied(layers.Lambda.from_config(copy.deepcopy(config))) == 18
    with pytest.raises(ValueError, match="stored code"):
        layers.Lambda.from_config(pickle.loads(pickle.dumps(config)))


def test_bytecode_of_another_python_is_refused():
    python_3_7 = "4wEAAAAAAAAAAQAAAAEAAABDAAAAcwQAAAB8AFMAKQFOqQApAdoBeHIBAAAAcgEAAAD6BXAxLnB5\n2gFmDAAAAPMAAAAA\n"
    config = {"name": "old", "function": [python_3_7, None, None], "function_type": "lambda"}
    with serialization.allowing_stored_code(), pytest.raises(ValueError, match=r"old holds.*another version.*'old'"):
        layers.Lambda.from_config(config)


def test_lambda_has_masks_shapes_and_variables():
    def scaled(x, mask, training):
        return x * tensormill.Variable(2.0) * backend.cast(mask, "float32")[..., None] + training

    layer = layers.Lambda(scaled, lambda shape: (shape[0], 7), lambda x, mask: ~mask)
    x = layers.Masking(5)(np.float32([[[1], [5]]]))
    first, second = layer(x, training=0), layer(x, training=1)
    values = backend.batch_get_value([first, second, first._keras_mask])
    assert [value.ravel().tolist() for value in values] == [[2, 0], [3, 1], [False, True]]
    assert len(layer.trainable_weights) == 1 and layer.compute_output_shape((4, 2, 1)) == (4, 7)
