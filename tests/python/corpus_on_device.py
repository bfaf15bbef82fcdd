"""Runs the models of the corpus in $TENSORMILL_CORPUS, each as a test, on the device that a session prefers.

pytest takes this file only when it is named, since the corpus is no part of the repository.
"""

import functools
import json
import os
import runpy
from pathlib import Path

import pytest

import tensormill.compat.v1 as tf

CORPUS = Path(os.environ["TENSORMILL_CORPUS"])
MODELS = [path.parent for kind in ("graphs", "saved_models") for path in sorted(CORPUS.glob(f"{kind}/*/case.json"))]


@functools.cache
def checker():
    tf.disable_v2_behavior()
    return runpy.run_path(str(CORPUS / "check.py"))["check_model"]


def check(folder):
    checker()(tf, folder, json.loads((folder / "case.json").read_text()))


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_model(folder, device_process):
    device_process.check(check, folder)
