"""`get_file`: a file from the cache, which is downloaded, checked and unpacked only if it is not there."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import tempfile
import urllib.request
from typing import Any

from tensormill.keras.utils.archives import extract_archive
from tensormill.keras.utils.progress import Progbar

_CHUNK = 1 << 20
_SILENCE_SECONDS = 60


def cache_folder(cache_dir: Any, cache_subdir: Any) -> str:
    return os.path.join(os.path.expanduser(cache_dir or os.environ.get("KERAS_HOME") or "~/.keras"), cache_subdir)


def _digest(path: str, algorithm: str) -> str:
    hasher = hashlib.new(algorithm, usedforsecurity=algorithm != "md5")
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            hasher.update(chunk)
    return hasher.hexdigest()


def _fetch(origin: str, path: str) -> None:
    print(f"Downloading data from {origin}")
    with urllib.request.urlopen(origin, timeout=_SILENCE_SECONDS) as reply, open(path, "wb") as file:
        length = reply.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() else None
        progress = Progbar(size or None)
        while chunk := reply.read(_CHUNK):
            file.write(chunk)
            progress.update(file.tell())
        if size is not None and file.tell() != size:
            raise OSError(f"it ended after {file.tell()} of {size} bytes")
        file.flush()
        os.fsync(file.fileno())


def _download(origin: str, path: str, file_hash: str | None, algorithm: str) -> None:
    """`path` changes only once the whole file has come and is right."""
    drafts = tempfile.mkdtemp(".download", ".", os.path.dirname(path))
    try:
        draft = os.path.join(drafts, "file")
        try:
            _fetch(origin, draft)
        except (OSError, http.client.HTTPException) as error:
            raise OSError(f"Cannot download {origin}: {error}. If you have the file, put it at {path}") from None
        if file_hash and (found := _digest(draft, algorithm)) != file_hash:
            raise ValueError(f"The file from {origin} has the {algorithm} hash {found}, and not {file_hash}")
        os.replace(draft, path)
    finally:
        shutil.rmtree(drafts)


def get_file(
    fname: Any,
    origin: str,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: Any = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: Any = "auto",
    cache_dir: Any = None,
) -> str:
    """The path of `fname` in `~/.keras/datasets`. A file there with another hash is downloaded again.

    `extract` unpacks the file beside itself. With `untar` the file is `<fname>.tar.gz`, and holds `fname`.
    """
    if hash_algorithm not in ("auto", "md5", "sha256"):
        raise ValueError(f'hash_algorithm must be "auto", "md5" or "sha256", not {hash_algorithm!r}')
    if md5_hash and not file_hash:
        file_hash, hash_algorithm = md5_hash, "md5"
    file_hash = file_hash and file_hash.lower()
    if hash_algorithm == "auto":
        hash_algorithm = "sha256" if len(file_hash or "") == 64 else "md5"
    folder = cache_folder(cache_dir, cache_subdir)
    result = os.path.join(folder, fname)
    path = f"{result}.tar.gz" if untar else result
    if not os.path.exists(path) or (file_hash and _digest(path, hash_algorithm) != file_hash):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _download(origin, path, file_hash, hash_algorithm)
    if untar and not os.path.exists(result):
        extract_archive(path, folder, "tar")
    elif extract and not untar:
        extract_archive(path, folder, archive_format)
    return result
