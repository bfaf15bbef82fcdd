"""The operations that every training program needs, and the creators of sessions that use them."""

from __future__ import annotations

import abc
from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill.client.session import Session
from tensormill.framework.graph import GraphKeys, Operation, add_to_collection, get_collection, get_default_graph
from tensormill.ops import resources
from tensormill.ops.array import concat
from tensormill.ops.sources import group
from tensormill.ops.variables import (
    global_variables,
    global_variables_initializer,
    local_variables_initializer,
    report_uninitialized_variables,
)
from tensormill.summary.ops import merge_all
from tensormill.training.checkpoint_management import Path
from tensormill.training.saver import Saver
from tensormill.training.session_manager import SessionManager


def _local_initializer() -> Operation:
    others = [*get_collection(GraphKeys.TABLE_INITIALIZERS), *(each.create for each in resources.local_resources())]
    return group(local_variables_initializer(), others)


def _initializer() -> Operation:
    variables, shared = global_variables_initializer(), resources.shared_resources()
    return group(variables, resources.initialize_resources(shared)) if shared else variables


def _uninitialized() -> Any:
    names = report_uninitialized_variables()
    has_resources = resources.shared_resources() or resources.local_resources()
    return concat([names, resources.report_uninitialized_resources()], 0) if has_resources else names


# For each piece, the collection where a program may have left it, and what makes it otherwise.
DEFAULT_PIECES: dict[str, tuple[str, Callable[[], Any]]] = {
    "init_op": (GraphKeys.INIT_OP, _initializer),
    "ready_op": (GraphKeys.READY_OP, _uninitialized),
    "ready_for_local_init_op": (
        GraphKeys.READY_FOR_LOCAL_INIT_OP,
        lambda: report_uninitialized_variables(global_variables()),
    ),
    "local_init_op": (GraphKeys.LOCAL_INIT_OP, _local_initializer),
    "summary_op": (GraphKeys.SUMMARY_OP, merge_all),
    "saver": (GraphKeys.SAVERS, partial(Saver, allow_empty=True)),
}


class Scaffold:
    """`finalize` fills in the pieces that were not given. `init_fn(scaffold, session)` follows `init_op`."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Scaffold, Session], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
    ) -> None:
        if copy_from_scaffold is not None and not isinstance(copy_from_scaffold, Scaffold):
            raise TypeError("copy_from_scaffold is not a Scaffold instance.")

        def chosen(name: str, given: Any) -> Any:
            return getattr(copy_from_scaffold, name, None) if given is None else given

        self.init_op = chosen("init_op", init_op)
        self.init_feed_dict = chosen("init_feed_dict", init_feed_dict)
        self.ready_op = chosen("ready_op", ready_op)
        self.ready_for_local_init_op = chosen("ready_for_local_init_op", ready_for_local_init_op)
        self.local_init_op = chosen("local_init_op", local_init_op)
        self.summary_op = chosen("summary_op", summary_op)
        self.saver = chosen("saver", saver)
        self._user_init_fn = chosen("_user_init_fn", init_fn)

    @property
    def init_fn(self) -> Callable[[Session], Any] | None:
        return self._user_init_fn and partial(self._user_init_fn, self)

    def finalize(self) -> Scaffold:
        """Also finalizes the graph."""
        for name, (key, make) in DEFAULT_PIECES.items():
            if getattr(self, name) is None:
                setattr(self, name, self.get_or_default(name, key, make))
        self.saver.build()
        get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(arg_name: str, collection_key: str, default_constructor: Callable[[], Any]) -> Any:
        """The one item of a collection, which is made and added if there is none."""
        found = get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f"More than one item in the collection {collection_key!r}. "
                f"Please indicate which one to use by passing it as `tf.train.Scaffold({arg_name}=...)`"
            )
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            add_to_collection(collection_key, made)
        return made

    default_local_init_op = staticmethod(_local_initializer)

    def _session_manager(self) -> SessionManager:
        self.finalize()
        return SessionManager(self.local_init_op, self.ready_op, self.ready_for_local_init_op)


class SessionCreator(abc.ABC):
    @abc.abstractmethod
    def create_session(self) -> Session: ...


class ChiefSessionCreator(SessionCreator):
    """Its sessions are restored or initialised."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Path | None = None,
        checkpoint_filename_with_path: Path | None = None,
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master = master
        self._config = config
        self._checkpoint = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        scaffold = self._scaffold
        return scaffold._session_manager().prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            *self._checkpoint,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(SessionCreator):
    """Its sessions wait for the chief to make the model ready."""

    def __init__(
        self, scaffold: Scaffold | None = None, master: str = "", config: Any = None, max_wait_secs: float = 1800
    ) -> None:
        self._scaffold = scaffold or Scaffold()
        self._arguments = master, config, max_wait_secs

    def create_session(self) -> Session:
        return self._scaffold._session_manager().wait_for_session(*self._arguments)
