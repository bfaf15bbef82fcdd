"""File systems for fsspec that keep their files in this process, and fail when a test says so."""

import errno
import itertools

import fsspec
from fsspec.spec import AbstractBufferedFile


class Server:
    """What the instances of a file system share. fsspec makes one for each thread."""

    def __init__(self):
        self.objects = {}
        self.versions = itertools.count()
        self.step = lambda action, path: None  # Called before each request.

    def store(self, path, data):
        self.objects[path] = data, next(self.versions)

    def fail_from(self, first, count):
        """Makes `count` requests fail, from number `first` on, and gives the list of those that have."""
        numbers, failed = itertools.count(), []

        def step(action, path):
            if first <= next(numbers) < first + count:
                failed.append(action)
                raise OSError(errno.ENOSPC, "The bucket is full")

        self.step = step
        return failed


class _File(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.server.step("get", self.path)
        return self.fs.server.objects[self.path][0][start:end]

    def _initiate_upload(self):
        self.parts = []

    def _upload_chunk(self, final=False):
        self.fs.server.step("put", self.path)
        self.parts.append(self.buffer.getvalue())
        if final:
            self.fs.server.store(self.path, b"".join(self.parts))


class Bucket(fsspec.AbstractFileSystem):
    """An object store at its barest: no folders, locks, renaming or copying. An object appears when it is whole."""

    protocol = "bucket"

    def ls(self, path, detail=True, **kwargs):
        path = self._strip_protocol(path)
        self.server.step("list", path)
        found = {}
        for name, (data, version) in list(self.server.objects.items()):
            if name == path or name.startswith(f"{path}/") or not path:
                end = name.find("/", len(path) + 1)
                entry = {"name": name, "type": "file", "size": len(data), "ETag": version}
                found[name if end < 0 else name[:end]] = (
                    entry if end < 0 else {"name": name[:end], "type": "directory", "size": 0}
                )
        if not found and path:
            raise FileNotFoundError(path)
        return list(found.values() if detail else found)

    def info(self, path, **kwargs):
        [first, *_] = self.ls(path) or [{"name": None}]
        return first if first["name"] == path else {"name": path, "type": "directory", "size": 0}

    def cat_file(self, path, start=None, end=None, **kwargs):
        self.server.step("get", path)
        if (found := self.server.objects.get(path)) is None:
            raise FileNotFoundError(path)
        return found[0][start:end]

    def _open(self, path, mode="rb", **kwargs):
        return _File(self, path, mode)

    def rm_file(self, path):
        self.server.step("delete", path)
        self.server.objects.pop(path, None)


class CopyingBucket(Bucket):
    """One that can copy an object, as S3 can."""

    protocol = "copying"

    def cp_file(self, path1, path2, **kwargs):
        self.server.step("copy", path1)
        self.server.store(path2, self.server.objects[path1][0])


for kind in Bucket, CopyingBucket:
    fsspec.register_implementation(kind.protocol, kind, clobber=True)


def empty_store(scheme):
    kind = fsspec.get_filesystem_class(scheme)
    kind.server = Server()
    return kind.server
