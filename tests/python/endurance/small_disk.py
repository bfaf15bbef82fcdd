"""A real disk that a test can fill, or make read-only."""

import errno
import mmap
import os
import subprocess
from contextlib import contextmanager

import pytest

_PRIVATE_SHELL = ["unshare", "--map-root-user", "--mount", "sh"]


class SmallDisk:
    """A tmpfs in the mount namespace of a child. Other processes reach it through that child's root."""

    def __init__(self, shell, mount_point):
        self._shell, self._mount_point = shell, mount_point
        self.folder = f"/proc/{shell.pid}/root" / mount_point.relative_to("/")
        self.mount("size=1m,mode=700")

    def mount(self, options):
        print(f"mount -t tmpfs -o {options} none '{self._mount_point}'; echo $?", file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline() == "0\n"

    @contextmanager
    def filled(self, free_pages=0):
        with open(filler := self.folder / "filler", "wb", buffering=0) as file:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    file.write(bytes(1 << 20))
            file.truncate(file.tell() - free_pages * mmap.PAGESIZE)
        try:
            yield
        finally:
            filler.unlink()


@contextmanager
def small_disk(mount_point):
    if subprocess.run([*_PRIVATE_SHELL, "-c", f"mount -t tmpfs none '{mount_point}'"]).returncode != 0:
        pytest.skip("A private mount is not allowed here")
    with subprocess.Popen(_PRIVATE_SHELL, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        yield SmallDisk(shell, mount_point)
