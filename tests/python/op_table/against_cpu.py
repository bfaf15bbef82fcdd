"""Checks a case on another device, with Tensormill's CPU as the oracle."""

import contextlib
import re

import numpy as np

import tensormill as tf
from device_process import DEVICE, device_config
from op_table.comparison import assert_same_values, assert_true_shapes, expected_values
from op_table.table import CASES
from op_table.trial import Trial, knowledges

ONLY_CPU = tf.ConfigProto(device_count={"GPU": 0})


def check(index):
    case = CASES[index]
    if case.fails:
        for knowledge in knowledges(case):
            want = _errors(case, knowledge, "/cpu:0", ONLY_CPU)
            got = _errors(case, knowledge, DEVICE, device_config())
            assert want[0] is not None, "The CPU accepts it"
            assert got == want, f"Errors differ, with {knowledge} shapes: {got}, and on the CPU {want}"
        return

    oracle = _build(case, "known", "/cpu:0")
    with oracle.session(ONLY_CPU) as session:
        want = oracle.run_in(session, oracle.feeds)
        is_stateless = _repeats(oracle, session, want)
    if case.expected is not None:
        want = expected_values(case)
    for knowledge in knowledges(case):
        trial = _build(case, knowledge, DEVICE)
        with trial.session(device_config()) as session:
            got = trial.run_in(session, trial.feeds)
            assert_same_values(case, got, want, knowledge)
            assert_true_shapes(trial, got, knowledge)
            if is_stateless:
                assert_same_values(case, _run_warm(trial, session), want, f"a warm step and {knowledge}")


def _build(case, knowledge, device):
    return Trial(tf, case.function, case.inputs, knowledge, case.order, device)


def _run_warm(trial, session):
    """A warm step is replayed from a recording. One on other values comes first, so that stale results are wrong."""
    others = {
        x: np.asarray(value / 2, value.dtype) if x.dtype.is_floating else value for x, value in trial.feeds.items()
    }
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        trial.run_in(session, others)
    return trial.run_in(session, trial.feeds)


def _repeats(trial, session, first):
    def contents(results):
        arrays = [array for stage in results for array in stage if array is not None]
        return [array.tolist() if array.dtype == object else array.tobytes() for array in arrays]

    try:
        return contents(_run_warm(trial, session)) == contents(first)
    except tf.errors.OpError:
        return False


def _errors(case, knowledge, device, config):
    """What building raises, or else what each of three steps does."""
    try:
        trial = _build(case, knowledge, device)
    except Exception as error:
        return [_described(error)]
    errors = []
    with trial.session(config) as session:
        for _ in range(3):
            try:
                trial.run_in(session, trial.feeds)
                errors.append(None)
            except Exception as error:
                errors.append(_described(error))
    return errors


def _described(error):
    return f"{type(error).__name__}: {re.sub(r'(?i)[cg]pu:[0-9]+', 'DEVICE', str(error))}"
