"""Runs every case of the table on Tensormill and on TensorFlow, and compares them."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

import tensormill
from op_table.tested_elsewhere import TESTED_ELSEWHERE
from op_table.trial import KNOWLEDGE, Trial

HERE = Path(__file__).parent
DEVICE = os.environ.get("TENSORMILL_TEST_DEVICE", "/cpu:0")
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "float64": 1e-12,
    "complex64": 1e-5,
    "complex128": 1e-12,
}

CASES = [
    pytest.param(case, id=f"{path.stem.removesuffix('_cases')}/{case.name}")
    for path in sorted(HERE.glob("*_cases.py"))
    for case in importlib.import_module(f"op_table.{path.stem}").CASES
]


class Oracle:
    """TensorFlow, running each op as it is written."""

    def __init__(self, tensorflow):
        self.tf = tensorflow
        self.config = self.tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
        self.config.graph_options.optimizer_options.opt_level = self.tf.OptimizerOptions.L0
        self.config.graph_options.rewrite_options.disable_meta_optimizer = True

    def build(self, case, knowledge, order):
        return Trial(self.tf, case.reference, case.inputs, knowledge, order)


@pytest.fixture(scope="module")
def oracle(tensorflow):
    return Oracle(tensorflow)


def build(case, knowledge):
    return Trial(tensormill, case.function, case.inputs, knowledge, case.order, DEVICE)


def knowledges(case):
    return ["known"] if case.static or not case.inputs else list(KNOWLEDGE)


def assert_close(case, got, want, what):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    if want.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(got, want, what)
        return
    rtol = TOLERANCES[want.dtype.name] if case.rtol is None else case.rtol
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    atol = rtol * min(1, np.abs(want[np.isfinite(want)]).max(initial=0)) if case.atol is None else case.atol
    np.testing.assert_allclose(got, want, rtol, atol, err_msg=what)


def assert_same_values(case, got, want, knowledge):
    for order, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            what = f"result {index} of order {order}, with {knowledge} shapes"
            if a is not None and b is not None:
                assert_close(case, a, b, what)
            elif order < 2:
                assert a is None and b is None, what
            else:  # A second derivative that is zero may be left out: that depends on how the first is written.
                assert not any(np.any(value) for value in (a, b)), what


def assert_true_shapes(trial, results, knowledge):
    for stage, values in zip(trial.stages, results, strict=True):
        for tensor, value in zip(stage.tensors, values, strict=True):
            assert tensor is None or tensor.shape.is_compatible_with(value.shape), f"{tensor}, with {knowledge} shapes"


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


@pytest.mark.parametrize("case", CASES)
def test_case(case, oracle):
    if case.fails:
        for knowledge in knowledges(case):
            assert_fails(case, oracle, knowledge)
        return

    if case.expected is None:
        known = oracle.build(case, "known", case.order)
        want = known.run(oracle.config)
    else:
        want = [
            [np.asarray(value) for value in (case.expected if isinstance(case.expected, tuple) else [case.expected])]
        ]
    for knowledge in knowledges(case):
        trial = build(case, knowledge)
        got = trial.run()
        assert_same_values(case, got, want, knowledge)
        assert_true_shapes(trial, got, knowledge)
        if case.expected is None:
            theirs = known if knowledge == "known" else oracle.build(case, knowledge, min(case.order, 1))
            assert_as_informative(trial, theirs, knowledge)


def test_every_op_is_in_the_table():
    cases = [param.values[0] for param in CASES]
    trials = (build(case, knowledges(case)[-1]) for case in cases if not case.fails)
    reached = {op.type for trial in trials for op in trial.graph.get_operations()}
    for file, ops in TESTED_ELSEWHERE.items():
        assert (HERE.parent / file).exists(), file
        reached.update(ops)
    missing = sorted(set(dir(tensormill.raw_ops)) - reached)
    assert not missing, f"No case reaches {', '.join(missing)}"
