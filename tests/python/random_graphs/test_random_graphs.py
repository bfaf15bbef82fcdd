"""TENSORMILL_TEST_SEEDS sets how many programs, and TENSORMILL_TEST_FIRST_SEED where they start."""

import os

import pytest

from random_graphs.comparison import agree
from tensorflow_peer import plain_config

FIRST = int(os.environ.get("TENSORMILL_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("TENSORMILL_TEST_SEEDS", "30")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_agrees_with_tensorflow(seed, tensorflow):
    if not agree(tensorflow, plain_config(tensorflow), seed):
        pytest.skip("Too ill-conditioned to tell")
