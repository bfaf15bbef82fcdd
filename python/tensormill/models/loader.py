"""Loading a SavedModel into a session."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from tensormill import _core, errors
from tensormill.client.session import Session
from tensormill.compat import as_text
from tensormill.files.paths import Path
from tensormill.models.meta_graphs import add_meta_graph


def contains_saved_model(export_dir: Path) -> bool:
    return _core.contains_saved_model(export_dir)


maybe_saved_model_directory = contains_saved_model


def tag_set(tags: Iterable[str] | str) -> set[str]:
    return {as_text(tag) for tag in ([tags] if isinstance(tags, (str, bytes)) else tags)}


def load(
    sess: Session, tags: Iterable[str], export_dir: Path, import_scope: str | None = None, **saver_kwargs: Any
) -> Any:
    """Adds the MetaGraph with exactly these tags to the session's graph, restores it, and gives its MetaGraphDef.

    The other arguments are those of `tf.train.import_meta_graph`.
    """
    if not isinstance(sess, Session):
        raise TypeError(f"'sess' must be a Session, not {sess!r}")
    directory = os.fsdecode(export_dir)
    try:
        stored = _core.read_saved_model(directory, tag_set(tags))
    except errors.OpError as error:
        lacks_tags = isinstance(error, errors.NotFoundError) and contains_saved_model(directory)
        raise (RuntimeError if lacks_tags else OSError)(error.message) from None
    with sess.graph.as_default():
        message, prefix = add_meta_graph(stored, directory, import_scope, is_urgent=True, **saver_kwargs)
    _core.restore_saved_model(sess._core, sess.graph._core, stored, directory, prefix)
    return message
