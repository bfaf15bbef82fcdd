"""Users' own ops, compiled as users compile them. Ops last as long as the process, so a child loads the libraries."""

import ctypes
import multiprocessing
import os
import runpy
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import tensormill as tf

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_op" / "build_and_run.py"


def compile_library(source, library, *flags):
    subprocess.run(["clang++-19", "-shared", "-fPIC", source, "-o", library, *flags], check=True)
    return library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    source = Path(__file__).parent / "native" / "test_ops.cc"
    flags = *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()
    inner = f"-I{tf.sysconfig.get_include()}/tensormill"  # For the store that it shares with the C++ tests.
    return compile_library(source, tmp_path_factory.mktemp("ops") / "test_ops.so", inner, *flags)


def in_child(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *args).result()


def use_the_example(folder):
    os.chdir(folder)
    with open("printed", "w") as sys.stdout:
        names = runpy.run_path(str(EXAMPLE))
    sys.stdout = sys.__stdout__
    with pytest.raises(ValueError, match="amount must not be negative"):
        names["example"].soft_shrink(1.0, amount=-1.0)
    Path("graph.pb").write_bytes(tf.get_default_graph().as_graph_def().SerializeToString())
    x = tf.placeholder(tf.float32, [None])
    with tf.Session() as session:
        tf.saved_model.simple_save(session, "model", {"x": x}, {"y": names["example"].soft_shrink(x, name="y")})


def open_files_of_the_example(folder):
    def predict():
        with tf.Session(graph=tf.Graph()) as session:
            signature = tf.saved_model.load(session, ["serve"], str(folder / "model")).signature_def["serving_default"]
            return session.run(signature.outputs["y"].name, {signature.inputs["x"].name: [2.0]}).tolist()

    with pytest.raises(tf.errors.OpError, match="SoftShrink"):
        predict()
    tf.load_op_library(folder / "example_ops.so")
    assert predict() == [1.5]
    (y,) = tf.import_graph_def(tf.GraphDef.FromString((folder / "graph.pb").read_bytes()), None, ["SoftShrink:0"])
    assert tf.Session().run(y).tolist() == [-1, 0, 2]


def test_the_example_runs_and_its_graphs_load_elsewhere(tmp_path):
    in_child(use_the_example, tmp_path)
    assert (tmp_path / "printed").read_text() == "shrunk: [-1.  0.  2.]\nslope: [1. 0. 1.]\nruns: [7 2 7] [3 1 1]\n"
    in_child(open_files_of_the_example, tmp_path)
    predict = [sys.executable, "-m", "tensormill", "predict", tmp_path / "model", "--op-library"]
    assert subprocess.check_output([*predict, tmp_path / "example_ops.so"], input=b"[2]") == b'{"outputs":[1.5]}\n'


def load_faulty_definitions(library):
    malformed, exists = tf.errors.InvalidArgumentError, tf.errors.AlreadyExistsError
    for definition, error, message in [
        ("duplicate", exists, "Op 'MatMul' is already defined"),
        ("twice", exists, "Op 'Misbehave' is defined twice"),
        ("name", malformed, "CamelCase"),
        ("no type", malformed, "The type of 'x' is ''"),
        ("no space", malformed, "'x:float' is not a valid name for an input"),
        ("type", malformed, "Op 'Faulty' is malformed: The type of 'x' is 'T'"),
        ("clash", malformed, "'x' is an input and an attribute"),
        ("length", malformed, "The length of 'x' is 'N'"),
        ("kind", malformed, "no kind of attribute called 'integer'"),
        ("default", malformed, "Attribute 'n' must be of type int"),
        ("role", malformed, "must have Role::kCompute"),
        ("variable", malformed, "take a variable"),
        ("unknown op", tf.errors.NotFoundError, "'Absent'"),
        ("second kernel", exists, "Op 'StringJoin' already has a CPU kernel"),
        ("alias kernel", malformed, "Op 'Identity' cannot take a kernel"),
        ("throw", tf.errors.InternalError, "Cannot define"),
    ]:
        os.environ["DEFINITION"] = definition
        with pytest.raises(error, match=f"(?s){message}.*in op library .*test_ops.so"):
            tf.load_op_library(library)
        assert not hasattr(tf.raw_ops, "Misbehave")
    del os.environ["DEFINITION"]
    assert tf.load_op_library(library) is tf.load_op_library(str(library))
    assert hasattr(tf.raw_ops, "Misbehave")

    with pytest.raises(exists, match="already defined"):
        tf.load_op_library(shutil.copy(library, library.with_name("copy.so")))
    os.environ["FAMILY"] = "old"
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"built for Tensormill 0\.0\.1"):
        tf.load_op_library(shutil.copy(library, library.with_name("old.so")))


def test_a_refused_library_adds_nothing(library):
    in_child(load_faulty_definitions, library)


def load_through_the_c_api(library):
    class Buffer(ctypes.Structure):
        _fields_ = ("data", ctypes.c_void_p), ("length", ctypes.c_size_t), ("deallocator", ctypes.c_void_p)

    api = ctypes.CDLL(str(Path(tf.sysconfig.get_lib()) / "libtensormill_c.so"))
    api.TF_LoadLibrary.restype, api.TF_GetOpList.restype = ctypes.c_void_p, Buffer
    handle = ctypes.c_void_p(api.TF_LoadLibrary(bytes(library), None))
    op_list = api.TF_GetOpList(handle)
    assert b"Misbehave" in ctypes.string_at(op_list.data, op_list.length)
    api.TF_DeleteLibraryHandle(handle)
    assert hasattr(tf.raw_ops, "Misbehave")


def test_the_c_api_loads_a_library(library):
    in_child(load_through_the_c_api, library)


def run_faulty_ops(library):
    ops = tf.load_op_library(library)
    x = tf.placeholder(tf.float32, [None])
    session = tf.Session()
    for fault, error, message in [
        ("error", tf.errors.OutOfRangeError, "Past the end"),
        ("exception", tf.errors.InternalError, "Something broke"),
        ("number", tf.errors.UnknownError, "other than a std::exception"),
        ("shape", tf.errors.InvalidArgumentError, r"should have shape \[2\], but has shape \[1\]"),
        ("dtype", tf.errors.InvalidArgumentError, "should be float32, but is int32"),
        ("empty", tf.errors.InvalidArgumentError, "should be float32"),
        ("count", tf.errors.InternalError, "0 tensors for 1 outputs"),
    ]:
        with pytest.raises(error, match=f"(?s){message}.*in node '{fault}'"):
            session.run(ops.misbehave(x, fault, name=fault) + 1, {x: [1, 2]})
    with pytest.raises(tf.errors.InternalError, match=r"(?s)No such shape.*in node 'rule'"):
        ops.misbehave(x, "rule", name="rule")
    with pytest.raises(tf.errors.InternalError, match=r"(?s)lowering did not give.*in node 'LowerBadly'"):
        session.run(ops.lower_badly(x), {x: [1, 2]})

    y = ops.misbehave(x)
    with pytest.raises(LookupError, match="Misbehave"):
        tf.gradients(y, x)
    tf.RegisterGradient("Misbehave")(lambda op, grad: 3 * grad)
    assert session.run(tf.gradients(y, x)[0], {x: [1, 2]}).tolist() == [3, 3]

    variable = tf.Variable([1.0, 2.0], use_resource=False)
    session.run(variable.initializer)
    session.run(ops.double_in_place2d(variable))
    assert session.run(variable).tolist() == [2, 4]


def test_a_fault_in_an_op_names_its_node(library):
    in_child(run_faulty_ops, library)


def add_a_kernel_while_steps_run(library):
    def softsign():
        with tf.Graph().as_default(), tf.Session() as session:
            x = tf.placeholder(tf.float32, [])
            return session.run(tf.nn.softsign(x), {x: 1})

    def run_until_it_changes():
        while (result := softsign()) == 0.5:
            running.set()
        results.append(result)

    results, running = [], threading.Event()
    threads = [threading.Thread(target=run_until_it_changes, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    assert running.wait(60)
    os.environ["FAMILY"] = "kernel"
    folder = library.parent / "kernels"
    folder.mkdir()
    shutil.copy(library, folder / "libtfkernel_softsign.so")
    tf.load_library(folder)
    for thread in threads:
        thread.join(60)
    assert results == [42, 42]


@pytest.mark.usefixtures("without_gpus")
def test_a_kernel_overrides_a_lowering_while_steps_run(library):
    in_child(add_a_kernel_while_steps_run, library)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("namespace tensorflow { int f(); } int x = tensorflow::f();", "FailedPrecondition", "built for TensorFlow"),
        ("namespace tensormill { int f(); } int x = tensormill::f();", "FailedPrecondition", "another version"),
        ("int f(); int x = f();", "NotFound", "undefined symbol"),
        ("int x;", "InvalidArgument", "defines no ops"),
    ],
)
def test_a_library_for_something_else_is_refused(tmp_path, code, error, message):
    (tmp_path / "other.cc").write_text(code)
    with pytest.raises(getattr(tf.errors, f"{error}Error"), match=message):
        tf.load_op_library(compile_library(tmp_path / "other.cc", tmp_path / "other.so"))


def test_a_file_that_is_no_library_is_refused(tmp_path, library):
    (tmp_path / "text.so").write_text("int main() {}\n" * 10)
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:5000])
    for path, error, message in [
        (tmp_path / "absent.so", tf.errors.NotFoundError, "absent.so"),
        ("absent.so", tf.errors.NotFoundError, "write ./absent.so"),
        ("", tf.errors.NotFoundError, "empty"),
        (tmp_path / "text.so", tf.errors.NotFoundError, "invalid ELF header"),
        (tmp_path / "cut.so", tf.errors.DataLossError, "cut.so is truncated"),
    ]:
        with pytest.raises(error, match=message):
            tf.load_op_library(path)


def use_the_store(library):
    tf.load_file_system_library(library)
    with tf.gfile.GFile("mock://note", "w") as file:
        file.write("kept")
    return tf.Session().run(tf.read_file("mock://note"))


def test_a_library_adds_a_file_store(library):
    assert in_child(use_the_store, library) == b"kept"
