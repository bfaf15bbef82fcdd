import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from command_line import PRODUCT, ROWS, write_identity, write_saved_model


@pytest.mark.parametrize(
    "arguments",
    [
        "model rows.npy",
        "model/saved_model.pb --tags serve rows=rows.npy",
        "model rows.npy --fetch y:0",
        "constant.pb rows.npy",
        "logs rows.npy --fetch y",
        "logs/model-7.meta x:0=rows.npy --fetch y",
        "graph.pb --checkpoint logs x=rows.npy --fetch y",
        "graph.pbtxt rows.npy --fetch y --checkpoint logs/model-7.index",
    ],
)
def test_every_form_of_a_model_gives_the_same_answer(command, arguments):
    assert command.json(f"predict {arguments}") == {"outputs": PRODUCT.tolist()}


def test_json_on_standard_input_is_answered_in_its_own_form(command):
    rows = ROWS.tolist()
    assert command.json("predict model", {"instances": rows}) == {"predictions": PRODUCT.tolist()}
    assert command.json("predict model -", rows) == {"outputs": PRODUCT.tolist()}
    request = {"signature_name": "both", "instances": [{"rows": rows[0], "shift": 2**62}]}
    assert command.json("predict model", request) == {"predictions": [{"label": 2**62 + 1, "product": [1, 2]}]}


def test_numpy_files_in_and_out(command):
    np.savez_compressed("in.npz", rows=np.asfortranarray(ROWS, ">f8"), shift=np.uint8([0, 5]))
    assert command.text("predict model in.npz --signature both -o out.npz") == ""
    with np.load("out.npz") as results:
        np.testing.assert_array_equal(results["product"], PRODUCT, strict=True)
        assert results["label"].tolist() == [1, 6]
    piped = command.bytes("predict model --format npy", Path("rows.npy").read_bytes())
    np.testing.assert_array_equal(np.load(io.BytesIO(piped)), PRODUCT, strict=True)
    assert "holds one array" in command.error("predict model in.npz --signature both -o out.npy")


def test_any_tensor_of_a_graph_can_be_fed(command):
    assert command.json("predict graph.pb --fetch label", {"inputs": {"y": [[0, 9]], "shift": [1]}}) == {"outputs": [2]}


def test_strings_and_bfloat16_need_no_pickle(command):
    write_identity("strings.pb", tf.string)
    np.save("words.npy", ["é", "ab"])
    command.text("predict strings.pb words.npy -o same.npy")
    assert np.load("same.npy").tolist() == ["é".encode(), b"ab"]
    assert command.json("predict strings.pb", "a\0") == {"outputs": "a\0"}
    assert "zero byte" in command.error("predict strings.pb -o cut.npy", "a\0")
    write_identity("half.pb", tf.bfloat16)
    command.text("predict half.pb -o half.npy", [1.5])
    np.testing.assert_array_equal(np.load("half.npy"), np.float32([1.5]), strict=True)


def test_a_sparse_input_goes_by_its_parts(command, session):
    x = tf.sparse_placeholder(tf.float32)
    write_saved_model("sparse", session, {"serving_default": ({"x": x}, {"y": tf.sparse_tensor_to_dense(x)})})
    request = {"inputs": {"x/indices": [[0, 1]], "x/values": [7], "x/dense_shape": [1, 2]}}
    assert command.json("predict sparse", request) == {"outputs": [[0, 7]]}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(command):
    np.save("trap.npy", np.array([Trap()]))
    np.savez("trap.npz", rows=np.array([Trap()]))
    Path("trap.pkl").write_bytes(pickle.dumps(Trap()))
    assert "pickled" in command.error("predict model trap.npy")
    assert "pickled" in command.error("predict model trap.npz")
    assert command.error("predict model trap.pkl") == "trap.pkl: It is not .npy, .npz or UTF-8 JSON"
    assert not os.path.exists("unpickled")


@pytest.mark.parametrize(
    ("dtype", "array", "message"),
    [
        (tf.int32, [1.5], "Input 'x' is int32, but the array is float64"),
        (tf.float32, ["1"], "Input 'x' is float32, but the array is <U1"),
        (tf.uint8, [256], "256 does not fit in uint8, in input 'x'"),
        (tf.float32, [1e300], "A value does not fit in float32, in input 'x'"),
    ],
)
def test_an_array_is_never_converted_into_other_values(command, dtype, array, message):
    write_identity("same.pb", dtype)
    np.save("x.npy", array)
    assert command.error("predict same.pb x.npy") == f"x.npy: {message}"


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ("model", b"", "model: No value is given for the inputs 'rows'"),
        ("model", [1, 2], "standard input: Input 'rows' must have shape [?, 3], not [2]"),
        ("model", [[1, "2", 3]], "standard input: Expected a number, not a string, at input 'rows'[0][1]"),
        ("model", {"inputs": {"row": 1}}, "standard input: There is no input 'row'. The inputs are 'rows'"),
        ("constant.pb x:0=rows.npy x=-", [[7, 7, 7]], "Inputs 'x:0' and 'x' are one tensor, but their values differ"),
        ("model absent.npy", b"", "absent.npy"),
        ("model rows.npy rows.npy", b"", "rows.npy: Input 'rows' is given twice"),
        ("model rows.npy --signature both", b"", "rows.npy: Say which input this is for"),
        (
            "model --signature other",
            b"",
            "model: There is no signature 'other'. The model has 'both', 'serving_default'",
        ),
        ("model --tags train", b"", "model: No MetaGraph has the tags 'train'. --tags may be 'serve'"),
        ("model --fetch z", b"", "model: The graph has no tensor 'z', and the signature's outputs are 'product'"),
        ("model --checkpoint logs", b"", "takes no --checkpoint"),
        ("model --op-library absent.so", b"", "absent.so"),
        ("graph.pb rows.npy", b"", "graph.pb: The model does not say what its outputs are. Name them with --fetch"),
        ("graph.pb rows.npy --fetch y", b"", "Give its variables with --checkpoint"),
        ("graph.pb --checkpoint graph.pb", b"", "graph.pb: It is not a checkpoint"),
        ("model/variables", b"", "has no .meta file"),
        ("model --formt npy", b"", "unrecognized arguments: --formt"),
    ],
)
def test_a_mistake_gets_one_line(command, arguments, stdin, message):
    assert message in command.error(f"predict {arguments}", stdin)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_a_numpy_file_that_is_cut_short(command, suffix):
    np.savez("rows.npz", ROWS)
    whole = Path(f"rows.{suffix}").read_bytes()
    assert command.json("predict model", whole) == {"outputs": PRODUCT.tolist()}
    for size in range(7, len(whole), 29):
        assert command.error("predict model", whole[:size]).startswith("standard input: It is damaged or cut short")


def test_no_output_replaces_an_input(command):
    os.symlink("rows.npy", "link.npy")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for line in (
        "predict model rows.npy -o ./rows.npy",
        "predict model rows.npy -o link.npy",
        "predict model rows.npy -o model/variables/variables.index",
        "freeze model -o model/saved_model.pb",
        "freeze logs --fetch y -o logs/model-7.meta",
        "freeze graph.pb --fetch y --checkpoint logs -o logs/model-7.data-00000-of-00001",
        "profile constant.pb --trace constant.pb",
    ):
        assert command.error(line).endswith("The output would replace one of the inputs")
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_an_output_is_whole_or_untouched(command):
    Path("out.json").write_text("earlier")
    os.symlink("out.json", "link.json")
    os.mkfifo("pipe")
    command.error("predict model -o out.json", [1])
    assert Path("out.json").read_text() == "earlier"
    command.text("predict model -o link.json", [[1, 0, 0]])
    assert Path("out.json").read_text() == '{"outputs":[[1.0,2.0]]}\n'
    assert "regular file" in command.error("predict model rows.npy -o pipe")
    assert "folder does not exist" in command.error("predict model rows.npy -o absent/out.json")


def test_as_a_process_it_loads_no_protobuf_and_a_closed_pipe_is_quiet(command):
    reading, writing = os.pipe()
    os.close(reading)
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(os.path.dirname(tf.__file__))}
    arguments = [sys.executable, "-X", "importtime", "-m", "tensormill", "predict", "model", "rows.npy"]
    done = subprocess.run(arguments, env=environment, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 141
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    assert "google.protobuf" not in done.stderr


@pytest.mark.parametrize("name", ["run", "inspect", "predict", "freeze", "profile"])
def test_help_is_short_and_has_an_example(command, name):
    text = command.text(f"{name} --help")
    assert f"examples:\n  tensormill {name} " in text and text.count("\n") < 40
    assert name in command.text("--help")
    assert "invalid choice" in command.error(name[:-1])


def test_urls(command):
    tf.gfile.MakeDirs("memory://commands")
    tf.gfile.Copy("rows.npy", "memory://commands/rows.npy")
    command.text("freeze model -o memory://commands/frozen.pb")
    assert command.json("inspect memory://commands/frozen.pb --json")["outputs"] == ["y"]
    answer = command.json("predict memory://commands/frozen.pb x=memory://commands/rows.npy")
    assert answer == {"outputs": PRODUCT.tolist()}
    assert "replace one of the inputs" in command.error(
        "freeze memory://commands/frozen.pb -o memory://commands/frozen.pb"
    )
    tf.gfile.DeleteRecursively("memory://commands")


def test_a_checkpoint_whose_path_is_not_utf8(command, session):
    tf.identity(tf.Variable(3), "y")
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, "caf\udce9/model")
    assert command.json("predict caf\udce9/model --fetch y") == {"outputs": 3}
