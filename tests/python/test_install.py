"""Installs the build into a prefix, moves it, and builds the examples against it outside the tree."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf

EXAMPLES = Path(__file__).parents[2] / "examples" / "cpp"
BUILD = Path(tf.sysconfig.get_lib())
JNA = Path("/usr/share/java/jna.jar")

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


def test_the_model_server_finds_the_engine(prefix):
    assert run(prefix / "bin" / "tensormill_model_server", "--version").startswith("Tensormill model server")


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


@pytest.fixture(scope="module")
def c_library(prefix):
    """What a program needs in its environment to find the installed C API."""
    folder = next(prefix.rglob("pkgconfig"))
    return {"PKG_CONFIG_PATH": str(folder), "LD_LIBRARY_PATH": str(folder.parent)}


@pytest.fixture(scope="module")
def c_programs(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    source = shutil.copytree(EXAMPLES.with_name("c"), folder / "source")
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror"
    run("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", CC="gcc", CFLAGS=flags)
    run("cmake", "--build", folder)
    return folder


def test_c_trains_a_classifier(c_programs):
    assert float(run(c_programs / "train_classifier").split()[-1]) > 0.95


def test_c_runs_a_saved_model_unless_its_variables_are_missing(c_programs, tmp_path):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    y = tf.matmul(x, tf.Variable([[1.0, 2.0], [3.0, 4.0]]), name="y")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    command = [c_programs / "run_saved_model", tmp_path / "model", "x", "y:0", "1", "10"]
    assert run(*command).split() == ["31", "42"]

    shutil.rmtree(tmp_path / "model" / "variables")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "variables/variables" in refused.stderr


@pytest.mark.parametrize(("library", "version"), [("libtensorflow", "VERS_1.0"), ("libtensorflow_cc", "tensorflow")])
def test_a_program_linked_to_tensorflow_runs_on_the_stand_ins(prefix, tmp_path, library, version):
    """It is linked to dummies that have the names and symbol versions of TensorFlow's libraries."""
    (tmp_path / "versions").write_text(version + " { global: TF_*; };")
    dummies = {f"{library}.so.2": "TF_Version", "libtensorflow_framework.so.2": "TF_DataTypeSize"}
    for name, function in dummies.items():
        (tmp_path / "dummy.c").write_text(f"void {function}(void) {{}}")
        linking = f"-Wl,-soname={name},--version-script={tmp_path / 'versions'}"
        run("gcc", "-shared", linking, tmp_path / "dummy.c", "-o", tmp_path / name)
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\n#include <tensorflow/c/c_api.h>\n#include <tensorflow/c/tf_tensor.h>\n"
        'int main(void) { printf("%s %zu", TF_Version(), TF_DataTypeSize(TF_HALF)); }\n'
    )
    stand_ins = next(prefix.rglob("libtensorflow"))
    linked = [tmp_path / name for name in dummies]
    run("gcc", f"-I{stand_ins / 'include'}", tmp_path / "main.c", *linked, "-o", tmp_path / "main")
    assert re.fullmatch(r"2\.\d+\.\d+\+tensormill\S+ 2", run(tmp_path / "main", LD_LIBRARY_PATH=str(stand_ins / "lib")))


def test_the_c_library_exports_exactly_what_its_header_declares(prefix):
    header = re.sub(r"//.*", "", (prefix / "include" / "tensormill" / "c_api.h").read_text())
    symbols = run("nm", "-D", "--defined-only", next(prefix.rglob("libtensormill_c.so"))).split()[2::3]
    exported = {symbol.partition("@")[0] for symbol in symbols} - {"VERS_1.0"}
    assert exported == set(re.findall(r"\b(TFE?_\w+)\(", header))


@pytest.mark.skipif(not shutil.which("go"), reason="It needs Go")
def test_go_runs_a_graph(c_library, tmp_path):
    # Go's cache would keep the paths that pkg-config gave for an earlier prefix.
    assert run("go", "run", EXAMPLES.with_name("go") / "square.go", GOCACHE=str(tmp_path), **c_library) == "[1 4 9]\n"


@pytest.mark.skipif(not (shutil.which("javac") and JNA.exists()), reason="It needs a JDK and JNA")
def test_java_runs_a_graph(c_library):
    assert run("java", "-cp", JNA, EXAMPLES.with_name("java") / "Square.java", **c_library) == "[1.0, 4.0, 9.0]\n"
