"""A quick share of the mutations, and the faults that longer runs have found."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tf
from bad_input.programs import PROGRAMS
from bad_input.samples import Program
from op_table.tested_elsewhere import TESTED_ELSEWHERE
from tensormill import raw_ops as raw


def test_mutants_raise_errors_and_nothing_worse():
    command = [sys.executable, "-m", "bad_input", "--share", "0.03", "--mutants", "6"]
    result = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split()[3]) > 500, result.stdout


def test_the_programs_have_the_ops_that_the_table_lacks():
    reached = {op.type for program in PROGRAMS for op in Program(program).nodes}
    wanted = {op for ops in TESTED_ELSEWHERE.values() for op in ops if not op.startswith("_")}
    assert wanted - reached == {"ParallelMapDatasetV2"}  # Only a stored graph has it.


def sparse(row):
    return [[row, 0]], [1.0], [2, 2]


def unigrams(*weights):
    return raw.FixedUnigramCandidateSampler([[0]], 1, 2, True, len(weights), unigrams=weights)


def crop(attempts):
    return raw.SampleDistortedBoundingBoxV2([4, 4, 1], [[[0, 0, 1, 1]]], 2.0, max_attempts=attempts)


def second_py_func():
    token = tf.py_func(lambda: np.float32(1), [], tf.float32).op.get_attr("token")
    return raw.PyFunc([], token, [tf.float32] * 2)


REFUSED = {
    "is out of bounds": lambda: raw.SparseSparseMinimum(*sparse(0), *sparse(2)),
    r"= 7 is not in": lambda: raw.SparseDenseCwiseMul(*sparse(7), 2.0),
    "cannot be negative": lambda: raw.NonMaxSuppressionV2([[0.0, 0, 1, 1]], [1.0], -2, 0.5),
    "must be positive": lambda: crop(-1),
    "true class 5": lambda: raw.AllCandidateSampler([[5]], 1, 3, True),
    "too rare": lambda: unigrams(1, 1e30),
    "cannot have 1099511627776 rows": lambda: raw.SparseCrossV2([], [], [], [np.zeros((2**40, 0), np.int64)], "+"),
    "returns 1 values, but the node has 2": second_py_func,
}


@pytest.mark.parametrize("message", REFUSED)
def test_is_refused(message, session):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(REFUSED[message]())


def test_a_token_that_is_not_text_names_no_function(session):
    with pytest.raises(tf.errors.NotFoundError):
        session.run(raw.PyFunc([], b"\xff", [tf.float32]))


def test_unstaging_the_wrong_number_of_tensors_loses_none(session):
    session.run(raw.Stage([1.5], shared_name="area"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="1 tensors were staged together, but 2"):
        session.run(raw.Unstage([tf.float32] * 2, shared_name="area"))
    assert session.run(raw.Unstage([tf.float32], shared_name="area")) == [1.5]


def test_a_hopeless_search_for_a_crop_ends_with_the_whole_image(session):
    assert session.run(crop(2**62).size).tolist() == [4, 4, -1]


HUGE = 2**40
EMPTY = {
    "boxes": (lambda x: raw.DrawBoundingBoxesV2(x, [[[0, 0, 1, 1]]], [[1]]), (1, HUGE, 9, 0), (1, HUGE, 9, 0)),
}


@pytest.mark.parametrize(("function", "shape", "result"), EMPTY.values(), ids=EMPTY)
def test_the_other_extents_of_an_empty_tensor_cost_nothing(function, shape, result, session):
    x = tf.placeholder(tf.float32)
    assert session.run(function(x), {x: np.zeros(shape, np.float32)}).shape == result
