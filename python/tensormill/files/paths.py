"""What `os.path` gets wrong about URLs, such as that "memory://a" is absolute and lies in "memory://"."""

from __future__ import annotations

import os

from tensormill import _core

Path = str | bytes | os.PathLike[str]


def is_absolute(path: str) -> bool:
    return os.path.isabs(path) or bool(_core.scheme_of(path))


def join(directory: str, path: str) -> str:
    return path if is_absolute(path) else os.path.join(directory, path)


def split(path: str) -> tuple[str, str]:
    root = f"{scheme}://" if (scheme := _core.scheme_of(path)) else ""
    directory, name = os.path.split(path.removeprefix(root))
    return root + directory, name


def directory_of(path: str) -> str:
    return split(path)[0]
