"""Runs every case of the table on Tensormill and on TensorFlow, and compares them.

If TENSORMILL_TEST_DEVICE names another device, such as /gpu:0, that is compared with Tensormill's /cpu:0 instead, and
TensorFlow is not needed. TENSORMILL_TEST_STRIDE=n then takes every nth case.
"""

import os
from pathlib import Path

import pytest

import tensormill
from device_process import DEVICE
from op_table import against_cpu
from op_table.comparison import assert_same_values, assert_true_shapes, expected_values
from op_table.table import CASES, NAMES
from op_table.tested_elsewhere import TESTED_ELSEWHERE
from op_table.trial import Trial, knowledges
from tensorflow_peer import plain_config

HERE = Path(__file__).parent
STRIDE = int(os.environ.get("TENSORMILL_TEST_STRIDE", "1"))


class Oracle:
    """TensorFlow, running each op as it is written."""

    def __init__(self, tensorflow):
        self.tf = tensorflow
        self.config = plain_config(tensorflow)

    def build(self, case, knowledge, order):
        return Trial(self.tf, case.reference, case.inputs, knowledge, order)


@pytest.fixture(scope="module")
def oracle(tensorflow):
    return Oracle(tensorflow)


def build(case, knowledge):
    return Trial(tensormill, case.function, case.inputs, knowledge, case.order, "/cpu:0")


def assert_as_informative(ours, theirs, knowledge):
    """Outputs and gradients have TensorFlow's static shapes or better, and are sparse where TensorFlow's are."""
    for our_stage, their_stage in zip(ours.stages[:2], theirs.stages[:2], strict=True):
        assert our_stage.is_sparse == their_stage.is_sparse
        for a, b in zip(our_stage.tensors, their_stage.tensors, strict=True):
            if b is not None and b.shape.rank is not None:
                assert a.shape.merge_with(b.shape.as_list()) == a.shape, f"{a} against {b}, with {knowledge} shapes"


def name_of_error(action):
    with pytest.raises(Exception) as raised:
        action()
    return raised.type.__name__


def assert_fails(case, oracle, knowledge):
    """A step's InvalidArgumentError may come sooner, as a ValueError, when the graph is built."""
    got = name_of_error(lambda: build(case, knowledge).run())
    want = case.fails
    if want is True:
        want = name_of_error(lambda: oracle.build(case, knowledge, 0).run(oracle.config))
    assert got == want or (got, want) == ("ValueError", "InvalidArgumentError"), f"with {knowledge} shapes"


def against_tensorflow(case, oracle):
    if case.fails:
        for knowledge in knowledges(case):
            assert_fails(case, oracle, knowledge)
        return

    if case.expected is None:
        known = oracle.build(case, "known", case.order)
        want = known.run(oracle.config)
    else:
        want = expected_values(case)
    for knowledge in knowledges(case):
        trial = build(case, knowledge)
        got = trial.run()
        assert_same_values(case, got, want, knowledge)
        assert_true_shapes(trial, got, knowledge)
        if case.expected is None:
            theirs = known if knowledge == "known" else oracle.build(case, knowledge, min(case.order, 1))
            assert_as_informative(trial, theirs, knowledge)


if DEVICE == "/cpu:0":

    @pytest.mark.parametrize("case", CASES, ids=NAMES)
    def test_case(case, oracle):
        against_tensorflow(case, oracle)

else:

    @pytest.mark.parametrize("index", range(0, len(CASES), STRIDE), ids=NAMES[::STRIDE])
    def test_case(index, device_process):
        device_process.check(against_cpu.check, index)


def test_every_op_is_in_the_table():
    trials = (build(case, knowledges(case)[-1]) for case in CASES if not case.fails)
    reached = {op.type for trial in trials for op in trial.graph.get_operations()}
    for file, ops in TESTED_ELSEWHERE.items():
        assert (HERE.parent / file).exists(), file
        reached.update(ops)
    missing = sorted(set(dir(tensormill.raw_ops)) - reached)
    assert not missing, f"No case reaches {', '.join(missing)}"
