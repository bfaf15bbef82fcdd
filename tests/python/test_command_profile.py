import json
from pathlib import Path

import pytest

import tensormill as tf
from command_line import write_identity


@pytest.mark.usefixtures("without_gpus")
def test_times_by_node_and_by_op_type_agree(command):
    report = command.json("profile model --signature both --runs 3 --json")
    assert {"name": "y", "op": "MatMul", "calls": 1}.items() <= next(
        n for n in report["nodes"] if n["name"] == "y"
    ).items()
    assert sum(op["ms"] for op in report["ops"]) == pytest.approx(sum(node["ms"] for node in report["nodes"]))
    assert [node["ms"] for node in report["nodes"]] == sorted((node["ms"] for node in report["nodes"]), reverse=True)
    text = command.text("profile model --signature both --runs 1 --top 1")
    assert "MatMul" in text and f"By node (1 of {len(report['nodes'])})" in text


def test_inputs_are_given_or_generated(command):
    def shapes(arguments):
        inputs = command.json(f"profile {arguments} --runs 1 --json")["inputs"]
        return {name: (each["shape"], each["source"]) for name, each in inputs.items()}

    assert shapes("model") == {"rows": ([1, 3], "generated")}
    assert shapes("model --shape rows=5,3") == {"rows": ([5, 3], "generated")}
    both = shapes("model --signature both rows=rows.npy --extent 2")
    assert both == {"rows": ([2, 3], "given"), "shift": ([2], "generated")}
    write_identity("strings.pb", tf.string)
    assert shapes("strings.pb --shape x=") == {"x": ([], "generated")}


def test_a_chrome_trace(command):
    command.text("profile constant.pb --runs 1 --trace trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {"name": "y", "op": "MatMul"} in [event["args"] for event in events if event["ph"] == "X"]


def test_shapes_that_cannot_be_generated(command):
    write_identity("any.pb", tf.float32)
    assert "--shape x=" in command.error("profile any.pb")
    assert "must have shape [?, 3], not [4]" in command.error("profile model --shape rows=4")
    assert "'rows'" in command.error("profile model --shape row=1,3")
    assert "not a positive integer" in command.error("profile model --runs 0")
    assert command.error(f"profile model --extent {2**60}").startswith("model: ")
