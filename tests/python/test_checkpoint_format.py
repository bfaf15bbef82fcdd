"""Checkpoints pass both ways between Tensormill and real TensorFlow, whenever the writer is killed."""

import os
import random
import subprocess
import sys
import time

import ml_dtypes
import numpy as np
import pytest

import tensormill as tf
from tensorflow_peer import in_tensorflow

NUMBER_TYPES = [bool, *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)), *"efdFD", ml_dtypes.bfloat16]

VALUES = {
    **{f"all/{np.dtype(t).name}": np.arange(30).reshape(2, 3, 5).astype(t) for t in NUMBER_TYPES},
    "scalar": np.array(np.float32(2.5)),
    "empty": np.zeros((0, 4), np.float32),
    "large": np.arange(300_001, dtype=np.float64),
    "text": np.array([[b"", b"a\0b"], [b"\xff" * 200, b"x" * 20_000]], object),
    "word": np.array(b"word", object),
}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        found = np.asarray(actual[name], object if value.dtype == object else None)
        np.testing.assert_array_equal(found, value, strict=True, err_msg=name)


def save(tf, prefix, values):
    variables = {name: tf.Variable(value, name=name) for name, value in values.items()}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(variables).save(session, prefix, write_meta_graph=False)


def restore_latest(tf, directory, like):
    variables = {name: tf.Variable(tf.placeholder(v.dtype, v.shape), name=name) for name, v in like.items()}
    with tf.Session() as session:
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(directory))
        return session.run(variables)


def read(tf, prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def in_tensormill(function, *args):
    with tf.Graph().as_default():
        return function(tf, *args)


@pytest.mark.parametrize(("writer", "reader"), [(in_tensormill, in_tensorflow), (in_tensorflow, in_tensormill)])
def test_every_dtype_passes_between_savers(tmp_path, writer, reader):
    writer(save, str(tmp_path / "model"), VALUES)
    assert_same(reader(restore_latest, str(tmp_path), VALUES), VALUES)


def test_the_data_file_is_the_one_tensorflow_writes(tmp_path):
    in_tensormill(save, str(tmp_path / "ours"), VALUES)
    in_tensorflow(save, str(tmp_path / "theirs"), VALUES)
    ours, theirs = ((tmp_path / f"{name}.data-00000-of-00001").read_bytes() for name in ("ours", "theirs"))
    assert ours == theirs


def test_an_index_of_many_blocks_passes_both_ways(tmp_path):
    values = {f"layer_{i}/{'x' * 100}": np.array(i) for i in range(300)}
    assert_same(in_tensorflow(read, in_tensormill(save, str(tmp_path / "ours"), values)), values)
    assert_same(read(tf, in_tensorflow(save, str(tmp_path / "theirs"), values)), values)


TABLE = np.arange(20_000 * 3, dtype=np.float32).reshape(20_000, 3)  # Its offsets take one to three bytes in a key.


def save_partitioned_on_two_devices(tf, prefix):
    for device, axis, parts in (0, 0, 400), (1, 1, 2):
        with tf.device(f"/cpu:{device}"):
            partitioner = tf.fixed_size_partitioner(parts, axis)
            tf.get_variable(f"axis_{axis}", initializer=tf.constant(TABLE), partitioner=partitioner)
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        session.run(tf.global_variables_initializer())
        return tf.train.Saver(sharded=True).save(session, prefix, write_meta_graph=False)


def test_partitioned_variables_in_several_shards_are_read_whole(tmp_path):
    prefix = in_tensorflow(save_partitioned_on_two_devices, str(tmp_path / "model"))
    assert os.path.exists(f"{prefix}.data-00001-of-00002")
    expected = {"axis_0": TABLE, "axis_1": TABLE}
    assert_same(in_tensormill(restore_latest, str(tmp_path), expected), expected)
    assert tf.train.list_variables(tmp_path) == [("axis_0", [20_000, 3]), ("axis_1", [20_000, 3])]

    in_tensormill(save, prefix, expected)
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "model.data-00000-of-00001", "model.index"]


def test_slices_are_saved_and_restored(tmp_path):
    prefix = str(tmp_path / "model")
    with tf.Session(graph=tf.Graph()) as session:
        slices = ["20000 3 0,9000:-", "20000 3 9000,11000:-"]
        session.run(tf.raw_ops.SaveV2(prefix, ["table"] * 2, slices, [TABLE[:9000], TABLE[9000:]]))
        [middle] = tf.raw_ops.RestoreV2(prefix, ["table"], ["20000 3 8990,20:1,2"], [tf.float32])
        assert middle.shape == (20, 2)
        np.testing.assert_array_equal(session.run(middle), TABLE[8990:9010, 1:])
    assert_same(in_tensorflow(read, prefix), {"table": TABLE})


def ends_of_huge(tf, prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    huge = reader.get_tensor("huge")
    return huge.shape, huge[0], huge[-1], reader.get_tensor("later")


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9, reason="needs 12 GB of memory")
def test_a_tensor_over_2_gb(tmp_path, session):
    huge = np.zeros(2**31 + 5, np.uint8)
    huge[0], huge[-1] = 1, 2
    prefix, fed = str(tmp_path / "model"), tf.placeholder(tf.uint8)
    session.run(tf.raw_ops.SaveV2(prefix, ["huge", "later"], ["", ""], [fed, 3]), {fed: huge})
    for run in in_tensormill, in_tensorflow:
        assert run(ends_of_huge, prefix) == (huge.shape, 1, 2, 3)
    tf.train.remove_checkpoint(prefix)
    assert not os.listdir(tmp_path)


def describe(tf, prefix):
    reader = tf.train.NewCheckpointReader(prefix)
    dtypes = {name: dtype.name for name, dtype in reader.get_variable_to_dtype_map().items()}
    present = reader.has_tensor("text"), reader.has_tensor("absent")
    return (
        reader.debug_string(),
        dtypes,
        present,
        tf.train.list_variables(prefix),
        tf.train.load_variable(prefix, "word:0"),
    )


def test_the_reader_describes_a_checkpoint_as_tensorflow_does(tmp_path):
    prefix = in_tensormill(save, str(tmp_path / "model"), VALUES)
    assert describe(tf, prefix) == in_tensorflow(describe, prefix)


def saver_nodes(tf):
    tf.Variable([1.0], name="b"), tf.Variable(2, name="a")
    saver = tf.train.Saver(max_to_keep=3)
    nodes = {op.name: (op.type, [t.name for t in op.inputs]) for op in tf.get_default_graph().get_operations()}
    return nodes, str(saver.as_saver_def())


def test_a_saver_makes_the_nodes_that_tensorflow_makes():
    assert in_tensormill(saver_nodes) == in_tensorflow(saver_nodes)


SAVE_FOR_EVER = """
import os, sys
import tensormill as tf

directory, numbered = sys.argv[1], sys.argv[2] == "True"
step, weights = tf.Variable(0.0, name="step"), tf.Variable([0.0] * 1000, name="weights")
train = tf.group(step.assign_add(1.0), weights.assign_add([1.0] * 1000))
saver, session = tf.train.Saver(max_to_keep=1), tf.Session()
session.run(tf.global_variables_initializer())
if latest := tf.train.latest_checkpoint(directory):
    saver.restore(session, latest)
while True:
    session.run(train)
    saver.save(session, directory + "/model", step if numbered else None)
    os.write(1, b"%d\\n" % session.run(step))
    if len(sys.argv) > 3:
        break
"""


def read_latest(tf, directory):
    return read(tf, tf.train.latest_checkpoint(directory))


@pytest.mark.parametrize("numbered", [False, True])
def test_a_kill_at_any_moment_loses_no_finished_save(tmp_path, numbered):
    command = [sys.executable, "-c", SAVE_FOR_EVER, str(tmp_path), str(numbered)]
    delays = random.Random(0)
    for _ in range(15):
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as trainer:
            finished = [trainer.stdout.readline()]
            time.sleep(delays.uniform(0, 0.06))
            trainer.kill()
            last = int([*finished, *trainer.stdout][-1])
        for run in in_tensormill, in_tensorflow:
            values = run(read_latest, str(tmp_path))
            assert values["step"] in (last, last + 1)
            assert (values["weights"] == values["step"]).all()

    subprocess.run([*command, "once"], check=True, stdout=subprocess.DEVNULL)
    name = os.path.basename(tf.train.latest_checkpoint(tmp_path))
    files = [f"{name}.{kind}" for kind in ("data-00000-of-00001", "index", "meta")]
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", *files]


def merge_parts(tf, top):
    parts = [tf.raw_ops.ShardedFilename(basename=f"{top}/temp/part", shard=i, num_shards=2) for i in range(2)]
    saves = [
        tf.raw_ops.SaveV2(prefix=part, tensor_names=["table", name], shape_and_slices=[cut, ""], tensors=[rows, i])
        for i, (part, name, cut, rows) in enumerate(
            zip(parts, "ab", ["20000 3 0,5:-", "20000 3 5,19995:-"], [TABLE[:5], TABLE[5:]], strict=True)
        )
    ]
    with tf.control_dependencies(saves):
        merge = tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=tf.stack(parts), destination_prefix=f"{top}/model")
    with tf.Session() as session:
        for _ in "first", "over the first":
            os.makedirs(f"{top}/temp")
            session.run(merge)
    return sorted(os.listdir(top))


def test_merging_gives_the_files_that_tensorflow_gives(tmp_path):
    assert in_tensormill(merge_parts, f"{tmp_path}/ours") == in_tensorflow(merge_parts, f"{tmp_path}/theirs")
    expected = {"table": TABLE, "a": np.array(0, np.int32), "b": np.array(1, np.int32)}
    assert_same(in_tensorflow(read, f"{tmp_path}/ours/model"), expected)
    assert_same(read(tf, f"{tmp_path}/theirs/model"), expected)


def test_a_refused_merge_changes_nothing(tmp_path, session):
    sources = [in_tensormill(save, f"{tmp_path}/{name}", {"same": TABLE[0]}) for name in "ab"]
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Two tensors have the name same"):
        session.run(tf.raw_ops.MergeV2Checkpoints(sources, sources[0]))
    with pytest.raises(tf.errors.NotFoundError, match=r"absent\.index"):
        session.run(tf.raw_ops.MergeV2Checkpoints([sources[0], f"{tmp_path}/absent"], sources[1]))
    session.run(tf.raw_ops.MergeV2Checkpoints([sources[0], f"{tmp_path}/absent"], sources[0], allow_missing_files=True))
    assert sorted(os.listdir(tmp_path)) == before
    assert_same(read(tf, sources[0]), {"same": TABLE[0]})


@pytest.mark.usefixtures("without_gpus")
def test_a_variable_takes_over_what_is_restored_unless_another_can_see_it(tmp_path, session):
    prefix = in_tensormill(save, str(tmp_path / "model"), {"table": TABLE})
    [value] = tf.raw_ops.RestoreV2(prefix, ["table"], [""], [tf.float32])
    first, second = tf.Variable(value, validate_shape=False), tf.Variable(TABLE)
    session.run(first.initializer)
    allocations = tf._core.counters()["allocations"]
    session.run(first.initializer)
    alone = tf._core.counters()["allocations"] - allocations

    both = tf.group(first.initializer, second.assign(value))
    session.run(both)
    allocations = tf._core.counters()["allocations"]
    session.run(both)
    assert (alone, tf._core.counters()["allocations"] - allocations) == (1, 2)
    session.run(second.assign_add(TABLE))
    np.testing.assert_array_equal(session.run([first, second]), [TABLE, 2 * TABLE])

    with tf.control_dependencies([first.initializer]):
        fetched, _ = session.run([value, tf.assign_add(first, TABLE)])
    np.testing.assert_array_equal(fetched, TABLE)
