"""Installs the build into a prefix, moves it, and builds the C++ examples against it outside the tree."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf

EXAMPLES = Path(__file__).parents[2] / "examples" / "cpp"
BUILD = Path(tf.sysconfig.get_lib())

pytestmark = pytest.mark.skipif(not (BUILD / "CMakeCache.txt").exists(), reason="A wheel has no build folder")


def run(*command, **environment):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def trained(prefix, tmp_path_factory):
    """The folder that the classifier wrote, built by CMake and g++."""
    folder = tmp_path_factory.mktemp("cmake")
    source = shutil.copytree(EXAMPLES, folder / "source")
    # A user's own headers may have the names of the engine's.
    (folder / "base").mkdir()
    (folder / "base" / "tensor.h").write_text("#error The wrong header\n")
    flags = f"-I{folder} -Wall -Wextra -Werror"
    run("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", CXX="g++", CXXFLAGS=flags)
    run("cmake", "--build", folder, "--target", "train_classifier")
    printed = run(folder / "train_classifier", folder / "run")
    assert float(printed.split()[-1].rstrip("%")) > 95
    return folder / "run"


def test_the_prefix_has_one_name_of_its_own_among_the_headers(prefix):
    assert os.listdir(prefix / "include") == ["tensormill"]


def test_python_and_tensorflow_read_the_checkpoint(trained, tensorflow):
    checkpoint = str(trained / "checkpoint-1000")
    for layer, shape in ("hidden", [2, 64]), ("logits", [64, 3]):
        with tf.variable_scope(layer):
            tf.losses.add_loss(tf.reduce_sum(tf.get_variable("kernel", shape) + tf.get_variable("bias", shape[1:])))
    tf.train.AdamOptimizer().minimize(tf.losses.get_total_loss())
    with tf.Session() as session:
        tf.train.Saver().restore(session, checkpoint)
        for variable in tf.global_variables():
            stored = tensorflow.train.load_variable(checkpoint, variable.op.name)
            np.testing.assert_array_equal(session.run(variable), stored)


def test_a_program_built_with_pkg_config_predicts_as_tensorflow_does(prefix, trained, tensorflow, tmp_path):
    folder = next(prefix.rglob("pkgconfig"))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tensormill", PKG_CONFIG_PATH=str(folder)))
    program = tmp_path / "run_saved_model"
    run(
        "clang++-19",
        "-std=c++20",
        "-Wall",
        "-Wextra",
        "-Werror",
        EXAMPLES / "run_saved_model.cc",
        "-o",
        program,
        *flags,
    )
    printed = run(program, trained / "model", "0.5", "0.1", LD_LIBRARY_PATH=str(folder.parent))
    ours = np.array(printed.partition("probabilities: [")[2].rstrip("]\n").split(), float)

    with tensorflow.Session(graph=tensorflow.Graph()) as session:
        model = tensorflow.saved_model.load(session, ["serve"], str(trained / "model"))
        signature = model.signature_def["serving_default"]
        theirs = session.run(signature.outputs["probabilities"].name, {signature.inputs["points"].name: [[0.5, 0.1]]})
    np.testing.assert_allclose(ours, theirs[0], atol=1e-5)
