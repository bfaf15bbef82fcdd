"""Replacing the SavedModel in a folder, so that a whole model is on disk at every moment.

A model is several files and folders, which cannot change at once. So the new one is written to a hidden `draft`. The
parts of the old one then move to `earlier`, while the draft is whole; a mark is made; and the parts of the draft move
in, while `earlier` is whole. After a kill, loading reads the one that is whole, and the next save ends the moves.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tensormill import _core, errors
from tensormill.files import gfile
from tensormill.models.loader import contains_saved_model

# A folder is a model while it has one of the first two.
_PARTS = "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb", "variables", "assets"


def _parts_in(folder: str) -> list[str]:
    return [part for part in _PARTS if gfile.exists(os.path.join(folder, part))]


def _remove(folder: str) -> None:
    with suppress(errors.NotFoundError):
        gfile.rmtree(folder)


def _move(source: str, target: str) -> None:
    """It also ends or reverses a move that was begun: an object store moves a folder file by file."""
    if gfile.isdir(source) and gfile.isdir(target):
        for name in gfile.listdir(source):
            _move(os.path.join(source, name), os.path.join(target, name))
        _remove(source)
    elif gfile.exists(source):
        gfile.rename(source, target, overwrite=True)


class ModelFolder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._hidden = os.path.join(path, ".tensormill-replacement")
        self._draft, self._earlier, self._mark = (os.path.join(self._hidden, x) for x in ("draft", "earlier", "mark"))

    def whole_model(self) -> str:
        """The folder to load from."""
        if not self._is_between_models():
            return self._path
        return self._earlier if gfile.exists(self._mark) else self._draft

    def replace(self, write: Callable[[str], None]) -> None:
        """`write` makes a model in the folder that it is given. Files that are no part of a model are left alone."""
        gfile.makedirs(self._path)
        _core.with_directory_lock(self._path, partial(self._replace, write))

    def _replace(self, write: Callable[[str], None]) -> None:
        if self._is_between_models():
            self._exchange()
        _remove(self._hidden)
        if (parts := _parts_in(self._path)) and not contains_saved_model(self._path):
            raise FileExistsError(f"{self._path} holds no SavedModel, but has a {parts[0]!r} that one would replace")
        try:
            write(self._draft)
            self._exchange()
        finally:
            if not self._is_between_models():
                _remove(self._hidden)

    def _is_between_models(self) -> bool:
        return not contains_saved_model(self._path) and (gfile.exists(self._mark) or bool(_parts_in(self._earlier)))

    def _exchange(self) -> None:
        """Makes the moves that remain; or, on an error, takes them back for as long as that works."""
        undo: list[Callable[[], None]] = []

        def move_parts(parts: list[str], source: str, target: str) -> None:
            for part in parts:
                old, new = os.path.join(source, part), os.path.join(target, part)
                undo.append(partial(_move, new, old))
                _move(old, new)

        try:
            if not gfile.exists(self._mark):
                gfile.makedirs(self._earlier)
                move_parts(_parts_in(self._path), self._path, self._earlier)
                undo.append(self._unmark)
                _core.replace_file(self._mark, b"")
            move_parts(_parts_in(self._draft)[::-1], self._draft, self._path)
        except BaseException:
            while undo:
                undo.pop()()
            raise

    def _unmark(self) -> None:
        with suppress(errors.NotFoundError):
            gfile.remove(self._mark)
