"""Each thread's stacks of default graphs and sessions."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, TypeVar

from tensormill.framework.exports import export

if TYPE_CHECKING:
    from tensormill.client.session import Session
    from tensormill.framework.graph import Graph

T = TypeVar("T")


class DefaultStack(threading.local, Generic[T]):
    def __init__(self) -> None:
        self.items: list[T] = []

    @contextmanager
    def pushed(self, item: T) -> Iterator[T]:
        items = self.items
        items.append(item)
        try:
            yield item
        finally:  # Interactive sessions close in any order, so the item need not be on top.
            del items[max(i for i, other in enumerate(items) if other is item)]


graphs: DefaultStack[Graph] = DefaultStack()
sessions: DefaultStack[Session] = DefaultStack()


@export("get_default_session")
def get_default_session() -> Session | None:
    return sessions.items[-1] if sessions.items else None


def session_for(graph: Graph, session: Session | None) -> Session:
    """The session in which `eval()` or `run()` runs an element of `graph`."""
    session = session or get_default_session()
    if session is None:
        raise ValueError("No default session is registered. Use `with sess.as_default()` or pass `session=sess`.")
    if session.graph is not graph:
        raise ValueError("The session's graph is different from the graph of the tensor or operation.")
    return session
