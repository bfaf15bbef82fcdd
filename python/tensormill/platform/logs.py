"""`tf.logging`, over the standard logger that programs know as "tensorflow"."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from functools import cache, partial
from typing import Any

from tensormill.framework.exports import export

for _name in "DEBUG", "INFO", "WARN", "ERROR", "FATAL":
    export(f"logging.{_name}")(getattr(logging, _name))

_calls: Counter[tuple[str, int]] = Counter()  # By the caller's file and line.


@export("get_logger")
@cache
def get_logger() -> logging.Logger:
    """It writes to standard error, unless the program has given the root logger a handler."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    handler.addFilter(lambda record: not (logger.propagate and logging.root.handlers))
    logger = logging.getLogger("tensorflow")
    logger.addHandler(handler)
    return logger


@export("logging.log", "logging.vlog")
def log(level: int, msg: Any, *args: Any, stacklevel: int = 1, **kwargs: Any) -> None:
    get_logger().log(level, msg, *args, stacklevel=stacklevel + 1, **kwargs)


debug = export("logging.debug")(partial(log, logging.DEBUG))
info = export("logging.info")(partial(log, logging.INFO))
warning = export("logging.warning", "logging.warn")(partial(log, logging.WARNING))
error = export("logging.error", "logging.TaskLevelStatusMessage")(partial(log, logging.ERROR))
fatal = export("logging.fatal")(partial(log, logging.FATAL))


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    line = frame.f_code.co_filename, frame.f_lineno
    _calls[line] += 1
    return _calls[line] - 1


@export("logging.log_if")
def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        log(level, msg, *args, stacklevel=2)


@export("logging.log_every_n")
def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() % n == 0:
        log(level, msg, *args, stacklevel=2)


@export("logging.log_first_n")
def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() < n:
        log(level, msg, *args, stacklevel=2)


@export("logging.get_verbosity")
def get_verbosity() -> int:
    return get_logger().getEffectiveLevel()


@export("logging.set_verbosity")
def set_verbosity(v: int | str) -> None:
    get_logger().setLevel(v)


@export("logging.flush")
def flush() -> None:
    for handler in (*get_logger().handlers, *logging.root.handlers):
        handler.flush()
