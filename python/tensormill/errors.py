"""`tf.errors`: the exceptions that a step raises, one for each of TensorFlow's error codes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from tensormill.framework.exports import export, namespace

if TYPE_CHECKING:
    from tensormill.framework.elements import Operation

namespace("errors")

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_types: dict[int, type[OpError]] = {}


@export("OpError")
class OpError(Exception):
    """A failure of a step. `op` is the operation at fault, if there is one."""

    _code: ClassVar[int] = UNKNOWN

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None:
            cls._code = code
            _types[code] = cls

    def __init__(self, node_def: Any, op: Operation | None, message: str, error_code: int | None = None) -> None:
        super().__init__(message)
        self._node_def = node_def
        self.op = op
        self.message = message
        self.error_code = self._code if error_code is None else error_code
        self.node_name = op.name if op else ""

    @property
    def node_def(self) -> Any:
        return self.op.node_def if self._node_def is None and self.op else self._node_def

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._node_def, None, self.message)  # An operation cannot leave its process.


class CancelledError(OpError, code=CANCELLED):
    """The step was cancelled, or its session or queue closed."""


class UnknownError(OpError, code=UNKNOWN):
    """A failure that fits no other kind."""


class InvalidArgumentError(OpError, code=INVALID_ARGUMENT):
    """An op cannot take the values or shapes that it was given, or a placeholder was not fed."""


class DeadlineExceededError(OpError, code=DEADLINE_EXCEEDED):
    """The step outlasted its timeout."""


class NotFoundError(OpError, code=NOT_FOUND):
    """A file, a checkpoint's tensor or an op does not exist."""


class AlreadyExistsError(OpError, code=ALREADY_EXISTS):
    """What was to be created exists."""


class PermissionDeniedError(OpError, code=PERMISSION_DENIED):
    """The process may not do this."""


class ResourceExhaustedError(OpError, code=RESOURCE_EXHAUSTED):
    """There is not enough memory or disk."""


class FailedPreconditionError(OpError, code=FAILED_PRECONDITION):
    """The session's state does not allow it, as when a variable is read before it is initialised."""


class AbortedError(OpError, code=ABORTED):
    """A concurrent action stopped the step."""


class OutOfRangeError(OpError, code=OUT_OF_RANGE):
    """The input has ended."""


class UnimplementedError(OpError, code=UNIMPLEMENTED):
    """The request is valid but not supported."""


class InternalError(OpError, code=INTERNAL):
    """An invariant of the engine is broken."""


class UnavailableError(OpError, code=UNAVAILABLE):
    """A peer cannot be reached for now."""


class DataLossError(OpError, code=DATA_LOSS):
    """Stored data is damaged."""


class UnauthenticatedError(OpError, code=UNAUTHENTICATED):
    """The request lacks valid credentials."""


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _types[error_code]


def error_code_from_exception_type(cls: type[OpError]) -> int:
    return cls._code


def _from_engine(code: int, message: str, node_name: str) -> OpError:
    """The exception for a C++ `Error`."""
    error = _types[code](None, None, message)
    error.node_name = node_name
    return error
