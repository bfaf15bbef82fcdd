"""The names of nodes and tensors as they move into or out of a name scope. No scope, or an empty one, is the root."""


def _prefix(scope: str | None) -> str:
    return scope.removesuffix("/") + "/" if scope else ""


def is_in_scope(name: str, scope: str | None) -> bool:
    return name.startswith(_prefix(scope))


def with_scope(name: str, scope: str | None) -> str:
    return _prefix(scope) + name


def without_scope(name: str, scope: str | None) -> str:
    return name.removeprefix(_prefix(scope))
