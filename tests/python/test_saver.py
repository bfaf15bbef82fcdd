"""What a Saver keeps, what it resumes from, and how it fails."""

import os
import resource
import shutil
import time

import numpy as np
import pytest

import tensormill as tf


class Program:
    """One run of a training program, whose only variable is the step."""

    def __init__(self, **options):
        with tf.Graph().as_default():
            self.step = tf.Variable(0, name="step")
            self.saver = tf.train.Saver(**options)
            self.session = tf.Session()

    def save(self, path, *steps):
        for step in steps:
            self.step.load(step, self.session)
            self.saver.save(self.session, path, self.step)
        return self

    def resume(self, directory):
        self.saver.restore(self.session, tf.train.latest_checkpoint(directory))
        return self.session.run(self.step)


def checkpoints_in(directory):
    return sorted(name.removesuffix(".index") for name in os.listdir(directory) if name.endswith(".index"))


def cut_short(path):
    os.truncate(path, os.path.getsize(path) - 1)


def test_only_the_newest_are_kept_and_listed(tmp_path):
    saver = Program(max_to_keep=2).save(tmp_path / "model", 1, 2, 3, 3).saver
    kept = [str(tmp_path / "model-2"), str(tmp_path / "model-3")]
    assert saver.last_checkpoints == kept
    assert list(tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths) == kept
    files = [f"model-{step}.{suffix}" for step in (2, 3) for suffix in ("data-00000-of-00001", "index", "meta")]
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", *files]


@pytest.mark.parametrize("max_to_keep", [None, 0])
def test_no_limit_deletes_nothing(tmp_path, max_to_keep):
    Program(max_to_keep=max_to_keep, pad_step_number=True).save(tmp_path / "m", *range(7))
    assert checkpoints_in(tmp_path) == [f"m-0000000{step}" for step in range(7)]


def test_max_to_keep_holds_across_restarts(tmp_path):
    Program(max_to_keep=2).save(tmp_path / "model", 1, 2)
    for _ in range(3):
        program = Program(max_to_keep=2)
        step = program.resume(tmp_path)
        program.save(tmp_path / "model", step + 1)
        assert checkpoints_in(tmp_path) == [f"model-{step}", f"model-{step + 1}"]


@pytest.mark.parametrize(("restores", "path"), [(False, "model"), (True, "tuned"), (True, "tuned/model")])
def test_another_runs_files_are_never_deleted(tmp_path, restores, path):
    Program().save(tmp_path / "model", 1, 2)
    program = Program(max_to_keep=1)
    if restores:
        program.resume(tmp_path)
    program.save(tmp_path / path, 3, 4)
    assert {"model-1", "model-2"} <= set(checkpoints_in(tmp_path))


def test_one_checkpoint_is_preserved_every_n_hours_across_restarts(tmp_path, monkeypatch):
    for step in range(8):  # Each run lasts 25 minutes.
        now = 1e9 + step * 1500
        monkeypatch.setattr(time, "time", lambda now=now: now)
        program = Program(max_to_keep=1, keep_checkpoint_every_n_hours=1)
        if step:
            program.resume(tmp_path)
        program.save(tmp_path / "model", step)
        os.utime(tmp_path / f"model-{step}.index", (now, now))
    assert checkpoints_in(tmp_path) == ["model-3", "model-6", "model-7"]


@pytest.mark.parametrize("contents", [b"", b"\0" * 80, b"\xff\xfe", b'model_checkpoint_path: "mod'])
def test_a_damaged_list_resumes_from_the_newest_and_says_so(tmp_path, caplog, contents):
    Program().save(tmp_path / "model", 9, 10)
    os.utime(tmp_path / "model-10.index", (0, 0))  # As a copy might.
    (tmp_path / "checkpoint").write_bytes(contents)
    assert Program().resume(tmp_path) == 10
    assert "checkpoint is damaged" in caplog.text


@pytest.mark.parametrize("damage", [cut_short, os.remove])
@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_a_broken_newest_checkpoint_gives_way_and_says_so(tmp_path, caplog, damage, suffix):
    Program().save(tmp_path / "model", 1, 2)
    Program().save(tmp_path / "model", 3)  # The list no longer has the others.
    damage(tmp_path / f"model-3.{suffix}")
    assert Program().resume(tmp_path) == 2
    assert f"model-3.{suffix}" in caplog.text
    assert tf.train.get_checkpoint_state(tmp_path).model_checkpoint_path == str(tmp_path / "model-2")


def test_training_does_not_start_afresh_when_the_only_checkpoint_is_broken(tmp_path):
    assert tf.train.latest_checkpoint(tmp_path) is None
    Program().save(tmp_path / "model", 1)
    cut_short(tmp_path / "model-1.index")
    with pytest.raises(tf.errors.DataLossError, match=r"model-1\.index"):
        Program().resume(tmp_path)


@pytest.mark.parametrize("listed_absolutely", [False, True])
def test_a_copied_directory_uses_its_own_files(tmp_path, listed_absolutely):
    original, copy = tmp_path / "original", tmp_path / "lr=[0.1] é*"
    Program().save(original / "model", 1)
    if listed_absolutely:
        paths = f'model_checkpoint_path: "{original}/model-1"\nall_model_checkpoint_paths: "{original}/model-1"\n'
        (original / "checkpoint").write_text(paths)
    shutil.copytree(original, copy)
    assert tf.train.latest_checkpoint(copy) == str(copy / "model-1")
    program = Program(max_to_keep=1)
    program.save(copy / "model", program.resume(copy) + 1)
    assert (checkpoints_in(original), checkpoints_in(copy)) == (["model-1"], ["model-2"])


@pytest.mark.parametrize("path", ["model", "./model", "a/b/model", "a/", "a/modèle"])
def test_relative_paths(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    program = Program()
    program.step.load(7, program.session)
    assert program.saver.save(program.session, path) == path
    assert Program().resume(os.path.dirname(path)) == 7


def test_variables_are_renamed_reshaped_and_resized(tmp_path):
    with tf.Session(graph=tf.Graph()) as session:
        saved = tf.Variable(np.arange(6.0))
        session.run(saved.initializer)
        prefix = tf.train.Saver({"w": saved}).save(session, tmp_path / "model")
        matrix, unshaped = tf.Variable(np.zeros((2, 3))), tf.Variable(np.zeros(1), validate_shape=False)
        for variable in matrix, unshaped:
            tf.train.Saver({"w": variable}, reshape=True).restore(session, prefix)
        assert session.run(matrix).tolist() == [[0, 1, 2], [3, 4, 5]]
        assert session.run(unshaped).tolist() == [0, 1, 2, 3, 4, 5]


def flip_last_byte(path):
    contents = path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))


DATA = "model.data-00000-of-00001"


@pytest.mark.parametrize(
    ("name", "value", "damage", "error", "text"),
    [
        ("other", [0.0, 0.0], None, tf.errors.NotFoundError, "Key other not found"),
        ("z", [0.0], None, tf.errors.InvalidArgumentError, "has shape (2,) in checkpoint"),
        ("z", 0.0, None, tf.errors.InvalidArgumentError, "has shape (2,) in checkpoint"),
        ("z", [0, 0], None, tf.errors.InvalidArgumentError, "z is float32"),
        ("z", [0.0, 0.0], flip_last_byte, tf.errors.DataLossError, DATA),
        ("z", [0.0, 0.0], cut_short, tf.errors.DataLossError, DATA),
        ("z", [0.0, 0.0], os.remove, tf.errors.NotFoundError, DATA),
        ("z", [0.0, 0.0], flip_last_byte, tf.errors.DataLossError, "model.index"),
    ],
)
def test_a_failed_restore_changes_nothing(tmp_path, name, value, damage, error, text):
    with tf.Session(graph=tf.Graph()) as session:
        first, last = tf.Variable(1.0), tf.Variable([2.0, 3.0])
        wanted_first, wanted_last = tf.Variable(0.0), tf.Variable(value)
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver({"a": first, "z": last}).save(session, tmp_path / "model")
        if damage:
            damage(tmp_path / text)
        with pytest.raises(error) as raised:
            tf.train.Saver({"a": wanted_first, name: wanted_last}).restore(session, prefix)
        assert text in raised.value.message
        assert raised.value.op.name in raised.value.message
        assert f"{__file__}:" in raised.value.message
        assert session.run(wanted_first) == 0
        assert session.run(wanted_last).tolist() == value


def test_a_failed_save_leaves_the_last_checkpoint(tmp_path):
    Program().save(tmp_path / "model", 1)
    uninitialised = Program()
    with pytest.raises(tf.errors.FailedPreconditionError, match="step"):
        uninitialised.saver.save(uninitialised.session, tmp_path / "model", 1)
    assert Program().resume(tmp_path) == 1


def test_a_full_disk_leaves_the_last_checkpoint_and_no_litter(tmp_path):
    program = Program().save(tmp_path / "model", 1)
    files = sorted(os.listdir(tmp_path))
    program.step.load(2, program.session)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 2, 20:  # Too little for the data, and then for the index.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(tf.errors.ResourceExhaustedError, match="model-1"):
                program.saver.save(program.session, tmp_path / "model", 1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert sorted(os.listdir(tmp_path)) == files
        assert Program().resume(tmp_path) == 1


def test_mistakes_raise_what_tensorflow_raises(tmp_path):
    with tf.Session(graph=tf.Graph()) as session:
        with pytest.raises(ValueError, match="No variables"):
            tf.train.Saver()
        assert tf.train.Saver(allow_empty=True).save(session, tmp_path / "model") is None
        v = tf.Variable(1)
        saver = tf.train.Saver()
        for error, mistake in [
            (TypeError, lambda: tf.train.Saver(v)),
            (TypeError, lambda: tf.train.Saver([tf.constant(1)])),
            (ValueError, lambda: tf.train.Saver({"a": v, "b": v})),
            (TypeError, lambda: saver.save(None, tmp_path / "model")),
            (ValueError, lambda: saver.save(session, tmp_path / "checkpoint")),
            (ValueError, lambda: saver.save(session, tmp_path / "model", latest_filename="a/b")),
            (ValueError, lambda: saver.restore(session, None)),
            (ValueError, lambda: saver.restore(session, tmp_path / "absent")),
            (ValueError, lambda: tf.train.load_checkpoint(tmp_path)),
            (tf.errors.NotFoundError, lambda: tf.train.NewCheckpointReader(tmp_path / "absent")),
        ]:
            with pytest.raises(error):
                mistake()
