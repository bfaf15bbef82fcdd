"""Checkpoints in the V1 format, which real TensorFlow still writes when asked to."""

import os
import random
import shutil

import numpy as np
import pytest

import tensormill as tf
from tensorflow_peer import in_tensorflow

TABLE = np.arange(60, dtype=np.float32).reshape(10, 6)
VALUES = {
    **{np.dtype(t).name: np.arange(-3, 3).reshape(2, 3).astype(t) for t in [*"?bhilBefdFD"]},
    "scalar": np.array(2.5),
    "text": np.array([b"", b"a\0b"], object),
    "large": np.arange(100_000, dtype=np.float32),
}


def make_variables(tf, parts, axis):
    for i, (name, value) in enumerate(VALUES.items()):
        with tf.device(f"/cpu:{i % 2}"):
            tf.Variable(value, name=name)
    tf.get_variable("table", initializer=tf.constant(TABLE), partitioner=tf.fixed_size_partitioner(parts, axis))


def save_both(tf, top):
    make_variables(tf, 3, 0)
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        session.run(tf.global_variables_initializer())
        for kind in "single", "sharded":
            os.mkdir(f"{top}/{kind}")
            saver = tf.train.Saver(write_version=1, sharded=kind == "sharded")
            saver.save(session, f"{top}/{kind}/model", 7, write_meta_graph=False)
        session.run(tf.raw_ops.Save(filename=f"{top}/small", tensor_names=["a", "b"], data=[TABLE[0], [b"x"]]))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    top = tmp_path_factory.mktemp("v1")
    in_tensorflow(save_both, str(top))
    return top


@pytest.fixture
def saved(originals, tmp_path):
    """A copy, whose `checkpoint` files name the originals by absolute paths."""
    return shutil.copytree(originals, tmp_path / "lr=[0.1]")


@pytest.mark.parametrize(("kind", "name"), [("single", "model-7"), ("sharded", "model-7-?????-of-00003")])
def test_it_is_found_read_and_restored(saved, kind, name):
    latest = tf.train.latest_checkpoint(saved / kind)
    assert latest == f"{saved}/{kind}/{name}"
    for prefix in latest, f"{saved}/{kind}/model-7", f"{saved}/{kind}/model-*":
        reader = tf.train.NewCheckpointReader(prefix)
        assert reader.get_variable_to_shape_map().keys() == {*VALUES, "table"}
        for key, value in {**VALUES, "table": TABLE}.items():
            np.testing.assert_array_equal(reader.get_tensor(key), value, strict=True)

    make_variables(tf, 2, 1)
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        tf.train.Saver().restore(session, latest)
        restored = session.run(tf.global_variables())
    for actual, expected in zip(restored, [*VALUES.values(), TABLE[:, :3], TABLE[:, 3:]], strict=True):
        np.testing.assert_array_equal(actual, expected)

    tf.train.remove_checkpoint(latest, checkpoint_format_version=1)
    assert os.listdir(saved / kind) == ["checkpoint"]


def test_the_ops_of_old_graphs(saved, session):
    pattern = tf.raw_ops.ShardedFilespec(f"{saved}/sharded/model-7", 3)
    np.testing.assert_array_equal(session.run(tf.raw_ops.Restore(pattern, "table", tf.float32)), TABLE)
    block = tf.raw_ops.RestoreSlice(pattern, "table", "10 6 2,5:1,2", tf.float32)
    assert block.shape == (5, 2)
    np.testing.assert_array_equal(session.run(block), TABLE[2:7, 1:3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="table is float32"):
        session.run(tf.raw_ops.Restore(pattern, "table", tf.int32))

    session.run(tf.raw_ops.Save(f"{saved}/whole", ["t"], [TABLE]))
    session.run(tf.raw_ops.SaveSlices(f"{saved}/cut", ["t"] * 2, ["10 6 0,4:-", "10 6 4,6:-"], [TABLE[:4], TABLE[4:]]))
    for name in "whole", "cut":
        np.testing.assert_array_equal(session.run(tf.raw_ops.Restore(f"{saved}/{name}", "t", tf.float32)), TABLE)
    with pytest.raises(tf.errors.UnimplementedError, match="V1 format"):
        session.run(tf.raw_ops.Save(tf.raw_ops.ShardedFilename(f"{saved}/m", 0, 1), ["t"], [TABLE]))


def test_a_missing_shard_is_named(saved):
    os.remove(saved / "sharded/model-7-00001-of-00003")
    with pytest.raises(tf.errors.NotFoundError, match="model-7-00001-of-00003"):
        tf.train.NewCheckpointReader(saved / "sharded/model-7")


def test_damage_is_data_loss_naming_the_file_or_else_harmless(saved):
    path, choices = saved / "small", random.Random(0)
    intact = path.read_bytes()
    cut = [intact[:i] for i in range(len(intact))]
    flipped = [
        intact[:i] + bytes([byte ^ choices.randrange(1, 256)]) + intact[i + 1 :] for i, byte in enumerate(intact)
    ]
    refused = 0
    for contents in cut + flipped:
        path.write_bytes(contents)
        try:
            reader = tf.train.NewCheckpointReader(path)
            assert (reader.get_tensor("a").tolist(), reader.get_tensor("b").tolist()) == (TABLE[0].tolist(), [b"x"])
        except tf.errors.DataLossError as error:
            assert str(path) in error.message
            refused += 1
    assert refused > 2 * len(intact) - 64  # Only the padding and an unused block go unchecked.
