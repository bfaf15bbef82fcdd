"""A kill or a full disk leaves the last finished save or the one in progress, and the next save leaves no litter."""

import itertools
import os
import random
import signal
import time

import pytest

import tensormill as tf
from endurance import size
from endurance.processes import CHILDREN
from endurance.small_disk import small_disk
from endurance.stores import STORES, KerasSavedModel, files_in
from mock_stores import empty_store


def save_for_ever(kind, folder, reports):
    store = kind(folder)
    for version in itertools.count(store.load() + 1):
        start = time.monotonic()
        store.save(version)
        reports.send((version, time.monotonic() - start))


def finished_before_a_kill(kind, folder, moments):
    """The child does nothing but save. It is killed within the time that its first save took, after that one."""
    reports, child_end = CHILDREN.Pipe(duplex=False)
    child = CHILDREN.Process(target=save_for_ever, args=[kind, folder, child_end], daemon=True)
    child.start()
    child_end.close()
    finished, seconds = reports.recv()
    time.sleep(moments.uniform(0, seconds))
    child.kill()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    with reports, pytest.raises(EOFError):
        while True:
            finished, _ = reports.recv()
    return finished


def assert_the_next_save_is_clean(kind, folder):
    store = kind(folder)
    version = store.load() + 1
    store.save(version)
    assert store.load() == version
    assert files_in(folder) == store.files(version)


@pytest.mark.parametrize("kind", STORES)
def test_kills_at_random_moments(kind, tmp_path):
    store, moments, kills, untidy = kind(tmp_path), random.Random(0), size(3, 500), 0
    store.save(1)
    for _ in range(kills):
        finished = finished_before_a_kill(kind, tmp_path, moments)
        version = store.load()
        assert version in (finished, finished + 1)
        untidy += files_in(tmp_path) != store.files(version)
    assert_the_next_save_is_clean(kind, tmp_path)
    print(f"{kills} kills, of which {untidy} left files of an unfinished save")


def save_until_rename(folder, version, fatal):
    rename, calls = tf._core.rename_file, itertools.count()
    tf._core.rename_file = lambda *paths: (
        os.kill(os.getpid(), signal.SIGKILL) if next(calls) == fatal else rename(*paths)
    )
    KerasSavedModel(folder).save(version)


def test_kills_between_the_moves_that_replace_a_keras_saved_model(tmp_path):
    """These moments are too brief for chance. A second kill comes while the next save deals with the first."""
    store, versions = KerasSavedModel(tmp_path), itertools.count(1)
    for moves in itertools.product(range(6), size([1], range(6))):
        store.save(finished := next(versions))
        for fatal in moves:
            child = CHILDREN.Process(target=save_until_rename, args=[tmp_path, version := next(versions), fatal])
            child.start()
            child.join()
            assert child.exitcode == -signal.SIGKILL
            assert finished <= store.load() <= version
        assert_the_next_save_is_clean(KerasSavedModel, tmp_path)


@pytest.mark.parametrize("failures", [1, 10_000], ids=["one failure", "an outage"])
def test_a_keras_saved_model_on_a_store_that_fails_at_any_request(failures):
    """An object store moves a folder file by file."""
    server, store, versions = empty_store("copying"), KerasSavedModel("copying://run"), set()
    store.save(1)
    before = dict(server.objects)
    for first in itertools.count(step=size(97, 1)):
        server.objects, store = dict(before), KerasSavedModel("copying://run")
        failed = server.fail_from(first, failures)
        try:
            store.save(2)
            allowed = {2}
        except tf.errors.ResourceExhaustedError:
            allowed = {1, 2}
        server.fail_from(0, 0)
        versions.add(version := store.load())
        assert version in allowed
        store.save(3)
        assert store.load() == 3
        assert sorted(server.objects) == [f"run/{name}" for name in store.files(3)]
        if not failed:
            break
    assert versions == {1, 2}


@pytest.mark.parametrize("kind", STORES)
def test_a_full_disk(kind, tmp_path):
    """The disk gains room, page by page, until a save fits."""
    with small_disk(tmp_path) as disk:
        (folder := disk.folder / "run").mkdir()
        store = kind(folder)
        store.save(last := 1)
        for pages in itertools.count(step=size(4, 1)):
            try:
                with disk.filled(pages):
                    store.save(last + 1)
                break
            except (tf.errors.ResourceExhaustedError, OSError) as error:
                assert "No space left" in str(error) and str(folder) in str(error)
            assert store.load() in (last, last + 1)
            last = store.load()
            assert not [name for name in files_in(folder) if "/." in f"/{name}"]
        assert pages > 0 and store.load() == last + 1
        assert_the_next_save_is_clean(kind, folder)
        print(f"A save first fits in {pages} pages")
