"""Whatever has happened to the cache of kernels, a program gives the same bits."""

import os
import random

import numpy as np
import pytest

import tensormill as tf
from endurance.processes import in_child
from endurance.small_disk import small_disk


def train():
    weights = tf.Variable(np.linspace(-1, 1, 40, dtype=np.float32))
    step = tf.train.AdamOptimizer().minimize(tf.reduce_logsumexp(tf.tanh(weights)))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        return session.run(weights).tobytes(), tf._core.counters()["compiled_kernels"]


def train_with(cache):
    """The result, and the number of kernels that were compiled for it."""
    return in_child(train, TENSORMILL_CACHE_DIR=str(cache))


@pytest.fixture(scope="module")
def uncached():
    result, kernels = train_with("")
    assert kernels > 1
    return result, kernels


def flip_a_bit(path, chance):
    contents = bytearray(path.read_bytes())
    contents[chance.randrange(len(contents))] ^= 1 << chance.randrange(8)
    path.write_bytes(contents)


DAMAGE = {
    "cut short": lambda path, chance: os.truncate(path, chance.randrange(path.stat().st_size)),
    "zeros": lambda path, chance: path.write_bytes(bytes(path.stat().st_size)),
    "a flipped bit": flip_a_bit,
    "a pipe": lambda path, chance: (path.unlink(), os.mkfifo(path)),
    "a link to itself": lambda path, chance: (path.unlink(), path.symlink_to(path)),
}


def test_damaged_entries_are_compiled_again_and_repaired(tmp_path, uncached):
    assert train_with(tmp_path) == uncached
    for name, damage in DAMAGE.items():
        for path in list(tmp_path.glob("kernels/*/*")):
            damage(path, random.Random(name))
        assert train_with(tmp_path) == uncached, name
    assert train_with(tmp_path) == (uncached[0], 0)


def test_a_full_or_read_only_disk_only_costs_time(tmp_path, uncached):
    with small_disk(tmp_path) as disk:
        with disk.filled():
            assert train_with(disk.folder) == uncached
        assert not list(disk.folder.glob("kernels/*/*"))
        assert train_with(disk.folder) == uncached
        disk.mount("remount,ro")
        assert train_with(disk.folder) == (uncached[0], 0)
        assert train_with(disk.folder / "elsewhere") == uncached
