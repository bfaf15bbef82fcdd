"""TensorFlow 2's functions with loops, branches, gradients and state, from write_function_models.py."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    program = Path(__file__).with_name("write_function_models.py")
    subprocess.run([sys.executable, program, folder], check=True, env=os.environ | {"KERAS_HOME": str(folder)})
    return folder


def load(session, folder):
    with np.load(folder / "calls.npz") as kept:
        return tf.saved_model.load(session, ["serve"], folder).signature_def, dict(kept)


@pytest.mark.parametrize("model", ["flow", "trainer", "tables"])
def test_each_call_in_turn_agrees(exported, session, model):
    signatures, results = load(session, exported / model)
    x = results.pop("x")
    for (_, name), keys in itertools.groupby(results, lambda key: key.split()[:2]):
        signature = signatures[name]
        fetches = {key: signature.outputs[key.split()[2]].name for key in keys}
        for key, value in session.run(fetches, {signature.inputs["x"].name: x}).items():
            np.testing.assert_allclose(value, results[key], rtol=1e-3, atol=1e-5, err_msg=key)


def test_an_imported_function_can_be_differentiated(exported, session):
    signatures, results = load(session, exported / "flow")
    graph, signature = session.graph, signatures["loss"]
    handles = {len(op.get_attr("shape")): op.outputs[0] for op in graph.get_operations() if op.type == "VarHandleOp"}
    gradients = tf.gradients(graph.get_tensor_by_name(signature.outputs["loss"].name), [handles[1], handles[2]])
    values = session.run([tf.convert_to_tensor(each) for each in gradients], {signature.inputs["x"].name: results["x"]})
    for key, value in zip("vw", values, strict=True):
        np.testing.assert_allclose(value, results[f"2 gradients {key}"], rtol=1e-3, atol=1e-5)
