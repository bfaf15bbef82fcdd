"""Reading ahead, the progress bar, downloads and data sets. Every download is from a server of the test's own."""

import gzip
import hashlib
import http.server
import io
import json
import os
import pickle
import re
import tarfile
import threading
import urllib.request
import zipfile
from itertools import islice

import h5py
import numpy as np
import pytest

from tensormill import keras
from tensormill.keras import datasets, utils


class Counting(utils.Sequence):
    epoch = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if self.epoch == 3:
            raise KeyError("no such epoch")
        return self.epoch, index, np.random.random()

    def on_epoch_end(self):
        self.epoch += 1


@pytest.mark.parametrize("forks", [False, True])
def test_a_sequence_is_read_in_order_and_sees_each_epoch_end(forks):
    enqueuer = utils.OrderedEnqueuer(Counting(), forks)
    enqueuer.start(2, 3)
    batches = list(islice(stream := enqueuer.get(), 12))
    assert [batch[:2] for batch in batches] == [(epoch, index) for epoch in range(3) for index in range(4)]
    assert len({batch[2] for batch in batches}) == 12
    with pytest.raises(KeyError, match="no such epoch"):
        next(stream)
    assert not enqueuer.is_running()


@pytest.mark.parametrize(("forks", "workers"), [(False, 3), (True, 1)])
def test_a_generator_is_read_to_its_end(forks, workers):
    enqueuer = utils.GeneratorEnqueuer((number for number in range(20)), forks)
    enqueuer.start(workers, 4)
    assert list(enqueuer.get()) == list(range(20))
    enqueuer.stop()


def test_the_progress_bar(capsys):
    bar = utils.Progbar(10, 10, interval=0, stateful_metrics=["acc"], unit_name="sample")
    bar.update(4, [("loss", 1.0), ("acc", 0.5)])
    bar.add(6, [("loss", 2.0), ("acc", 1e-4)])
    utils.Progbar(3, verbose=2).update(3, [("loss", np.array([1.0, 2.0]))])
    assert re.sub(r"[\d:]+[mu]?s\b", "T", capsys.readouterr().out) == (
        "\r 4/10 [===>......] - ETA: T - loss: 1.0000 - acc: 0.5000"
        "\r10/10 [==========] - T T/sample - loss: 1.6000 - acc: 1.0000e-04\n"
        "3/3 - T - loss: 1.5000\n"
    )


def test_a_matrix_in_a_file(tmp_path):
    x = np.arange(20).reshape(10, 2)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = x
    matrix = utils.HDF5Matrix(tmp_path / "x.h5", "x", 2, 8, lambda rows: rows / 2)
    assert (matrix.shape, matrix.dtype) == ((6, 2), float)
    for key in 1, slice(2, None), [4, 0, 4]:
        np.testing.assert_array_equal(matrix[key], x[2:8][key] / 2)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache. Only the `server` fixture allows a download."""
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(urllib.request, "urlopen", lambda url, **_: pytest.fail(f"{url} would be fetched"))
    (folder := tmp_path / "home" / "datasets").mkdir(parents=True)
    return folder


@pytest.fixture
def server(cache, monkeypatch):
    """Answers each request with its `body`, and claims `missing` more bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(served.body) + served.missing))
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    def open_own(url, **options):
        assert url.startswith(served.url)
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, **options)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.url, served.requests, served.missing = f"http://127.0.0.1:{served.server_port}/", 0, 0
        monkeypatch.setattr(urllib.request, "urlopen", open_own)
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


def test_a_file_is_fetched_once_and_checked(server, cache):
    server.body = b"first"
    for digest in hashlib.sha256(b"first").hexdigest(), hashlib.md5(b"first").hexdigest(), None:
        assert utils.get_file("a.txt", server.url, file_hash=digest) == str(cache / "a.txt")
    assert server.requests == 1
    wanted, server.body = hashlib.sha256(b"second").hexdigest(), b"other"
    with pytest.raises(ValueError, match=f"and not {wanted}"):
        utils.get_file("a.txt", server.url, file_hash=wanted)
    server.missing = 5
    with pytest.raises(OSError, match=r"ended after 5 of 10 bytes.*put it at .*b\.txt"):
        utils.get_file("b.txt", server.url)
    assert os.listdir(cache) == ["a.txt"] and (cache / "a.txt").read_bytes() == b"first"
    server.body, server.missing = b"second", 0
    utils.get_file("a.txt", server.url, file_hash=wanted)
    assert (cache / "a.txt").read_bytes() == b"second"


def tar_of(members):
    """Bytes are a file, and text is a link's target."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def test_archives_are_unpacked(server, cache):
    server.body = tar_of({"set/a": b"1", "set/deep/b": "../a"})
    assert utils.get_file("set", server.url, untar=True) == str(cache / "set")
    with zipfile.ZipFile(cache / "more.zip", "w") as archive:
        archive.writestr("set/deep/c", "2")
    utils.get_file("more.zip", server.url, extract=True)
    assert [(cache / "set" / name).read_text() for name in ("a", "deep/b", "deep/c")] == ["1", "1", "2"]
    assert sorted(os.listdir(cache)) == ["more.zip", "set", "set.tar.gz"]


@pytest.mark.parametrize(
    "members", [{"../out": b"x"}, {"link": "..", "link/out": b"x"}, {"link": "../../secret"}, None]
)
def test_a_bad_archive_leaves_nothing(cache, members):
    noise = np.random.RandomState(0).bytes(100_000)
    data = tar_of({"set/a": noise, **(members or {})})
    (cache / "set.tar.gz").write_bytes(data if members else data[:50_000])
    with pytest.raises(ValueError, match=r"Cannot unpack .*set\.tar\.gz"):
        utils.get_file("set", "unused", untar=True)
    assert os.listdir(cache) == ["set.tar.gz"] and os.listdir(cache.parent) == ["datasets"]


def ragged(*texts):
    return np.fromiter(texts, object)


def test_texts(cache):
    x, y = ragged([1, 5, 2], [9], [3, 3, 3, 3, 3], [4, 1]), np.arange(4)
    np.savez(cache / "imdb.npz", x_train=x, y_train=y, x_test=x[:2], y_test=y[:2])
    np.savez(cache / "reuters.npz", x=x, y=y)
    (cache / "imdb_word_index.json").write_text(json.dumps({"the": 1}))
    (texts, labels), test = datasets.imdb.load_data(num_words=8, maxlen=6)
    assert dict(zip(labels, texts, strict=True)) == {0: [1, 4, 2, 5], 1: [1, 2], 3: [1, 7, 4]} and len(test[0]) == 2
    (texts, labels), test = datasets.reuters.load_data(skip_top=5, start_char=None, oov_char=None, test_split=0.25)
    assert [*labels, *test[1]] == list(np.random.RandomState(113).permutation(4))
    assert sorted([*texts, *test[0]]) == [[], [6] * 5, [7], [8, 5]] and len(test[0]) == 1
    assert datasets.imdb.get_word_index() == {"the": 1}


def test_arrays(cache):
    x, y = np.random.RandomState(0).randint(0, 256, (5, 28, 28), np.uint8), np.arange(5, dtype=np.uint8)
    np.savez_compressed(cache / "mnist.npz", x_train=x, y_train=y, x_test=np.asfortranarray(x[:2]), y_test=y[:2])
    np.savez(cache / "boston_housing.npz", x=x[:, 0], y=y)
    (cache / "fashion-mnist").mkdir()
    for part, count in ("train", 5), ("t10k", 2):
        for name, values in ("images", x[:count]), ("labels", y[:count]):
            data = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
            (cache / "fashion-mnist" / f"{part}-{name}-idx{values.ndim}-ubyte.gz").write_bytes(gzip.compress(data))
    for module in datasets.mnist, datasets.fashion_mnist:
        np.testing.assert_equal(module.load_data(), ((x, y), (x[:2], y[:2])))
    (rows, prices), test = datasets.boston_housing.load_data()
    np.testing.assert_equal((rows, len(test[0])), (x[prices, 0], 1))
    (cache / "mnist.npz").write_bytes((cache / "mnist.npz").read_bytes()[:999])
    with pytest.raises(ValueError, match=r"Cannot read .*mnist\.npz"):
        datasets.mnist.load_data()


def test_photographs(cache):
    data = np.random.RandomState(0).randint(0, 256, (2, 3072), np.uint8)
    batch = pickle.dumps({"data": data, "labels": [3, 4], "fine_labels": [5, 6], "coarse_labels": [1, 2]}, 2)
    names = [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]
    (cache / "cifar-10-batches-py.tar.gz").write_bytes(tar_of({f"cifar-10-batches-py/{name}": batch for name in names}))
    (cache / "cifar-100-python.tar.gz").write_bytes(tar_of({f"cifar-100-python/{n}": batch for n in ("train", "test")}))
    (x, y), test = datasets.cifar10.load_data()
    assert (x.shape, y.shape, test[1].tolist()) == ((10, 32, 32, 3), (10, 1), [[3], [4]])
    np.testing.assert_array_equal(x[1, 0, 1], data[1, 1::1024])
    assert datasets.cifar100.load_data("coarse")[1][1].tolist() == [[1], [2]]


def test_a_pickle_calls_nothing(cache):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(cache / "made"),)

    np.savez(cache / "reuters.npz", x=ragged(Maker()), y=[0])
    with pytest.raises(ValueError, match=r"reuters\.npz: it is a pickle that would call posix\.mkdir"):
        datasets.reuters.load_data()
    assert not (cache / "made").exists()


def test_an_absent_data_set_is_fetched_and_checked(server, monkeypatch):
    monkeypatch.setattr(datasets.mnist, "KERAS_FILES", server.url)
    server.body = b"not the digits"
    with pytest.raises(ValueError, match="has the sha256 hash"):
        datasets.mnist.load_data()


def test_a_diagram_keeps_names_as_text(tmp_path):
    inner = keras.Sequential([keras.layers.Dense(2, input_shape=(3,), name='say "hi"\\')], "inner")
    utils.plot_model(keras.Sequential([inner]), tmp_path / "model.dot", True, expand_nested=True)
    text = (tmp_path / "model.dot").read_text()
    assert r'layer_1_1 [label="say \"hi\"\\: Dense\ninput: (None, 3)\noutput: (None, 2)"]' in text
    assert "layer_0 -> layer_1\n" in text


def test_towers_need_their_gpus():
    with pytest.raises(ValueError, match=r"needs the GPUs \[0, 99\]"):
        utils.multi_gpu_model(None, [0, 99])
